"""The seam between formats and statistics: the pivots of one text, and the law they follow."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spotmark._base.arrays import Classes, Floats, Floats32, Indices, Mask, Scores
from spotmark.stats.laws.base import Law
from spotmark.stats.prior.reference import Reference, plain_reference


@dataclass(frozen=True, kw_only=True, eq=False)
class Pivots:
    """The pivots of one text: the number that a key gives each token, and how to read them.

    If the text does not depend on the key, the scored values are independent and follow the
    law's null. Unscored values are no evidence either way. A test, localizer or estimator of your
    own is given one of these, and needs only `scored_surprisals` and `spread`.

    Attributes:
        values: One entry, or one row, for each token. Only the law interprets them.
        scored: Whether each position counts as evidence.
        context_width: How many tokens before each one the keyed function reads.
        law: How the values behave with and without the mark.
        origins: For a repeated context, the position where it first stood. Elsewhere, the position
            itself. None if that is not known.
        inputs: Numbers that stand for what the keyed function saw at each position. Two positions
            that agree in one of these arrays share their randomness, in different texts too.
        reference: The strengths that a mark may have. It never depends on a pivot.
        classes: Each token's class in the reference. They never depend on a pivot.
        boundary_odds: Factors on the chances that a passage starts at each token, and that one
            stops just before it.
        edit_chances: With an assist, each token's chance of being an edit.
        survival: With an assist, each token's chance that no edit has erased its mark. Neither
            these nor the chances of an edit depend on a pivot.

    Example:
        >>> from spotmark.stats.laws.continuous import GumbelLaw
        >>> values, scored = np.array([0.5, 0.9]), np.array([False, True])
        >>> pivots = Pivots(values=values, scored=scored, context_width=1, law=GumbelLaw())
        >>> pivots.spread(pivots.scored_surprisals()).round(3).tolist()  # -ln(1 - 0.9)
        [0.0, 2.303]
    """

    values: NDArray[Any]
    scored: Mask
    context_width: int
    law: Law
    origins: Indices | None = None
    inputs: tuple[Indices, ...] = field(default=(), repr=False)
    reference: Reference = field(default_factory=plain_reference)
    classes: Classes | int = 0
    boundary_odds: Floats32 | None = None
    edit_chances: Floats | None = None
    survival: Floats | None = None

    def scored_surprisals(self) -> Floats:
        """Return minus the log of each scored position's p-value. Unmarked, each is Exp(1)."""
        return self.law.surprisals(self.values[self.scored])

    @cached_property
    def ratios(self) -> Floats32:
        """The likelihood ratios by position and strength, with 1 where a position is not scored."""
        ratios = self.law.ratios(self.values, self.reference, self.classes)
        ratios[~self.scored] = 1
        return ratios

    @cached_property
    def scores(self) -> Scores:
        """Each position's rounded log-likelihood ratio for a typical mark, scored or not."""
        return self.law.scores(self.values, self.reference, self.classes)

    def with_boundary_odds(self, boundary_odds: Floats32 | None) -> "Pivots":
        """Return a copy with these odds, which shares the ratios and scores known so far."""
        copy = object.__new__(Pivots)
        vars(copy).update(vars(self), boundary_odds=boundary_odds)
        return copy

    def part(self, start: int, end: int) -> "Pivots":
        """Return these positions as a text of their own. What was not scored stays so."""
        return self.only(slice(start, end))

    def only(self, at: slice | Mask, origins: Indices | None = None) -> "Pivots":
        """Return a copy of some positions, with these origins and with any ratios already known."""
        selected = Pivots(
            values=self.values[at].copy(),
            scored=self.scored[at].copy(),
            context_width=self.context_width,
            law=self.law,
            origins=origins,
            reference=self.reference,
            classes=self.classes if isinstance(self.classes, int) else self.classes[at],
            edit_chances=None if self.edit_chances is None else self.edit_chances[at],
            survival=None if self.survival is None else self.survival[at],
        )
        if "ratios" in vars(self):
            vars(selected)["ratios"] = self.ratios[at]
        return selected

    def spread(self, scored_values: NDArray[Any]) -> NDArray[Any]:
        """Turn one entry for each scored position into one for each token, filling in with 0."""
        values = np.zeros(len(self.scored), dtype=np.asarray(scored_values).dtype)
        values[self.scored] = scored_values
        return values
