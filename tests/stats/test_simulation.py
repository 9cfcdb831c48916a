"""The marked pivot's laws, and the simulator of pivots."""

from functools import partial

import numpy as np
import pytest
from scipy import stats

import spotmark
from spotmark.stats import InverseLaw, marked_cdf, marked_density, simulate_pivots

LAWS = [
    {"probabilities": [0.6, 0.3, 0.1, 0]},
    {"delta": 0.4, "vocab_size": 20},
    {"delta": 0.4, "vocab_size": 10**6, "watermark": "inverse"},
]


@pytest.mark.parametrize("law", LAWS)
def test_simulated_pivots_follow_the_law_whose_slope_is_the_density(law, rng):
    cdf = partial(marked_cdf, **law)
    assert stats.kstest(simulate_pivots(20_000, rng=rng, **law), cdf).pvalue > 0.001
    r = np.linspace(0.01, 0.99, 30)
    assert marked_density(r, **law) == pytest.approx((cdf(r + 1e-7) - cdf(r)) / 1e-7, abs=1e-3)
    assert cdf([0, 1]) == pytest.approx([0, 1])


def test_the_gumbel_law_is_that_of_the_real_decoder(rng):
    law, uniforms = np.array([0.6, 0.3, 0.1]), rng.random((20_000, 3))
    pivots = uniforms[np.arange(20_000), (np.log(uniforms) / law).argmax(axis=1)]
    assert stats.kstest(pivots, partial(marked_cdf, probabilities=law)).pvalue > 0.001


@pytest.mark.parametrize("size", [3, 1000])
def test_distances_for_a_delta_match_a_real_permutation(size, rng):
    law = np.append(0.6, np.full(size - 1, 0.4 / (size - 1)))
    shuffled = simulate_pivots(5000, law, watermark="inverse", rng=rng)
    direct = simulate_pivots(50_000, delta=0.4, vocab_size=size, watermark="inverse", rng=rng)
    assert stats.ks_2samp(shuffled, direct).pvalue > 0.001


def test_unmarked_pivots_follow_the_null(rng):
    assert stats.kstest(simulate_pivots(5000, marked=False, rng=rng), "uniform").pvalue > 0.001
    distances = simulate_pivots(5000, marked=False, watermark="inverse", vocab_size=3, rng=rng)
    assert stats.kstest(distances, InverseLaw(3).null_cdf).pvalue > 0.001


def test_each_text_may_have_its_delta_and_each_position_its_flag():
    arguments = {"delta": [[1e-9], [0.9]], "marked": np.arange(4000) < 2000, "rng": 1}
    pivots = simulate_pivots((2, 4000), **arguments)
    assert pivots.reshape(4, -1).mean(axis=1) == pytest.approx([0.5, 0.5, 0.99, 0.5], abs=0.03)
    assert (pivots == simulate_pivots((2, 4000), **arguments)).all()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: simulate_pivots(5), "either"),
        (lambda: simulate_pivots(5, delta=[0.1, 0.2]), "fit"),
        (lambda: simulate_pivots(5, delta=1), "delta must"),
        (lambda: simulate_pivots(5, delta=0.1, marked=0.3), "true or false"),
        (lambda: marked_cdf(0.5, [0.5, 0.5], delta=0.1), "either"),
        (lambda: marked_cdf(0.5, [0.5, 0.4]), "sum to 1"),
        (lambda: marked_cdf(1.5, delta=0.1), "from 0 to 1"),
        (lambda: marked_density(0.5, delta=0.1, watermark="green"), "watermark"),
        (lambda: marked_density(0.5, [0.5, 0.5], watermark="inverse"), "dominant"),
    ],
)
def test_bad_input_is_refused(call, cause):
    with pytest.raises(spotmark.SpotmarkError, match=cause):
        call()
