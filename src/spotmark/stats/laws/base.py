"""What a law is."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spotmark._base.arrays import Classes, Floats, Floats32, Scores
from spotmark.stats.laws.tails import log_gamma_tails
from spotmark.stats.prior.reference import Reference


class Law(ABC):
    """How a format's pivots behave with and without the mark.

    `values` has one entry, or one row, a position. Only the law interprets it.
    """

    continuous = True  # Whether a null p-value says all that its pivot does, with no ties.
    exact = True  # False if the null law was estimated, and then made safe.

    @abstractmethod
    def surprisals(self, values: NDArray[Any]) -> Floats:
        """Minus the log of each position's null p-value, which is uniform. Always finite."""

    @abstractmethod
    def ratios(
        self, values: NDArray[Any], reference: Reference, classes: Classes | int = 0
    ) -> Floats32:
        """Marked-to-null likelihood ratios: a row a position, and a column a strength.

        Under the null, every entry has a mean of at most 1.
        """

    @abstractmethod
    def scores(self, values: NDArray[Any], reference: Reference, classes: Classes | int) -> Scores:
        """Each position's log ratio for a typical mark, in whole steps above the lowest."""

    @abstractmethod
    def score_masses(self, reference: Reference) -> Floats:
        """The null law of those scores, with a row a class."""

    @abstractmethod
    def null_values(self, uniforms: Floats) -> NDArray[Any]:
        """Unmarked values, one for each row of two independent uniforms."""

    def allows(self, values: NDArray[Any]) -> bool:
        """Whether these are values of the shape and range that this law reads."""
        like = self.null_values(np.full((1, 2), 0.5))
        return values.shape[1:] == like.shape[1:] and bool(np.all((values >= 0) & (values <= 1)))

    def uniforms(self, values: NDArray[Any]) -> Floats | None:
        """Each pivot as a uniform that runs large when marked, in formats that have one."""
        return None

    def rough_surprisals(self, values: NDArray[Any]) -> Floats:
        """The same as `surprisals`, where speed matters more than the last digits of small ones."""
        return self.surprisals(values)

    def terms(self, values: NDArray[Any]) -> Floats:
        """What the plain sum test adds up."""
        return self.surprisals(values)

    def log_sum_tail(self, n: int, total: float) -> float:
        """The log of the null chance that n terms reach this total."""
        return log_gamma_tails(n, total)[1]
