"""Pivot laws."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from spotmark.arrays import Floats, Floats32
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
    def power(self, level: Floats, probability: Floats) -> Floats:
        """The chance that a marked token of this probability has a null p-value below `level`."""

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
