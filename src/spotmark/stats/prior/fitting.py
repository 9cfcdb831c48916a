"""Fitting the reference to samples of one operator's marked text.

Each sample has one of the built-in strengths, or no mark. Expectation-maximization finds how
common each is, and a correction to the strengths' token probabilities.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from spotmark._base.arrays import Floats
from spotmark.stats.pivots import Pivots
from spotmark.stats.prior.classes import TOKEN_CLASSES
from spotmark.stats.prior.reference import Reference, builtin_reference, normalized, plain_reference

_ROUNDS = 60
# Imaginary tokens in each cell that hold a correction near 1: overall, and for one class.
_OVERALL_RESTRAINT, _CLASS_RESTRAINT = 10, 30
_RAREST_STRENGTH = 0.005  # Traffic changes, so no strength is ruled out.


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Fit:
    weights: Floats  # As in a `Reference`.
    odds: Floats
    unmarked: Floats  # For each sample, the chance that it has no mark.


def fit_reference(samples: Sequence[Pivots]) -> Fit:
    """The samples are unedited, and have the classes of `TokenClassifier`."""
    strengths = len(plain_reference().odds)
    builtin = builtin_reference().weights[:, :strengths]
    owners = np.repeat(np.arange(len(samples)), [each.scored.sum() for each in samples])
    classes = np.concatenate([np.asarray(each.classes)[each.scored] for each in samples])
    likeliest = np.sum([np.log(each.ratios[:, :strengths]).sum(0) for each in samples], 0).argmax()
    grid = _pure(int(likeliest))
    pure = np.concatenate([each.law.ratios(each.values[each.scored], grid) for each in samples])
    groups = [
        (owners[classes == c], pure[classes == c].astype(float)) for c in range(TOKEN_CLASSES)
    ]

    overall, by_class = np.ones(pure.shape[1]), np.ones((TOKEN_CLASSES, pure.shape[1]))
    shares = np.full(strengths + 1, 1 / (strengths + 1))
    for turn in range(_ROUNDS):
        weights = normalized(builtin * (overall * by_class)[:, None])
        ratios = [rows @ law.T for (_, rows), law in zip(groups, weights, strict=True)]
        log_likelihoods = np.zeros((len(samples), strengths + 1))
        for (owned, _), each in zip(groups, ratios, strict=True):
            for strength, column in enumerate(np.log(each).T):
                log_likelihoods[:, strength] += np.bincount(owned, column, len(samples))
        likelihoods = np.exp(log_likelihoods - log_likelihoods.max(axis=1, keepdims=True))
        chances = normalized(likelihoods * shares)
        shares = chances.mean(axis=0) + 1e-9

        seen, expected = np.zeros((2, *by_class.shape))
        for c, (owned, rows) in enumerate(groups):
            belonging = chances[owned, :strengths]
            seen[c] = ((belonging / ratios[c]) @ weights[c] * rows).sum(axis=0)
            expected[c] = belonging.sum(axis=0) @ weights[c]
        if turn % 2:
            by_class = _corrected(by_class, seen, expected, _CLASS_RESTRAINT)
        else:
            overall = _corrected(overall, seen.sum(0), expected.sum(0), _OVERALL_RESTRAINT)
    odds = normalized(normalized(shares[:strengths]) + _RAREST_STRENGTH)
    return Fit(weights=weights, odds=odds, unmarked=chances[:, -1])


def _corrected(factors: Floats, seen: Floats, expected: Floats, restraint: float) -> Floats:
    return (seen + restraint) / (expected / factors + restraint)


@cache
def _pure(strength: int) -> Reference:
    """One strength for each probability of the grid, all with this built-in strength's mean."""
    plain = plain_reference()
    ones = np.ones(len(plain.probabilities))
    return replace(
        plain, weights=np.diag(ones)[None], odds=ones, means=ones * plain.means[strength]
    )
