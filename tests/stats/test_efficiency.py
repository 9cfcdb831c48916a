import math

import numpy as np
import pytest
from scipy import stats

import spotmark
from spotmark.lab.study import silently
from spotmark.lab.theory import crossing_point, efficiency_curves
from spotmark.stats import (
    SumTest,
    efficiency,
    least_favourable,
    phase_region,
    sum_test,
    tokens_needed,
)

TABLE = {
    0.1: [0.02650, 0.01808, 0.01180, 0.02879],
    0.3: [0.09712, 0.14722, 0.10044, 0.15638],
    0.7: [0.57224, 1.19281, 0.62779, 1.19462],
}


@pytest.mark.parametrize("delta", TABLE)
def test_the_table_of_rates(delta):
    rates = [efficiency(score, delta) for score in ("ars", "log", "ind", "optimal")]
    assert rates == pytest.approx(TABLE[delta], abs=1e-5)


def test_the_score_ars_is_shown_as_sum():
    assert (SumTest("ars"), SumTest("ars").name) == (SumTest("sum"), "sum")
    assert list(efficiency_curves(2, silently)[0])[:3] == ["delta", "sum", "log"]


def test_sum_and_log_cross_where_published():
    assert crossing_point() == pytest.approx(0.1775608, abs=1e-5)


def test_a_users_score_may_take_scalars_and_the_mixed_class_scales_the_rate():
    assert efficiency(math.log, 0.3, share=0.5) == pytest.approx(0.14722 / 2, abs=1e-5)
    with pytest.raises(spotmark.ConfigError, match="must not fall"):
        efficiency(lambda r: -r, 0.3)


def test_the_optimal_inverse_rate_grows_with_the_clip():
    rates = [efficiency(SumTest("optimal-inverse", delta=0.1, clip=m), 0.1) for m in (5, 10, 40)]
    assert efficiency("neg", 0.1) < rates[0] < rates[1] < rates[2] / 2


def test_the_two_token_rate_is_that_of_its_simulated_pivots(rng):
    keyed = rng.random(1_000_000)
    pivots = (2 * (keyed > 0.8) - 1) * (2 * keyed - 1)
    simulated = -min(np.log(np.exp(-tilt * pivots).mean()) for tilt in np.linspace(0, 3, 31))
    assert efficiency(lambda y: y, 0.2, watermark="two-token") == pytest.approx(simulated, rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(("score", "share"), [("ars", 1), ("log", 0.7), ("optimal", 0.7)])
def test_the_planned_length_has_the_planned_power(score, share, rng):
    n = tokens_needed(score, 0.3, alpha=0.01, power=0.8, share=share)
    law = least_favourable(0.3)
    exponents = np.where(rng.random((1000, n)) < share, rng.choice(law, (1000, n), p=law), 1)
    options = {"delta": 0.3} if score == "optimal" else {}
    pivots = rng.random((1000, n)) ** exponents
    found = sum(sum_test(row, score, **options).p_value <= 0.01 for row in pivots)
    assert stats.binomtest(found, 1000, 0.803).pvalue > 0.001


def test_no_length_is_enough_if_nothing_survives():
    assert tokens_needed("ars", 0.3, share=0) is None


@pytest.mark.parametrize(
    ("p", "q", "alpha", "region"),
    [
        (0.6, 0.3, 0.75, "discoverable"),
        (0.6, 0.4, 0.75, "undetectable"),
        (0.25, 0.4, 0.25, "detectable"),
        (0.35, 0.55, 0.25, "undetectable"),
        (0.1, 0.1, 0, "detectable"),
    ],
)
def test_regions(p, q, alpha, region):
    assert phase_region(p, q, alpha) == region
