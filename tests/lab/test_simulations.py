import numpy as np
import pytest
from scipy import stats
from support import marked_ids, random_profile

from spotmark.lab import phases
from spotmark.lab.error_rates import error_rates, model_error_rates
from spotmark.lab.study import column, where
from spotmark.lab.texts import MarkedText
from spotmark.lab.theory import pivot_laws

# Type II errors at 50 and 200 tokens, from Li et al., arXiv 2404.01245.
PUBLISHED = {
    "sum": (0.058, 0.024),
    "log": (0.219, 0.111),
    "optimal:delta=0.01": (0.055, 0.025),
    "optimal:delta=0.001": (0.032, 0.009),
    "neg": (0.320, 0.157),
    "optimal-inverse:delta=0.01": (0.237, 0.098),
}


def test_the_published_errors_are_matched_within_monte_carlo_error():
    table = error_rates(5000, [50, 200])
    assert max(column(table, "type_1")) < stats.binom.ppf(0.9999, 5000, 0.05) / 5000
    for test, published in PUBLISHED.items():
        for ours, theirs in zip(column(where(table, test=test), "type_2"), published, strict=True):
            assert abs(ours - theirs) < 3 * np.sqrt(2 * theirs * (1 - theirs) / 5000), test


@pytest.mark.parametrize(("watermark", "test"), [("gumbel", "sum"), ("inverse", "neg")])
def test_errors_on_texts_use_their_own_key_and_wrong_ones_and_skip_repeats(watermark, test, rng):
    own, *wrong = (random_profile(watermark, rng, vocab_size=1000) for _ in range(21))
    texts = [MarkedText("", own, token_ids=marked_ids(own, 40, rng) * 2) for _ in range(8)]
    rows = where(model_error_rates(texts, wrong, watermark, [2, 40, 80], 0.1), test=test)
    assert column(rows, "mean_scored") == [0, 40 - own.context_width, 40]
    assert column(rows, "type_2") == [1, 0, 0]
    assert stats.binomtest(round(160 * rows[1]["type_1"]), 160, 0.1).pvalue > 0.001


@pytest.mark.parametrize("watermark", ["gumbel", "inverse"])
def test_the_plotted_score_is_the_log_ratio_of_the_plotted_densities(watermark):
    table = where(pivot_laws([0.3]), watermark=watermark)
    null, marked = (np.array(column(where(table, delta=d), "density")) for d in (0, 0.3))
    scores = column(where(table, delta=0.3), "optimal_score")
    assert np.exp(scores) == pytest.approx(marked / null, abs=1e-4)


def test_counts_match_a_simulation_of_every_position(rng):
    setting, trials = phases.Setting(n=256, alpha=0.5, p=0.1, q=0.2), 3000
    share = 0.5 * 256**-0.1
    alive, second = rng.random(trials) < share, rng.random(trials) < 0.5
    plain_marks, plain_passing = np.zeros((trials, 2)), np.zeros(trials)
    for _ in range(256):
        delta = 256**-0.2 * np.where(second, 0.8, 1)
        kind = rng.random(trials) / delta
        p = np.select([kind < 0.5, kind < 1], [delta / 2, delta / 2 / 16], 1 - delta)
        plain_marks[np.arange(trials), second.astype(int)] += alive
        plain_passing += alive & (1 - rng.random(trials) ** p < 256**-0.98)
        alive ^= rng.random(trials) < np.where(alive, 0.6 * (1 - share), 0.6 * share)
        second ^= rng.random(trials) < 0.05
    marks = phases.count_marks(256, share, trials, rng)
    true, false = phases.counts_above_cutoffs(setting, marks, rng)
    assert stats.ks_2samp(marks[:, 0], plain_marks[:, 0]).pvalue > 0.001
    assert stats.ks_2samp(marks.sum(axis=1), plain_marks.sum(axis=1)).pvalue > 0.001
    assert stats.ks_2samp(true[:, -1], plain_passing).pvalue > 0.001
    assert false[:, -1].mean() == pytest.approx(256**0.02 * (1 - share), rel=0.1)


def test_the_error_is_low_only_where_discovery_is_possible():
    for row in phases.phase_slices([1_000_000], 20):
        margin = min(row["alpha"] - row["p"], 1 - row["p"] - row["q"])
        assert margin < 0.3 or row["error"] < 0.25, row
        assert margin > 0 or row["error"] > 0.5, row
