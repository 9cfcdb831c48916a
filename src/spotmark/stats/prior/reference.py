"""What marked pivots look like, from strong marks to weak ones.

A mark is as strong as its token was improbable: a forced token carries none. So a strength is a
distribution of the emitted token's probability, and each law derives its marked pivots from that.
"""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import numpy as np

from spotmark._base.arrays import Floats
from spotmark.stats.prior.classes import ASSIST_CLASSES

# Strengths that set aside a class's evidence, for a vocabulary or an assist model that misleads.
_POW = 4
_FALLBACKS = [0, 3, 5, 7]
_FALLBACK_ODDS = 0.1
# A larger model, or one that copies from its prompt, forces some tokens that the small ones of
# the fit leave free. This is their share where every token was free.
_UNSEEN_FORCED = 0.15


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Reference:
    """Strengths, as weights on one grid of token probabilities for each class of token."""

    name: str
    probabilities: Floats
    weights: Floats  # By class, strength and probability. The last axis sums to 1.
    odds: Floats  # Each strength's prior weight.
    means: Floats  # Each strength's mean token probability, over all classes.

    @property
    def typical(self) -> Floats:
        """Weights of the strengths for one score. It suits weak marks, as any finds strong ones."""
        return normalized(self.odds * self.means**_POW)


def normalized(weights: Floats) -> Floats:
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


@cache
def plain_reference() -> Reference:
    """For pivots that come without their tokens: one strength a model and setting."""
    name, fitted = _fitted()
    weights = _with_unseen_forced(fitted["plain"])
    return Reference(
        name=name,
        probabilities=fitted["probabilities"][0],
        weights=weights[None],
        odds=np.ones(len(weights)),
        means=normalized(fitted["plain"]) @ fitted["probabilities"][0],
    )


@cache
def builtin_reference(assisted: bool = False) -> Reference:
    """For the classes of `TokenClassifier`, or with `assisted` those of `with_assist`."""
    fitted, plain = _fitted()[1], plain_reference()
    if assisted:
        classes = fitted["assisted_token_classes"][:, None] * fitted["assist_classes"]
        weights = classes.reshape(-1, 1, classes.shape[-1]) * fitted["assisted_strengths"]
        coarser = builtin_reference().weights.repeat(ASSIST_CLASSES, axis=0)
    else:
        weights = fitted["token_classes"][:, None] * fitted["strengths"]
        coarser = plain.weights.repeat(len(weights), axis=0)
    return Reference(
        name=plain.name,
        probabilities=plain.probabilities,
        weights=np.concatenate([_with_unseen_forced(weights), coarser[:, _FALLBACKS]], axis=1),
        odds=np.append(plain.odds, [_FALLBACK_ODDS] * len(_FALLBACKS)),
        means=np.append(plain.means, plain.means[_FALLBACKS]),
    )


def fitted_reference(name: str, weights: Floats, odds: Floats, *, assisted: bool) -> Reference:
    """The built-in reference with its strengths refitted, for the classes of `TokenClassifier`."""
    builtin, count = builtin_reference(assisted), len(odds)
    factors = weights / builtin_reference().weights[:, :count]
    refitted = builtin.weights.copy()
    refitted[:, :count] *= factors.repeat(len(refitted) // len(factors), axis=0)
    return Reference(
        name=name,
        probabilities=builtin.probabilities,
        weights=normalized(refitted),
        odds=np.append(normalized(odds) * count, builtin.odds[count:]),
        means=builtin.means,
    )


def _with_unseen_forced(weights: Floats) -> Floats:
    """The last two axes of `weights` are strength and probability."""
    fitted = _fitted()[1]
    grid = fitted["probabilities"][0]
    shares = _UNSEEN_FORCED * (normalized(fitted["plain"]) @ (1 - grid))[:, None] ** 2
    return np.asarray((1 - shares) * normalized(weights) + shares * (grid == 1))


@cache
def _fitted() -> tuple[str, dict[str, Floats]]:
    """What `scripts/fit_reference.py` wrote."""
    stored = json.loads(files("spotmark.stats.prior").joinpath("reference.json").read_bytes())
    name = f"builtin-{stored.pop('version')}"
    return name, {key: np.array(rows) for key, rows in stored.items() if key != "settings"}
