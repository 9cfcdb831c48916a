"""What a document test is, and what it returns."""

import math
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeAlias, runtime_checkable

from spotmark.stats.pivots import Pivots

Calibration: TypeAlias = Literal["exact", "lattice", "conservative"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Evidence:
    """What one test found in one text, before any correction for other tries."""

    statistic: float
    log_p: float  # Natural log.
    n_scored: int
    calibration: Calibration
    _score_sum: float = field(default=0.0, repr=False, compare=False)  # Of the default test.

    @property
    def p_value(self) -> float:
        return math.exp(self.log_p)


@runtime_checkable
class DocumentTest(Protocol):
    """Tests the null hypothesis that no position of a text is marked."""

    @property
    def name(self) -> str: ...

    def evidence(self, pivots: Pivots) -> Evidence: ...
