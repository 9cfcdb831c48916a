from dataclasses import replace

import numpy as np
import pytest
from support import assert_holds_level, gumbel_pivots, simulated_uniforms

from spotmark.stats.detection import TESTS
from spotmark.stats.laws.continuous import InverseLaw
from spotmark.stats.prior.reference import builtin_reference


def p_values(test, rows):
    return np.array([TESTS[test].evidence(gumbel_pivots(row, width=4)).p_value for row in rows])


@pytest.mark.parametrize("test", ["auto", "edit"])
@pytest.mark.parametrize("n", [5, 30, 400, 1000])
def test_the_level_holds(test, n, rng):
    # On one scored position, the edit model's ratio seldom moves far.
    found, catches = p_values(test, rng.random((6000, n))), 10 if (test, n) == ("edit", 5) else 3
    assert_holds_level(found, levels=(0.5, 0.3, 0.1, 0.05, 0.01, 0.001), catches=catches)


@pytest.mark.parametrize("assisted", [False, True])
def test_the_level_holds_for_inverse_transform_with_any_classes(assisted, rng):
    reference, law, found = builtin_reference(assisted), InverseLaw(1000), []
    for _ in range(5000):
        distances = abs(rng.random(40) - rng.integers(1000, size=40) / 999)
        classes = rng.integers(len(reference.weights), size=40, dtype=np.uint8)
        pivots = replace(gumbel_pivots(distances), law=law, reference=reference, classes=classes)
        found.append(TESTS["edit"].evidence(pivots).p_value)
    assert_holds_level(found, levels=(0.5, 0.25, 0.1, 0.01), catches=2)


def test_the_default_pays_for_each_of_its_parts(rng):
    rows = [simulated_uniforms(np.arange(n) < 40, rng, 0.1) for n in (30, 3000) * 20]
    shares = np.array([0.95, 0.15] * 20)
    ratio, edit, summed = (p_values(name, rows) for name in ("ratio", "edit", "sum"))
    parts = ratio / shares, edit / (0.98 - shares), np.where(ratio < 0.02, summed / 0.02, 1)
    assert set(np.argmin(parts, axis=0)) >= {1, 2}
    assert p_values("auto", rows) == pytest.approx(np.min(parts, axis=0), rel=1e-9, abs=0)


def test_the_default_keeps_up_with_the_sum_where_the_classes_mislead(rng):
    """Every token is classed as a long repeat, and so as forced, though each was a free choice."""
    pivots = gumbel_pivots(simulated_uniforms(np.ones(200), rng), width=4)
    pivots = replace(pivots, reference=builtin_reference(), classes=np.full(200, 12, np.uint8))
    summed, default = (TESTS[name].evidence(pivots).log_p for name in ("sum", "auto"))
    assert default < 0.9 * summed


def weighted(uniforms, survival, rng):
    classes = rng.integers(182, size=len(uniforms), dtype=np.uint8)
    pivots = replace(gumbel_pivots(uniforms, width=4), reference=builtin_reference(assisted=True))
    return replace(pivots, classes=classes, survival=survival)


@pytest.mark.parametrize("n", [8, 40])
def test_the_level_holds_with_any_chances_of_survival(n, rng):
    found = [
        TESTS["ratio"].evidence(weighted(rng.random(n), rng.random(n), rng)).p_value
        for _ in range(2500)
    ]
    assert_holds_level(found, levels=(0.5, 0.3, 0.1, 0.03, 0.01), catches=2)


def test_sure_survival_changes_nothing_and_none_leaves_a_position_out(rng):
    truth = rng.random(200) < 0.5
    pivots = weighted(simulated_uniforms(truth, rng), truth.astype(float), rng)
    without = replace(pivots, survival=None, scored=pivots.scored & truth)
    known, expected = (TESTS["ratio"].evidence(each).log_p for each in (pivots, without))
    assert known == pytest.approx(expected, abs=0.01)
    assert TESTS["ratio"].evidence(replace(pivots, survival=np.zeros(200))).p_value == 1


def test_a_short_passage_is_found_where_the_sum_misses_it(rng):
    marked = abs(np.arange(2000) - 700) < 30
    rows = [simulated_uniforms(marked, rng) for _ in range(100)]
    assert np.mean(p_values("auto", rows) <= 0.001) > 0.95
    assert np.mean(p_values("sum", rows) <= 0.001) < 0.7


def test_short_weak_text_costs_little_power(rng):
    rows = [simulated_uniforms(np.ones(40), rng, concentration=1.2) for _ in range(2000)]
    summed = np.mean(p_values("sum", rows) <= 0.001)
    assert 0.2 < summed < 0.8
    assert np.mean(p_values("auto", rows) <= 0.001) > summed - 0.04
