"""The base class of laws, which say how pivots are distributed with and without the mark."""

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
        """Return minus the log of each position's null p-value. It is always finite."""

    @abstractmethod
    def ratios(
        self, values: NDArray[Any], reference: Reference, classes: Classes | int = 0
    ) -> Floats32:
        """Return the marked-to-null likelihood ratios, by position and strength.

        Under the null, every entry has a mean of at most 1.
        """

    @abstractmethod
    def scores(self, values: NDArray[Any], reference: Reference, classes: Classes | int) -> Scores:
        """Return each position's log ratio for a typical mark, in whole steps above the lowest."""

    @abstractmethod
    def score_masses(self, reference: Reference) -> Floats:
        """Return the null chance of each of those scores, by class and score."""

    @abstractmethod
    def null_values(self, uniforms: Floats) -> NDArray[Any]:
        """Turn each row of two independent uniforms into an unmarked value."""

    def allows(self, values: NDArray[Any]) -> bool:
        """Return whether these are values of the shape and range that this law reads."""
        like = self.null_values(np.full((1, 2), 0.5))
        return values.shape[1:] == like.shape[1:] and bool(np.all((values >= 0) & (values <= 1)))

    def uniforms(self, values: NDArray[Any]) -> Floats | None:
        """Return each pivot as a uniform that runs large when marked, if the format has one."""
        return None

    def rough_surprisals(self, values: NDArray[Any]) -> Floats:
        """Return `surprisals` faster, at the cost of the last digits of small ones."""
        return self.surprisals(values)

    def terms(self, values: NDArray[Any]) -> Floats:
        """Return each position's term in the plain sum test."""
        return self.surprisals(values)

    def log_sum_tail(self, n: int, total: float) -> float:
        """Return the log of the null chance that n such terms reach this total."""
        return log_gamma_tails(n, total)[1]
