import math
from dataclasses import replace

import numpy as np
import pytest
from support import assert_holds_level, gumbel_pivots, simulated_uniforms

from spotmark import lab, stats
from spotmark.stats.localization import passages
from spotmark.stats.localization.passages import SENTENCE_LEVEL, Placer


class Sentences:
    """An outline with a sentence every so many tokens, and a line every so many sentences."""

    def __init__(self, n_tokens, length=25, a_line=4):
        self.bounds = np.r_[0:n_tokens:length, n_tokens]
        self.a_line = a_line

    def sentences(self):
        return self.bounds

    def lines(self):
        return np.r_[self.bounds[: -1 : self.a_line], self.bounds[-1]]

    def whole_words(self, start, end):
        return start, end


def search(uniforms, level, outline=None):
    return Placer(gumbel_pivots(uniforms, width=4), outline).passages(math.log(level))


def in_passages(uniforms, outline):
    mask = np.zeros(len(uniforms), dtype=bool)
    for each in search(uniforms, 0.001, outline):
        mask[each.start : each.end] = True
    return mask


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


@pytest.mark.parametrize(("scored", "level"), [(30, SENTENCE_LEVEL), (10, SENTENCE_LEVEL / 1.8**2)])
def test_the_bound_on_a_persons_sentence_holds_whatever_is_proposed(
    scored, level, rng, monkeypatch
):
    """It fails if the level is a fifth too high, and the lower end shows that little is wasted."""
    n = 30 * 20_000
    monkeypatch.setattr(passages, "chances_by_sentence", lambda *_: np.ones(n))
    monkeypatch.setattr(passages._Search, "log_p", lambda *_: 0.0)
    pivots = gumbel_pivots(rng.random(n), 4)
    pivots = replace(pivots, scored=np.arange(n) % (30 // scored) == 0)
    found = Placer(pivots, Sentences(n, 30)).passages(0)
    share = sum(each.end - each.start for each in found) / n
    assert 0.7 < share / level < 1.1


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
    [found] = Placer(pivots).passages(math.log(0.001))
    assert found.end == pytest.approx(end, abs=5)
    assert Placer(pivots).repeats(np.arange(600) < found.end) == []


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


@pytest.mark.parametrize("concentration", [0.15, 0.6, 1.5])
@pytest.mark.parametrize("every", [2, 3, 4, 12])
def test_no_sentence_passes_on_its_neighbours_evidence(every, concentration, rng):
    is_persons = np.arange(400) // 25 % every == every - 1
    truth = ~is_persons & ~np.roll(is_persons, 3)
    rows = (simulated_uniforms(truth, rng, concentration=concentration) for _ in range(150))
    taken = np.array([in_passages(row, Sentences(400)) for row in rows])
    sentences = 150 * is_persons.sum() / 25
    assert taken[:, is_persons].mean() <= SENTENCE_LEVEL + 2 * math.sqrt(SENTENCE_LEVEL / sentences)
    assert taken[:, ~is_persons].mean() > 5 * SENTENCE_LEVEL


def test_a_paste_is_found_inside_one_endless_sentence(rng):
    truth = abs(np.arange(2000) - 1000) < 150
    taken = in_passages(simulated_uniforms(truth, rng, concentration=0.2), Sentences(2000, 2000))
    assert lab.token_metrics(taken, truth).iou > 0.9


def test_a_weak_answer_is_not_ruled_out_beside_a_long_strong_one(rng):
    is_possible = []
    for _ in range(20):
        strong = simulated_uniforms(np.ones(3000), rng, concentration=0.1)
        weak = simulated_uniforms(np.ones(400), rng, concentration=1)
        pivots = gumbel_pivots(np.r_[strong, rng.random(1000), weak], 4)
        is_possible.append(Placer(pivots, Sentences(4400)).possible)
    assert np.mean(is_possible, axis=0)[4000:].mean() > 0.9
    assert np.mean(is_possible, axis=0)[3000:4000].mean() < 0.2  # A weak mark can fit both.


@pytest.mark.parametrize("outline", [None, Sentences(1500)], ids=["ids", "text"])
def test_only_what_lies_near_a_paste_stays_possible(outline, rng):
    truth = abs(np.arange(1500) - 750) < 150
    rows = (simulated_uniforms(truth, rng, concentration=0.6) for _ in range(50))
    is_possible = np.array([Placer(gumbel_pivots(row, 4), outline).possible for row in rows])
    assert is_possible[:, ~truth].mean() < 0.03
    assert is_possible[:, truth].mean() > 0.95
