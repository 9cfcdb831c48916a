"""AOL, adaptive online smoothing: Zhao, Liao, Wang and Li, arXiv 2410.03600."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spotmark._base.arrays import Floats
from spotmark._base.checks import require_between, require_whole
from spotmark._base.kernels import kernel
from spotmark.stats.localization.base import Marks
from spotmark.stats.options import spell
from spotmark.stats.pivots import Pivots


@dataclass(frozen=True, kw_only=True)
class Aol:
    """Smooth the positions' surprisals, whose null mean is 1, and mark those above `threshold`.

    The experts are the dyadic intervals [i * 2**k, (i + 1) * 2**k - 1] within 1..n, for i >= 1 and
    k >= `min_level`. The forecasts of forward and backward passes are averaged over circular
    shifts in steps of n // `shifts`. No error rate is controlled, and a text too short for any
    expert (under 63 scored positions by default) gets no marks.
    """

    threshold: float = 1.3
    shifts: int = 30
    min_level: int = 5

    def __post_init__(self) -> None:
        require_between("threshold", self.threshold, 0, 40)
        require_whole("shifts", self.shifts, 1, 1000)
        require_whole("min_level", self.min_level, 0, 30)

    @cached_property
    def name(self) -> str:
        return spell("aol", self)

    def localize(self, pivots: Pivots, *, fdr: float, fraction: float) -> Marks:
        score = pivots.spread(_smooth(pivots.scored_surprisals(), self.shifts, self.min_level))
        return Marks(score=score, marked=score > self.threshold)


@kernel
def _smooth(values: Floats, shifts: int, min_level: int) -> Floats:
    n = len(values)
    totals, counts, seen = np.zeros(n), np.zeros(n), np.empty(n)
    order = np.empty(n, dtype=np.int64)
    for shift in range(0, n, max(1, n // shifts)):
        for backward in range(2):
            for t in range(n):
                at = shift + (n - 1 - t if backward else t)
                order[t] = at - n if at >= n else at
                seen[t] = values[order[t]]
            for t, forecast in enumerate(_forecasts(seen, min_level)):
                if forecast >= 0:
                    totals[order[t]] += forecast
                    counts[order[t]] += 1
    return np.asarray(totals / np.maximum(counts, 1))


@kernel
def _forecasts(values: Floats, min_level: int) -> Floats:
    """One online pass. A position that no expert covers gets -1.

    Each level has at most one expert awake. All wake with the same weight, so its size cancels.
    """
    forecasts = np.full(len(values), -1.0)
    weights, means, errors = np.zeros(64), np.zeros(64), np.zeros(64)
    for t in range(2, len(values) + 1):
        # An interval that starts in time and ends within the text has all shorter ones do so too.
        top = min_level
        while 1 << top <= t and t | ((1 << top) - 1) <= len(values):
            top += 1
        if top == min_level:
            continue
        before, forecast, least = 0.0, 0.0, np.inf
        for level in range(min_level, top):
            age = t & ((1 << level) - 1)
            if age == 0:
                weights[level], means[level] = 1.0, values[t - 2]
            before += weights[level]
            forecast += weights[level] * means[level]
            miss = values[t - 1] - means[level]
            means[level] += miss / (age + 1)
            errors[level] = miss * miss / 2
            least = min(least, errors[level])
        forecasts[t - 1] = forecast / before
        after = 0.0
        for level in range(min_level, top):
            weights[level] = max(weights[level] * math.exp(least - errors[level]), 1e-300)
            after += weights[level]
        for level in range(min_level, top):
            weights[level] *= before / after
    return forecasts
