"""Write tests/formats/known_answers.json, by running the code in the engines' own wheels.

Each case is a text that the engine's sampler marked, with a repeat and extreme ids after it.
"""

import importlib
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "benchmarks"))
from peer import VERSIONS, sglang_watermarking, vllm_watermarking  # noqa: E402

VOCABULARY, LENGTH = 200, 40


def marked(width: int, choose: Callable[[torch.Tensor], int]) -> list[int]:
    """`choose` is given a context, and finds every token equally likely."""
    tokens = list(range(11, 11 + width))
    while len(tokens) < LENGTH:
        tokens.append(choose(torch.tensor([tokens[-width:]])))
    return [*tokens, *tokens[10:18], 0, 2**16, 2**31 - 1, 5]


def contexts(tokens: list[int], width: int) -> torch.Tensor:
    return torch.tensor(tokens).unfold(0, width, 1)[:-1]


def vllm_dual_key(key: int, width: int) -> dict[str, Any]:
    pair = vllm_watermarking().gumbel.DualKeyGumbelWatermarker(key, width)
    first, second = pair.draft_watermarker, pair.target_watermarker
    tokens = marked(width, lambda c: int(first.sample(torch.zeros(1, VOCABULARY), c).token_ids))
    arguments = contexts(tokens, width), torch.tensor(tokens[width:])[:, None]
    return {
        "format": "vllm",
        "config": {"key": key, "context_width": width, "algorithm": "dual_key_gumbel"},
        "tokens": tokens,
        "sampled": LENGTH,
        "values": torch.cat([m.prf.uniform(*arguments) for m in (first, second)], 1).tolist(),
    }


def sglang(width: int, **config: Any) -> dict[str, Any]:
    module = sglang_watermarking()
    sampler = importlib.import_module(f"{module.__name__}.gumbel.algorithm")
    keys = [torch.tensor([int(config[name], 16)]) for name in ("key", "key_b") if name in config]
    if "key_b" in config:
        keys.append(torch.tensor([int(config["mixing_probability"] * 2**32)]))

    def choose(context: torch.Tensor) -> int:
        hashes = sampler.hash_contexts(context, torch.tensor([width]))
        return int(sampler.select_watermark_tokens_torch(torch.ones(1, VOCABULARY), hashes, *keys))

    tokens, config = marked(width, choose), config | {"context_window": width}
    found = module.WatermarkDetector(**config).detect_tokens(tokens).combined
    return {
        "format": "sglang",
        "config": config,
        "tokens": tokens,
        "sampled": LENGTH,
        "detector": {"n_scored": found.num_contexts, "p_value": found.p_value},
    }


def sglang_synthid(keys: list[int], width: int) -> dict[str, Any]:
    engine = importlib.import_module(f"{sglang_watermarking().__name__}.synthid.algorithm")
    first, layers = engine.compute_hash_iv(keys), torch.tensor(keys)

    def choose(context: torch.Tensor) -> int:
        scores = engine.synthid_tournament_torch(
            torch.zeros(1, VOCABULARY),
            torch.arange(VOCABULARY)[None],
            engine.hash_contexts(context, first),
            layers,
            torch.tensor([True]),
        )
        return int(scores.softmax(-1).multinomial(1))

    tokens = marked(width, choose)
    hashes = engine.hash_contexts(contexts(tokens, width), first)
    bits = engine.compute_g_values_torch(hashes, torch.tensor(tokens[width:])[:, None], layers)
    return {
        "format": "sglang-synthid",
        "config": {"keys": keys, "ngram_len": width + 1},
        "tokens": tokens,
        "bits": ["".join(map(str, row)) for row in bits[:, 0].tolist()],
    }


def main() -> None:
    torch.manual_seed(0)
    keys = np.random.default_rng(0).integers(-(2**63), 2**63, size=12).tolist()
    cases = [
        vllm_dual_key(2**64 - 59, 4),
        vllm_dual_key(733_001, 5),
        sglang(4, key="5ca1ab1e0ddba11"),
        sglang(3, key="7e57", key_b="6f00ba5eba11fade", mixing_probability=0.3),
        sglang_synthid(keys, 4),
        sglang_synthid(keys[:7], 2),
    ]
    provenance = {
        "made_by": "scripts/make_known_answers.py, on a CPU",
        "wheels": VERSIONS,
        "torch": torch.__version__.partition("+")[0],
    }
    rows = ",\n".join(map(json.dumps, cases))
    text = f'{{"provenance": {json.dumps(provenance)}, "cases": [\n{rows}\n]}}\n'
    (ROOT / "tests/formats/known_answers.json").write_text(text)


if __name__ == "__main__":
    main()
