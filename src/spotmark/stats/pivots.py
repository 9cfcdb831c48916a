"""The seam between formats and statistics: the pivots of one text, and the law they follow."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spotmark._base.arrays import Classes, Floats, Floats32, Indices, Mask, Scores
from spotmark.stats.laws.base import Law
from spotmark.stats.prior.reference import Reference, plain_reference


@dataclass(frozen=True, kw_only=True, eq=False)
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
    # Factors on the chances that a passage starts at each token, and stops just before it.
    boundary_odds: Floats32 | None = None

    def scored_surprisals(self) -> Floats:
        return self.law.surprisals(self.values[self.scored])

    @cached_property
    def ratios(self) -> Floats32:
        """The law's likelihood ratios, and 1 where a position is not scored."""
        ratios = self.law.ratios(self.values, self.reference, self.classes)
        ratios[~self.scored] = 1
        return ratios

    @cached_property
    def scores(self) -> Scores:
        """The law's rounded log ratios for a typical mark, whether scored or not."""
        return self.law.scores(self.values, self.reference, self.classes)

    def with_boundary_odds(self, boundary_odds: Floats32 | None) -> "Pivots":
        """Return a copy with these edges, which shares the ratios and scores known so far."""
        copy = replace(self, boundary_odds=boundary_odds)
        vars(copy).update({name: vars(self)[name] for name in vars(self).keys() - vars(copy)})
        return copy

    def part(self, start: int, end: int) -> "Pivots":
        """These positions as a text of their own. What was not scored stays so."""
        return self.only(slice(start, end))

    def only(self, at: slice | Mask) -> "Pivots":
        classes = self.classes if isinstance(self.classes, int) else self.classes[at]
        values, scored = self.values[at], self.scored[at]
        return replace(
            self, values=values, scored=scored, classes=classes, origins=None, boundary_odds=None
        )

    def spread(self, scored_values: NDArray[Any]) -> NDArray[Any]:
        """One entry a token, from one entry a scored position. The others are 0 or false."""
        values = np.zeros(len(self.scored), dtype=np.asarray(scored_values).dtype)
        values[self.scored] = scored_values
        return values
