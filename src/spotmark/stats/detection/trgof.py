"""Tr-GoF, the truncated goodness-of-fit test.

The source is Li et al., "Robust Detection of Watermarks for Large Language Models Under Human
Edits", arXiv 2411.13868.

Its p-value is the chance that uniform order statistics cross a boundary. That is summed over the
first crossings, by a recursion on the number of points below the boundary. The recursion adds only
positive terms, so small results keep their accuracy. Where it would be too slow or would
underflow, an upper bound takes over.
"""

import math
from dataclasses import dataclass

import numpy as np

from spotmark._base.arrays import Floats
from spotmark._base.kernels import kernel
from spotmark.errors import require_between
from spotmark.stats.detection.base import Evidence, Exactness
from spotmark.stats.options import name_property
from spotmark.stats.pivots import Pivots

_MAX_EXACT_RANKS = 2000
_MIN_EXACT_LOG_P = -600


@dataclass(frozen=True, kw_only=True)
class TrGoF:
    """A test of whether some share of the null p-values runs smaller than chance allows.

    With v the i-th smallest of n p-values and u = i / n, the statistic is the largest
    n * K_s(u, v) over those i with 1 / n <= v < u < 1, where

        K_s(u, v) = [1 - u**s * v**(1 - s) - (1 - u)**s * (1 - v)**(1 - s)] / (s * (1 - s)).

    The p-value is the chance that uniform order statistics cross the boundary on which the
    statistic has its observed value. So if the text does not depend on the key,
    P(p <= alpha) <= alpha at every n. With n <= 2 no i qualifies, and p = 1. Beyond about 2,000
    positions, or below exp(-600), p is an upper bound.

    Args:
        s: The index of the divergence K_s, from -1 to 2. The default gives higher criticism.

    Raises:
        ConfigError: `s` is out of range.

    Example:
        >>> TrGoF(s=1).name
        'trgof:s=1'
    """

    s: float = 2.0

    def __post_init__(self) -> None:
        require_between("s", self.s, -1, 2, ends=True)

    name = name_property("trgof")

    def evidence(self, pivots: Pivots) -> Evidence:
        """Test one text on its scored pivots. The statistic is 0 if no i qualifies."""
        p_values = np.sort(np.exp(-pivots.scored_surprisals()))
        n = len(p_values)
        statistic = _statistic(p_values, float(self.s))
        log_p = 0.0
        is_exact = True
        if statistic > 0:
            log_p, is_exact = _log_crossing_probability(_boundary(n, float(self.s), statistic))
        calibration: Exactness = "exact" if is_exact and pivots.law.continuous else "conservative"
        return Evidence(statistic=statistic, log_p=log_p, n_scored=n, calibration=calibration)


@kernel
def _divergence(u: float, v: float, s: float) -> float:
    """Return K_s(u, v), or its limit where s is 0 or 1."""
    # K_s(u, v) = K_(1-s)(v, u), and the form below is accurate for s from 1/2 up.
    if s < 0.5:
        u, v, s = v, u, 1 - s
    # The log ratios of the two laws' masses below and above the point.
    below = math.log(v / u)
    above = math.log((1 - v) / (1 - u))
    if s == 1:
        return -u * below - (1 - u) * above
    return (u * math.expm1((1 - s) * below) + (1 - u) * math.expm1((1 - s) * above)) / (s * (s - 1))


@kernel
def _statistic(sorted_p_values: Floats, s: float) -> float:
    """Return the Tr-GoF statistic of these null p-values."""
    n = len(sorted_p_values)
    largest = 0.0
    for i in range(1, n):
        if 1 / n <= sorted_p_values[i - 1] < i / n:
            largest = max(largest, n * _divergence(i / n, sorted_p_values[i - 1], s))
    return largest


@kernel
def _boundary(n: int, s: float, statistic: float) -> Floats:
    """Return, for i = 1 to n - 1, the largest i-th p-value that reaches `statistic`.

    It is 1 / n where no p-value above that does.
    """
    boundary = np.full(n - 1, 1 / n)
    low = step = 1 / n
    for i in range(2, n):
        if low == 1 / n and n * _divergence(i / n, low, s) < statistic * (1 - 1e-12):
            continue
        # The boundary rises, usually by about its last step. Bracket it, then bisect.
        previous = low
        high = min(low + 2 * step, i / n)
        if n * _divergence(i / n, high, s) >= statistic:
            low, high = high, i / n
        while high - low > 1e-10 * low:
            middle = (low + high) / 2
            if n * _divergence(i / n, middle, s) >= statistic:
                low = middle
            else:
                high = middle
        boundary[i - 1] = high
        step = low - previous + 1e-9 / n
    return boundary


def _log_crossing_probability(boundary: Floats) -> tuple[float, bool]:
    """Return ln P(1 / n <= U_(i) <= boundary[i - 1] for some i < n), and whether it is exact.

    U_(i) is the i-th smallest of n uniforms. A result that is not exact is an upper bound.
    """
    n = len(boundary) + 1
    boundary = np.maximum.accumulate(boundary)
    first = int(np.searchsorted(boundary, 1 / n, side="right"))  # The first that can be crossed.
    if first == n - 1:
        # Rounding has left no room to cross, yet a crossing was observed.
        first = n - 2
        boundary = np.nextafter(boundary, 1)
    log_bound = _log_martingale_bound(boundary, first)
    if log_bound < _MIN_EXACT_LOG_P:
        return log_bound, False
    negligible = math.exp(min(log_bound, 0)) * 1e-22
    exact = _sum_first_crossings(boundary[:_MAX_EXACT_RANKS], n, negligible)
    # Add an allowance for the terms that the recursion dropped.
    log_p = math.log(exact + negligible * min(n, _MAX_EXACT_RANKS) ** 2 * math.sqrt(n))
    if len(boundary) <= _MAX_EXACT_RANKS:
        return min(0.0, log_p), True
    log_rest = _log_martingale_bound(boundary, max(first, _MAX_EXACT_RANKS))
    return min(0.0, float(np.logaddexp(log_p, log_rest))), False


def _log_martingale_bound(boundary: Floats, first: int) -> float:
    """Return the log of an upper bound on the chance of a crossing at index `first` or later.

    With N(t) points below t, (1 + c / t)**N(t) / (1 + c)**n is a martingale of mean 1 as t falls,
    and Ville's inequality bounds its maximum. The ranks are cut into blocks, whose bounds are
    added. Each block takes the c that suits its middle.
    """
    n = len(boundary) + 1
    ranks = np.arange(first + 1, n)
    u = ranks / n
    v = boundary[first:]
    divergence = u * np.log(u / v) + (1 - u) * np.log((1 - u) / (1 - v))
    # Blocks are even in log odds, and narrower the further out the boundary lies.
    width = 2 / math.sqrt(max(4, n * divergence.min()))
    blocks = np.floor(np.log(u / (1 - u)) / width)
    _, starts, sizes = np.unique(blocks, return_index=True, return_counts=True)
    middles = starts + sizes // 2
    c = np.maximum(u[middles] - v[middles], 0) / (1 - u[middles])
    log_heights = np.minimum.reduceat(ranks * np.log1p(np.repeat(c, sizes) / v), starts)
    return float(np.logaddexp.reduce(n * np.log1p(c) - log_heights))


@kernel
def _poisson_mass(count: int, mean: float) -> float:
    """Return P(Poisson(mean) = count)."""
    if mean <= 0:
        return 1.0 if count == 0 else 0.0
    return math.exp(count * math.log(mean) - mean - math.lgamma(count + 1))


@kernel
def _poisson_masses(mean: float, scale: float, max_count: int, negligible: float) -> Floats:
    """Return scale * P(Poisson(mean) = k) for k = 0 to `max_count`, less any negligible tail."""
    masses = np.empty(max_count + 1)
    for count in range(max_count + 1):
        masses[count] = scale * _poisson_mass(count, mean)
        if count > mean and masses[count] < negligible:
            return masses[:count]
    return masses


@kernel
def _sum_first_crossings(boundary: Floats, n: int, negligible: float) -> float:
    """Return the chance that n uniforms cross `boundary`, which may cover only the first ranks.

    The points are taken as a Poisson process of rate n, and conditioned at the end on being n in
    all. Chances below `negligible` are dropped.
    """
    max_count = min(n, 2 * len(boundary) + 1000)
    # masses[k] is the chance of k points so far. With k < i, they have not crossed by rank i.
    masses = np.zeros(max_count + 1)
    crossed = 0.0
    for i in range(1, len(boundary) + 1):
        edge = boundary[i - 1]
        previous_edge = boundary[i - 2] if i > 1 else 1 / n
        arrivals = _poisson_masses(n * (edge - previous_edge), 1.0, max_count, negligible)
        advanced = np.zeros(max_count + 1)
        for count in range(i - 1):
            mass = masses[count]
            if mass > negligible:
                target = advanced[count:]
                for added in range(min(len(arrivals), len(target))):
                    target[added] += mass * arrivals[added]
        # With exactly i - 1 points below 1 / n, the i-th is the first that can cross.
        weight = _poisson_mass(i - 1, 1.0)
        if weight > negligible:
            joining = _poisson_masses(n * edge - 1, weight, max_count - i + 1, negligible)
            advanced[i - 1 : i - 1 + len(joining)] += joining
        for count in range(i, max_count + 1):
            if advanced[count] > 0:
                crossed += advanced[count] * _poisson_mass(n - count, n * (1 - edge))
        masses = advanced
    return crossed / _poisson_mass(n, n)
