import math
from dataclasses import replace

import numpy as np
import pytest
from support import assert_holds_level, gumbel_pivots, simulated_uniforms

from spotmark import lab, stats
from spotmark.stats.localization import passages
from spotmark.stats.localization.passages import PARAGRAPH_LEVEL, passages_in, repeats_of


class Paragraphs:
    def __init__(self, *bounds):
        self.bounds = np.array(bounds)

    def paragraphs(self):
        return self.bounds

    lines = paragraphs

    def whole_words(self, start, end):
        return start, end


def search(uniforms, level, outline=None):
    return passages_in(gumbel_pivots(uniforms, width=4), math.log(level), outline)


def test_p_values_hold_for_the_best_of_all_starts(rng):
    """Neighbouring starts share their luck, so paying for each is safe by a wide margin."""
    searches = (passages._Search(gumbel_pivots(row, 4)) for row in rng.random((2000, 20)))
    p_values = [math.exp(min(each.log_p(start, 20) for start in range(16))) for each in searches]
    assert_holds_level(p_values, levels=(0.3, 0.1, 0.03, 0.01), catches=30)


def test_the_p_value_of_a_start_that_was_known_holds_with_little_slack(rng):
    p_values = []
    for row in rng.random((3000, 40)):
        pivots = gumbel_pivots(row, 4)
        pivots = replace(pivots, boundary_odds=np.eye(40, 1, dtype=np.float32).repeat(2, axis=1))
        p_values.append(math.exp(passages._Search(pivots).log_p(0, 40)))
    assert_holds_level(p_values)


def test_the_p_value_pays_for_every_possible_start(rng):
    strong = simulated_uniforms(np.ones(100), rng, concentration=0.1)
    short, long = (
        passages._Search(gumbel_pivots(np.r_[np.full(n, 0.01), strong], 4)).log_p(n, n + 100)
        for n in (100, 19_900)
    )
    assert long - short == pytest.approx(math.log(100))


@pytest.mark.parametrize("scored", [30, 10])
def test_the_bound_on_a_persons_paragraph_holds_whatever_is_proposed(scored, rng, monkeypatch):
    monkeypatch.setattr(passages, "chances_inside", lambda pivots: np.ones(len(pivots.scored)))
    monkeypatch.setattr(passages, "_NEARBY", 10**9)
    pivots = gumbel_pivots(rng.random(30 * 6000), 4)
    pivots = replace(pivots, scored=np.arange(30 * 6000) % (30 // scored) == 0)
    found = passages_in(pivots, 0, Paragraphs(*range(0, 30 * 6000 + 1, 30)))
    share = sum(each.end - each.start for each in found) / (30 * 6000)
    assert 0.5 < share / (PARAGRAPH_LEVEL * scored / 30) < 1.15


def test_a_real_passage_brings_no_false_one_with_it(rng):
    truth = np.arange(1500) < 150
    found = [search(simulated_uniforms(truth, rng), level=0.001) for _ in range(1000)]
    assert sum(each.start >= 150 for row in found for each in row) <= 5


def test_a_weak_paste_does_not_run_away(rng):
    truth = abs(np.arange(2000) - 700) < 25
    rows = (simulated_uniforms(truth, rng, concentration=0.6) for _ in range(600))
    lengths = [[each.end - each.start for each in stats.find_passages(row, 4)] for row in rows]
    assert np.mean(list(map(bool, lengths))) > 0.5
    assert sum(sum(each) > 150 for each in lengths) <= 1


def test_short_pastes_keep_their_gaps(rng):
    truth = (np.arange(540) % 90 < 60) & (np.arange(540) % 90 >= 4)
    found = search(simulated_uniforms(truth, rng, concentration=0.15), level=0.001)
    shown = [t for each in found for t in range(each.start, each.end)]
    assert lab.token_metrics(np.isin(range(540), shown), np.arange(540) % 90 < 60).iou > 0.93


@pytest.mark.parametrize(("origin", "end"), [(80, 600), (140, 100)])
def test_a_loop_joins_a_passage_only_if_all_that_it_copies_is_in_it(origin, end, rng):
    last = origin + 20
    pivots = gumbel_pivots(simulated_uniforms(np.arange(600) < 100, rng, concentration=0.1), 4)
    pivots = replace(pivots, origins=np.r_[:last, origin + np.arange(600 - last) % 20])
    pivots.scored[last:] = False
    [found] = passages_in(pivots, math.log(0.001))
    assert found.end == pytest.approx(end, abs=5)
    assert repeats_of(pivots, np.arange(600) < found.end) == []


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


def test_a_short_line_does_not_pass_on_its_neighbours_evidence(rng):
    outline, taken = Paragraphs(0, 100, 130, 230), []
    outline.lines = lambda: np.array([0, 100, 122, 130, 230])
    truth = ~np.isin(np.arange(230), range(122, 134))
    for _ in range(200):
        found = search(simulated_uniforms(truth, rng), 0.001, outline)
        taken.append([any(each.start <= t < each.end for each in found) for t in (110, 126)])
    models, persons = np.mean(taken, axis=0)
    assert persons < 0.2 < 0.9 < models


def test_a_weak_passage_does_not_run_to_the_ends_of_a_long_paragraph(rng):
    truth, taken = abs(np.arange(420) - 210) < 150, np.zeros((300, 420), dtype=bool)
    for row in taken:
        uniforms = simulated_uniforms(truth, rng, concentration=1.5)
        for each in search(uniforms, 0.001, Paragraphs(0, 420)):
            row[each.start : each.end] = True
    assert taken[:, ~truth].mean() < 0.28 < 0.8 < taken[:, truth].mean()
