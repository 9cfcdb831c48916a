"""The interface of a test of one text, and the result that it returns."""

import math
from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias, runtime_checkable

from spotmark._base.arrays import Indices
from spotmark.errors import ConfigError
from spotmark.stats.pivots import Pivots

Exactness: TypeAlias = Literal["exact", "lattice", "conservative"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Evidence:
    """What one test found in one text, before any correction for other keys or readings.

    Args:
        statistic: The test's statistic, which is larger where the evidence is stronger.
        log_p: The natural log of the p-value, which stays finite where the p-value underflows.
        n_scored: The number of positions that counted.
        calibration: How the p-value was found. "exact" is from the statistic's own null law,
            "lattice" from that of the score rounded to a fine lattice, and "conservative" is an
            upper bound.

    Raises:
        ConfigError: `log_p` is not finite.

    Example:
        >>> evidence = Evidence(statistic=3.0, log_p=-3.0, n_scored=1, calibration="exact")
        >>> round(evidence.p_value, 4)
        0.0498
    """

    statistic: float
    log_p: float
    n_scored: int
    calibration: Exactness

    def __post_init__(self) -> None:
        if not math.isfinite(self.log_p):
            raise ConfigError("A test's log_p must be a finite number.")

    @property
    def p_value(self) -> float:
        """The p-value. It underflows to 0 where `log_p` is below about -745."""
        return math.exp(self.log_p)


@runtime_checkable
class DocumentTest(Protocol):
    """A test of the null hypothesis that no position of a text is marked.

    A `Verifier` takes any object with these members as its `test`. It corrects the p-value for the
    profiles and readings that it tried. The test itself must give P(p <= alpha) <= alpha when the
    scored surprisals are independent and Exp(1).

    Example:
        >>> class Largest:
        ...     name = "largest"
        ...
        ...     def evidence(self, pivots):
        ...         surprisals = pivots.scored_surprisals()
        ...         n, top = len(surprisals), surprisals.max(initial=0)
        ...         log_p = min(0, math.log(max(n, 1)) - top)  # Bonferroni's bound.
        ...         return Evidence(
        ...             statistic=top, log_p=log_p, n_scored=n, calibration="conservative"
        ...         )
        >>> isinstance(Largest(), DocumentTest)
        True
    """

    @property
    def name(self) -> str:
        """The name that results record for the test."""

    def evidence(self, pivots: Pivots) -> Evidence:
        """Test one text on its scored pivots, of which there may be none."""


@runtime_checkable
class BulkTest(DocumentTest, Protocol):
    """A test that also has shortcuts for many texts and for many keys."""

    def evidence_of_each(self, pivots: Pivots, bounds: Indices) -> list[Evidence]:
        """Test each of several texts joined end to end. Text i spans bounds[i] to bounds[i + 1]."""

    def screening_score(self, pivots: Pivots) -> float:
        """Return a quick guess at -ln p, to choose which of many keys get the full test."""
