"""Fitting the reference to samples of one operator's marked text.

A *strength* is a distribution of the emitted token's probability, as weights on a grid of
probabilities for each class of token. Each sample is taken to have one of the built-in strengths,
or no mark. Expectation-maximization finds how common each case is, and factors that correct the
strengths' weights: one for each grid point, times one for each class and grid point.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from spotmark._base.arrays import Floats, Indices
from spotmark.stats.pivots import Pivots
from spotmark.stats.prior.classes import TOKEN_CLASSES
from spotmark.stats.prior.reference import Reference, builtin_reference, normalized, plain_reference

_ITERATIONS = 60
# Imaginary tokens at each grid point, which hold a factor near 1 where real ones are few.
_OVERALL_PSEUDOCOUNT = 10
_CLASS_PSEUDOCOUNT = 30
_MIN_STRENGTH_ODDS = 0.005  # Traffic changes, so no strength is ruled out.


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class ReferenceFit:
    """The fitted parts of a `Reference`, and which samples seem to have no mark."""

    weights: Floats  # By class, strength and grid point.
    odds: Floats  # Each strength's prior weight.
    unmarked: Floats  # For each sample, the chance that it has no mark.


def fit_reference(samples: Sequence[Pivots]) -> ReferenceFit:
    """Fit the built-in strengths to unedited samples with the classes of `TokenClassifier`."""
    n_strengths = len(plain_reference().odds)
    builtin = builtin_reference().weights[:, :n_strengths]
    sample_numbers, grid_ratios = _positions_by_class(samples, n_strengths)
    class_factors = np.ones((TOKEN_CLASSES, builtin.shape[-1]))
    overall_factors = np.ones(builtin.shape[-1])
    # The cases are the strengths, and last of all no mark, whose likelihood ratio is 1.
    case_shares = np.full(n_strengths + 1, 1 / (n_strengths + 1))

    for iteration in range(_ITERATIONS):
        # Expectation: each sample's chance of each case.
        weights = normalized(builtin * (overall_factors * class_factors)[:, None])
        ratios = [grid_ratios[c] @ weights[c].T for c in range(TOKEN_CLASSES)]
        log_ratios = np.zeros((len(samples), n_strengths + 1))
        for c in range(TOKEN_CLASSES):
            for strength, column in enumerate(np.log(ratios[c]).T):
                log_ratios[:, strength] += np.bincount(sample_numbers[c], column, len(samples))
        likelihoods = np.exp(log_ratios - log_ratios.max(axis=1, keepdims=True))
        posteriors = normalized(likelihoods * case_shares)

        # Maximization: compare the tokens at each grid point after and before seeing the pivots.
        case_shares = posteriors.mean(axis=0) + 1e-9
        seen, expected = np.zeros_like(class_factors), np.zeros_like(class_factors)
        for c in range(TOKEN_CLASSES):
            by_strength = posteriors[sample_numbers[c], :n_strengths]
            seen[c] = ((by_strength / ratios[c]) @ weights[c] * grid_ratios[c]).sum(axis=0)
            expected[c] = by_strength.sum(axis=0) @ weights[c]
        # The two sets of factors take turns, since together they would correct a misfit twice.
        if iteration % 2 == 0:
            seen, expected = seen.sum(axis=0), expected.sum(axis=0)
            overall_factors = _updated(overall_factors, seen, expected, _OVERALL_PSEUDOCOUNT)
        else:
            class_factors = _updated(class_factors, seen, expected, _CLASS_PSEUDOCOUNT)

    odds = normalized(normalized(case_shares[:n_strengths]) + _MIN_STRENGTH_ODDS)
    return ReferenceFit(weights=weights, odds=odds, unmarked=posteriors[:, -1])


def _positions_by_class(
    samples: Sequence[Pivots], n_strengths: int
) -> tuple[list[Indices], list[Floats]]:
    """Pool the samples' scored positions, and split them by class.

    Returns:
        Two lists with an entry for each class. One has the number of each position's sample. The
        other has each position's likelihood ratio at every token probability of the grid.
    """
    log_ratios = np.sum([np.log(s.ratios[:, :n_strengths]).sum(axis=0) for s in samples], axis=0)
    grid = _grid_reference(int(log_ratios.argmax()))
    ratios = np.concatenate([s.law.ratios(s.values[s.scored], grid) for s in samples]).astype(float)
    numbers = np.repeat(np.arange(len(samples)), [s.scored.sum() for s in samples])
    classes = np.concatenate([np.asarray(s.classes)[s.scored] for s in samples])
    masks = [classes == c for c in range(TOKEN_CLASSES)]
    return [numbers[mask] for mask in masks], [ratios[mask] for mask in masks]


def _updated(factors: Floats, seen: Floats, expected: Floats, pseudocount: float) -> Floats:
    """Return new factors: the tokens seen, over those expected without the present factors."""
    return (seen + pseudocount) / (expected / factors + pseudocount)


@cache
def _grid_reference(strength: int) -> Reference:
    """Return a reference whose strengths each put all their weight on one point of the grid.

    All have the mean of this built-in strength, which the inverse-transform law needs.
    """
    plain = plain_reference()
    ones = np.ones(len(plain.probabilities))
    means = ones * plain.means[strength]
    return replace(plain, weights=np.diag(ones)[None], odds=ones, means=means)
