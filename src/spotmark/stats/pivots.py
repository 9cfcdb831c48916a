"""The seam between formats and statistics: the pivots of one text, and the law they follow."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from spotmark.arrays import Floats, Floats32, Indices, Mask
from spotmark.stats.reference import Reference


class Law(Protocol):
    """How a format's pivots behave with and without the mark.

    `values` has one entry, or one row, a position. Only the law interprets it.
    """

    @property
    def continuous(self) -> bool:
        """Whether null p-values are uniform, rather than merely never too small."""

    def surprisals(self, values: NDArray[Any]) -> Floats:
        """Minus the natural log of each position's null p-value. Always finite."""

    def power(self, level: Floats, probability: Floats) -> Floats:
        """The chance that a marked token of this probability has a null p-value below `level`."""

    def ratios(self, values: NDArray[Any], reference: Reference) -> Floats32:
        """Marked-to-null likelihood ratios, one row for each strength in `reference`.

        Under the null, every entry has a mean of at most 1.
        """

    def uniforms(self, values: NDArray[Any]) -> Floats | None:
        """Each pivot as a uniform that runs large when marked, in formats that have one."""


@dataclass(slots=True, kw_only=True, eq=False)
class Pivots:
    """What a key makes of one text, with one entry a token.

    If the text does not depend on the key, the scored values are independent and follow the
    law's null. Unscored values are no evidence either way.
    """

    values: NDArray[Any]
    scored: Mask
    context_width: int
    law: Law
    # For a repeated context, the position where it first stood; elsewhere the position itself.
    origins: Indices | None = None

    def scored_surprisals(self) -> Floats:
        return self.law.surprisals(self.values[self.scored])

    def scored_ratios(self, reference: Reference) -> Floats32:
        return self.law.ratios(self.values[self.scored], reference)

    def spread(self, scored_values: Floats) -> Floats:
        """One entry a token, from one entry a scored position. The others are 0."""
        values = np.zeros(len(self.scored))
        values[self.scored] = scored_values
        return values
