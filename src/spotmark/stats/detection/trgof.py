"""Tr-GoF, the truncated goodness-of-fit test: Li et al., arXiv 2411.13868."""

import math
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np

from spotmark._base.arrays import Floats
from spotmark._base.checks import require_between
from spotmark._base.kernels import kernel
from spotmark.stats.detection.base import Evidence, Exactness
from spotmark.stats.detection.crossing import log_crossing_probability
from spotmark.stats.options import spell
from spotmark.stats.pivots import Pivots


@dataclass(frozen=True)
class TrGoF:
    """Test whether some share of the null p-values runs smaller than chance allows.

    With v the i-th smallest of n p-values and u = i / n, the statistic is the largest
    n * K_s(u, v) over those i with 1 / n <= v < u < 1, where

        K_s(u, v) = [1 - u**s * v**(1 - s) - (1 - u)**s * (1 - v)**(1 - s)] / (s * (1 - s)).

    s = 2 is higher criticism. The p-value is the chance that uniform order statistics cross the
    boundary on which the statistic has its observed value, so it is valid at every n. With
    n <= 2 no i qualifies, and p = 1.
    """

    _: KW_ONLY
    s: float = 2.0

    def __post_init__(self) -> None:
        require_between("s", self.s, -1, 2, ends=True)

    @cached_property
    def name(self) -> str:
        return spell("trgof", self)

    def evidence(self, pivots: Pivots) -> Evidence:
        p_values = np.sort(np.exp(-pivots.scored_surprisals()))
        n, statistic = len(p_values), _statistic(p_values, float(self.s))
        log_p, exact = 0.0, True
        if statistic > 0:
            log_p, exact = log_crossing_probability(_boundary(n, float(self.s), statistic))
        calibration: Exactness = "exact" if exact and pivots.law.continuous else "conservative"
        return Evidence(statistic=statistic, log_p=log_p, n_scored=n, calibration=calibration)


@kernel
def _divergence(u: float, v: float, s: float) -> float:
    # K_s(u, v) = K_(1-s)(v, u), and this form is accurate for s from 1/2 up.
    if s < 0.5:
        u, v, s = v, u, 1 - s
    low, high = math.log(v / u), math.log((1 - v) / (1 - u))
    if s == 1:
        return -u * low - (1 - u) * high
    return (u * math.expm1((1 - s) * low) + (1 - u) * math.expm1((1 - s) * high)) / (s * (s - 1))


@kernel
def _statistic(sorted_p_values: Floats, s: float) -> float:
    n, largest = len(sorted_p_values), 0.0
    for i in range(1, n):
        if 1 / n <= sorted_p_values[i - 1] < i / n:
            largest = max(largest, n * _divergence(i / n, sorted_p_values[i - 1], s))
    return largest


@kernel
def _boundary(n: int, s: float, statistic: float) -> Floats:
    """For i = 1 to n - 1, how small the i-th p-value must be to reach `statistic`, or 1 / n."""
    boundary = np.full(n - 1, 1 / n)
    low, step = 1 / n, 1 / n
    for i in range(2, n):
        if low == 1 / n and n * _divergence(i / n, low, s) < statistic * (1 - 1e-12):
            continue
        # The boundary rises, usually by about its last step. Bracket it, then bisect.
        previous, high = low, min(low + 2 * step, i / n)
        if n * _divergence(i / n, high, s) >= statistic:
            low, high = high, i / n
        while high - low > 1e-10 * low:
            middle = (low + high) / 2
            if n * _divergence(i / n, middle, s) >= statistic:
                low = middle
            else:
                high = middle
        boundary[i - 1], step = high, low - previous + 1e-9 / n
    return boundary
