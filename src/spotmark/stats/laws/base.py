"""The base classes of laws, which say how pivots are distributed with and without the mark.

The values of most laws fall into cells, so that ratios are looked up and their null law is known.
"""

import math
from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spotmark._base.arrays import Classes, Floats, Floats32, Indices, Scores
from spotmark.stats.laws.tails import log_gamma_tails
from spotmark.stats.prior.reference import Reference, for_scoring

STEPS_A_NAT = 8
# A score allows for this share of erased marks, so that no one position can undo the others.
_ERASED = 0.1
EVEN_SCORE = -STEPS_A_NAT * math.log(_ERASED)  # That of a likelihood ratio of 1.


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


class CellLaw(Law):
    """A law whose values fall into a finite number of cells, each with a known null chance."""

    @abstractmethod
    def cells(self, values: NDArray[Any]) -> Indices:
        """Return the number of each value's cell, in a new array."""

    @abstractmethod
    def cell_masses(self) -> Floats:
        """Return each cell's chance without the mark."""

    @abstractmethod
    def typical_ratios(self, reference: Reference) -> Floats:
        """Return the likelihood ratios for the reference's typical mark, by cell and class."""

    def scores(self, values: NDArray[Any], reference: Reference, classes: Classes | int) -> Scores:
        """Look up each position's score by its cell and class."""
        return _score_table(self, reference).take(self._rows(values, reference, classes))

    def score_masses(self, reference: Reference) -> Floats:
        """Return the null chance of each score, by class, by adding up the chances of its cells."""
        table = _score_table(self, reference)
        masses = self.cell_masses()
        by_class = table.reshape(len(masses), -1).T
        return np.array([np.bincount(row, masses, table.max() + 1) for row in by_class])

    def _rows(self, values: NDArray[Any], reference: Reference, classes: Classes | int) -> Indices:
        """Return each position's row in a table that has one for each cell and class."""
        rows = self.cells(values)
        rows *= len(reference.weights)
        rows += classes
        return rows


class TabulatedLaw(CellLaw):
    """A law with cells whose likelihood ratios, for every strength, fit in one table."""

    @abstractmethod
    def cell_ratios(self, reference: Reference) -> Floats:
        """Return the marked chance over the null chance, by cell, class and strength."""

    def typical_ratios(self, reference: Reference) -> Floats:
        """Average the strengths' ratios with the weights of the reference's typical mark."""
        return self.cell_ratios(reference) @ reference.typical

    def ratios(
        self, values: NDArray[Any], reference: Reference, classes: Classes | int = 0
    ) -> Floats32:
        """Look up each position's ratios by its cell and class."""
        return _ratio_table(self, reference).take(self._rows(values, reference, classes), axis=0)


def ratios_of_scores(scores: Indices) -> Floats:
    """Return the likelihood ratios that these scores stand for, but for their rounding."""
    return np.asarray(_ERASED / (1 - _ERASED) * np.expm1(scores / STEPS_A_NAT))


def discounted_scores(scores: Indices, survival: Floats) -> Indices:
    """Return what these scores become if each mark has only this chance of having survived.

    >>> discounted_scores(np.array([0, 18, 60]), np.array([[1], [0.5], [0]])).tolist()
    [[0, 18, 60], [0, 5, 42], [0, 0, 0]]
    """
    kept = np.minimum(survival, 1 - _ERASED)  # A score already allows for that share.
    nats = np.log1p(kept / (1 - kept) * ratios_of_scores(scores))
    return np.asarray(np.rint(STEPS_A_NAT * nats), dtype=np.int64)


@lru_cache(maxsize=256)
def _ratio_table(law: TabulatedLaw, reference: Reference) -> Floats32:
    """Tabulate the ratios, with a row for each cell and class, and a column for each strength."""
    table = np.ascontiguousarray(law.cell_ratios(reference), np.float32)
    return table.reshape(-1, len(reference.odds))


@lru_cache(maxsize=256)
def _score_table(law: CellLaw, reference: Reference) -> Scores:
    """Tabulate each cell and class's score, round(8 * ln(1 + 9 R)), for its typical ratio R."""
    typical = law.typical_ratios(for_scoring(reference)).ravel()
    nats = np.log(_ERASED + (1 - _ERASED) * typical) - math.log(_ERASED)
    return np.asarray(np.rint(STEPS_A_NAT * nats).clip(0, 255), dtype=np.uint8)
