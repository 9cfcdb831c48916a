"""What the fitted priors must do on real answers. These are the ones that they were fitted on."""

from collections import defaultdict

import numpy as np
import pytest
from support import CHAT_MODEL, PROSE_BEFORE, ROOT, assert_holds_level, random_profile, shared

import spotmark
from spotmark import lab
from spotmark.assist import open_assist
from spotmark.lab.study import where
from spotmark.stats.prior import assisted


@pytest.fixture(scope="module")
def answers():
    return lab.read_texts(ROOT / "benchmarks/data/fit.jsonl")


@pytest.fixture(scope="module")
def essays(answers):
    return [answer for answer in answers if answer.edited]


def test_the_default_has_more_evidence_than_the_sum_test_and_never_much_less(answers):
    evaluation = lab.evaluate(answers, ["none", "first:100", "heavy"], localizers=[], estimators=[])
    rows = where(evaluation.by("kind").tests, level=0.001)
    for summed, default in zip(rows[::2], rows[1::2], strict=True):
        least = 1.05 if default["kind"] == "prose" else 0.9
        assert default["mean_log10_p"] / summed["mean_log10_p"] > least


def test_text_that_is_unlike_the_reference_keeps_the_sum_tests_evidence():
    text = shared("inputs/zh.txt").read_text(encoding="utf-8")
    profile = spotmark.Profile("vllm", {"key": 20261225}, CHAT_MODEL)
    default, summed = (spotmark.Verifier(profile, test=t).check(text) for t in ("auto", "sum"))
    assert default.log10_p < 0.9 * summed.log10_p


def test_token_marks_hold_their_rate_at_every_temperature(essays):
    counts = defaultdict(lambda: np.zeros(2))
    for essay in essays:
        for seed in range(6):
            edited = lab.substitute(essay.ids, 0.05, vocab_size=49152, rng=seed)
            marked = spotmark.Verifier(essay.profile).check(token_ids=edited).tokens.marked
            truth = lab.true_marks(essay.ids, edited, 4)
            counts[essay.labels["temperature"]] += (marked & ~truth).sum(), marked.sum()
    assert all(false <= 0.07 * made + 3 for false, made in counts.values())
    assert counts[1][1] > 3000


@pytest.mark.slow
def test_an_assist_tells_edited_tokens_from_the_others(essays):
    chances, truths = [], []
    for essay in essays[:24:6]:
        ids = lab.MarkedText(essay.edited["heavy"], essay.profile).ids
        view = open_assist(CHAT_MODEL).read(ids)
        edits = assisted.edit_chances(view.surprisals, view.entropies)
        chances.append(assisted.survival_chances(edits, 4)[4:])
        truths.append(lab.true_marks(essay.ids, ids, 4)[4:])
    chances, truths = np.concatenate(chances), np.concatenate(truths)
    assert chances[truths].mean() > chances[~truths].mean() + 0.05


@pytest.mark.slow
def test_the_level_holds_on_an_edited_essay_with_an_assist(essays, rng):
    text = essays[0].edited["heavy"][:400]
    profiles = (random_profile("vllm", rng, CHAT_MODEL) for _ in range(1500))
    results = (
        spotmark.Verifier(p, assist=CHAT_MODEL).check(text, localize=False) for p in profiles
    )
    assert_holds_level([result.p_value for result in results], levels=(0.3, 0.1, 0.03, 0.01))


def test_only_a_test_that_the_power_is_for_states_one():
    profile = spotmark.Profile("vllm", {"key": 20270101}, CHAT_MODEL)
    default, summed = (
        spotmark.Verifier(profile, test=name, assist=CHAT_MODEL).check(PROSE_BEFORE).power
        for name in ("auto", "sum")
    )
    assert default > 0.5
    assert summed is None
