import math

import mpmath
import numpy as np
import pytest
from scipy import stats
from support import assert_holds_level, gumbel_pivots

from spotmark.stats import SumTest
from spotmark.stats.laws.tails import log_gamma_tails


@pytest.mark.parametrize("shape", [1, 2, 5, 30, 400, 2000, 20_000])
@pytest.mark.parametrize("mean", [1e-9, 0.3, 0.99, 1, 1.01, 1.5, 2.5, 36])
def test_the_gamma_tail_matches_arbitrary_precision(shape, mean):
    exact = mpmath.log(mpmath.gammainc(shape, shape * mean, mpmath.inf, regularized=True))
    assert log_gamma_tails(shape, shape * mean)[1] == pytest.approx(
        float(exact), rel=1e-10, abs=1e-10
    )


def test_the_gamma_tail_at_the_largest_length():
    n = 20_000_000
    for total in n - 5000.0, n + 20_000.0:
        assert log_gamma_tails(n, total)[1] == pytest.approx(stats.gamma.logsf(total, n), abs=1e-6)


def test_a_case_to_check_by_hand():
    evidence = SumTest().evidence(gumbel_pivots([0.9, 0.99]))
    assert evidence.p_value == pytest.approx((1 + math.log(1000)) / 1000)


def test_uniforms_at_the_ends_of_their_range_give_finite_evidence():
    assert math.isfinite(SumTest().evidence(gumbel_pivots([0.0, 1.0])).log_p)


@pytest.mark.parametrize("n", [1, 5, 30, 400])
def test_null_p_values_are_uniform(n, rng):
    p_values = [SumTest().evidence(gumbel_pivots(row)).p_value for row in rng.random((10_000, n))]
    assert_holds_level(p_values, levels=(0.1, 0.01, 0.001))
    assert stats.kstest(np.array(p_values), "uniform").pvalue > 0.001
