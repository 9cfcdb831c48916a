"""A user's own score function, and many texts in one call."""

import math

import numpy as np
import pytest
from scipy import stats
from support import assert_holds_level, random_profile

import spotmark
from spotmark.stats import InverseLaw, combined_test, sum_test, tokens_needed, trgof_test
from spotmark.stats.functions import as_pivots

SCORES = {
    "smooth": np.sqrt,
    "wavy": lambda r: np.sin(9 * r),
    "steps": lambda r: np.floor(40 * r),
    "heavy-tailed": lambda r: (1 - r) ** -0.6,
}


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize("n", [1, 5, 100])
@pytest.mark.slow
def test_any_score_holds_its_level_and_uses_it(name, n, rng):
    p_values = np.array([each.p_value for each in sum_test(rng.random((300, n)), SCORES[name])])
    assert_holds_level(p_values, levels=(0.3, 0.1, 0.03))
    assert (p_values <= 0.3).mean() > 0.2


@pytest.mark.parametrize("vocab_size", [3, 1000])
def test_a_score_of_distances_holds_its_level(vocab_size, rng):
    ranks = rng.integers(vocab_size, size=(400, 10))
    distances = np.abs(rng.random(ranks.shape) - ranks / (vocab_size - 1))
    found = sum_test(distances, lambda d: -np.sqrt(d), law=InverseLaw(vocab_size))
    assert_holds_level([each.p_value for each in found], levels=(0.3, 0.1, 0.03))


@pytest.mark.parametrize("n", [1, 30, 2000])
@pytest.mark.parametrize("probability", [1, 0.5, 0.1])
@pytest.mark.parametrize(
    ("name", "score"),
    [("sum", lambda r: -np.log1p(-r)), ("log", math.log), ("ind", lambda r: r >= 1 / math.e)],
)
def test_a_function_matches_the_closed_form_far_into_the_tail(name, score, n, probability, rng):
    pivots = rng.random(n) ** probability
    ours, exact = sum_test(pivots, score), sum_test(pivots, name)
    assert (ours.calibration, ours.n_scored) == ("lattice", n)
    assert ours.statistic == pytest.approx(exact.statistic)
    assert ours.log_p == pytest.approx(exact.log_p, rel=0.03, abs=0.1)


def test_extreme_pivots_and_scores_give_finite_evidence():
    for score in np.log, lambda r: 1 / (1 - r), lambda r: 7, lambda r: r > 1 - 1e-6:
        for each in sum_test([[], [0.0] * 50, [1.0] * 50], score):
            assert -math.inf < each.log_p <= 0
    assert sum_test([0.99] * 50, lambda r: 7).p_value == pytest.approx(1)


def test_a_score_that_cannot_be_used_is_refused():
    with pytest.raises(spotmark.ConfigError, match="finite"):
        sum_test([0.9], lambda r: np.where(r < 0.1, -np.inf, r))
    with pytest.raises(spotmark.ConfigError, match="no delta"):
        sum_test([0.9], np.sqrt, delta=0.1)
    with pytest.raises(spotmark.ConfigError, match="must not fall"):
        tokens_needed(np.sqrt, 0.3, watermark="inverse")


def test_a_function_needs_as_many_tokens_as_the_score_of_that_name():
    assert tokens_needed(np.log, 0.3) == pytest.approx(tokens_needed("log", 0.3), abs=1)
    inverse = tokens_needed(np.negative, 0.3, watermark="inverse", share=0.8)
    assert inverse == pytest.approx(tokens_needed("neg", 0.3, share=0.8), abs=1)


def test_a_functions_planned_length_has_the_planned_power(rng):
    n = tokens_needed(np.sqrt, 0.5, alpha=0.01, power=0.8)
    found = sum(each.p_value <= 0.01 for each in sum_test(rng.random((400, n)) ** 0.5, np.sqrt))
    assert stats.binomtest(found, 400, 0.81).pvalue > 0.001


@pytest.mark.parametrize("test", [sum_test, trgof_test, lambda pivots: combined_test(pivots, 4)])
def test_many_texts_give_what_each_gives_alone(test, rng):
    texts = rng.random((3, 60)) ** 0.7
    assert test(texts) == test(texts.tolist()) == [test(row) for row in texts]
    assert test([texts[0], texts[1][:9]]) == [test(texts[0]), test(texts[1][:9])]
    assert test(texts[:0]) == []


def test_each_text_has_its_own_mask(rng):
    texts, scored = rng.random((3, 60)), rng.random((3, 60)) < 0.5
    assert [each.n_scored for each in combined_test(texts, 4, scored=scored)] == list(scored.sum(1))
    with pytest.raises(spotmark.InputError, match="one row for each text"):
        combined_test(texts, 4, scored=scored[0])


@pytest.mark.slow
def test_a_heavy_tailed_score_can_be_planned_for():
    needed = tokens_needed(lambda r: 1 / (1 - r), 0.3)
    assert needed > 100 * tokens_needed("sum", 0.3)


def test_a_function_in_a_sum_test_object_is_given_r_in_any_format(rng):
    test = spotmark.stats.SumTest(np.sqrt)
    r = rng.random(50)
    assert test.evidence(as_pivots(r)).log_p == pytest.approx(sum_test(r, np.sqrt).log_p)
    distances = as_pivots(1 - np.sqrt(r), InverseLaw())
    assert test.evidence(distances).log_p == pytest.approx(sum_test(r, np.sqrt).log_p)
    assert tokens_needed(test, 0.3) == tokens_needed(np.sqrt, 0.3)
    inverse = tokens_needed(test, 0.3, watermark="inverse")
    assert inverse == pytest.approx(tokens_needed("neg", 0.3), abs=1)


@pytest.mark.parametrize("dtype", [bool, int, float])
def test_a_mask_is_not_taken_for_a_sample_of_marked_pivots(dtype, rng):
    pivots = rng.random(50)
    for function in spotmark.stats.spot, spotmark.stats.surviving_fraction:
        with pytest.raises(spotmark.InputError, match="not a mask"):
            function(pivots, marked=(pivots > 0.5).astype(dtype))


def test_on_counts_a_function_holds_its_level_and_must_not_fall(rng):
    profile = random_profile("sglang-synthid", rng)
    verifier = spotmark.Verifier(profile, test=spotmark.stats.SumTest(np.sqrt))
    texts = rng.integers(1000, size=(200, 30))
    assert_holds_level([verifier.check(token_ids=ids).p_value for ids in texts], levels=(0.3, 0.1))
    falling = spotmark.stats.SumTest(np.negative)
    with pytest.raises(spotmark.ConfigError, match="must not fall"):
        spotmark.Verifier(profile, test=falling).check(token_ids=texts[0])
