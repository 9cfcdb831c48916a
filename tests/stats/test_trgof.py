import math

import mpmath
import numpy as np
import pytest
from scipy import optimize, stats

from spotmark.stats import trgof_test


def divergence(u, v, s):
    s += 1e-7 * (s in (0, 1))
    return (1 - u**s * v ** (1 - s) - (1 - u) ** s * (1 - v) ** (1 - s)) / (s * (1 - s))


def plain_statistic(p_values, s):
    n = len(p_values)
    pairs = [(i / n, v) for i, v in enumerate(sorted(p_values), 1)]
    return n * max((divergence(u, v, s) for u, v in pairs if 1 / n <= v < u < 1), default=0)


def plain_boundary(n, s, statistic):
    def edge(u):
        def excess(v):
            return n * divergence(u, v, s) - statistic

        return optimize.brentq(excess, 1 / n, u) if excess(1 / n) > 0 else 1 / n

    return [edge(i / n) for i in range(1, n)]


def plain_crossing(boundary):
    """One minus the chance of no crossing, given each number of points below 1 / n."""
    n, safe = len(boundary) + 1, 0

    def mass(length, count):
        return mpmath.mpf(length) ** count / math.factorial(count)

    for below in range(n + 1):
        counts, reached = {below: mass(1 / n, below)}, mpmath.mpf(1 / n)
        for i, edge in enumerate(boundary[below:], below + 1):
            counts = {
                total: sum(
                    m * mass(edge - reached, total - c) for c, m in counts.items() if c <= total
                )
                for total in range(below, i)
            }
            reached = mpmath.mpf(edge)
        safe += sum(m * mass(1 - reached, n - c) for c, m in counts.items())
    return 1 - safe * math.factorial(n)


def crowded(n, share, rng):
    return np.where(np.arange(n) < share * n, 1 / n + rng.random(n) * 0.08, rng.random(n))


@pytest.mark.parametrize("s", [-1, 0, 0.5, 1, 2])
@pytest.mark.parametrize(("n", "share"), [(3, 1), (8, 0.5), (24, 0.3), (24, 0.85)])
def test_statistic_and_p_value_match_the_twin(s, n, share, rng):
    p_values = crowded(n, share, rng)
    evidence = trgof_test(1 - p_values, s)
    assert evidence.statistic == pytest.approx(plain_statistic(p_values, s), rel=1e-5)
    with mpmath.workdps(40):
        exact = float(mpmath.log(plain_crossing(plain_boundary(n, s, evidence.statistic))))
    assert (evidence.log_p, evidence.calibration) == (pytest.approx(exact, abs=1e-4), "exact")
    assert share != 0.85 or s <= 0 or evidence.p_value < 1e-9


@pytest.mark.slow
@pytest.mark.parametrize("s", [-1, 1, 2])
@pytest.mark.parametrize(("n", "share"), [(400, 0.2), (400, 0.9), (5000, 0.04)])
def test_a_far_tail_lies_between_its_largest_term_and_their_sum(s, n, share, rng):
    evidence = trgof_test(1 - crowded(n, share, rng), s)
    ranks, edges = np.arange(1, n), np.array(plain_boundary(n, s, evidence.statistic))
    with mpmath.workdps(30):
        terms = [
            mpmath.betainc(i, n + 1 - i, 1 / n, edge, regularized=True)
            if n < 1000
            else stats.beta.cdf(edge, i, n + 1 - i) - stats.beta.cdf(1 / n, i, n + 1 - i)
            for i, edge in zip(ranks.tolist(), edges, strict=True)
        ]
    slack = 1e-3 if evidence.calibration == "exact" else 5
    assert mpmath.log(max(terms)) - 1e-3 <= evidence.log_p <= mpmath.log(sum(terms)) + slack
