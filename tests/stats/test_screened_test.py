"""The scan's first pass, which gives the edit test only to texts that show promise."""

import numpy as np
import pytest
from support import assert_holds_level, gumbel_pivots, simulated_uniforms

from spotmark.stats.detection.combined import CombinedTest, ScreenedTest
from spotmark.stats.detection.screening import best_stretches
from spotmark.stats.laws.base import EVEN_SCORE, STEPS_A_NAT


def p_values(test, values, n):
    bounds = np.arange(0, len(values) + 1, n)
    return np.array([each.p_value for each in test.evidence_of_each(gumbel_pivots(values), bounds)])


def test_it_holds_its_level_and_is_never_below_the_whole_test(rng):
    values = rng.random(8000 * 200)
    screened, whole = (p_values(t, values, 200) for t in (ScreenedTest(0.003), CombinedTest()))
    assert_holds_level(screened)
    assert np.all(screened >= whole)
    # The edit test has enough of the level to show only in longer texts.
    screened, whole = (p_values(t, values, 1000) for t in (ScreenedTest(0.003), CombinedTest()))
    assert np.all(screened >= whole)
    assert np.any(screened > whole)


@pytest.mark.parametrize("alpha", [0.05, 1e-3, 1e-6])
@pytest.mark.parametrize(
    ("n", "length", "spared"), [(60, 20, 1), (400, 25, 1), (400, 80, 0.5), (2000, 40, 0.9)]
)
def test_it_keeps_the_flags_of_marks_that_are_barely_found(alpha, n, length, spared, rng):
    marked = np.zeros((400, n), dtype=bool)
    marked[:, -length:] = (rng.random((400, length // 5)) < spared).repeat(5, axis=1)
    values = simulated_uniforms(marked.ravel(), rng)
    whole, screened = (p_values(t, values, n) for t in (CombinedTest(), ScreenedTest(3 * alpha)))
    assert (whole <= alpha).sum() > 50
    assert np.array_equal(screened[whole <= alpha], whole[whole <= alpha])


def test_the_best_stretch_is_the_best_of_all_sums(rng):
    scores, scored = rng.integers(36, size=90).astype(np.uint8), rng.random(90) < 0.8
    terms, bounds = (scores - EVEN_SCORE) * scored / STEPS_A_NAT, np.array([0, 40, 40, 90])
    expected = [
        max(terms[i:j].sum() for i in range(start, end + 1) for j in range(i, end + 1))
        for start, end in [(0, 40), (40, 40), (40, 90)]
    ]
    assert best_stretches(scores, scored, bounds) == pytest.approx(expected)
