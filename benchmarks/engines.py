"""Time each engine's format beside the engine's own detector, and a keyring beside one key."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
import transformers
from peer import VERSIONS, sglang_watermarking, vllm_watermarking
from speed import KEY, SAMPLE, VOCABULARY, race, use_one_core

import spotmark
from spotmark.formats.prf import mersenne

_SYNTHID = {"keys": list(range(7001, 7031)), "ngram_len": 5}


def ours(name: str, config: dict, texts: np.ndarray) -> Callable[[], object]:
    verifier = spotmark.Verifier(spotmark.Profile(name, config))
    return partial(verifier.check_many, token_ids=texts.tolist(), localize=False)


def gumbel_max(texts: np.ndarray) -> None:
    vllm, sglang, keys = vllm_watermarking(), sglang_watermarking(), {"key": f"{KEY:x}"}
    dual = keys | {"key_b": "b0b"}
    for title, name, config, detect in (
        (
            "vLLM, dual key",
            "vllm",
            {"key": KEY, "algorithm": "dual_key_gumbel"},
            vllm.gumbel.DualKeyGumbelWatermarkDetector(KEY).detect,
        ),
        ("SGLang", "sglang", keys, sglang.WatermarkDetector(**keys).detect_tokens),
        ("SGLang, dual key", "sglang", dual, sglang.WatermarkDetector(**dual).detect_tokens),
    ):
        theirs = partial(lambda detect, rows: list(map(detect, rows)), detect, texts.tolist())
        race(title, {"its detector": theirs, "spotmark": ours(name, config, texts)}, len(texts), 5)


def synthid(texts: np.ndarray) -> None:
    """transformers' detector is untrained here, which takes it as long. SGLang has none."""
    config = transformers.SynthIDTextWatermarkingConfig(**_SYNTHID)
    processor = config.construct_processor(VOCABULARY, "cpu")

    model = transformers.BayesianDetectorModel(transformers.BayesianDetectorConfig(30))
    tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
    detector = transformers.SynthIDTextWatermarkDetector(model, processor, tokenizer)
    batches = torch.tensor(texts).split(100)

    def score(batch: torch.Tensor) -> torch.Tensor:
        mask = processor.compute_context_repetition_mask(batch)
        return (processor.compute_g_values(batch).sum(-1) * mask).sum(-1) / mask.sum(-1)

    jobs = {
        "transformers' detector": torch.no_grad()(lambda: list(map(detector, batches))),
        "only its mean of the bits": lambda: list(map(score, batches)),
        "spotmark, `hf-synthid`": ours("hf-synthid", _SYNTHID, texts),
        "spotmark, `sglang-synthid`": ours("sglang-synthid", _SYNTHID, texts),
    }
    race("SynthID, 30 keys", jobs, len(texts), 5)


def green_list(texts: np.ndarray) -> None:
    """Random ids share few seeds, and no list is kept from one round to the next."""
    model = transformers.GPT2Config(vocab_size=VOCABULARY)
    on_a_gpu = {"vocab_size": VOCABULARY, "device": "A100"}
    for scheme, width in ("lefthash", 1), ("selfhash", 4):
        config = {"hashing_key": KEY >> 20, "seeding_scheme": scheme, "context_width": width}
        detector = transformers.WatermarkDetector(
            model, "cpu", transformers.WatermarkingConfig(**config)
        )
        check = ours("hf-greenlist", config | {"vocab_size": VOCABULARY}, texts)
        jobs = {
            "transformers' detector": partial(detector, torch.tensor(texts)),
            "spotmark": lambda check=check: (mersenne.green_list.cache_clear(), check()),
            "spotmark, an A100's lists": ours("hf-greenlist", config | on_a_gpu, texts),
        }
        race(f"Green list, `{scheme}`", jobs, len(texts), 3)


def keyring() -> None:
    profiles = [
        spotmark.Profile("vllm", {"key": KEY + i}, "openai-community/gpt2") for i in range(100)
    ]
    texts = [f"{i} {SAMPLE.read_text()[:1750]}" for i in range(100)]
    jobs = {
        label: partial(spotmark.Verifier(some).check_many, texts, localize=False)
        for label, some in (("100 keys", profiles), ("one key", profiles[0]))
    }
    race(f"A verdict on a text of {jobs['one key']()[0].n_tokens} tokens", jobs, len(texts), 5)


def main() -> None:
    use_one_core()
    print(VERSIONS, "transformers", transformers.__version__)
    texts = np.random.default_rng(0).integers(VOCABULARY, size=(200, 400))
    gumbel_max(texts)
    synthid(texts)
    green_list(texts[:4])
    keyring()


if __name__ == "__main__":
    main()
