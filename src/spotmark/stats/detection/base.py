"""What a document test is, and what it returns."""

import math
from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias, runtime_checkable

from spotmark._base.arrays import Indices
from spotmark.errors import ConfigError
from spotmark.stats.pivots import Pivots

Exactness: TypeAlias = Literal["exact", "lattice", "conservative"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Evidence:
    """What one test found in one text, before any correction for other tries."""

    statistic: float
    log_p: float  # Natural log.
    n_scored: int
    calibration: Exactness

    def __post_init__(self) -> None:
        if not math.isfinite(self.log_p):
            raise ConfigError("A test's log_p must be a finite number.")

    @property
    def p_value(self) -> float:
        return math.exp(self.log_p)


@runtime_checkable
class DocumentTest(Protocol):
    """Tests the null hypothesis that no position of a text is marked."""

    @property
    def name(self) -> str: ...

    def evidence(self, pivots: Pivots) -> Evidence: ...


@runtime_checkable
class BulkTest(DocumentTest, Protocol):
    """A test with quick ways through many texts and many keys."""

    def evidence_of_each(self, pivots: Pivots, bounds: Indices) -> list[Evidence]:
        """What `evidence` gives for each of some texts joined end to end."""

    def promise(self, pivots: Pivots) -> float:
        """Roughly, minus the log of the p-value."""
