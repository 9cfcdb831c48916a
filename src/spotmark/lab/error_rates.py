"""Type I and II error against length: the simulation of Li et al., arXiv 2404.01245.

One token has probability 1 - delta, and the rest of the vocabulary shares delta.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from spotmark._base.arrays import Floats
from spotmark.lab.study import Table, Tracker, silently
from spotmark.stats.detection.sums import SumTest
from spotmark.stats.functions import as_pivots
from spotmark.stats.laws.base import Law
from spotmark.stats.laws.continuous import GumbelLaw, InverseLaw

VOCABULARY = 1000
_DELTA_RANGE = 0.001, 0.5
_TESTS = (
    SumTest("ars"),
    SumTest("log"),
    SumTest("ind"),
    SumTest("optimal", delta=0.01),
    SumTest("optimal", delta=0.001),
    SumTest("neg"),
    SumTest("optimal-inverse", delta=0.01),
    SumTest("optimal-inverse", delta=0.001),
)
_LAWS: dict[str, Law] = {"gumbel": GumbelLaw(), "inverse": InverseLaw(VOCABULARY)}


def error_rates(
    texts: int,
    lengths: Sequence[int],
    *,
    level: float = 0.05,
    delta_per_token: bool = False,
    seed: int = 0,
    progress: Tracker = silently,
) -> Table:
    """Delta is drawn once a text, as in the authors' code, or once a token, as in their paper."""
    rng, shape = np.random.default_rng(seed), (texts, max(lengths))
    deltas = rng.uniform(*_DELTA_RANGE, size=shape if delta_per_token else (texts, 1))
    deltas = np.broadcast_to(deltas, shape)
    null_ranks = rng.integers(VOCABULARY, size=shape)
    pivots = {
        "gumbel": (rng.random(shape), marked_uniforms(deltas, rng)),
        "inverse": (
            np.abs(rng.random(shape) - null_ranks / (VOCABULARY - 1)),
            marked_distances(deltas, rng),
        ),
    }
    table = []
    for test in progress(_TESTS, "Testing"):
        null, marked = (_rejected(test, each, lengths, level) for each in pivots[test.watermark])
        table += [
            {
                "watermark": test.watermark,
                "test": test.name,
                "n": n,
                "type_1": one,
                "type_2": 1 - two,
            }
            for n, one, two in zip(lengths, null, marked, strict=True)
        ]
    return table


def marked_uniforms(deltas: Floats, rng: np.random.Generator) -> Floats:
    is_light = rng.random(deltas.shape) < deltas
    return np.asarray(
        rng.random(deltas.shape) ** np.where(is_light, deltas / (VOCABULARY - 1), 1 - deltas)
    )


def marked_distances(deltas: Floats, rng: np.random.Generator) -> Floats:
    """The light tokens are alike, so of the permutation only the dominant token's rank matters."""
    uniforms, light = rng.random(deltas.shape), deltas / (VOCABULARY - 1)
    dominant = rng.integers(VOCABULARY, size=deltas.shape)
    from_below, from_above = uniforms // light, VOCABULARY - 1 - (1 - uniforms) // light
    ranks = np.where(from_below < dominant, from_below, np.maximum(from_above, dominant))
    return np.asarray(np.abs(uniforms - ranks / (VOCABULARY - 1)))


def _rejected(test: SumTest, pivots: Floats, lengths: Sequence[int], level: float) -> list[float]:
    """The share of texts with p <= level at each length, by bisection on the statistic."""
    law = _LAWS[test.watermark]
    sums = test.scores(law.surprisals(pivots)).cumsum(axis=1)

    def share_at(n: int) -> float:
        def is_rejected(text: int) -> bool:
            return test.evidence(as_pivots(pivots[text, :n], law)).log_p <= math.log(level)

        order = np.argsort(sums[:, n - 1]).tolist()
        return 1 - bisect_left(order, True, key=is_rejected) / len(order)

    return [share_at(n) for n in lengths]
