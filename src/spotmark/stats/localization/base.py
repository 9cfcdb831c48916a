"""What a localizer is, and what it returns."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from spotmark._base.arrays import Floats, Mask
from spotmark.stats.pivots import Pivots


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Marks:
    """One entry a token: a score that is higher where a mark is likelier, and the decision."""

    score: Floats
    marked: Mask


@runtime_checkable
class Localizer(Protocol):
    """Says at which positions the watermark survives."""

    @property
    def name(self) -> str: ...

    def localize(self, pivots: Pivots, *, fdr: float, fraction: float) -> Marks:
        """Aim at a false discovery rate of `fdr`, given an estimate of the surviving fraction."""
