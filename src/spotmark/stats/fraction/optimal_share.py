"""The optimal estimator of the share of marked positions: Li et al., arXiv 2506.22343.

It solves, for the marked-to-null ratio g,

    mean of (1 - g) / (1 - e + e * g) over the text = 0,

which makes it the maximum-likelihood share in a mixture of null and marked pivots. It needs g,
and a few strong marks look much like many weak ones. So it is solved at every strength of the
reference, and the strengths are weighted by how well they explain the text.
"""

import math

import numpy as np

from spotmark._base.arrays import Floats, Floats32
from spotmark._base.kernels import kernel
from spotmark.stats.prior.reference import normalized

_GRID_POINTS = 24
# No real text follows a reference exactly. So a long text counts for no more than this many
# positions in choosing among strengths.
_TRUSTED_POSITIONS = 400


def shares_by_strength(ratios: Floats32) -> tuple[Floats, Floats]:
    """The estimate at each strength, and weights that sum to 1. `ratios` has a row a strength."""
    estimates, _, log_masses = _posteriors(ratios)
    trust = min(1.0, _TRUSTED_POSITIONS / ratios.shape[1])
    log_weights = trust * np.logaddexp.reduce(log_masses, axis=1)
    return estimates, normalized(np.exp(log_weights - log_weights.max()))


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
    """For each strength: the estimate, shares about it, and their log masses."""
    estimates = np.empty(len(ratios))
    shares = np.empty((len(ratios), _GRID_POINTS))
    log_masses = np.empty_like(shares)
    for strength, row in enumerate(ratios):
        estimate, curvature = optimal_share(row)
        estimates[strength] = estimate
        spread = 1 / math.sqrt(curvature + 1)
        # Near 0 the likelihood falls off slowly to the right, at a rate set by the length.
        low = max(0.0, estimate - 4 * spread)
        step = (min(1.0, estimate + 4 * spread + 8 / len(row)) - low) / _GRID_POINTS
        grid = low + step * (np.arange(_GRID_POINTS) + 0.5)
        shares[strength] = grid
        log_masses[strength] = math.log(step)
        # Thirty ratios cannot overflow a product, so they share one logarithm.
        for start in range(0, len(row), 30):
            products = np.ones(_GRID_POINTS)
            for ratio in row[start : start + 30]:
                for point in range(_GRID_POINTS):
                    products[point] *= 1.0 + grid[point] * (ratio - 1.0)
            log_masses[strength] += np.log(products)
    return estimates, shares, log_masses
