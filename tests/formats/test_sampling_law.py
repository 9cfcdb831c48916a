"""Over keys, a marked token follows the model's own law."""

import numpy as np
import pytest
from scipy import stats
from support import FORMATS, keyed_of, profile_of, random_profile

import spotmark
from spotmark.formats.contexts import keyed_pivots

CONTEXT = np.array([5, 6, 7, 8], dtype=np.uint32)


@pytest.mark.parametrize("name", ["vllm", "gumbel"])
def test_tokens_follow_the_model_and_pivots_follow_u_to_the_p(name, rng):
    law = np.array([0.5, 0.25, 0.15, 0.07, 0.03])
    logits = np.append(np.log(law), [-np.inf, np.nan]).astype(np.float32)
    tokens, pivots = [], []
    for _ in range(10_000):
        keyed = keyed_of(random_profile(name, rng))
        tokens.append(keyed.choose(CONTEXT, logits))
        pivots.append(keyed_pivots(keyed, np.append(CONTEXT, np.uint32(tokens[-1]))).values[-1])
    assert max(tokens) == len(law) - 1
    assert stats.chisquare(np.bincount(tokens), law * len(tokens)).pvalue > 0.001
    assert stats.kstest(np.array(pivots) ** (1 / law[tokens]), "uniform").pvalue > 0.001


@pytest.mark.slow
@pytest.mark.parametrize("vocab_size", [3, 7, 500])
def test_inverse_tokens_follow_the_model_whatever_the_width(vocab_size, rng):
    law = np.array([0.5, 0.25, 0.15, 0.07, 0.03])
    logits = np.append(np.log(law), [-np.inf, np.nan]).astype(np.float32)
    profiles = (random_profile("inverse", rng, vocab_size=vocab_size) for _ in range(10_000))
    counts = np.bincount([keyed_of(profile).choose(CONTEXT, logits) for profile in profiles])
    assert stats.chisquare(counts, law * 10_000).pvalue > 0.001


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.slow
def test_a_far_tail_wins_its_share(name, rng):
    size, share, draws = 20_000, 0.02, 10_000
    logits = np.log(np.append(1 - share, np.full(size, share / size))).astype(np.float32)
    profiles = (random_profile(name, rng, vocab_size=size + 1) for _ in range(draws))
    wins = sum(keyed_of(profile).choose(CONTEXT, logits) > 0 for profile in profiles)
    assert stats.binomtest(wins, draws, share).pvalue > 0.001


def test_no_possible_token_is_an_error():
    with pytest.raises(spotmark.InputError, match="no token to choose"):
        keyed_of(profile_of("vllm")).choose(CONTEXT, np.array([-np.inf, np.nan], dtype=np.float32))
