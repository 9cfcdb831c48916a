"""The share of scored positions that still carry the mark.

The optimal estimator (Li et al., arXiv 2506.22343) solves, for the marked-to-null ratio g,

    mean of (1 - g) / (1 - e + e * g) over the text = 0,

which makes it the maximum-likelihood share in a mixture of null and marked pivots. It needs g,
and a few strong marks look much like many weak ones. So it is solved at every strength of the
reference, and the strengths are weighted by how well they explain the text.
"""

import math
from dataclasses import dataclass

import numpy as np

from spotmark.arrays import Floats, Floats32, Mask, kernel

_GRID_POINTS = 24
_ODDS_OF_UNEDITED = 0.25
# No real text follows a reference exactly. So a long text counts for no more than this many
# positions in choosing among strengths, and the interval is widened by these factors. The upper
# is larger, because a model may force more of its tokens than any reference, and those look null.
_TRUSTED_POSITIONS = 400
_LOWER_MARGIN, _UPPER_MARGIN = 1.1, 1.2


@dataclass(frozen=True, slots=True, kw_only=True)
class Fraction:
    """The share of scored positions that still carry the mark, with a 95% interval."""

    estimate: float
    low: float
    high: float

    def around(self, estimate: float) -> "Fraction":
        """Another estimate, with this interval stretched to hold it."""
        return Fraction(
            estimate=estimate, low=min(self.low, estimate), high=max(self.high, estimate)
        )


def estimate_fraction(ratios: Floats32, telling: Mask | None = None) -> Fraction:
    """Estimate from likelihood ratios: one row a strength, one column a scored position.

    `telling` names the positions from which to judge the strength, such as those of the
    passages found. By default all are used.
    """
    if ratios.shape[1] == 0:
        return Fraction(estimate=0.0, low=0.0, high=1.0)
    estimates, shares, log_masses = _posteriors(ratios)
    judged, judged_log_masses = ratios, log_masses
    if telling is not None and telling.any() and not telling.all():
        judged = np.compress(telling, ratios, axis=1)
        judged_log_masses = _posteriors(judged)[2]
    n_judged = judged.shape[1]
    # The last column is the share 1. Unedited text is common, so the interval gives that case a
    # weight of its own. The estimate does not, lest edited text pass for weak and unedited.
    estimate = min(1.0, float(_weigh(judged_log_masses[:, :-1], n_judged) @ estimates))
    masses = _weigh(judged_log_masses, n_judged)[:, None] * _normalized(log_masses)
    order = np.argsort(shares, axis=None)
    low, high = np.interp([0.025, 0.975], np.cumsum(masses.ravel()[order]), shares.ravel()[order])
    return Fraction(
        estimate=estimate,
        low=min(estimate, float(low)) / _LOWER_MARGIN,
        high=min(1.0, max(estimate, float(high)) * _UPPER_MARGIN),
    )


def weigh_strengths(ratios: Floats32) -> Floats:
    """How well each strength explains a text, as weights that sum to 1."""
    return _weigh(_posteriors(ratios)[2][:, :-1], ratios.shape[1])


def _weigh(log_masses: Floats, n: int) -> Floats:
    return _normalized(min(1.0, _TRUSTED_POSITIONS / n) * np.logaddexp.reduce(log_masses, axis=1))


def _normalized(log_weights: Floats) -> Floats:
    weights: Floats = np.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights


@kernel
def optimal_share(ratios: Floats32) -> tuple[float, float]:
    """The optimal estimate at one strength, and the log-likelihood's curvature there."""
    low, high, share, curvature = 0.0, 1.0, 0.5, 0.0
    for _ in range(60):
        slope, curvature = 0.0, 0.0
        for ratio in ratios:
            term = (ratio - 1.0) / (1.0 + share * (ratio - 1.0))
            slope += term
            curvature += term * term
        if slope > 0:
            low = share
        else:
            high = share
        if curvature == 0 or high - low < 1e-9 or slope * slope < 1e-14 * curvature:
            break
        # Newton's step. Where it leaves the bracket, try an untried end, and otherwise bisect.
        share += slope / curvature
        if share >= high == 1.0:
            share = 1.0
        elif share <= low == 0.0 and high < 1e-3:
            share = 0.0
        elif not low < share < high:
            share = (low + high) / 2
    return share, curvature


@kernel
def _posteriors(ratios: Floats32) -> tuple[Floats, Floats, Floats]:
    """For each strength: the estimate, shares about it and then 1, and their log masses."""
    estimates = np.empty(len(ratios))
    shares = np.empty((len(ratios), _GRID_POINTS))
    log_masses = np.empty_like(shares)
    for strength, row in enumerate(ratios):
        estimate, curvature = optimal_share(row)
        estimates[strength] = estimate
        spread = 1 / math.sqrt(curvature + 1)
        # Near 0 the likelihood falls off slowly to the right, at a rate set by the length.
        low = max(0.0, estimate - 4 * spread)
        step = (min(1.0, estimate + 4 * spread + 8 / len(row)) - low) / (_GRID_POINTS - 1)
        grid = low + step * (np.arange(_GRID_POINTS) + 0.5)
        grid[-1] = 1.0
        shares[strength] = grid
        log_masses[strength] = math.log(step)
        log_masses[strength, -1] = math.log(_ODDS_OF_UNEDITED)
        # Thirty ratios cannot overflow a product, so they share one logarithm.
        for start in range(0, len(row), 30):
            products = np.ones(_GRID_POINTS)
            for ratio in row[start : start + 30]:
                for point in range(_GRID_POINTS):
                    products[point] *= 1.0 + grid[point] * (ratio - 1.0)
            log_masses[strength] += np.log(products)
    return estimates, shares, log_masses
