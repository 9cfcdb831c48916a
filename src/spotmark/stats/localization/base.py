"""What a localizer is, and what it returns."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from spotmark._base.arrays import Floats, Mask
from spotmark.stats.pivots import Pivots


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Marks:
    """What a localizer says of each token.

    Attributes:
        score: A number for each token, which is higher where a mark is likelier.
        marked: Whether each token is declared to carry the mark.

    Example:
        >>> import numpy as np
        >>> score = np.array([0.1, 0.9])
        >>> Marks(score=score, marked=score > 0.5).marked.tolist()
        [False, True]
    """

    score: Floats
    marked: Mask


@runtime_checkable
class Localizer(Protocol):
    """A way to say at which positions the watermark survives.

    A `Verifier` takes any object with these members as its `localizer`.
    """

    @property
    def name(self) -> str:
        """The name that results record for the localizer."""

    def localize(self, pivots: Pivots, *, fdr: float, fraction: float) -> Marks:
        """Mark the positions of one text.

        Args:
            pivots: The text's pivots.
            fdr: The false discovery rate to aim at.
            fraction: An estimate of the share of scored positions that carry the mark.

        Returns:
            A score and a decision for every token, scored or not: see `Pivots.spread`.
        """
