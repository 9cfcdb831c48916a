"""Laws whose values fall into cells, so that ratios are looked up and their null law is known."""

import math
from abc import abstractmethod
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spotmark._base.arrays import Classes, Floats, Floats32, Indices, Scores
from spotmark.stats.laws.base import Law
from spotmark.stats.prior.reference import Reference

STEPS_A_NAT = 8
# A score allows for this share of erased marks, so that no one position can undo the others.
_ERASED = 0.1
EVEN_SCORE = -STEPS_A_NAT * math.log(_ERASED)  # That of a likelihood ratio of 1.


class CellLaw(Law):
    @abstractmethod
    def cells(self, values: NDArray[Any]) -> Indices: ...

    @abstractmethod
    def cell_masses(self) -> Floats:
        """The null law."""

    @abstractmethod
    def typical_ratios(self, reference: Reference) -> Floats:
        """Marked mass over null mass for the reference's typical mark, by cell and class."""

    def scores(self, values: NDArray[Any], reference: Reference, classes: Classes | int) -> Scores:
        return _score_table(self, reference).take(self._rows(values, reference, classes))

    def score_masses(self, reference: Reference) -> Floats:
        table, masses = _score_table(self, reference), self.cell_masses()
        by_class = table.reshape(len(masses), -1).T
        return np.array([np.bincount(each, masses, table.max() + 1) for each in by_class])

    def _rows(self, values: NDArray[Any], reference: Reference, classes: Classes | int) -> Indices:
        rows = self.cells(values)
        rows *= len(reference.weights)
        rows += classes
        return rows


class TabulatedLaw(CellLaw):
    @abstractmethod
    def cell_ratios(self, reference: Reference) -> Floats:
        """Marked mass over null mass, by cell, class and strength."""

    def typical_ratios(self, reference: Reference) -> Floats:
        return _ratio_table(self, reference) @ reference.typical

    def ratios(
        self, values: NDArray[Any], reference: Reference, classes: Classes | int = 0
    ) -> Floats32:
        return _ratio_table(self, reference).take(self._rows(values, reference, classes), axis=0)


def ratios_of_scores(scores: Indices) -> Floats:
    """Undoes the making of scores, but for their rounding."""
    return np.asarray(_ERASED / (1 - _ERASED) * np.expm1(scores / STEPS_A_NAT))


@lru_cache(maxsize=256)
def _ratio_table(law: TabulatedLaw, reference: Reference) -> Floats32:
    return np.ascontiguousarray(law.cell_ratios(reference), np.float32).reshape(
        -1, len(reference.odds)
    )


@lru_cache(maxsize=256)
def _score_table(law: CellLaw, reference: Reference) -> Scores:
    typical = law.typical_ratios(reference).ravel()
    nats = np.log(_ERASED + (1 - _ERASED) * typical) - math.log(_ERASED)
    return np.asarray(np.rint(STEPS_A_NAT * nats).clip(0, 255), dtype=np.uint8)
