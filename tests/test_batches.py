"""Verdicts in bulk use kernels of their own, and must equal those given one at a time."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ENGINE_KINDS, FORMATS, marked_ids, random_profile

import spotmark
from spotmark.profiles.calibration import Calibration
from spotmark.stats.prior.boilerplate import frequent_phrases

# Few values make repeats common, within a text and across texts.
DOCUMENTS = st.lists(st.lists(st.sampled_from([0, 1, 2, 999]), max_size=40), min_size=2, max_size=6)


def assert_same_one_at_a_time(verifier, documents):
    for localize in False, True:
        alone = [verifier.check(token_ids=ids, localize=localize) for ids in documents]
        assert verifier.check_many(token_ids=documents, localize=localize) == alone


@pytest.mark.parametrize("kind", FORMATS + ENGINE_KINDS)
@settings(max_examples=15)
@given(documents=DOCUMENTS)
def test_joined_texts_do_not_see_each_other(kind, documents):
    profile = random_profile(kind, np.random.default_rng(0), vocab_size=1000)
    assert_same_one_at_a_time(spotmark.Verifier(profile), documents)


def test_with_several_keys_and_many_batches(rng):
    profiles = [random_profile(kind, rng) for kind in ("vllm", "sglang/dual", "gumbel")]
    documents = [rng.integers(1000, size=rng.integers(2000)).tolist() for _ in range(40)]
    documents += [marked_ids(profile, 100, rng) for profile in profiles]
    assert_same_one_at_a_time(spotmark.Verifier(profiles), documents)


def test_with_boilerplate(rng, tmp_path):
    footer = list(range(30))
    documents = [
        np.uint32([*footer[n % 9 :], *rng.integers(999, size=60), *footer[:9]]) for n in range(60)
    ]
    phrases = frequent_phrases(documents, 4)
    (tmp_path / "c.json").write_text(Calibration(context_width=4, boilerplate=phrases).to_json())
    verifier = spotmark.Verifier(random_profile("vllm", rng, calibration=tmp_path / "c.json"))
    assert verifier.check(token_ids=documents[0]).n_scored < 70
    assert_same_one_at_a_time(verifier, documents)


@pytest.mark.parametrize("kinds", [["vllm"], ["sglang/dual", "gumbel"]])
def test_whole_results_too_although_they_reuse_the_joined_pivots(kinds, rng):
    profiles = [random_profile(kind, rng) for kind in kinds]
    verifier = spotmark.Verifier(profiles)
    marked = [list(marked_ids(profile, 150, rng)) for profile in profiles]
    unmarked = [rng.integers(1000, size=size).tolist() for size in (0, 3, 60, 17_000, 200)]
    documents = [*unmarked, *marked, marked[0] + unmarked[2] + marked[0] + marked[-1], []]
    together = verifier.check_many(token_ids=documents)
    assert together[-2].passages
    assert together[-2].repeats
    assert together == [verifier.check(token_ids=ids) for ids in documents]
