"""The share of texts that were flagged, with a confidence interval."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from spotmark.stats.laws.tails import log_binomial_tail

_LOG_TAIL = math.log(0.025)  # On each side of a 95% interval.
_STEPS = 10**9  # A bound is rounded down to a multiple of 1 / _STEPS.


@dataclass(frozen=True, slots=True, kw_only=True)
class Rate:
    """How many texts were flagged, with a 95% Clopper-Pearson interval for the rate."""

    flagged: int
    texts: int
    rate: float
    low: float
    high: float

    @classmethod
    def of(cls, flags: Iterable[bool]) -> Self:
        """Count the rate from one flag for each text. There must be at least one text."""
        flags = list(flags)
        flagged = int(sum(flags))
        texts = len(flags)
        low = _lower_bound(flagged, texts)
        high = 1 - _lower_bound(texts - flagged, texts)
        return cls(flagged=flagged, texts=texts, rate=flagged / texts, low=low, high=high)


def _lower_bound(count: int, trials: int) -> float:
    """Return the rate at which `count` or more successes in these trials have a chance of 2.5%.

    >>> round(_lower_bound(5, 100), 4), _lower_bound(0, 100)
    (0.0164, 0.0)
    """

    def log_tail(step: int) -> float:
        """Return the log of that chance, at the rate with this many steps."""
        return log_binomial_tail(trials, step / _STEPS, count)

    return bisect_left(range(1, _STEPS), _LOG_TAIL, key=log_tail) / _STEPS
