"""The three published estimators of the surviving fraction: Li et al., arXiv 2506.22343."""

import math
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, lru_cache

import numpy as np

from spotmark._base.arrays import Floats
from spotmark._base.checks import require_between, require_whole
from spotmark.errors import ConfigError, InputError
from spotmark.stats.fraction.optimal_share import optimal_share, shares_by_strength
from spotmark.stats.laws.base import Law
from spotmark.stats.options import spell
from spotmark.stats.pivots import Pivots
from spotmark.stats.prior.reference import plain_reference

_KINDS = ("optimal", "refined", "initial")
_SMALLEST_OPTIMAL = 0.001
_PIVOTS_A_BIN = 25
_LATTICE_POINTS, _GOLDEN = 2**15, (math.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class FractionEstimator:
    """Estimate e in (1 - e) * uniform + e * F1, where pivots are mapped so that marks run large.

    With F the text's empirical law:

        initial   1 - F(delta) / delta, which counts weak marks as none and so runs low
        refined   (delta - F(delta)) / (delta - F1(delta))
        optimal   the e in [0.001, 1] of largest likelihood

    F1 comes from a sample of marked pivots, in up to `bins` bins, or else from the reference.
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
        return spell(self.kind, self)

    def estimate(self, pivots: Pivots, marked: Pivots | None = None) -> float:
        uniforms = _uniforms(pivots)
        if marked is not None and not marked.scored.any():
            raise InputError("The sample of marked pivots is empty.")
        if len(uniforms) == 0:
            return 0.0
        if self.kind == "optimal":
            return max(_SMALLEST_OPTIMAL, self._optimal(pivots, uniforms, marked))
        marked_below = 0.0 if self.kind == "initial" else self._marked_below(pivots, marked)
        if marked_below >= self.delta:
            raise InputError("The sample of marked pivots does not run larger than unmarked ones.")
        share = (self.delta - np.mean(uniforms <= self.delta)) / (self.delta - marked_below)
        return float(np.clip(share, 0, 1))

    def _optimal(self, pivots: Pivots, uniforms: Floats, marked: Pivots | None) -> float:
        if marked is None:
            shares, weights = _by_strength(pivots)
            return min(1.0, float(weights @ shares))
        sample = _uniforms(marked)
        # A bin's noise would pass for a misfit of the text, and lower the estimate.
        size = min(self.bins, max(2, len(sample) // _PIVOTS_A_BIN))
        counts, _ = np.histogram(sample, size, range=(0, 1))
        # Half a pivot in every bin: one empty bin would rule out a share of 1 for good.
        density = (counts + 0.5) / np.mean(counts + 0.5)
        bins = (uniforms * size).astype(np.intp)
        return optimal_share(density.take(bins, mode="clip").astype(np.float32))[0]

    def _marked_below(self, pivots: Pivots, marked: Pivots | None) -> float:
        if marked is not None:
            return float(np.mean(_uniforms(marked) <= self.delta))
        return float(np.dot(_by_strength(pivots)[1], _marked_shares_below(pivots.law, self.delta)))


@lru_cache(maxsize=64)
def _marked_shares_below(law: Law, delta: float) -> Floats:
    """F1(delta) at each strength: the mean ratio over a lattice of null values below delta."""
    steps = np.arange(_LATTICE_POINTS) + 0.5
    values = law.null_values(np.column_stack([steps / _LATTICE_POINTS, steps * _GOLDEN % 1]))
    below = values[law.surprisals(values) <= -math.log1p(-delta)]
    ratios = law.ratios(below, plain_reference())
    return np.asarray(delta * ratios.sum(axis=0, dtype=np.float64) / max(len(below), 1))


def _by_strength(pivots: Pivots) -> tuple[Floats, Floats]:
    ratios = pivots.law.ratios(pivots.values[pivots.scored], plain_reference())
    return shares_by_strength(np.ascontiguousarray(ratios.T))


def _uniforms(pivots: Pivots) -> Floats:
    return -np.expm1(-pivots.scored_surprisals())


PUBLISHED_ESTIMATORS = {kind: FractionEstimator(kind) for kind in _KINDS}
