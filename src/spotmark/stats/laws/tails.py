"""Closed-form tails in logarithms, where they stay finite however small the probability."""

import math

import numpy as np

from spotmark._base.kernels import kernel

_NEGLIGIBLE_TERM = 1e-18


@kernel
def log_gamma_tails(shape: int, total: float) -> tuple[float, float]:
    """Return ln P(G <= total) and ln P(G >= total), for G ~ Gamma(shape, 1) with a whole shape.

    G >= total when a Poisson count of mean `total` is below `shape`. The Poisson terms are summed
    outward from `shape`, on whichever side they shrink, and the other tail is the complement.
    """
    if shape == 0:
        return 0.0, 0.0
    if total <= 0:
        return -np.inf, 0.0
    # The Poisson chance of shape - 1. The series is summed relative to its own first term.
    log_mass = (shape - 1) * math.log(total) - total - math.lgamma(shape)
    term = series = 1.0
    if total >= shape:
        for count in range(shape - 1, 0, -1):
            term *= count / total
            series += term
            if term < _NEGLIGIBLE_TERM:
                break
        log_upper = log_mass + math.log(series)
        return math.log1p(-math.exp(log_upper)), log_upper
    count = shape
    while term >= _NEGLIGIBLE_TERM:
        count += 1
        term *= total / count
        series += term
    log_lower = log_mass + math.log(total / shape * series)
    return log_lower, math.log1p(-math.exp(log_lower))


def log_binomial_tail(n: int, rate: float, count: int) -> float:
    """Return ln P(Binomial(n, rate) >= count).

    >>> round(math.exp(log_binomial_tail(3, 0.5, 2)), 12)
    0.5
    """
    if count == 0:
        return 0.0
    log_first = math.lgamma(n + 1) - math.lgamma(count + 1) - math.lgamma(n - count + 1)
    log_first += count * math.log(rate) + (n - count) * math.log1p(-rate)
    # Each further term of the tail is the one before it times a step.
    counts = np.arange(count, n)
    log_steps = np.log((n - counts) / (counts + 1) * (rate / (1 - rate)))
    return min(0.0, log_first + float(np.logaddexp.reduce(np.cumsum(log_steps), initial=0.0)))
