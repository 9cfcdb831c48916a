"""Windows and pieces: a text's length neither hides a mark nor sets the memory."""

import tracemalloc

import numpy as np
import pytest
from support import (
    CHAT_MODEL,
    MODEL,
    PROSE_AFTER,
    PROSE_BEFORE,
    assert_holds_level,
    keyed_of,
    marked_ids,
    overlap,
    profile_of,
    random_profile,
    shared_rows,
)

import spotmark
from spotmark.pipeline.windows import windows_of
from spotmark.text import tokenizer as tokenizing


def with_horizon(profile, horizon):
    keyed_of(profile).horizon = horizon
    return spotmark.Verifier(profile)


@pytest.mark.parametrize("length", [0, 1, 3071, 3073, 50_000])
def test_each_token_is_one_windows_own(length):
    windows = windows_of(length, keyed_of(profile_of("vllm", context_width=1)))
    own = np.concatenate([np.arange(start, end)[w.own] for w in windows for start, end in [w[:2]]])
    assert own.tolist() == list(range(length))


def favoured_ids(profile, length, rng):
    """Each the best of four by SynthID's score, much as its tournament would choose."""
    ids, keyed = rng.integers(50_000, size=length).astype(np.uint32), keyed_of(profile)
    for t in range(4, length):
        rivals = rng.integers(50_000, size=4).astype(np.uint32)
        ids[t] = max(
            rivals, key=lambda rival: keyed.draw(np.append(ids[t - 4 : t], rival)).values[-1, 0]
        )
    return ids


@pytest.mark.parametrize("before", [70_000, 300_000])
def test_a_late_answer_is_found_under_hf_synthid(before, rng):
    profile = random_profile("hf-synthid", rng)
    ids = rng.integers(50_000, size=before + 5000)
    ids[before : before + 120] = favoured_ids(profile, 120, rng)
    result = spotmark.Verifier(profile).check(token_ids=ids)
    [passage] = result.passages
    assert (passage.token_start - before, passage.token_end - before) == pytest.approx(
        (0, 120), abs=15
    )
    assert result.n_scored == result.tokens.scored.sum() > 0.85 * len(ids)
    [verdict] = spotmark.Verifier(profile).check_many(token_ids=[ids], localize=False)
    assert verdict.log10_p == result.log10_p


def test_the_engines_own_answer_is_found_after_much_news():
    row = next(r for r in shared_rows("data/engine-texts.jsonl") if r["format"] == "hf-synthid")
    news = "\n\n".join(each["text"] for each in shared_rows("data/human-news.jsonl"))
    verifier = spotmark.Verifier(spotmark.Profile("hf-synthid", row["config"], row["tokenizer"]))
    result = verifier.check(f"{news}\n\n{row['text']}")
    assert result.n_tokens > 70_000
    assert result.verdict == "watermarked"
    assert all(passage.start > len(news) for passage in result.passages)


def test_a_late_answer_is_found_under_a_context_of_one_token(rng):
    profile = profile_of("vllm", context_width=1)
    ids = [*rng.integers(3000, size=40_000), *marked_ids(profile, 250, rng, 3000)]
    assert spotmark.Verifier(profile).check(token_ids=ids).verdict == "watermarked"


def test_a_passage_across_windows_is_one_passage(answer):
    before = f"{PROSE_BEFORE}\n\n"
    result = with_horizon(profile_of("vllm"), 180).check(
        text := f"{before}{answer}\n\n{PROSE_AFTER}"
    )
    assert round(result.n_tokens / 180) > 1
    assert len(result.passages) == 1
    assert overlap(result.passages, len(before), len(before + answer)) > 0.9
    assert (
        "".join(map(text.__getitem__, map(slice, result.tokens.start, result.tokens.end))) == text
    )
    share = 150 / result.n_tokens
    assert result.fraction.low < share < result.fraction.high


def test_windows_hold_the_level(rng):
    ids, p_values = rng.integers(50_000, size=4000), []
    for _ in range(400):
        keyed_of(profile := random_profile("vllm", rng)).horizon = 400
        verifier = spotmark.Verifier(profile, test="sum")
        p_values.append(verifier.check(token_ids=ids, localize=False).p_value)
    assert_holds_level(p_values)


def test_memory_beyond_the_result_does_not_grow_with_the_text(rng):
    verifier, peaks = with_horizon(profile_of("vllm"), 10_000), []
    verifier.check(token_ids=marked_ids(verifier.profiles[0], 50, rng))
    for length in 40_000, 120_000:
        ids = rng.integers(50_000, size=length).astype(np.uint32)
        tracemalloc.start()
        verifier.check(token_ids=ids)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert (peaks[1] - peaks[0]) / 80_000 < 40  # The result has 26 bytes a token.


@pytest.mark.slow
@pytest.mark.parametrize("model", [MODEL, CHAT_MODEL, "google/flan-t5-small"])
def test_pieces_give_the_tokens_of_the_whole(model, monkeypatch):
    tokenizer = tokenizing.load_tokenizer(model)
    text = f"{PROSE_BEFORE}\r\n\r\n城市需要树木，居民方面。😀 12345  {PROSE_AFTER}\n" * 12
    [whole] = tokenizer.tokenize([text], offsets=True)
    monkeypatch.setattr(tokenizing, "_PIECE", 97)
    [pieces] = tokenizer.tokenize([text], offsets=True)
    assert (pieces.ids.tolist(), pieces.ends.tolist()) == (whole.ids.tolist(), whole.ends.tolist())
