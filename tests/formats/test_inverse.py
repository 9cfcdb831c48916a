from itertools import product

import numpy as np
import plain_formats as plain
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import HEX_KEY, assert_holds_level, keyed_of, marked_ids, profile_of, random_profile

import spotmark
from spotmark.formats.contexts import keyed_pivots
from spotmark.stats import InverseLaw
from spotmark.stats.detection import TESTS
from spotmark.stats.localization import LOCALIZERS

contexts = st.lists(st.integers(0, 2**32 - 1), min_size=1, max_size=6)


def keyed(context, size):
    return keyed_of(profile_of("inverse", context_width=len(context), vocab_size=size))


@given(context=contexts, size=st.integers(2, 2**24), place=st.floats(0, 1))
def test_a_pivot_matches_the_twin(context, size, place):
    token = int(place * (size - 1))
    uniform, rank = plain.inverse_draws(HEX_KEY, context, size)
    pivots = keyed_pivots(keyed(context, size), np.array([*context, token], dtype=np.uint32))
    assert pivots.values[-1] == abs(uniform - rank(token) / (size - 1))


@given(context=contexts, logits=st.lists(st.integers(-5, 5), min_size=2, max_size=30))
def test_the_choice_matches_the_twin(context, logits):
    arrays = np.array(context, dtype=np.uint32), np.array(logits, dtype=np.float32)
    choice = keyed(context, len(logits)).choose(*arrays)
    assert choice == plain.inverse_choice(HEX_KEY, context, logits)


@pytest.mark.parametrize("size", [2, 3, 10, 1000])
def test_the_null_law_is_the_mean_over_ranks(size):
    distances, places = np.linspace(0, 1, 101), np.linspace(0, 1, size)[:, None]
    expected = (np.minimum(places + distances, 1) - np.maximum(places - distances, 0)).mean(axis=0)
    assert InverseLaw(size).null_cdf(distances) == pytest.approx(expected)


@pytest.mark.parametrize("size", [2, 5, 50257])
def test_null_p_values_are_uniform_in_any_vocabulary(size, rng):
    ids = rng.integers(size, size=60).tolist()
    profiles = (random_profile("inverse", rng, vocab_size=size) for _ in range(2000))
    results = [
        spotmark.Verifier(p, test="sum").check(token_ids=ids, localize=False) for p in profiles
    ]
    p_values = np.array([result.p_value for result in results])
    assert_holds_level(p_values)
    assert stats.kstest(p_values, "uniform").pvalue > 0.001


def test_ids_beyond_the_vocabulary_are_not_scored():
    verifier = spotmark.Verifier(profile_of("inverse", vocab_size=10, context_width=1))
    assert verifier.check(token_ids=[1, 2, 10, 3]).tokens.scored.tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("name", ["gumbel", "inverse"])
def test_every_test_and_localizer_reads_the_format(name, rng):
    profile = profile_of(name)
    ids = rng.integers(1000, size=100).tolist() + marked_ids(profile, 500, rng, scale=2)
    for test, localizer in product(TESTS, LOCALIZERS):
        result = spotmark.Verifier(profile, test=test, localizer=localizer).check(token_ids=ids)
        assert result.verdict == "watermarked", test
        assert result.tokens.marked[100:].mean() > 0.2 + result.tokens.marked[:100].mean(), (
            localizer
        )
        assert abs(result.passages[0].token_start - 100) < 30


@pytest.mark.parametrize(("probability", "rivals"), [(0.9, 3), (0.3, 5), (0.01, 3), (0.01, 30)])
def test_the_marked_law_follows_the_sampler(probability, rivals, rng):
    """An improbable token's distance depends on its rivals, and hardly on its own probability."""
    masses = np.append(probability, np.full(rivals, (1 - probability) / rivals))
    ranks = rng.random((20_000, rivals + 1))
    uniforms = (ranks < ranks[:, :1]) @ masses + probability * rng.random(20_000)
    law, levels = InverseLaw(), np.array([0.1, 0.3, 0.6])
    seen = (law.null_cdf(abs(uniforms - ranks[:, 0]))[:, None] <= levels).mean(axis=0)
    assert law.power(levels, probability, rivals**-0.5) == pytest.approx(seen, abs=0.1)
