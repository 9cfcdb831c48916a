"""Answers that never change: text marked today must be readable by every later release."""

import json

import numpy as np
import pytest
from support import shared

import spotmark

pytestmark = pytest.mark.filterwarnings("ignore:.*published key")

TOKENS = [464, 3290, 3332, 319, 262, 4294967295]
FROZEN = [
    ("vllm", {"key": 42}, [0.10121791809797287, 0.05628823861479759], 830),
    (
        "vllm",
        {"key": 18446744073709551557, "context_width": 5},
        [0.0662117525935173, 0.7703156471252441],
        995,
    ),
    (
        "gumbel",
        {"key": "000102030405060708090a0b0c0d0e0f"},
        [0.631790912729631, 0.370741516370125],
        894,
    ),
    (
        "gumbel",
        {
            "key": "a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5a5",
            "context_width": 1,
        },
        [0.9375212029250964, 0.42241958081358966],
        346,
    ),
]


@pytest.mark.parametrize(("name", "config", "last_pivots", "choice"), FROZEN)
def test_frozen_answers(name, config, last_pivots, choice):
    profile = spotmark.Profile(name, config)
    result = spotmark.Verifier(profile).check(token_ids=TOKENS)
    assert result.tokens.pivot[-2:].tolist() == last_pivots
    context = np.array(TOKENS[: profile.context_width], dtype=np.uint32)
    assert profile._keyed.choose(context, np.zeros(1000, dtype=np.float32)) == choice


@pytest.mark.parametrize(
    ("name", "config", "last_pivots", "choice"),
    [
        (
            "inverse",
            {"key": "000102030405060708090a0b0c0d0e0f", "vocab_size": 50257},
            [0.12746657716086762, 0.3103024693181963],
            713,
        ),
        ("li", {"seed_way": "noncomm_prf"}, [0.6490936875343323, 0.929959774017334], 485),
        ("li", {"seed": 7, "c": 2}, [0.2586609125137329, 0.4627300500869751], 460),
    ],
)
def test_frozen_answers_within_a_vocabulary(name, config, last_pivots, choice):
    keyed, tokens = spotmark.Profile(name, config)._keyed, np.array([*TOKENS[:5], 50256], np.uint32)
    assert keyed.pivots(tokens).values[-2:].tolist() == last_pivots
    assert keyed.choose(tokens[: keyed.context_width], np.zeros(1000, dtype=np.float32)) == choice


@pytest.fixture
def vectors():
    return json.loads(shared("formats/vectors/vllm-gumbel.json").read_text())


def test_pivots_match_vllm(vectors):
    assert vectors["cases"]
    for case in vectors["cases"]:
        profile = spotmark.Profile("vllm", case["config"])
        verifier = spotmark.Verifier(profile)
        result = verifier.check(token_ids=case["tokens"], prompt_ids=case["prompt"])
        assert result.tokens.pivot.tolist() == case["u"], case["name"]
        if case["options"].get("deduplicate_contexts", True):
            theirs = np.array([flag == "1" for flag in case["scored"]], dtype=bool)
            theirs[: profile.context_width] = False
            assert result.tokens.scored.tolist() == theirs.tolist(), case["name"]


def test_sampling_matches_vllm(vectors):
    assert vectors["sampling"]
    for case in vectors["sampling"]:
        logits = np.full(case["vocab_size"], -np.inf, dtype=np.float32)
        logits[case["candidates"]] = case["logits"]
        keyed = spotmark.Profile("vllm", case["config"])._keyed
        assert keyed.choose(np.array(case["context"], dtype=np.uint32), logits) == case["token"]
