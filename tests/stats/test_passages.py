import itertools
import math

import numpy as np
import pytest
from scipy.special import logsumexp
from support import assert_holds_level, gumbel_pivots, simulated_uniforms

from spotmark.stats.passages import filter_chain, find_passages, log_mean_ratio, smooth_chain
from spotmark.stats.reference import builtin_reference


def search(uniforms, level):
    pivots, odds = gumbel_pivots(uniforms, width=4), np.ones(len(uniforms))
    ratios = pivots.scored_ratios(builtin_reference())
    return find_passages(pivots, ratios, odds, odds, log_level=math.log(level))


def test_the_chain_matches_a_sum_over_all_paths(rng):
    n, share = 8, 0.65
    ratios = rng.lognormal(sigma=2, size=n).astype(np.float32)
    enter, leave = rng.uniform(0.01, 0.25, size=(2, n))
    paths = np.array(list(itertools.product([0, 1], repeat=n)))
    weights = np.ones(len(paths))
    for i, path in enumerate(paths):
        for t, inside in enumerate(path):
            stay_in = 1 - leave[t] if t and path[t - 1] else enter[t]
            weights[i] *= stay_in * (1 - share + share * ratios[t]) if inside else 1 - stay_in

    filtered = np.empty(n)
    log_likelihood = filter_chain(ratios, share, enter, leave, filtered)
    assert log_likelihood == pytest.approx(math.log(weights.sum()), rel=1e-6)
    assert smooth_chain(enter, leave, filtered) == pytest.approx(weights @ paths / weights.sum())


def test_the_mean_ratio_matches_plain_logarithms(rng):
    ratios = rng.lognormal(sigma=3, size=(3, 2000)).astype(np.float32)
    kept = ratios[:, 5:1900].astype(float)
    logs = [np.log(1 - e + e * row).sum() for row in kept for e in (0.95, 0.65, 0.35)]
    assert log_mean_ratio(ratios, 5, 1900) == pytest.approx(logsumexp(logs) - math.log(9))


@pytest.mark.parametrize("n", [20, 600])
def test_p_values_hold_after_the_search(n, rng):
    found = [search(row, level=1) for row in rng.random((4000, n))]
    p_values = [math.exp(min((each.log_p for each in row), default=0)) for row in found]
    assert_holds_level(p_values, levels=(0.1, 0.01, 0.001))


def test_the_p_value_pays_for_every_possible_start(rng):
    strong = simulated_uniforms(np.ones(100), rng, concentration=0.1)
    short, long = (search(np.r_[np.full(n, 0.01), strong], 0.001)[0] for n in (100, 19_900))
    assert long.log_p - short.log_p == pytest.approx(math.log(19_996 / 196))


def test_a_real_passage_brings_no_false_one_with_it(rng):
    truth = np.arange(1500) < 150
    found = [search(simulated_uniforms(truth, rng), level=1) for _ in range(1000)]
    human = [[each.log_p for each in row if each.start >= 150] for row in found]
    assert_holds_level([math.exp(min(row, default=0)) for row in human])


def test_two_passages_come_out_apart_and_bridge_their_edits(rng):
    truth = np.zeros(1500, dtype=bool)
    truth[204:400] = truth[904:1100] = True
    truth[300:305] = truth[1000:1010] = False
    first, second = search(simulated_uniforms(truth, rng, concentration=0.2), level=0.001)
    found = [first.start, first.end, second.start, second.end]
    assert found == pytest.approx([200, 400, 900, 1100], abs=8)
