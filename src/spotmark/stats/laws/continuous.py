"""The laws of pivots that are one continuous number."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from spotmark._base.arrays import Floats, Indices
from spotmark._base.kernels import filling_kernel
from spotmark.errors import require_whole
from spotmark.stats.laws.base import TabulatedLaw
from spotmark.stats.prior.reference import Reference

# Ratios are tabulated in equal steps of the surprisal's square root, which is fine at both ends.
_BINS_PER_ROOT = 128
_BINS = 576
_LOWEST_SURPRISALS = (np.arange(_BINS) / _BINS_PER_ROOT) ** 2
_LEVELS = np.append(np.exp(-_LOWEST_SURPRISALS), 0.0)
_BIN_CUTS = -np.expm1(-_LOWEST_SURPRISALS[1:])  # Between the bins, as uniforms.
# Where the search for a uniform's bin starts. The grid is so fine that most searches end there.
_FIRST_BINS = _BIN_CUTS.searchsorted(np.linspace(0, 1, 2**13 + 1), "right").astype(np.int16)
# Five equally likely values of the rivals' Euclidean norm, relative to the mean token probability.
_SPREAD_OF_RIVALS = np.array([0.45, 0.7, 0.9, 1.15, 1.6])
_LARGEST_UNIFORM = 1 - 2.0**-53


class ContinuousLaw(TabulatedLaw):
    """A law whose null p-value is uniform, so that the p-value says all there is to say."""

    @abstractmethod
    def power(self, level: Floats, probability: Floats, rivals: float = 0) -> Floats:
        """Return the chance that a marked token of this probability has a p-value below `level`.

        `rivals` says how concentrated the other tokens are, as the text's mean token probability.
        """

    def cells(self, values: Floats) -> Indices:
        """Return the bin of each value's surprisal."""
        roots = np.sqrt(self.surprisals(values)) * _BINS_PER_ROOT
        return np.asarray(np.minimum(roots, _BINS - 1), dtype=np.int64)

    def cell_masses(self) -> Floats:
        """Return each bin's chance without the mark."""
        return -np.diff(_LEVELS)

    def cell_ratios(self, reference: Reference) -> Floats:
        """Return the ratios by bin, class and strength, averaged over the token's probability."""
        grid = reference.probabilities[:, None]
        columns = []
        for weights, mean in zip(reference.weights.swapaxes(0, 1), reference.means, strict=True):
            by_probability = np.diff(self.power(_LEVELS, grid, mean)) / np.diff(_LEVELS)
            columns.append((weights @ by_probability).T)
        return np.stack(columns, axis=-1)


@filling_kernel
def _bin_uniforms(uniforms: Floats, bins: Indices) -> None:
    """Write the bin of each uniform's surprisal, without the cost of a logarithm."""
    steps = len(_FIRST_BINS) - 1
    for t in range(len(uniforms)):
        step = np.int64(uniforms[t] * steps) if 0 < uniforms[t] <= 1 else 0
        found = _FIRST_BINS[step]
        while found < len(_BIN_CUTS) and uniforms[t] >= _BIN_CUTS[found]:
            found += 1
        bins[t] = found


@dataclass(frozen=True)
class GumbelLaw(ContinuousLaw):
    """The law of Gumbel-max pivots: U without the mark, and U**p for a token of probability p.

    U is uniform on (0, 1).
    """

    def surprisals(self, values: Floats) -> Floats:
        """Return -ln(1 - u) for each pivot u."""
        return np.asarray(-np.log1p(-np.minimum(values, _LARGEST_UNIFORM)))

    def cells(self, values: Floats) -> Indices:
        """Return the bin of each value's surprisal."""
        bins = np.empty(len(values), dtype=np.int64)
        _bin_uniforms(np.ascontiguousarray(values, np.float64), bins)
        return bins

    def rough_surprisals(self, values: Floats) -> Floats:
        """Return about -ln(1 - u), without the slower `log1p`."""
        return -np.log(1 + 2.0**-52 - values)

    def power(self, level: Floats, probability: Floats, rivals: float = 0) -> Floats:
        """Return 1 - (1 - level)**(1 / probability). The rivals make no difference."""
        with np.errstate(divide="ignore"):
            return np.asarray(-np.expm1(np.log1p(-level) / probability))

    def null_values(self, uniforms: Floats) -> Floats:
        """Return the first uniform of each row."""
        return uniforms[:, 0]

    def uniforms(self, values: Floats) -> Floats:
        """Return the pivots themselves."""
        return values


@dataclass(frozen=True)
class InverseLaw(ContinuousLaw):
    """The law of inverse-transform pivots, |U - rank / (V - 1)|, which are small when marked.

    Without the mark, U and the rank are independent and uniform, so the distance is at most r
    with probability 2 * mean(min(rank / (V - 1), r)). With no `vocab_size`, the limit for large V
    is used: 1 - (1 - r)**2.
    """

    vocab_size: int | None = None

    def __post_init__(self) -> None:
        if self.vocab_size is not None:
            require_whole("vocab_size", self.vocab_size, 2, 2**32)

    def null_cdf(self, distances: Floats) -> Floats:
        """Return the chance that an unmarked pivot is at most each of these distances."""
        if self.vocab_size is None:
            return _limit_cdf(distances)
        steps = self.vocab_size - 1
        below = np.floor(distances * steps)
        totals: Floats = below * (below + 1) / steps + 2 * distances * (steps - below)
        return totals / self.vocab_size

    def surprisals(self, values: Floats) -> Floats:
        """Return minus the log of each distance's null p-value."""
        return -np.log(np.clip(self.null_cdf(values), 1 - _LARGEST_UNIFORM, 1))

    def power(self, level: Floats, probability: Floats, rivals: float = 0) -> Floats:
        """Approximate the chance of a p-value below `level`, by shrinking the null distance."""
        # With one dominant token, the distance shrinks by its probability. In general its variance
        # shrinks by the sum of all squared probabilities, so the rivals' count as well.
        distances = limit_distances(level)
        norms = np.minimum(rivals * _SPREAD_OF_RIVALS, 1)
        scales = (np.hypot(probability, (1 - probability) * norm) for norm in norms)
        powers = [_limit_cdf(np.minimum(distances / scale, 1)) for scale in scales]
        return np.asarray(np.mean(powers, axis=0))

    def null_values(self, uniforms: Floats) -> Floats:
        """Return the distances whose p-values are the first uniform of each row."""
        return limit_distances(uniforms[:, 0])

    def uniforms(self, values: Floats) -> Floats:
        """Return 1 minus each distance's null p-value."""
        return -np.expm1(-self.surprisals(values))


def _limit_cdf(distances: Floats) -> Floats:
    """Return the null p-values of these distances in a large vocabulary."""
    return np.asarray(distances * (2 - distances))


def limit_distances(p_values: Floats) -> Floats:
    """Return the inverse-transform distances with these null p-values in a large vocabulary."""
    return np.asarray(p_values / (1 + np.sqrt(1 - p_values)))
