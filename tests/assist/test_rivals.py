"""Evidence from the tokens that lost: its law, its gain in each format, and its level."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import log_softmax, logit, softmax
from support import assert_holds_level, keyed_of, random_profile

import spotmark
from spotmark.assist.view import View
from spotmark.formats.prf import siphash, tournament
from spotmark.pipeline.assist_features import AssistFeatures
from spotmark.pipeline.pivots import read_pivots
from spotmark.profiles.profile import loaded
from spotmark.stats.detection import TESTS
from spotmark.stats.edit_model.posterior import posterior_of
from spotmark.stats.laws import rivals
from spotmark.stats.prior.reference import OTHER, PROMPTED

KINDS = ["vllm", "vllm/dual", "sglang", "sglang/dual", "gumbel", "li"]
REPLAYED = ["inverse", "hf-synthid", "sglang-synthid"]


def profile_for(kind, rng):
    if kind.startswith("li"):
        way = "skipgram_prf" if kind == "li/skipgram" else "noncomm_prf"
        return spotmark.Profile("li", {"seed": int(rng.integers(2**62)), "seed_way": way})
    if kind == "hf-synthid":  # Small keys all reach one part of its table, which one text can suit.
        return spotmark.Profile(
            kind, {"keys": rng.integers(2**31, size=12).tolist(), "ngram_len": 5}
        )
    return random_profile(kind, rng)


def view_of(ids, logits):
    listed = np.column_stack([ids, np.argsort(-logits, axis=1)[:, :20]])
    return View(listed.astype(np.uint32), np.take_along_axis(log_softmax(logits, 1), listed, 1), [])


def pivots_of(profile, view, with_rivals=True, kind=PROMPTED):
    sight = AssistFeatures(view.surprisals, view.entropies, kind, view if with_rivals else None)
    return read_pivots(loaded(profile), view.ids[:, 0].copy(), None, sight)


@pytest.mark.parametrize(("p", "rho"), [(1, 0), (0.3, 0), (0.3, 1), (0.9, 0.7), (0.001, 0.45)])
def test_the_cells_masses_match_a_simulation(p, rho, rng):
    own = p * rng.exponential(size=200_000)
    values = np.column_stack(
        [np.exp(-own), rho * own * (1 - p) / p + rng.exponential(size=200_000)]
    )
    masses = rivals._cell_masses(p, rho)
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


@pytest.mark.parametrize(
    "kind",
    [*KINDS, "li/skipgram", *REPLAYED[:2], pytest.param(REPLAYED[2], marks=pytest.mark.slow)],
)
@pytest.mark.parametrize("model", ["sound", "absurd"])
@pytest.mark.slow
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
    column, law = (0, "uniform") if kind in REPLAYED else (1, "expon")
    added = np.concatenate([pivots.values[pivots.scored][..., column].ravel() for pivots in each])
    assert stats.kstest(added, law).pvalue > 0.001


def test_positions_that_share_a_seed_and_a_candidate_count_once(rng):
    ids = np.uint32([7, 1, 2, 3, 7, 4, 5, 6, 8, 9])  # Its seed is a context's oldest token.
    view = view_of(ids, rng.normal(size=(10, 20)))
    alone, beside = (
        pivots_of(profile_for("li/skipgram", rng), view, each) for each in (False, True)
    )
    assert np.flatnonzero(alone.scored & ~beside.scored).tolist() == [8]


def play(keyed, context, probabilities):
    """SynthID's tournament, plainly: each token's probability after it."""
    windows = [np.uint32([*context, token]) for token in range(len(probabilities))]
    states = keyed.states(np.concatenate(windows))[len(context) :: len(context) + 1].copy()
    for layer in np.eye(len(keyed._weights), dtype=np.int64):
        bits = keyed.scores(states, layer)
        probabilities = probabilities * (1 + bits - min(probabilities @ bits, 1))
    return probabilities / probabilities.sum()


@pytest.mark.parametrize("kind", REPLAYED)
def test_a_replay_adds_to_the_verdict_and_leaves_the_pivots(kind, rng):
    profile, logits = profile_for(kind, rng), rng.normal(scale=9, size=(400, 100)).astype("f4")
    ids, keyed = rng.integers(100, size=400).astype(np.uint32), keyed_of(profile)
    for t, row in list(enumerate(logits / np.float32(0.7)))[4:]:
        if keyed.embeds:
            ids[t] = keyed.choose(ids[t - 4 : t], row)
        else:
            ids[t] = rng.choice(100, p=play(keyed, ids[t - 4 : t], softmax(row.astype(float))))
    view = view_of(ids, logits)
    alone, beside = (pivots_of(profile, view, each) for each in (False, True))
    assert TESTS["sum"].evidence(alone) == TESTS["sum"].evidence(beside)
    for test in "ratio", "edit":
        assert TESTS[test].evidence(beside).log_p < 1.3 * TESTS[test].evidence(alone).log_p < -5
    assert posterior_of(beside).marked[beside.scored].mean() > 0.9
    assert pivots_of(profile, view, kind=OTHER).law == keyed.law


def test_the_replayed_tournament_matches_the_plain_one(rng):
    keyed, context = keyed_of(profile_for("sglang-synthid", rng)), np.uint32([[5, 6, 7, 8]])
    weights, players = rng.dirichlet(np.ones(6)), np.arange(6, dtype=np.uint32)[None]
    states = tournament.candidate_states(
        keyed._first_state.reveal(), context, players, np.int64([[0]])
    )
    bits = keyed.scores(states.ravel(), 1 << np.arange(12)).reshape(states.shape)
    [[odds]] = tournament.final_odds(bits, np.append(weights, 0)[None], 12)
    assert odds == pytest.approx(logit(play(keyed, context[0], weights)[0]), abs=0.02)


def test_the_candidates_ranks_are_the_vocabularys():
    key, context = (np.uint64(3), np.uint64(4)), np.uint32([5, 6])
    uniform, ranks = siphash.vocabulary_ranks(*key, context, 50)
    found = siphash.candidate_ranks(*key, context[None], np.uint32([[7, 49, 0, 50]]), 50)
    assert (found[0][0], found[1][0].tolist()) == (uniform, [*ranks[[7, 49, 0]], 50])
