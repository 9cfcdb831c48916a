"""The law of a pivot that is a small whole number, such as a green flag or a count of bits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spotmark._base.arrays import Floats, Indices
from spotmark.errors import ConfigError
from spotmark.stats.laws.lattice_sums import log_lattice_cdf
from spotmark.stats.laws.tabulated import TabulatedLaw
from spotmark.stats.prior.reference import Reference


@dataclass(frozen=True, eq=False, repr=False)
class CountLaw(TabulatedLaw):
    """A row has the count, and a keyed uniform that breaks ties.

    `masses` is the count's null law. A marked token of probability p has that law tilted by
    exp(tilt(p) * count). Breaking ties gives the methods that were made for uniforms one to work
    on. The sum test and the likelihood ratios use the count alone.
    """

    masses: Floats
    tilt: Callable[[Floats], Floats]
    exact: bool = True
    continuous = False

    def __post_init__(self) -> None:
        masses, probabilities = self.masses, np.array([0.01, 0.5, 1])
        if not (
            isinstance(masses, np.ndarray) and masses.min() >= 0 and abs(masses.sum() - 1) < 1e-9
        ):
            raise ConfigError("A CountLaw's masses must be a NumPy array of chances that sum to 1.")
        tilts = self.tilt(probabilities) if callable(self.tilt) else np.empty(0)
        if np.shape(tilts) != probabilities.shape or not np.all(np.greater(tilts, -1e-9)):
            raise ConfigError(
                "A CountLaw's tilt must be a function that gives a number of 0 or more for each "
                "token probability in an array."
            )

    def allows(self, values: Floats) -> bool:
        if values.shape[1:] != (2,):
            return False
        counts, ties = values.T
        return bool(np.all(np.isin(counts, range(len(self.masses))) & (ties >= 0) & (ties <= 1)))

    @cached_property
    def _at_least(self) -> Floats:
        return self.masses[::-1].cumsum()[::-1].clip(max=1)

    def surprisals(self, values: Floats) -> Floats:
        counts = values[:, 0].astype(np.intp)
        levels = self._at_least[counts] - values[:, 1] * self.masses[counts]
        return np.asarray(-np.log(np.maximum(levels, 2.0**-53)))

    def terms(self, values: Floats) -> Floats:
        return values[:, 0]

    def log_sum_tail(self, n: int, total: float) -> float:
        return log_lattice_cdf(self.masses[::-1].copy(), n, n * (len(self.masses) - 1) - int(total))

    def cells(self, values: Floats) -> Indices:
        return values[:, 0].astype(np.int64)

    def cell_masses(self) -> Floats:
        return self.masses

    def cell_ratios(self, reference: Reference) -> Floats:
        pure = np.exp(np.outer(np.arange(len(self.masses)), self.tilt(reference.probabilities)))
        return np.tensordot(pure / (self.masses @ pure), reference.weights, axes=(1, 2))

    def null_values(self, uniforms: Floats) -> Floats:
        counts = self.masses.cumsum()[:-1].searchsorted(uniforms[:, 0])
        return np.column_stack([counts, uniforms[:, 1]])
