"""The law of a pivot that is a small whole number, such as a green flag or a count of bits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spotmark._base.arrays import Floats, Indices
from spotmark.errors import ConfigError
from spotmark.stats.laws.base import TabulatedLaw
from spotmark.stats.laws.lattice_sums import log_lattice_cdf
from spotmark.stats.prior.reference import Reference


@dataclass(frozen=True, eq=False, repr=False)
class CountLaw(TabulatedLaw):
    """The law of a pivot that is a count, for a format of your own.

    A position's value is a row: the count k, and a keyed uniform that is independent of k. Without
    the mark, P(k) = masses[k]. For a marked token of probability p,

        P(k) = masses[k] * exp(tilt(p) * k) / Z(p),

    where Z(p) makes the chances sum to 1. The p-values are valid if `masses` is right. A rough
    `tilt` only costs power.

    The sum test and the likelihood ratios use the count alone. The uniform breaks ties, which gives
    the methods that were made for uniform pivots one to work on.

    Args:
        masses: A NumPy array of the chances of the counts 0, 1, 2, ... without the mark.
        tilt: A function from an array of token probabilities to as many numbers of 0 or more. It
            is pickled for worker processes, so it cannot be a lambda.
        exact: False if `masses` is an estimate that errs towards high counts. Results then call
            their p-values conservative.

    Raises:
        ConfigError: `masses` is not a distribution, or `tilt` is not such a function.

    Example:
        >>> def tilt(probabilities):
        ...     return 2 * (1 - probabilities)
        >>> green_list = CountLaw(np.array([0.75, 0.25]), tilt)
        >>> float(np.exp(green_list.log_sum_tail(2, 2)).round(4))  # Two green tokens of two.
        0.0625
    """

    masses: Floats
    tilt: Callable[[Floats], Floats]
    exact: bool = True
    continuous = False

    def __post_init__(self) -> None:
        masses = self.masses
        is_nonnegative = isinstance(masses, np.ndarray) and masses.min() >= 0
        if not (is_nonnegative and abs(masses.sum() - 1) < 1e-9):
            raise ConfigError("A CountLaw's masses must be a NumPy array of chances that sum to 1.")
        probabilities = np.array([0.01, 0.5, 1])
        tilts = self.tilt(probabilities) if callable(self.tilt) else np.empty(0)
        if np.shape(tilts) != probabilities.shape or not np.all(np.greater(tilts, -1e-9)):
            raise ConfigError(
                "A CountLaw's tilt must be a function that gives a number of 0 or more for each "
                "token probability in an array."
            )

    def allows(self, values: Floats) -> bool:
        """Return whether each row is a possible count and a number from 0 to 1."""
        if values.shape[1:] != (2,):
            return False
        counts, ties = values.T
        return bool(np.all(np.isin(counts, range(len(self.masses))) & (ties >= 0) & (ties <= 1)))

    @cached_property
    def _upper_tails(self) -> Floats:
        """The null chance of each count or a higher one."""
        return self.masses[::-1].cumsum()[::-1].clip(max=1)

    def surprisals(self, values: Floats) -> Floats:
        """Return minus the log of each null p-value, which the tie-breaker makes uniform."""
        counts = values[:, 0].astype(np.intp)
        p_values = self._upper_tails[counts] - values[:, 1] * self.masses[counts]
        return np.asarray(-np.log(np.maximum(p_values, 2.0**-53)))

    def terms(self, values: Floats) -> Floats:
        """Return the counts, which the sum test adds up."""
        return values[:, 0]

    def log_sum_tail(self, n: int, total: float) -> float:
        """Return the log of the null chance that n counts add up to `total` or more."""
        # That is a lower tail for how far the counts fall short of the highest.
        return log_lattice_cdf(self.masses[::-1].copy(), n, n * (len(self.masses) - 1) - int(total))

    def cells(self, values: Floats) -> Indices:
        """Return the counts, since each count is a cell of its own."""
        return values[:, 0].astype(np.int64)

    def cell_masses(self) -> Floats:
        """Return the null chance of each count."""
        return self.masses

    def cell_ratios(self, reference: Reference) -> Floats:
        """Return the likelihood ratios by count, class and strength, from the tilted laws."""
        tilted = np.exp(np.outer(range(len(self.masses)), self.tilt(reference.probabilities)))
        return np.tensordot(tilted / (self.masses @ tilted), reference.weights, axes=(1, 2))

    def null_values(self, uniforms: Floats) -> Floats:
        """Return unmarked rows: a count from the first uniform, and the second to break ties."""
        counts = self.masses.cumsum()[:-1].searchsorted(uniforms[:, 0])
        return np.column_stack([counts, uniforms[:, 1]])
