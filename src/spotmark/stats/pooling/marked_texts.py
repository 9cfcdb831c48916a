"""The estimate of how many of a group's texts are marked, with its interval.

An unmarked text has a z-score that is standard normal. That of a marked one, with n scored
positions, is normal around a * sqrt(n), where a is the text's strength. Neither the share of marked
texts nor their strengths are known, so the estimate averages over a grid of both.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spotmark._base.arrays import Floats, Indices

_EDGE_SHARES = np.array([0.001, 0.003, 0.008, 0.015])
_SHARES = np.concatenate([[0], _EDGE_SHARES, np.linspace(0.025, 0.975, 39), [1]])
# Many weak marks look like a few strong ones, and the prior then leans to the smaller number. Whole
# groups are often all unmarked, or all marked.
_SHARE_PRIOR = np.gradient(np.sqrt(_SHARES)) + 0.15 * np.isin(_SHARES, [0, 1])
_STRENGTHS = np.geomspace(0.04, 2.5, 22)
# A group's texts have strengths around a median, which runs from code's to a base model's. They
# spread by one of these standard deviations of their logarithm: little for one kind of text.
_MEDIANS = np.geomspace(0.1, 1.2, 11)
_SPREADS = np.array([0.2, 0.45, 0.8])
# The prior on that pair favors a median near chat prose's, which is 0.4.
_LAW_PRIOR = np.tile(np.exp(-((np.log(_MEDIANS / 0.4) / 0.7) ** 2) / 2), len(_SPREADS))
_MARKED_DEVIATION = 1.1  # Of a marked text's z-score, given its strength.
_LARGEST_Z = 12.0  # Beyond this, any text is marked.
# No real group follows the model exactly, so more texts than this make it no surer, and the count
# has a further error: this share of the marked texts, times the share of the unmarked ones.
_TRUSTED_TEXTS = 300
_MISFIT = 0.06
_TAIL = 0.025


@dataclass(frozen=True, slots=True, kw_only=True)
class TextCount:
    """How many of a group's texts carry the mark, with a 95% interval. It does not say which.

    Attributes:
        estimate: The best estimate of that number.
        low: The interval's lower end.
        high: The interval's upper end.
    """

    estimate: int
    low: int
    high: int


class _Posterior(NamedTuple):
    """What some texts' z-scores say, on the grid of marked shares and laws of the strengths."""

    cells: Indices  # Each text's. Texts that look alike share one, so that the work is bounded.
    weights: Floats  # By share and law.
    chances: Floats  # That a text is marked, by share, law and cell.

    @classmethod
    def of(cls, z: Floats, n_scored: Indices) -> "_Posterior":
        """Weigh the grid by the z-scores of texts with so many scored positions."""
        rounded_z = np.round(z.clip(max=_LARGEST_Z) * 8) / 8
        roots = np.expm1(np.round(np.log1p(np.sqrt(n_scored)) * 8) / 8)
        pairs, cells = np.unique(rounded_z + 1j * roots, return_inverse=True)  # Sorts as pairs.
        if_marked = _SHARES[:, None, None] * _likelihood_ratios(pairs.real, pairs.imag)
        likelihoods = 1 - _SHARES[:, None, None] + if_marked
        log_weights = np.log(likelihoods) @ np.bincount(cells) * min(1, _TRUSTED_TEXTS / len(z))
        weights = np.outer(_SHARE_PRIOR, _LAW_PRIOR) * np.exp(log_weights - log_weights.max())
        return cls(cells, weights / weights.sum(), if_marked / likelihoods)


def chances_of_a_mark(z: Floats, n_scored: Indices) -> Floats:
    """Return each text's chance of being marked, given all the texts. It is no verdict on one."""
    cells, weights, chances = _Posterior.of(z, n_scored)
    return np.asarray(np.tensordot(weights, chances)[cells], np.float64)


def count_marked(z: Floats, n_scored: Indices, copies: Indices, unseen: int = 0) -> TextCount:
    """Estimate how many texts are marked, from each different text's z-score and scored positions.

    Each stands for `copies` texts that are all the same. Of `unseen` further ones nothing is known.
    """
    cells, weights, chances = _Posterior.of(z, n_scored)
    shares = _SHARES[:, None]
    means = chances @ np.bincount(cells, copies) + unseen * shares
    variances = (chances * (1 - chances)) @ np.bincount(cells, copies.astype(np.float64) ** 2)
    variances += unseen * shares * (1 - shares)
    total = copies.sum() + unseen
    variances += (_MISFIT * means * (1 - means / total)) ** 2
    quantiles = _quantiles(weights.ravel(), means.ravel(), np.sqrt(variances).ravel())
    low, median, high = quantiles.clip(0, total).tolist()
    return TextCount(estimate=round(median), low=math.floor(low + 0.1), high=math.ceil(high - 0.1))


def _likelihood_ratios(z: Floats, roots: Floats) -> Floats:
    """Return each cell's marked density over its unmarked one, for each law of the strengths."""
    shifts = np.minimum(np.outer(_STRENGTHS, roots), _LARGEST_Z)
    deviations = np.where(roots > 0, _MARKED_DEVIATION, 1)
    by_strength = np.exp(z**2 / 2 - ((z - shifts) / deviations) ** 2 / 2) / deviations
    distances = np.log(_STRENGTHS / _MEDIANS[:, None]) / _SPREADS[:, None, None]
    laws = np.exp(-(distances**2) / 2).reshape(-1, len(_STRENGTHS))
    return np.asarray(laws @ by_strength / laws.sum(axis=1, keepdims=True) + 1e-300)


def _quantiles(weights: Floats, means: Floats, deviations: Floats) -> Floats:
    """Return the lower end, the median and the upper end of a mixture of normal laws."""
    likely = weights > 1e-5 * weights.max()
    steps = np.linspace(-3, 3, 19)
    values = (means[likely, None] + deviations[likely, None] * steps).ravel()
    masses = np.outer(weights[likely], np.exp(-(steps**2) / 2)).ravel()
    order = values.argsort()
    below = masses[order].cumsum() / masses.sum()
    return np.asarray(values[order][below.searchsorted([_TAIL, 0.5, 1 - _TAIL])])
