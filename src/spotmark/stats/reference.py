"""What marked pivots look like, from strong marks to weak ones.

A mark is as strong as its token was improbable: a forced token carries none. So a strength is a
distribution of the emitted token's probability, and each law derives its marked pivots from that.
"""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from spotmark.arrays import Floats


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Reference:
    """Strengths, as weights on one grid of token probabilities."""

    name: str
    probabilities: Floats
    weights: Floats  # One row a strength; each row sums to 1.


@cache
def builtin_reference() -> Reference:
    """The reference that `scripts/fit_reference.py` fits: one strength a model and setting."""
    stored = json.loads(files("spotmark.stats").joinpath("reference.json").read_bytes())
    # A tenth of a token in every cell, so that no pivot is impossible at any strength.
    counts = np.array([strength["counts"] for strength in stored["strengths"]]) + 0.1
    return Reference(
        name=f"builtin-{stored['version']}",
        probabilities=np.array(stored["probabilities"]),
        weights=counts / counts.sum(axis=1, keepdims=True),
    )
