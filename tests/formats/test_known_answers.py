"""Answers that never change: text marked today must be readable by every later release."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import keyed_of, shared

import spotmark
from spotmark.formats.contexts import keyed_pivots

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
    assert keyed_of(profile).choose(context, np.zeros(1000, dtype=np.float32)) == choice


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
    keyed, tokens = (
        keyed_of(spotmark.Profile(name, config)),
        np.array([*TOKENS[:5], 50256], np.uint32),
    )
    assert keyed_pivots(keyed, tokens).values[-2:].tolist() == last_pivots
    assert keyed.choose(tokens[: keyed.context_width], np.zeros(1000, dtype=np.float32)) == choice


ENGINES = json.loads(Path(__file__).with_name("known_answers.json").read_text())["cases"]


@pytest.mark.parametrize("case", ENGINES, ids=lambda case: case["format"])
def test_answers_from_the_engines_own_wheels(case):
    profile = spotmark.Profile(case["format"], case["config"])
    keyed, tokens, width = keyed_of(profile), np.uint32(case["tokens"]), profile.context_width
    result = spotmark.Verifier(profile, test="sum").check(token_ids=tokens)
    assert result.log10_p < -10
    if case["format"] == "sglang-synthid":
        layers = np.eye(len(case["config"]["keys"]), dtype=int)
        bits = np.array([keyed.scores(keyed.states(tokens), one) for one in layers]).T
        assert ["".join(map(str, row)) for row in bits[width:]] == case["bits"]
        return
    flat, steps = np.zeros(200, dtype=np.float32), range(width, case["sampled"])
    chosen = [keyed.choose(tokens[t - width : t], flat, 1) for t in steps]
    assert chosen == case["tokens"][width : case["sampled"]]
    if case["format"] == "vllm":
        assert keyed.draw(tokens).values[width:].tolist() == case["values"]
    else:
        found = {"n_scored": result.n_scored, "p_value": result.p_value}
        assert found == pytest.approx(case["detector"], rel=1e-9, abs=0)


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
        keyed = keyed_of(spotmark.Profile("vllm", case["config"]))
        assert keyed.choose(np.array(case["context"], dtype=np.uint32), logits) == case["token"]
