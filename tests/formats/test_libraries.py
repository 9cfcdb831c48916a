"""Other libraries' watermarks, against what their released code wrote."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import MODEL, PROSE_AFTER, PROSE_BEFORE, assert_holds_level, keyed_of, overlap

import spotmark
from spotmark.formats import check_format
from spotmark.formats.registry import format_named
from spotmark.text.tokenizer import load_tokenizer

CASES = json.loads(Path(__file__).with_name("library_answers.json").read_text())["cases"]
VARIANTS = [
    ("textseal", 1, {}),
    ("textseal", 4, {}),
    ("markllm-exp", 1, {}),
    ("markllm-exp", 4, {}),
    ("markllm-kgw", 1, {"device": "A100"}),
    ("markllm-kgw", 2, {"f_scheme": "min", "window_scheme": "self"}),
]


def named(case):
    return f"{case['format']}-{CASES.index(case)}"


@pytest.mark.parametrize("case", CASES, ids=named)
def test_the_librarys_own_values(case):
    keyed = keyed_of(spotmark.Profile(case["format"], case["config"]))
    [tokens] = load_tokenizer(MODEL).tokenize([case.get("text", "")], offsets=False)
    ids, width = np.uint32(case.get("tokens", tokens.ids)), keyed.context_width
    if "first_bits" in case:
        first_layer = np.eye(len(case["config"]["keys"]), dtype=int)[0]
        assert keyed.scores(keyed.states(ids), first_layer)[width:].tolist() == case["first_bits"]
    else:
        values = keyed.draw(ids).values
        assert values.reshape(len(ids), -1)[width:, 0].tolist() == case["values"]


@pytest.mark.parametrize("case", [each for each in CASES if "text" in each], ids=named)
def test_the_librarys_own_text_is_found_among_prose(case):
    verifier = spotmark.Verifier(spotmark.Profile(case["format"], case["config"], MODEL))
    result = verifier.check(f"{PROSE_BEFORE}\n\n{case['text']}\n\n{PROSE_AFTER}")
    start = len(PROSE_BEFORE) + 2
    assert result.verdict == "watermarked"
    end = start + len(case["text"])
    assert result.passages
    assert all(start <= passage.start < passage.end <= end for passage in result.passages)
    assert overlap(result.passages + result.undecided, start, end) > 0.6


@pytest.mark.slow
@pytest.mark.parametrize(("name", "width", "changes"), VARIANTS)
def test_each_conforms_and_holds_the_level(name, width, changes, rng):
    check_format(name, changes, context_width=width)
    kind, p_values = format_named(name), []
    ids = load_tokenizer(MODEL).tokenize([PROSE_BEFORE], offsets=False)[0].ids % 2000
    for key in rng.integers(2**40, size=400).tolist():
        config = kind.fresh_config(width, 2000) | changes
        config |= (
            {"hash_key": key, "vocab_size": 2000} if kind.needs_vocab_size else {"secret_key": key}
        )
        verifier = spotmark.Verifier(spotmark.Profile(name, config), test="sum")
        p_values.append(verifier.check(token_ids=ids, localize=False).p_value)
    assert_holds_level(p_values)


@pytest.mark.parametrize(
    ("name", "config", "cause"),
    [
        ("markllm-exp", {"algorithm_name": "KGW", "gamma": 0.5}, "'algorithm_name' must be 'EXP'"),
        ("textseal", {"watermark_type": "greenlist"}, "must be 'gumbelmax'"),
        ("vllm", {"key": 12345, "allow_request_opt_out": True}, "TensorRT-LLM"),
    ],
)
def test_a_watermark_that_is_not_read_is_refused(name, config, cause):
    with pytest.raises(spotmark.ConfigError, match=cause):
        spotmark.Profile(name, config)
