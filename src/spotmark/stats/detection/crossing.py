"""The chance that uniform order statistics cross a boundary, counting only those above 1 / n.

The first crossings are summed by a recursion on the number of points below the boundary. It adds
only positive terms, so small results keep their accuracy. Where it would be too slow or would
underflow, an upper bound takes over.
"""

import math

import numpy as np

from spotmark._base.arrays import Floats
from spotmark._base.kernels import kernel

_MOST_EXACT_STEPS = 2000
_SMALLEST_EXACT_LOG = -600


def log_crossing_probability(boundary: Floats) -> tuple[float, bool]:
    """ln P(1 / n <= U_(i) <= boundary[i - 1] for some i < n), and whether it is exact."""
    n = len(boundary) + 1
    boundary = np.maximum.accumulate(boundary)
    first = int(np.searchsorted(boundary, 1 / n, side="right"))
    if first == n - 1:
        first, boundary = n - 2, np.nextafter(boundary, 1)  # Observed, so not impossible.
    log_bound = _log_martingale_bound(boundary, first)
    if log_bound < _SMALLEST_EXACT_LOG:
        return log_bound, False
    negligible = math.exp(min(log_bound, 0)) * 1e-22
    exact = _first_crossings(boundary[:_MOST_EXACT_STEPS], n, negligible)
    log_p = math.log(exact + negligible * min(n, _MOST_EXACT_STEPS) ** 2 * math.sqrt(n))
    if len(boundary) > _MOST_EXACT_STEPS:
        log_rest = _log_martingale_bound(boundary, max(first, _MOST_EXACT_STEPS))
        log_p = float(np.logaddexp(log_p, log_rest))
    return min(0.0, log_p), len(boundary) <= _MOST_EXACT_STEPS


def _log_martingale_bound(boundary: Floats, first: int) -> float:
    """Bound the chance of a crossing from index `first` on, block by block.

    With N(t) points below t, (1 + c / t)**N(t) / (1 + c)**n is a martingale of mean 1 as t falls,
    and Ville's inequality bounds its maximum. Each block takes the c that suits its middle.
    """
    n = len(boundary) + 1
    ranks, edges = np.arange(first + 1, n), boundary[first:]
    shares = ranks / n
    divergence = shares * np.log(shares / edges) + (1 - shares) * np.log((1 - shares) / (1 - edges))
    # Blocks are even in log odds, and narrower the further out the boundary lies.
    width = 2 / math.sqrt(max(4, n * divergence.min()))
    _, starts, counts = np.unique(
        np.floor(np.log(shares / (1 - shares)) / width), return_index=True, return_counts=True
    )
    middles = starts + counts // 2
    c = np.maximum(shares[middles] - edges[middles], 0) / (1 - shares[middles])
    log_heights = np.minimum.reduceat(ranks * np.log1p(np.repeat(c, counts) / edges), starts)
    return float(np.logaddexp.reduce(n * np.log1p(c) - log_heights))


@kernel
def _poisson(count: int, mean: float) -> float:
    if mean <= 0:
        return 1.0 if count == 0 else 0.0
    return math.exp(count * math.log(mean) - mean - math.lgamma(count + 1))


@kernel
def _poisson_terms(mean: float, scale: float, most: int, negligible: float) -> Floats:
    terms = np.empty(most + 1)
    for count in range(most + 1):
        terms[count] = scale * _poisson(count, mean)
        if count > mean and terms[count] < negligible:
            return terms[:count]
    return terms


@kernel
def _first_crossings(boundary: Floats, n: int, negligible: float) -> float:
    """The points are a Poisson process of rate n, conditioned at the end on having n in all."""
    room = min(n, 2 * len(boundary) + 1000)
    alive = np.zeros(room + 1)  # By the number of points so far, with no crossing yet.
    crossed, reached = 0.0, 1 / n
    for i in range(1, len(boundary) + 1):
        edge = boundary[i - 1]
        arrivals = _poisson_terms(n * (edge - reached), 1.0, room, negligible)
        moved = np.zeros(room + 1)
        for count in range(i - 1):
            if alive[count] > negligible:
                mass, target = alive[count], moved[count:]
                for added in range(min(len(arrivals), len(target))):
                    target[added] += mass * arrivals[added]
        # With exactly i - 1 points below 1 / n, the i-th is the first that can cross.
        weight = _poisson(i - 1, 1.0)
        if weight > negligible:
            joining = _poisson_terms(n * edge - 1, weight, room - i + 1, negligible)
            moved[i - 1 : i - 1 + len(joining)] += joining
        for count in range(i, room + 1):
            if moved[count] > 0:
                crossed += moved[count] * _poisson(n - count, n * (1 - edge))
        alive, reached = moved, edge
    return crossed / _poisson(n, n)
