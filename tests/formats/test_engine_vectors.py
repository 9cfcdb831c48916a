"""Known answers from each engine's own code."""

import json

import numpy as np
import pytest
from support import shared

import spotmark

pytestmark = pytest.mark.filterwarnings("ignore:.*published key")


def cases(file, name, part="cases"):
    found = json.loads(shared(f"formats/vectors/{file}.json").read_text())[part]
    assert found
    return [(case, spotmark.Profile(name, case["config"])._keyed) for case in found]


def ids(tokens):
    return None if tokens is None else np.array(tokens, dtype=np.uint32)


def flags(text):
    return [flag == "1" for flag in text]


def test_vllm_dual_key():
    for case, keyed in cases("vllm-dual-key", "vllm"):
        values = keyed.pivots(ids(case["tokens"]), ids(case["prompt"])).values
        assert values.T.tolist() == [case["u"], case["u_b"]], case["name"]


@pytest.mark.parametrize("file", ["sglang-gumbel", "sglang-dual-key"])
def test_sglang(file):
    for case, keyed in cases(file, "sglang"):
        pivots = keyed.pivots(ids(case["tokens"]), ids(case["prompt"]))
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
    for case, keyed in cases(name, name):
        states = keyed.states(ids(case["tokens"]))
        layers = [
            keyed.scores(states, one) for one in np.eye(len(case["config"]["keys"]), dtype=int)
        ]
        found = ["".join(map(str, bits)) for bits in np.array(layers).T]
        assert found == case.get("g", found) or case["g"] is None, case["name"]


def test_green_lists():
    for case, keyed in cases("hf-greenlist", "hf-greenlist"):
        tokens, known = ids(case["tokens"]), [flag != "-" for flag in case["green"]]
        seeds = keyed.seeds(tokens)[known]
        assert seeds.tolist() == [seed % 2**32 for seed in case["seeds"] if seed is not None]
        assert keyed.are_green(seeds, tokens[known]) == flags(case["green"].replace("-", ""))
        pivots = keyed.pivots(tokens)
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
