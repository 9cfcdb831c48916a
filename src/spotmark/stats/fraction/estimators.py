"""The three published estimators of the surviving fraction.

The source is Li et al., "Optimal Estimation of Watermark Proportions in Hybrid AI-Human Texts",
arXiv 2506.22343.

Two of them need the law of marked pivots. Without a sample of those, every *strength* of the
built-in reference is tried: each is one guess at that law, from strong marks to weak ones. A few
strong marks look much like many weak ones, so the strengths are weighted by how well they explain
the text, and none is picked.
"""

import math
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, lru_cache

import numpy as np

from spotmark._base.arrays import Floats, Floats32
from spotmark._base.kernels import kernel
from spotmark.errors import ConfigError, InputError, require_between, require_whole
from spotmark.stats.laws.base import Law
from spotmark.stats.options import spell
from spotmark.stats.pivots import Pivots
from spotmark.stats.prior.reference import normalized, plain_reference

_KINDS = ("optimal", "refined", "initial")
_MIN_OPTIMAL_ESTIMATE = 0.001
_PIVOTS_PER_BIN = 25
_LATTICE_POINTS = 2**15
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_SHARE_GRID_POINTS = 24
_RATIOS_PER_LOGARITHM = 30  # So many cannot overflow a product.
# No real text follows a reference exactly. So a long text counts for no more than this many
# positions in weighting the strengths.
_TRUSTED_POSITIONS = 400


@dataclass(frozen=True)
class FractionEstimator:
    """An estimator of the share e of a text's scored positions that are marked.

    Each pivot is mapped to 1 minus its null p-value. These follow (1 - e) * uniform + e * F1, where
    F1 is the law of marked ones. With F for the text's empirical law, the estimates are:

        initial   1 - F(delta) / delta, which counts weak marks as none and so runs low
        refined   (delta - F(delta)) / (delta - F1(delta))
        optimal   the e in [0.001, 1] of largest likelihood

    F1 comes from a sample of marked pivots, or else from the built-in reference. An estimate is
    only as good as F1, and has no guarantee.

    Args:
        kind: "optimal", "refined" or "initial".
        delta: Where "initial" and "refined" compare the laws, above 0 and below 1.
        bins: The most bins in the histogram of a sample, from which "optimal" takes F1's density.

    Raises:
        ConfigError: The kind is unknown, or a parameter is out of range.

    Example:
        >>> FractionEstimator("refined", delta=0.01).name
        'refined:delta=0.01'
    """

    kind: str = "optimal"
    _: KW_ONLY
    delta: float = 0.1
    bins: int = 500

    def __post_init__(self) -> None:
        if self.kind not in _KINDS:
            raise ConfigError(f"The estimator must be one of {', '.join(_KINDS)}.")
        require_between("delta", self.delta, 0, 1)
        require_whole("bins", self.bins, 2, 1_000_000)

    @cached_property
    def name(self) -> str:
        """The text that selects this estimator in an option."""
        return spell(self.kind, self)

    def estimate(self, pivots: Pivots, marked: Pivots | None = None) -> float:
        """Estimate the share of one text's scored positions that are marked.

        Args:
            pivots: The text's pivots.
            marked: A sample of pivots from fully marked text, to use in place of the reference.

        Returns:
            A share from 0 to 1, which is 0 if no position is scored.

        Raises:
            InputError: The sample is empty, or "refined" finds that it does not look marked.
        """
        if marked is not None and not marked.scored.any():
            raise InputError("The sample of marked pivots is empty.")
        if not pivots.scored.any():
            return 0.0
        if self.kind == "optimal":
            return max(_MIN_OPTIMAL_ESTIMATE, self._most_likely_share(pivots, marked))
        marked_cdf = 0.0 if self.kind == "initial" else self._marked_cdf(pivots, marked)
        if marked_cdf >= self.delta:
            raise InputError("The sample of marked pivots does not run larger than unmarked ones.")
        text_cdf = np.mean(_uniforms(pivots) <= self.delta)
        return float(np.clip((self.delta - text_cdf) / (self.delta - marked_cdf), 0, 1))

    def _most_likely_share(self, pivots: Pivots, marked: Pivots | None) -> float:
        """Return the maximum-likelihood share, or without a sample its mean over the strengths."""
        if marked is None:
            shares, weights = _fit_strengths(pivots)
            return min(1.0, float(weights @ shares))
        sample = _uniforms(marked)
        # A bin's noise would pass for a misfit of the text, and lower the estimate.
        n_bins = min(self.bins, max(2, len(sample) // _PIVOTS_PER_BIN))
        counts, _ = np.histogram(sample, n_bins, range=(0, 1))
        # Half a pivot in every bin: one empty bin would rule out a share of 1 for good.
        density = (counts + 0.5) / np.mean(counts + 0.5)
        bins = (_uniforms(pivots) * n_bins).astype(np.intp)
        return _maximize_likelihood(density.take(bins, mode="clip").astype(np.float32))[0]

    def _marked_cdf(self, pivots: Pivots, marked: Pivots | None) -> float:
        """Return F1(delta), from the sample or else from the strengths that fit the text."""
        if marked is not None:
            return float(np.mean(_uniforms(marked) <= self.delta))
        _, weights = _fit_strengths(pivots)
        return float(np.dot(weights, _marked_cdf_by_strength(pivots.law, self.delta)))


PUBLISHED_ESTIMATORS = {kind: FractionEstimator(kind) for kind in _KINDS}


def _uniforms(pivots: Pivots) -> Floats:
    """Return 1 minus the null p-value of each scored position."""
    return -np.expm1(-pivots.scored_surprisals())


@lru_cache(maxsize=64)
def _marked_cdf_by_strength(law: Law, delta: float) -> Floats:
    """Return F1(delta) at each strength: delta times the mean ratio of the null values below it."""
    # These points cover the unit square more evenly than random ones would.
    steps = np.arange(_LATTICE_POINTS) + 0.5
    values = law.null_values(np.column_stack([steps / _LATTICE_POINTS, steps * _GOLDEN_RATIO % 1]))
    below = values[law.surprisals(values) <= -math.log1p(-delta)]
    ratios = law.ratios(below, plain_reference())
    return np.asarray(delta * ratios.sum(axis=0, dtype=np.float64) / max(len(below), 1))


def _fit_strengths(pivots: Pivots) -> tuple[Floats, Floats]:
    """Return the maximum-likelihood share at each strength, and the strengths' weights.

    A weight is the strength's likelihood, integrated over the share. The weights sum to 1.
    """
    ratios = pivots.law.ratios(pivots.values[pivots.scored], plain_reference())
    estimates, _, log_masses = _likelihood_grids(np.ascontiguousarray(ratios.T))
    tempering = min(1.0, _TRUSTED_POSITIONS / len(ratios))
    log_weights = tempering * np.logaddexp.reduce(log_masses, axis=1)
    return estimates, normalized(np.exp(log_weights - log_weights.max()))


@kernel
def _maximize_likelihood(ratios: Floats32) -> tuple[float, float]:
    """Return the share e in [0, 1] of largest likelihood, and the log-likelihood's curvature there.

    With g for a position's marked-to-null ratio, the log-likelihood is the sum of
    ln(1 - e + e * g). Setting its slope to 0 gives the equation of the paper's optimal estimator.
    """
    low, share, high = 0.0, 0.5, 1.0
    for _ in range(60):
        slope = curvature = 0.0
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
        if share >= 1.0 and high == 1.0:
            share = 1.0
        elif share <= 0.0 and low == 0.0 and high < 1e-3:
            share = 0.0
        elif not low < share < high:
            share = (low + high) / 2
    return share, curvature


@kernel
def _likelihood_grids(ratios: Floats32) -> tuple[Floats, Floats, Floats]:
    """Evaluate the likelihood around its maximum, for each strength. Each has a row of `ratios`.

    Returns:
        By strength: the share of largest likelihood, an even grid of shares around it, and the log
        of the likelihood at each of those times the grid's step.
    """
    estimates = np.empty(len(ratios))
    grids = np.empty((len(ratios), _SHARE_GRID_POINTS))
    log_masses = np.empty_like(grids)
    for strength, row in enumerate(ratios):
        estimate, curvature = _maximize_likelihood(row)
        estimates[strength] = estimate
        deviation = 1 / math.sqrt(curvature + 1)
        low = max(0.0, estimate - 4 * deviation)
        # Near 0 the likelihood falls off slowly to the right, at a rate set by the length.
        step = (min(1.0, estimate + 4 * deviation + 8 / len(row)) - low) / _SHARE_GRID_POINTS
        grid = low + step * (np.arange(_SHARE_GRID_POINTS) + 0.5)
        grids[strength] = grid
        log_masses[strength] = math.log(step)
        for start in range(0, len(row), _RATIOS_PER_LOGARITHM):
            products = np.ones(_SHARE_GRID_POINTS)
            for ratio in row[start : start + _RATIOS_PER_LOGARITHM]:
                for point in range(_SHARE_GRID_POINTS):
                    products[point] *= 1.0 + grid[point] * (ratio - 1.0)
            log_masses[strength] += np.log(products)
    return estimates, grids, log_masses
