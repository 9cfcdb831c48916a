"""Evidence from the tokens that lost: its law, its gain in each format, and its level."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import log_softmax
from support import assert_holds_level, keyed_of, random_profile

import spotmark
from spotmark.assist.view import View
from spotmark.pipeline.pivots import read_pivots
from spotmark.pipeline.sight import Sight
from spotmark.profiles.profile import loaded
from spotmark.stats.detection import TESTS
from spotmark.stats.edit_model.posterior import posterior_of
from spotmark.stats.laws import rivals
from spotmark.stats.prior.reference import PROMPTED

KINDS = ["vllm", "vllm/dual", "sglang", "sglang/dual", "gumbel", "li"]


def profile_for(kind, rng):
    if kind.startswith("li"):
        way = "skipgram_prf" if kind == "li/skipgram" else "noncomm_prf"
        return spotmark.Profile("li", {"seed": int(rng.integers(2**62)), "seed_way": way})
    return random_profile(kind, rng)


def view_of(ids, logits):
    listed = np.column_stack([ids, np.argsort(-logits, axis=1)[:, :20]])
    return View(listed.astype(np.uint32), np.take_along_axis(log_softmax(logits, 1), listed, 1), [])


def pivots_of(profile, view, with_rivals=True):
    sight = Sight(view.surprisals, PROMPTED, view if with_rivals else None)
    return read_pivots(loaded(profile), view.ids[:, 0].copy(), None, sight)


@pytest.mark.parametrize(("p", "rho"), [(1, 0), (0.3, 0), (0.3, 1), (0.9, 0.7), (0.001, 0.45)])
def test_the_cells_masses_match_a_simulation(p, rho, rng):
    own = p * rng.exponential(size=200_000)
    values = np.column_stack(
        [np.exp(-own), rho * own * (1 - p) / p + rng.exponential(size=200_000)]
    )
    masses = rivals._masses(p, rho)
    counts, common = (
        np.bincount(rivals.RivalLaw().cells(values), minlength=len(masses)),
        masses > 1e-4,
    )
    assert masses.sum() == pytest.approx(1, abs=1e-9)
    expected = masses[common] / masses[common].sum() * counts[common].sum()
    assert stats.chisquare(counts[common], expected).pvalue > 0.001


def test_every_ratio_has_mean_one():
    assert rivals.RivalLaw().cell_masses() @ rivals.pure_ratios() == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_rivals_add_to_the_verdict_and_the_marks_in_every_gumbel_max_format(kind, rng):
    profile, logits = profile_for(kind, rng), rng.normal(scale=9, size=(400, 300)).astype("f4")
    ids, keyed = rng.integers(300, size=400).astype(np.uint32), keyed_of(profile)
    for t in range(4, 400):
        ids[t] = keyed.choose(ids[t - 4 : t], logits[t] / np.float32(0.7), rng.random())
    alone, beside = (pivots_of(profile, view_of(ids, logits), each) for each in (False, True))
    assert np.array_equal(alone.scored_surprisals(), beside.scored_surprisals())
    for test in "ratio", "edit":
        assert TESTS[test].evidence(beside).log_p < 1.3 * TESTS[test].evidence(alone).log_p < -20
    assert posterior_of(beside).marked[4:].mean() > 0.9


@pytest.mark.parametrize("kind", [*KINDS, "li/skipgram"])
@pytest.mark.parametrize("model", ["sound", "absurd"])
def test_the_level_holds_whatever_the_model_says(kind, model, rng):
    """With so few tokens, one position's rivals are often another's token."""
    logits = rng.normal(scale=3, size=(40, 25))
    view = view_of((logits + rng.gumbel(size=logits.shape)).argmax(axis=1), logits)
    if model == "absurd":  # It lists candidates twice, and its probabilities add up to anything.
        listed = np.column_stack([view.ids[:, 0], rng.integers(6, size=(40, 20))])
        view = View(listed.astype(np.uint32), rng.choice([0, -1, -50, np.nan], (40, 21)), [])
    each = [pivots_of(profile_for(kind, rng), view) for _ in range(400)]
    assert_holds_level(
        [TESTS["auto"].evidence(pivots).p_value for pivots in each], (0.3, 0.1, 0.01)
    )
    nearest = np.concatenate([pivots.values[pivots.scored][..., 1].ravel() for pivots in each])
    assert stats.kstest(nearest, "expon").pvalue > 0.001


def test_positions_that_share_a_seed_and_a_candidate_count_once(rng):
    ids = np.uint32([7, 1, 2, 3, 7, 4, 5, 6, 8, 9])  # Its seed is a context's oldest token.
    view = view_of(ids, rng.normal(size=(10, 20)))
    alone, beside = (
        pivots_of(profile_for("li/skipgram", rng), view, each) for each in (False, True)
    )
    assert np.flatnonzero(alone.scored & ~beside.scored).tolist() == [8]
