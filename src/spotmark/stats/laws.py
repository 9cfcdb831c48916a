"""Pivot laws."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from spotmark.arrays import Floats, Floats32
from spotmark.stats.options import require_whole
from spotmark.stats.reference import Reference

# Ratios are tabulated in equal steps of the surprisal's square root, which is fine at both ends.
_BINS_PER_ROOT = 128
_BINS = 576
_LARGEST_UNIFORM = 1 - 2.0**-53


class ContinuousLaw(ABC):
    """A law whose null p-value is uniform, so that the p-value says all there is to say."""

    continuous = True

    @abstractmethod
    def surprisals(self, values: Floats) -> Floats: ...

    @abstractmethod
    def power(self, level: Floats, probability: Floats) -> Floats: ...

    def ratios(self, values: Floats, reference: Reference) -> Floats32:
        bins = (np.sqrt(self.surprisals(values)) * _BINS_PER_ROOT).astype(np.intp)
        return _ratio_table(self, reference).take(bins, axis=1, mode="clip")


@lru_cache(maxsize=16)
def _ratio_table(law: ContinuousLaw, reference: Reference) -> Floats32:
    """Each bin's marked mass over its null mass: the exact ratio of the binned pivot."""
    levels = np.append(np.exp(-((np.arange(_BINS) / _BINS_PER_ROOT) ** 2)), 0.0)
    power = reference.weights @ law.power(levels[None, :], reference.probabilities[:, None])
    table: Floats = np.diff(power) / np.diff(levels)
    return table.astype(np.float32)


@dataclass(frozen=True)
class GumbelLaw(ContinuousLaw):
    """Gumbel-max: uniform without the mark, and U**p for a marked token of probability p."""

    def surprisals(self, values: Floats) -> Floats:
        return -np.log1p(-np.minimum(values, _LARGEST_UNIFORM))

    def power(self, level: Floats, probability: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return -np.expm1(np.log1p(-level) / probability)

    def uniforms(self, values: Floats) -> Floats:
        return values


@dataclass(frozen=True)
class InverseLaw(ContinuousLaw):
    """Inverse transform: the distance |U - rank / (V - 1)|, which is small when marked.

    Without the mark, U and the rank are independent and uniform, so the distance is at most r
    with probability 2 * mean(min(rank / (V - 1), r)). With no `vocab_size`, the limit for large V
    is used: 1 - (1 - r)**2.
    """

    vocab_size: int | None = None

    def __post_init__(self) -> None:
        if self.vocab_size is not None:
            require_whole("vocab_size", self.vocab_size, 2, 2**32)

    def null_cdf(self, distances: Floats) -> Floats:
        if self.vocab_size is None:
            return _limit_cdf(distances)
        steps = self.vocab_size - 1
        below = np.floor(distances * steps)
        totals: Floats = below * (below + 1) / steps + 2 * distances * (steps - below)
        return totals / self.vocab_size

    def surprisals(self, values: Floats) -> Floats:
        return -np.log(np.clip(self.null_cdf(values), 1 - _LARGEST_UNIFORM, 1))

    def power(self, level: Floats, probability: Floats) -> Floats:
        # The limit for large V: the distance shrinks by the token's probability.
        return _limit_cdf(np.minimum(limit_distances(level) / probability, 1))

    def uniforms(self, values: Floats) -> Floats:
        return -np.expm1(-self.surprisals(values))


def _limit_cdf(distances: Floats) -> Floats:
    return np.asarray(distances * (2 - distances))


def limit_distances(p_values: Floats) -> Floats:
    """The inverse-transform distances that have these null p-values in a large vocabulary."""
    return np.asarray(p_values / (1 + np.sqrt(1 - p_values)))
