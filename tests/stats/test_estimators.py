import numpy as np
import pytest
from support import simulated_uniforms

from spotmark.stats import surviving_fraction


def test_initial_and_refined_follow_their_formulas():
    pivots, marked = [0.05] + [0.5] * 19, [0.05] + [0.9] * 49
    assert surviving_fraction(pivots, "initial") == pytest.approx(1 - 0.05 / 0.1)
    refined = surviving_fraction(pivots, "refined", marked=marked)
    assert refined == pytest.approx((0.1 - 0.05) / (0.1 - 0.02))


@pytest.mark.parametrize("share", [0.2, 0.7])
def test_with_a_marked_sample_optimal_is_the_most_accurate(share, rng):
    marked = simulated_uniforms(np.ones(200_000, dtype=bool), rng)
    texts = [simulated_uniforms(rng.random(2000) < share, rng) for _ in range(30)]
    errors = {
        kind: np.array([surviving_fraction(text, kind, marked=marked) for text in texts]) - share
        for kind in ("optimal", "refined", "initial")
    }
    assert errors["initial"].mean() < -0.02
    assert abs(errors["refined"].mean()) < 0.05
    assert np.abs(errors["optimal"]).mean() < min(0.03, np.abs(errors["refined"]).mean())


def test_optimal_stays_within_its_range(rng):
    assert surviving_fraction(rng.random(100) / 2) == 0.001
    assert surviving_fraction(1 - rng.random(100) / 1e4) == pytest.approx(1)
