"""The seam between formats and statistics: the pivots of one text, and the law they follow."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from spotmark.arrays import Classes, Floats, Floats32, Indices, Mask
from spotmark.stats.reference import Reference, plain_reference


class Law(Hashable, Protocol):
    """How a format's pivots behave with and without the mark.

    `values` has one entry, or one row, a position. Only the law interprets it.
    """

    @property
    def continuous(self) -> bool:
        """Whether a null p-value says all that its pivot does, with no ties to break."""

    def surprisals(self, values: NDArray[Any]) -> Floats:
        """Minus the log of each position's null p-value, which is uniform. Always finite."""

    def null_values(self, uniforms: Floats) -> NDArray[Any]:
        """Unmarked values, one for each row of two independent uniforms."""

    def ratios(
        self, values: NDArray[Any], reference: Reference, classes: Classes | int = 0
    ) -> Floats32:
        """Marked-to-null likelihood ratios: a row a position, and a column a strength.

        Under the null, every entry has a mean of at most 1.
        """

    def uniforms(self, values: NDArray[Any]) -> Floats | None:
        """Each pivot as a uniform that runs large when marked, in formats that have one."""


@dataclass(kw_only=True, eq=False)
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
    # What a mark would look like at each position. These never depend on a pivot.
    reference: Reference = field(default_factory=plain_reference)
    classes: Classes | int = 0

    def scored_surprisals(self) -> Floats:
        return self.law.surprisals(self.values[self.scored])

    @cached_property
    def ratios(self) -> Floats32:
        """The law's likelihood ratios, and 1 where a position is not scored."""
        ratios = self.law.ratios(self.values, self.reference, self.classes)
        ratios[~self.scored] = 1
        return ratios

    def spread(self, scored_values: Floats) -> Floats:
        """One entry a token, from one entry a scored position. The others are 0."""
        values = np.zeros(len(self.scored))
        values[self.scored] = scored_values
        return values
