import datetime
import math

import numpy as np
import pytest
from support import (
    MODEL,
    PROSE_AFTER,
    PROSE_BEFORE,
    assert_holds_level,
    marked_ids,
    marked_prose,
    overlap,
    profile_of,
    random_profile,
)

import spotmark
from spotmark.documents import typed_document
from spotmark.report.document import CheckedDocument
from spotmark.report.html import render_html
from spotmark.text.tokenizer import Tokenizer


@pytest.fixture
def hundred(rng):
    return [
        random_profile(kind, rng, MODEL, name=f"key {i}")
        for i, kind in enumerate(["vllm", "sglang"] * 50)
    ]


def test_a_hundred_keys_hold_the_level(hundred, rng):
    texts = rng.integers(50257, size=(500, 60))
    results = spotmark.Verifier(hundred).check_many(token_ids=texts, localize=False)
    assert_holds_level([each.p_value for each in results], levels=(0.3, 0.05, 0.01))


def test_the_quick_look_loses_no_verdict(hundred, rng):
    verifier, alone, found = spotmark.Verifier(hundred), spotmark.Verifier(hundred[57]), []
    for _ in range(100):
        ids = np.insert(rng.integers(50257, size=1000), 500, marked_ids(hundred[57], 28, rng))
        expected = alone.check(token_ids=ids, localize=False).log10_p + 2
        found.append(expected <= -3)
        if found[-1]:
            result = verifier.check(token_ids=ids, localize=False)
            assert (result.profile, result.log10_p) == ("key 57", pytest.approx(expected))
    assert 0.2 < np.mean(found) < 0.95


def test_one_tokenizer_runs_once(hundred, monkeypatch):
    calls, tokenize = [], Tokenizer.tokenize
    monkeypatch.setattr(Tokenizer, "tokenize", lambda *a, **k: calls.append(1) or tokenize(*a, **k))
    assert spotmark.Verifier(hundred).check(PROSE_BEFORE).method.profiles_tried == 100
    assert len(calls) == 1


def test_hints_narrow_the_search_and_the_correction(rng):
    old = random_profile("vllm", rng, name="old", active_until="2026-03-31")
    new = random_profile("vllm", rng, name="new", active_from=datetime.date(2026, 3, 31))
    verifier = spotmark.Verifier([old, new, random_profile("sglang", rng)])
    ids = marked_ids(old, 60, rng)
    alone = spotmark.Verifier(old).check(token_ids=ids).log10_p
    for hints, tried in [
        ({}, 3),
        ({"profiles": "old"}, 1),
        ({"date": "2026-03-31T23:59"}, 3),
        ({"date": datetime.date(2026, 1, 1)}, 2),
        ({"profiles": ["old", "new", "old"], "date": "2025-06-01"}, 1),
    ]:
        [result] = verifier.check_many(token_ids=[ids], **hints)
        assert (result.profile, result.method.profiles_tried) == ("old", tried)
        assert result.log10_p == pytest.approx(alone + math.log10(tried))
        assert verifier.stream(**hints).feed(ids).method.profiles_tried == tried
    assert verifier.check(token_ids=ids, date="2026-04-01").verdict == "not_found"
    for hints in (
        {"profiles": []},
        {"profiles": "odl"},
        {"date": "1/2/2026"},
        {"profiles": "new", "date": "2020-01-01"},
    ):
        with pytest.raises(spotmark.ConfigError):
            verifier.check(token_ids=ids, **hints)


@pytest.mark.parametrize("gap", [0, 200])
def test_passages_of_two_profiles_are_disjoint(gap, rng):
    first, second = random_profile("vllm", rng), random_profile("sglang", rng)
    for _ in range(20):
        between = rng.integers(1000, size=gap).tolist()
        ids = marked_ids(first, 100, rng) + between + marked_ids(second, 150, rng)
        one, other = spotmark.Verifier([first, second, first]).check(token_ids=ids).passages
        assert (one.profile, other.profile) == ("vllm", "sglang")
        assert one.token_end <= other.token_start == pytest.approx(100 + gap, abs=20)


@pytest.mark.slow
def test_a_report_names_the_profile_of_each_passage(writer, answer, rng):
    other = random_profile("sglang", rng, MODEL, name="<old>")
    [second] = marked_prose(writer, other, ["My aunt"], length=80)
    text = f"{second}\n\n{PROSE_BEFORE}\n\n{answer}\n\n{PROSE_AFTER}"
    result = spotmark.Verifier([profile_of("vllm"), other]).check(text)
    assert [each.profile for each in result.passages] == ["<old>", "vllm"]
    assert overlap(result.passages[:1], 0, len(second)) > 0.9
    html = render_html([CheckedDocument(name="both", source=typed_document(text), result=result)])
    assert "<bdi>&lt;old&gt;</bdi></td>" in html
