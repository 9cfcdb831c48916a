import math
from functools import reduce

import numpy as np
import pytest
from scipy import stats
from support import assert_holds_level, keyed_of, random_profile

from spotmark.formats.prf import tournament
from spotmark.stats.detection import TESTS
from spotmark.stats.laws.count import CountLaw
from spotmark.stats.laws.pair import PairLaw
from spotmark.stats.pivots import Pivots
from spotmark.stats.prior.reference import builtin_reference

COUNTS = CountLaw(np.array([0.2, 0.5, 0, 0.3]), lambda p: 1 - p, exact=True)


@pytest.mark.parametrize(
    "masses", [[0.75, 0.25], [0, 0.1, 0, 0.899, 0.001, 0], [0.5, 0, 0.5], [0.1] * 10]
)
@pytest.mark.parametrize("n", [1, 2, 7, 60])
def test_the_tail_of_a_sum_of_counts_is_exact(masses, n):
    exact = reduce(np.convolve, [masses] * n, np.ones(1))[::-1].cumsum()[::-1]
    for total in np.flatnonzero(exact):
        found = CountLaw(np.array(masses, dtype=float), np.zeros_like).log_sum_tail(n, total)
        assert found == pytest.approx(math.log(exact[total]), abs=1e-3), total
        assert found >= math.log(exact[total]) - 1e-9


@pytest.mark.parametrize(
    ("n", "total"), [(400, 130), (400, 390), (10**6, 252_700), (10**6, 240_000)]
)
def test_the_tail_of_long_texts(n, total):
    expected = np.logaddexp.reduce(stats.binom.logpmf(np.arange(total, n + 1), n, 0.25))
    assert CountLaw(np.array([0.75, 0.25]), np.zeros_like).log_sum_tail(n, total) == pytest.approx(
        expected, abs=1e-5
    )


@pytest.mark.parametrize("law", [PairLaw(0.1), PairLaw(0.5), COUNTS])
def test_null_p_values_are_uniform_and_ratios_have_mean_one(law, rng):
    values = law.null_values(rng.random((400_000, 2)))
    levels = np.exp(-law.surprisals(values))
    assert stats.kstest(levels, "uniform").pvalue > 0.001
    assert np.mean(levels < 1e-3) == pytest.approx(1e-3, rel=0.15)
    # A predictable class, whose ratios are small enough for a sample's mean to settle.
    assert law.ratios(values, builtin_reference(), 12)[:, 10].mean(dtype=float) == pytest.approx(
        1, abs=0.01
    )


@pytest.mark.parametrize("law", [PairLaw(0.1), COUNTS])
@pytest.mark.parametrize("test", ["auto", "sum", "edit", "log"])
def test_the_level_holds(law, test, rng):
    texts = (
        Pivots(values=law.null_values(row), scored=np.ones(20, bool), context_width=1, law=law)
        for row in rng.random((3000, 20, 2))
    )
    assert_holds_level([TESTS[test].evidence(each).p_value for each in texts], (0.3, 0.05, 0.005))


def test_a_pair_is_finite_at_the_ends():
    values = np.array([[0, 0], [0, 1], [1, 0], [1, 1.0]])
    assert np.isfinite(PairLaw(0.1).surprisals(values)).all()


@pytest.mark.parametrize("kind", ["sglang-synthid", "hf-synthid"])
def test_synthids_law_is_that_of_its_own_keys(kind, rng):
    keyed = keyed_of(random_profile(kind, rng))
    states = tournament.text_states(1, rng.integers(50257, size=2**20, dtype=np.uint32), 4)
    scores, masses = keyed.scores(states, keyed._weights), keyed.law.masses
    mean = masses @ np.arange(len(masses))
    assert -3 < (mean - scores.mean()) / stats.sem(scores) < 10
    assert masses @ (np.arange(len(masses)) - mean) ** 2 == pytest.approx(scores.var(), rel=0.01)
