import json

import numpy as np
import pytest
import torch
from support import assert_holds_level, keyed_of, shared

import spotmark
from spotmark.formats.prf import mersenne

pytestmark = pytest.mark.filterwarnings("ignore:.*published key")


@pytest.mark.parametrize("seed", [0, 1, 2971215073])
def test_the_generator_matches_torch(seed):
    expected = torch.rand(2000, generator=torch.Generator().manual_seed(seed)).numpy()
    assert (mersenne.uniforms(seed, 2000) == expected).all()
    indices = np.array([0, 226, 227, 623, 624, 1999], dtype=np.uint32)
    assert (mersenne.uniforms_at(np.full(6, seed, np.uint32), indices) == expected[indices]).all()
    order = torch.randperm(5000, generator=torch.Generator().manual_seed(seed))
    assert mersenne.permutation(seed, 5000).tolist() == order.tolist()


def test_pivots_and_choices_match_the_authors_code():
    vectors = json.loads(shared("formats/vectors/li-gumbel.json").read_text())
    assert len(vectors["cases"]) * len(vectors["sampling"]) > 0
    for case in vectors["cases"]:
        verifier = spotmark.Verifier(spotmark.Profile("li", case["config"]))
        pivots = verifier.check(token_ids=case["tokens"], prompt_ids=case["prompt"]).tokens.pivot
        assert pivots.tolist() == [uniform or 0 for uniform in case["u"]], case["name"]
    for case in vectors["sampling"]:
        logits = np.full(case["vocab_size"], -np.inf, dtype=np.float32)
        logits[case["candidates"]] = case["logits"]
        keyed = keyed_of(spotmark.Profile("li", case["config"]))
        assert keyed.choose(np.array(case["context"], dtype=np.uint32), logits) == case["token"]


@pytest.mark.slow
@pytest.mark.parametrize("edit", ["sub25", "sub55", "sub105", "ins55", "del55"])
def test_the_published_texts_are_read_from_their_tokens(edit):
    data = np.load(shared("data/opt-edited.npz"))
    config = {"method": "Gumbel", "seed": 15485863, "c": 4, "seed_way": "noncomm_prf"}
    verifier = spotmark.Verifier(spotmark.Profile("li", config))
    results = verifier.check_many(token_ids=data[f"{edit}_tokens"])
    scored = data[f"{edit}_scored"]
    ours = np.array([result.tokens.pivot for result in results])
    assert (ours[scored] == data[f"{edit}_pivots"][scored]).all()
    assert np.array([result.tokens.scored for result in results])[scored].all()
    assert np.mean([result.verdict == "watermarked" for result in results]) > 0.95


@pytest.mark.parametrize("way", ["skipgram_prf", "noncomm_prf"])
def test_a_repetitive_text_holds_its_level(way, rng):
    ids = rng.integers(1, 6, size=400)
    configs = ({"seed": int(seed), "seed_way": way} for seed in rng.integers(2**62, size=500))
    verifiers = (spotmark.Verifier(spotmark.Profile("li", config)) for config in configs)
    assert_holds_level([each.check(token_ids=ids, localize=False).p_value for each in verifiers])


def test_the_inverse_method_is_refused():
    with pytest.raises(spotmark.ConfigError, match="only the Gumbel-max"):
        spotmark.Profile("li", {"method": "Inverse"})
