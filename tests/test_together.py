"""One verdict on many texts."""

import json
import math
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    ENGINE_KINDS,
    FORMATS,
    PROSE_AFTER,
    PROSE_BEFORE,
    ROOT,
    assert_holds_level,
    marked_ids,
    profile_of,
    random_profile,
)

import spotmark
from spotmark import lab
from spotmark.audit.measuring import python_reference_texts
from spotmark.pipeline import pool as pooling
from spotmark.pipeline.pool import ENTRY, UNSAMPLED, Pool, position_type
from spotmark.stats.pooling.evidence import BEST_TEXT_SHARE, best_text_log_p, mixture_log_p
from spotmark.stats.pooling.marked_texts import count_marked

SIGNATURE = list(range(500, 540))


def unmarked(rng, count, length=30):
    return rng.integers(1000, size=(count, length)).tolist()


@pytest.fixture(scope="module")
def prose():
    """A verifier, and pieces of 22 words from real answers at temperature 0.7 under its key."""
    answers = lab.read_texts(ROOT / "benchmarks/data/test.jsonl")
    answers = [a for a in answers if (a.labels["kind"], a.labels["temperature"]) == ("prose", 0.7)]
    [(profile, _)] = Counter(a.profile for a in answers).most_common(1)
    words = [a.text.split(" ") for a in answers if a.profile is profile]
    pieces = [" ".join(w[i : i + 22]) for w in words for i in range(0, len(w) - 22, 22)]
    return spotmark.Verifier(profile), pieces


def test_texts_that_are_too_short_alone_are_found_together(prose):
    verifier, pieces = prose
    missed = [p for p in pieces if verifier.check(p, localize=False).verdict != "watermarked"][:14]
    result = verifier.check_together(missed)
    assert (result.verdict, result.n_texts) == ("watermarked", 14)
    assert result.p_value == pytest.approx(10**result.log10_p)
    assert 7 <= result.marked_texts.low <= result.marked_texts.estimate <= result.marked_texts.high
    assert verifier.check_together(missed[::-1]) == result


def test_a_mark_on_some_of_the_texts_is_found_and_counted(prose, rng):
    verifier, pieces = prose
    people = [" ".join(text.split()[:22]) for text in python_reference_texts()]
    groups = ([*rng.choice(people, 60, False), *rng.choice(pieces, 20, False)] for _ in range(20))
    results = list(map(verifier.check_together, groups))
    counts = [result.marked_texts for result in results]
    assert sum(result.verdict == "watermarked" for result in results) >= 16
    assert sum(count.low <= 20 <= count.high for count in counts) >= 17
    assert np.median([count.low for count in counts]) >= 8
    alone = verifier.check_together(people)
    assert (alone.verdict, alone.marked_texts.estimate, alone.marked_texts.low) == (
        "not_found",
        0,
        0,
    )


def test_disguised_and_wrapped_texts_are_pooled_as_the_model_wrote_them(prose):
    verifier, pieces = prose
    pieces = [piece for piece in pieces if "\n" not in piece][:14]
    clean = verifier.check_together(pieces).log10_p
    disguised = [piece.replace("e", "е").replace(" ", " \u200b") for piece in pieces]
    assert verifier.check_together(disguised).log10_p < 0.9 * clean < -3


def test_one_text_that_is_found_alone_makes_its_group_found(verifier, rng):
    pasted = [*unmarked(rng, 1, 3000)[0], *marked_ids(profile_of("vllm"), 60, rng, scale=2)]
    result = verifier.check_together(token_ids=[pasted, *unmarked(rng, 200, 200)])
    assert result.verdict == "watermarked"
    assert result.marked_texts.low >= 1
    assert result.marked_texts.estimate <= 3


def test_a_signature_counts_once_and_so_do_copies(verifier, rng):
    texts = np.arange(1000, 1300).reshape(10, 30).tolist()
    once = verifier.check_together(token_ids=[*texts, SIGNATURE])
    copied = verifier.check_together(token_ids=[*texts, *[SIGNATURE] * 50])
    signed = verifier.check_together(token_ids=[text + SIGNATURE for text in texts])
    assert once.n_scored == copied.n_scored == 10 * 26 + 36
    assert copied.n_texts == 60
    assert signed.n_scored == 10 * 30 + 36  # Four of its contexts reach into each text.


def test_an_empty_text_is_not_counted_as_marked(verifier, answer):
    result = verifier.check_together([answer, *[""] * 20])
    assert (result.n_texts, result.marked_texts.high) == (21, 1)
    assert verifier.check_together([""]).marked_texts.high == 0


def test_the_strongest_profile_is_named_and_all_are_paid_for(verifier, rng):
    profile = profile_of("vllm")
    texts = [marked_ids(profile, 12, rng) for _ in range(10)]
    others = [random_profile("sglang", rng, name=f"other {n}") for n in range(9)]
    keyring = spotmark.Verifier([*others, profile])
    alone, among = (each.check_together(token_ids=texts) for each in (verifier, keyring))
    assert (among.profile, among.log10_p) == ("vllm", pytest.approx(alone.log10_p + 1))
    assert keyring.check_together(token_ids=texts, profiles="vllm") == alone


def p_values_under_random_keys(kind, rng, keys):
    """Accounts that sign, fill in a template, or repeat themselves, in a small vocabulary."""
    texts = rng.integers(12, size=(12, 25)).tolist()
    groups = [
        [text + SIGNATURE for text in texts],
        [SIGNATURE[:20] + text[:6] + SIGNATURE[20:] for text in texts],
        texts[:2] * 6,
    ]
    verifiers = (spotmark.Verifier(random_profile(kind, rng, vocab_size=600)) for _ in range(keys))
    return [
        each.check_together(token_ids=groups[n % 3]).p_value for n, each in enumerate(verifiers)
    ]


def test_unmarked_groups_hold_the_level(rng):
    assert_holds_level(p_values_under_random_keys("vllm", rng, 600), catches=2.5)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*FORMATS[1:], *ENGINE_KINDS])
def test_unmarked_groups_hold_the_level_in_every_format(kind, rng):
    assert_holds_level(p_values_under_random_keys(kind, rng, 300), catches=4)


@pytest.mark.slow
def test_unmarked_groups_hold_the_level_under_a_keyring(rng):
    texts = unmarked(rng, 8)
    keyrings = ([random_profile("vllm", rng) for _ in range(5)] for _ in range(800))
    results = (spotmark.Verifier(keyring).check_together(token_ids=texts) for keyring in keyrings)
    assert_holds_level([result.p_value for result in results], catches=2.5)


def test_the_best_texts_p_value_holds_its_share_of_the_level(rng):
    smallest = np.log(rng.random((20_000, 12))).min(axis=1)
    p_values = np.exp(best_text_log_p(smallest, np.full(len(smallest), 12)))
    # Its p-value is divided by its share, so at that share of each level it is nearly exact.
    within_share = np.where(p_values < 1, p_values * BEST_TEXT_SHARE, 1)
    assert_holds_level(within_share, levels=(0.05, 0.01), catches=1.3)


@pytest.mark.parametrize("n_scored", [[26], [0, 1, 3, 9, 26, 26, 80, 4000], [26] * 500])
def test_the_mixtures_p_value_is_nearly_uniform(n_scored, rng):
    draws = rng.normal(size=(2000, len(n_scored)))
    p_values = [math.exp(mixture_log_p(z, np.array(n_scored))) for z in draws]
    assert_holds_level(p_values, catches=1.6)


@pytest.mark.parametrize("share", [0, 0.25, 0.5, 1])
def test_the_interval_covers_the_number_of_marked_texts(share, rng):
    covered = widths = 0
    for _ in range(40):
        n_scored = rng.integers(20, 300, size=80)
        strengths = rng.gamma(4, 0.1, size=80) * (np.arange(80) < 80 * share)
        z = rng.normal(strengths * np.sqrt(n_scored))
        count = count_marked(z, n_scored, np.ones(80, np.int64))
        covered += count.low <= 80 * share <= count.high
        widths += count.high - count.low
    assert covered >= 36
    assert widths / 40 < 24


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 9)), min_size=2), st.data())
def test_a_sample_is_the_same_however_the_texts_arrive(texts, data):
    def pool_of(some):
        entries = np.array([(g, d, 1, -d, d) for g, d in some], ENTRY)
        positions = np.zeros(entries["length"].sum(), position_type(1))
        positions["score"] = entries["digest"].repeat(entries["length"])
        return Pool(entries, positions)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pooling, "MOST_POSITIONS", 30)
        whole = pool_of(texts).sampled()
        shuffled = data.draw(st.permutations(texts))
        cut = data.draw(st.integers(1, len(texts) - 1))
        parts = [pool_of(shuffled[:cut]).sampled(), pool_of(shuffled[cut:]).sampled()]
        in_parts = Pool.joined(parts).sampled()
    assert in_parts.entries.tolist() == whole.entries.tolist()
    assert whole.entries["copies"].sum() == len(texts)
    kept = whole.entries[whole.entries["digest"] != UNSAMPLED]
    assert in_parts.positions["score"].tolist() == kept["digest"].repeat(kept["digest"]).tolist()
    assert np.bincount(kept["group"]).max() <= 4


def test_a_huge_group_is_judged_on_a_sample_and_counted_whole(verifier, rng, monkeypatch):
    monkeypatch.setattr(pooling, "MOST_POSITIONS", 1500)
    marked = [marked_ids(profile_of("vllm"), 24, rng, vocabulary=50, scale=1) for _ in range(150)]
    result = verifier.check_together(token_ids=marked + unmarked(rng, 150, 24))
    assert (result.verdict, result.n_texts) == ("watermarked", 300)
    assert result.n_scored < 1500
    assert 75 < result.marked_texts.low <= 150 <= result.marked_texts.high < 260


@pytest.mark.parametrize(
    "column",
    [
        list,
        pa.array,
        lambda cells: pa.chunked_array([cells[:1], cells[1:]], pa.large_string()),
        lambda cells: pa.array(cells).dictionary_encode(),
        lambda cells: pd.Series(cells, index=[7, 3, 5]),
        lambda cells: pd.Series(cells, dtype="string"),
        lambda cells: pd.Series(cells, dtype="category"),
        lambda cells: pd.Series(cells, dtype=pd.ArrowDtype(pa.string())),
    ],
)
def test_a_column_with_a_null_is_checked(verifier, answer, column):
    cells = [answer, None, PROSE_BEFORE]
    first, null, last = verifier.check_many(column(cells))
    assert [first, last] == verifier.check_many(cells[::2])
    assert (null.verdict, null.p_value) == ("inconclusive", 1)
    assert null.not_checked == ("a null in place of the text",)
    assert verifier.check_together(column(cells)) == verifier.check_together(cells[::2])


def test_a_column_of_ids_with_a_null_needs_no_tokenizer(rng):
    profile = profile_of("vllm", tokenizer=None)
    cells = pa.array([marked_ids(profile, 80, rng), None])
    for column in cells, cells.to_pandas():
        results = spotmark.Verifier(profile).check_many(token_ids=column)
        assert [result.verdict for result in results] == ["watermarked", "inconclusive"]


@pytest.mark.parametrize("table", [pd.DataFrame, pa.table, dict])
def test_a_whole_table_is_refused(verifier, table):
    with pytest.raises(spotmark.InputError, match="one column"):
        verifier.check_many(table({"text": ["a"]}))


@pytest.mark.parametrize("texts", [[], [None], "one text"])
def test_a_group_needs_texts(verifier, texts):
    with pytest.raises(spotmark.InputError):
        verifier.check_together(texts)


def test_check_gives_one_verdict_on_a_folder(operator, cli, refusal, answer):
    Path("posts").mkdir()
    words = answer.split(" ")
    for n, start in enumerate(range(0, 96, 12)):
        Path(f"posts/{n}.txt").write_text(" ".join(words[start : start + 12]), encoding="utf-8")
    Path("posts/own.txt").write_text(PROSE_AFTER, encoding="utf-8")
    outcome = cli("check", "posts", "--together")
    shown = " ".join(outcome.out.split())
    assert outcome.status == 0
    assert shown.startswith("Watermark found in 9 files taken together")
    assert "about no single text" in shown
    assert ".txt" not in shown

    Path("posts/broken.docx").write_bytes(b"PK\3\4")
    outcome = cli("check", "posts", "--together", "--json")
    result = json.loads(outcome.out)
    assert (outcome.status, result["n_texts"]) == (2, 9)
    assert result["not_checked"] == ["all of posts/broken.docx"]
    assert "each file" in refusal("check", "posts", "--together", "--html", "a.html")
