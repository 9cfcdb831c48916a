"""A share of texts, with its uncertainty."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from spotmark.stats.laws.tails import log_binomial_tail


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
        """From one flag a text, of which there is at least one."""
        flagged, texts = int(sum(each := list(flags))), len(each)
        low, high = _lower_bound(flagged, texts), 1 - _lower_bound(texts - flagged, texts)
        return cls(flagged=flagged, texts=texts, rate=flagged / texts, low=low, high=high)


def _lower_bound(count: int, trials: int) -> float:
    """The rate at which so high a count has a chance of 2.5%.

    >>> round(_lower_bound(5, 100), 4), _lower_bound(0, 100)
    (0.0164, 0.0)
    """
    steps = 10**9

    def plausible(step: int) -> bool:
        return log_binomial_tail(trials, step / steps, count) >= math.log(0.025)

    return bisect_left(range(1, steps), True, key=plausible) / steps
