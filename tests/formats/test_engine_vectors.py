"""Known answers from each engine's own code."""

import json

import numpy as np
import pytest
from support import keyed_of, shared

import spotmark
from spotmark.formats.contexts import keyed_pivots

pytestmark = pytest.mark.filterwarnings("ignore:.*published key")


def cases(file, name, part="cases"):
    found = json.loads(shared(f"formats/vectors/{file}.json").read_text())[part]
    assert found
    return [(case, keyed_of(spotmark.Profile(name, case["config"]))) for case in found]


def ids(tokens):
    return None if tokens is None else np.array(tokens, dtype=np.uint32)


def flags(text):
    return [flag == "1" for flag in text]


def test_vllm_dual_key():
    for case, keyed in cases("vllm-dual-key", "vllm"):
        values = keyed_pivots(keyed, ids(case["tokens"]), ids(case["prompt"])).values
        assert values.T.tolist() == [case["u"], case["u_b"]], case["name"]


@pytest.mark.parametrize("file", ["sglang-gumbel", "sglang-dual-key"])
def test_sglang(file):
    for case, keyed in cases(file, "sglang"):
        pivots = keyed_pivots(keyed, ids(case["tokens"]), ids(case["prompt"]))
        for t, u in enumerate(case.get("u") or []):
            routed = case["u_b"][t] if case.get("route", "a" * (t + 1))[t] == "b" else u
            assert u is None or pivots.values[t] == routed, case["name"]
        # Their detector stops at a number of contexts. Ours goes on.
        stop, theirs = case["result"]["tokens_examined"], case["result"]["combined"]
        assert pivots.scored[:stop].tolist() == flags(case["scored"][:stop]), case["name"]
        total = -np.log1p(-pivots.values[:stop][pivots.scored[:stop]]).sum()
        assert total == pytest.approx(theirs["score"], rel=1e-9)
        assert pivots.scored[stop:].any() == case["name"].startswith("cap")


@pytest.mark.parametrize("name", ["sglang-synthid", "hf-synthid"])
def test_synthid(name):
    with_bits = [(case, keyed) for case, keyed in cases(name, name) if case.get("g")]
    assert len(with_bits) >= 5
    for case, keyed in with_bits:
        states = keyed.states(ids(case["tokens"]))
        layers = [
            keyed.scores(states, one) for one in np.eye(len(case["config"]["keys"]), dtype=int)
        ]
        found = ["".join(map(str, bits)) for bits in np.array(layers).T]
        assert found == case["g"], case["name"]


def test_green_lists():
    for case, keyed in cases("hf-greenlist", "hf-greenlist"):
        tokens, known = ids(case["tokens"]), [flag != "-" for flag in case["green"]]
        seeds = keyed.seeds(tokens)[known]
        assert seeds.tolist() == [seed for seed in case["seeds"] if seed is not None]
        pivots, green = keyed_pivots(keyed, tokens), flags(case["green"].replace("-", ""))
        assert pivots.values[known, 0].tolist() == green
        checked = pivots.scored & known
        assert (pivots.values[checked, 0] == np.array(flags(case["green"]))[checked]).all()


@pytest.mark.parametrize(
    ("file", "name"),
    [("vllm-dual-key", "vllm"), ("sglang-gumbel", "sglang"), ("sglang-dual-key", "sglang")],
)
def test_sampling(file, name):
    for case, keyed in cases(file, name, "sampling"):
        logits = np.full(case["vocab_size"], -np.inf, dtype=np.float32)
        logits[case["candidates"]] = case["logits"]
        chosen = [keyed.choose(ids(case["context"]), logits, chance) for chance in (1, -1)]
        assert chosen == [case["token"], case.get("token_b", case["token"])]
