"""What a GPU draws, without one."""

import json

import numpy as np
import plain_formats
import pytest
import torch
import transformers
from support import assert_holds_level, keyed_of, random_profile, shared

import spotmark
from spotmark.formats import check_format
from spotmark.formats.devices import CARDS, device_of
from spotmark.formats.prf.cuda import Gpu
from spotmark.formats.prf.mersenne import Cpu

pytestmark = pytest.mark.filterwarnings("ignore:.*published key")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
SEED = 0xFEDC_BA98_7654_3210


@pytest.mark.parametrize(
    ("size", "threads"), [(1100, 256), (2500, 512), (300, 4096), (31_000, 8192)]
)
def test_draws_match_the_plain_kernels(size, threads):
    values, _ = plain_formats.cuda_values(SEED, size, threads, wide=False)
    assert Gpu(threads).bits(SEED, size).tolist() == [value % 2 for value in values]
    order, _ = plain_formats.cuda_permutation(SEED, size, threads)
    assert Gpu(threads).permutation(SEED, size).tolist() == order
    tokens = np.uint32(order[:: size // 150])
    found = Gpu(threads).among_first(np.full(len(tokens), SEED), tokens, size, size // 4)
    assert found.tolist() == [place < size // 4 for place in range(0, size, size // 150)]


def test_tied_keys_are_shuffled_on_both_sides_of_any_boundary():
    size, all_ties = 12, 0
    for seed in range(150):
        order, ties = plain_formats.cuda_permutation(seed, size, 256)
        assert Gpu(256).permutation(seed, size).tolist() == order
        for count in range(1, size) if ties else ():
            seeds = np.full(size, seed, dtype=np.uint64)
            found = Gpu(256).among_first(seeds, np.uint32(order), size, count)
            assert found.tolist() == [True] * count + [False] * (size - count)
        all_ties += ties
    assert all_ties >= 5


def test_published_gpu_texts_give_their_green_counts():
    vectors = json.loads(shared("formats/vectors/hf-greenlist-cuda.json").read_text())
    profile = spotmark.Profile("hf-greenlist", vectors["config"] | {"device": "A100"})
    on_a_cpu = spotmark.Verifier(spotmark.Profile("hf-greenlist", vectors["config"]))
    for case in vectors["cases"]:
        assert (
            keyed_of(profile).draw(np.uint32(case["tokens"])).values[1:, 0].sum() == case["green"]
        )
        result = spotmark.Verifier(profile).check(token_ids=case["tokens"])
        assert (result.verdict == "watermarked") == case["marked"]
        assert result.method.format_version == "greenlist-philox-v1"
        assert on_a_cpu.check(token_ids=case["tokens"]).verdict == "not_found"


def test_frozen_answers():
    assert Gpu(CARDS["A100"]).permutation(SEED, 50272)[:4].tolist() == [31258, 18158, 11398, 24719]
    assert Gpu(CARDS["T4"]).permutation(SEED, 1_000_003)[:4].tolist() == [
        449160,
        462258,
        861914,
        220882,
    ]
    assert np.packbits(Gpu(CARDS["T4"]).bits(0, 2**16)[-32:]).tolist() == [111, 30, 190, 53]


@pytest.mark.parametrize(
    ("name", "config"),
    [
        ("hf-synthid", transformers.SynthIDTextWatermarkingConfig(4, list(range(701, 721)))),
        ("hf-greenlist", transformers.WatermarkingConfig(hashing_key=2**62 + 918_273_645)),
        ("hf-greenlist", transformers.WatermarkingConfig(0.25, 4.0, 918_273_645, "selfhash", 3)),
    ],
)
def test_transformers_processors_are_read_when_they_draw_as_a_gpu_does(name, config, monkeypatch):
    """This holds how a seed and a table are used. It cannot show that a GPU draws like this."""
    gpu, size = Gpu(CARDS["L4"]), 500

    def randperm(count, *, generator, **_):
        return torch.from_numpy(gpu.permutation(generator.initial_seed(), count))

    def randint(*, size, generator, **_):
        return torch.from_numpy(gpu.bits(generator.initial_seed(), *size)).long()

    torch.manual_seed(0)
    ids = torch.tensor([[5, 6, 7, 8]])
    monkeypatch.setattr(torch, "randperm", randperm)
    monkeypatch.setattr(torch, "randint", randint)
    processor = config.construct_processor(size, "cpu")
    for _ in range(80):
        logits = processor(ids, torch.randn(1, size))
        ids = torch.cat([ids, logits.softmax(-1).multinomial(1)], dim=1)
    fields = config.to_dict() | ({"vocab_size": size} if name == "hf-greenlist" else {})
    for device, verdict in ("L4", "watermarked"), ("cpu", "not_found"):
        verifier = spotmark.Verifier(spotmark.Profile(name, fields | {"device": device}))
        assert verifier.check(token_ids=ids[0]).verdict == verdict


@needs_gpu
@pytest.mark.parametrize("size", [12, 1000, 30_000, 50_272, 151_936, 1_000_003])
def test_a_real_gpu_draws_the_same(size):
    card = torch.cuda.get_device_properties(0)
    gpu = Gpu(card.multi_processor_count * card.max_threads_per_multi_processor)
    for seed in range(SEED, SEED + 30):
        options = {"device": "cuda", "generator": torch.Generator("cuda").manual_seed(seed)}
        assert torch.randperm(size, **options).tolist() == gpu.permutation(seed, size).tolist()
        options["generator"].manual_seed(seed)
        assert torch.randint(0, 2, (size,), **options).tolist() == gpu.bits(seed, size).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["hf-greenlist", "hf-synthid"])
def test_a_gpus_formats_conform_and_hold_the_level(kind, rng):
    check_format(kind, {"device": "T4"}, context_width=1 if kind == "hf-greenlist" else 4)
    ids = rng.zipf(1.3, size=100) % 50_000
    profiles = (random_profile(kind, rng, config={"device": "H100"}) for _ in range(300))
    verifiers = (spotmark.Verifier(profile, test="sum") for profile in profiles)
    assert_holds_level([each.check(token_ids=ids, localize=False).p_value for each in verifiers])


@pytest.mark.parametrize(
    ("name", "threads"),
    [
        ("NVIDIA A100-SXM4-80GB", 221_184),
        ("Tesla T4", 40_960),
        ("a10g", 122_880),
        ("NVIDIA H100 80GB HBM3", 270_336),
        ("NVIDIA H100 PCIe", 233_472),
        ("NVIDIA GeForce RTX4090", 196_608),
        ("89,088", 89_088),
        (110_592, 110_592),
    ],
)
def test_a_card_is_known_by_its_usual_names(name, threads):
    assert device_of({"device": name}) == Gpu(threads)


@pytest.mark.parametrize(
    "name", ["cuda", "cuda:0", "mps", "A100 MIG 1g.5gb", "RTX 3090 Ti", 108, True]
)
def test_a_device_that_could_be_several_is_refused(name):
    assert isinstance(device_of({"device": " CPU"}), Cpu)
    with pytest.raises(spotmark.ConfigError, match="multi_processor_count"):
        device_of({"device": name})
