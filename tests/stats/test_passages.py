import math

import numpy as np
import pytest
from support import assert_holds_level, gumbel_pivots, simulated_uniforms

from spotmark.stats.edit_model.posterior import posterior_of
from spotmark.stats.localization.passages import passages_in


def search(uniforms, level):
    pivots, odds = gumbel_pivots(uniforms, width=4), np.ones((len(uniforms), 2), dtype=np.float32)
    return passages_in(pivots, posterior_of(pivots).inside, odds, log_level=math.log(level))


@pytest.mark.parametrize("n", [20, 600])
def test_p_values_hold_after_the_search(n, rng):
    found = [search(row, level=1) for row in rng.random((3000, n))]
    p_values = [math.exp(min((each.log_p for each in row), default=0)) for row in found]
    assert_holds_level(p_values, levels=(0.1, 0.01, 0.001), catches=1000)


def test_the_p_value_of_a_start_that_was_known_holds_with_little_slack(rng):
    """The search above seldom offers a stretch, so it hides all but a gross mistake."""
    odds = np.eye(40, 1, dtype=np.float32).repeat(2, axis=1)
    found = [
        passages_in(gumbel_pivots(row, 4), np.ones(40), odds, 0) for row in rng.random((3000, 40))
    ]
    assert_holds_level([math.exp(row[0].log_p) for row in found])


def test_the_p_value_pays_for_every_possible_start(rng):
    strong = simulated_uniforms(np.ones(100), rng, concentration=0.1)
    pivots = [gumbel_pivots(np.r_[np.full(n, 0.01), strong], 4) for n in (100, 19_900)]
    short, long = (
        passages_in(each, 1.0 * (each.values != 0.01), np.ones((n, 2), "f4"), log_level=0)[0]
        for each, n in zip(pivots, (200, 20_000), strict=True)
    )
    assert long.log_p - short.log_p == pytest.approx(math.log(100))


def test_a_real_passage_brings_no_false_one_with_it(rng):
    truth = np.arange(1500) < 150
    found = [search(simulated_uniforms(truth, rng), level=1) for _ in range(1000)]
    human = [[each.log_p for each in row if each.start >= 150] for row in found]
    assert sum(map(len, human)) <= 5  # Whatever their p-values.


def test_two_passages_come_out_apart_and_bridge_their_edits(rng):
    truth = np.zeros(1500, dtype=bool)
    truth[204:400] = truth[904:1100] = True
    truth[300:305] = truth[1000:1010] = False
    first, second = search(simulated_uniforms(truth, rng, concentration=0.2), level=0.001)
    found = [first.start, first.end, second.start, second.end]
    assert found == pytest.approx([200, 400, 900, 1100], abs=8)


def test_a_long_document_hides_no_strong_passage(rng):
    truth = abs(np.arange(100_000) - 70_000) < 50
    [found] = search(simulated_uniforms(truth, rng, concentration=0.2), level=0.001)
    assert [found.start, found.end] == pytest.approx([69_947, 70_050], abs=8)
