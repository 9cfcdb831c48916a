"""The verifier on text, with real tokenizers."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import KEY, MODEL, PROSE_AFTER, PROSE_BEFORE, overlap, profile_of
from tokenizers import Tokenizer, normalizers, processors

import spotmark
from spotmark.text.limits import MAX_CHARACTERS
from spotmark.text.tokenizer import load_tokenizer

AWKWARD = "x != y, ž, 😀👩‍👩‍👧, 中文, e\u0301, \ud83d, \x00 <|endoftext|> "


def saved(tmp_path, change):
    tokenizer = Tokenizer.from_pretrained(MODEL)
    change(tokenizer)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    return tmp_path


@pytest.mark.parametrize("text", ["", " ", "\n\n \t \r\n", " " * 500])
def test_blank_text_is_inconclusive(verifier, text):
    result = verifier.check(text)
    assert (result.verdict, result.p_value, result.passages) == ("inconclusive", 1, [])


def test_offsets_point_into_the_callers_text(verifier, answer):
    before = f"{AWKWARD}{PROSE_BEFORE}{AWKWARD}\n"
    text = f"{before}{answer}\n{PROSE_AFTER}"
    assert overlap(verifier.check(text).passages, len(before), len(before + answer)) > 0.9


@given(st.lists(st.text() | st.sampled_from(["\r\n", "\r", "\ufeff", AWKWARD])).map("".join))
def test_tokens_cover_each_character_once(verifier, text):
    tokens = verifier.check(text).tokens
    covered = "".join(text[start:end] for start, end in zip(tokens.start, tokens.end, strict=True))
    assert covered == text or not text.lstrip("\ufeff").strip()


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_line_ends_and_a_byte_order_mark_change_nothing(verifier, document, line_end):
    text = "\ufeff" + document.replace("\n", line_end)
    clean, result = verifier.check(document), verifier.check(text)
    assert result.log10_p == clean.log10_p
    words = [document[each.start : each.end].split() for each in clean.passages]
    assert [text[each.start : each.end].split() for each in result.passages] == words


def test_scoring_goes_on_past_an_end_of_text_token(verifier, answer):
    result = verifier.check(f"A few words first.<|endoftext|>{answer}")
    assert result.n_scored >= verifier.check(answer).n_scored
    assert result.verdict == "watermarked"


def test_a_trailing_newline_keeps_the_verdict(verifier, answer):
    assert verifier.check(answer + "\n").verdict == verifier.check(answer).verdict == "watermarked"


def test_truncation_padding_and_start_tokens_are_switched_off(verifier, answer, tmp_path):
    def change(tokenizer):
        tokenizer.enable_truncation(512)
        tokenizer.enable_padding(length=2000)
        tokenizer.post_processor = processors.TemplateProcessing(
            single="<|endoftext|> $A", special_tokens=[("<|endoftext|>", 50256)]
        )

    text = " ".join(str(number * 7919) for number in range(250)) + "\n" + answer
    result = spotmark.Verifier(profile_of("vllm", saved(tmp_path, change))).check(text)
    assert result == verifier.check(text)
    assert result.passages[0].token_start >= 600


def test_saving_a_tokenizer_again_keeps_its_fingerprint(writer, tmp_path):
    writer.tokenizer.save_pretrained(tmp_path)
    # Stored in users' profiles, so this value never changes.
    assert (
        load_tokenizer(tmp_path).fingerprint
        == load_tokenizer(MODEL).fingerprint
        == "v1-f8022976053e5d1f5843"
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda tokenizer: tokenizer.add_tokens(["spotmark"]),
        lambda tokenizer: setattr(tokenizer, "normalizer", normalizers.NFKC()),
    ],
)
def test_a_changed_tokenizer_is_refused_with_both_fingerprints(tmp_path, change):
    old, new = (
        load_tokenizer(MODEL).fingerprint,
        load_tokenizer(saved(tmp_path, change)).fingerprint,
    )
    profile = spotmark.Profile("vllm", {"key": KEY}, tmp_path, tokenizer_fingerprint=old)
    with pytest.raises(spotmark.TokenizerMismatchError, match=f"{old}.*{new}"):
        spotmark.Verifier(profile).check("text")


def test_a_secret_file_given_as_the_tokenizer_is_not_quoted(tmp_path):
    (tmp_path / "key.json").write_text(json.dumps({"version": KEY}))
    with pytest.raises(spotmark.ConfigError, match="not a Hugging Face tokenizer") as error:
        load_tokenizer(tmp_path / "key.json")
    assert str(KEY) not in str(error.value)


def test_check_many_keeps_the_order_across_batches(verifier, document):
    texts = [document, "", PROSE_BEFORE * 1100, PROSE_AFTER]
    assert verifier.check_many(iter(texts)) == [verifier.check(text) for text in texts]
    with pytest.raises(spotmark.InputError, match="list of texts"):
        verifier.check_many(document)
    with pytest.raises(spotmark.InputError, match=r"texts\[1\]"):
        verifier.check_many([document, 5])


def test_a_text_over_the_limit_is_refused_before_the_tokenizer_loads():
    verifier = spotmark.Verifier(profile_of("vllm", tokenizer="./absent"))
    with pytest.raises(spotmark.InputError, match="5,000,000 characters"):
        verifier.check("a" * (MAX_CHARACTERS + 1))


def test_many_profiles_read_their_tokenizer_once_until_it_changes(tmp_path, monkeypatch):
    (file := tmp_path / "tokenizer.json").write_text(load_tokenizer(MODEL).definition)
    spotmark.Verifier(profile_of("vllm")).check(token_ids=[1] * 9)  # Numba reads files at first.
    reads, read = [], Path.read_text
    monkeypatch.setattr(Path, "read_text", lambda p, **k: reads.append(p) or read(p, **k))
    verifier = spotmark.Verifier([profile_of("vllm", tmp_path, key=n + 99) for n in range(30)])
    verifier.check("Some words.")
    assert reads == [file]
    file.write_text("{}")
    with pytest.raises(spotmark.ConfigError, match="not a Hugging Face"):
        load_tokenizer(tmp_path)
