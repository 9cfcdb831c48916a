"""Write tests/formats/library_answers.json, by running other libraries' released code.

Each case is a text that the library made distilgpt2 write, with the values of its tokens.
Most configs are fresh ones from spotmark, so this also shows that the libraries accept those.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import torch
import transformers

from spotmark.formats.registry import format_named

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "benchmarks"))
from peer import LIBRARIES, library  # noqa: E402

MODEL, VOCABULARY, LENGTH = "distilbert/distilgpt2", 50257, 140
PROMPT = "The harbour master said on Monday that"
SAMPLING = {"do_sample": True, "top_k": 0, "pad_token_id": 50256}
# Left to itself, this model soon stops or writes blank lines, neither of which carries a mark.
SUPPRESSED = torch.tensor([198, 628, 50256])

model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
model.lm_head.register_forward_hook(lambda _, __, out: out.index_fill(-1, SUPPRESSED, -1e4))
tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)


def fresh(name: str, width: int, **changes: Any) -> dict[str, Any]:
    return format_named(name).fresh_config(width, VOCABULARY) | changes


def text_seal(config: dict[str, Any]) -> dict[str, Any]:
    core = library("textseal.common.watermark.core")
    settings = core.WatermarkConfig(**config)
    sys.modules["textseal.common.watermark"].__dict__.update(vars(core))
    writer = library("textseal.posthoc.generator").GumbelmaxGenerator(model, tokenizer, settings)
    [text] = writer.generate([PROMPT], LENGTH, temperature=1.0, top_p=1.0)
    ids = torch.tensor(tokenizer.encode(text))
    windows = ids.unfold(0, settings.ngram + 1, 1)
    values = core.prf_uniform(windows[:, :-1], windows[:, -1], settings.secret_key)
    return {"format": "textseal", "config": vars(settings), "text": text, "values": values.tolist()}


def mark_llm(config: dict[str, Any], vocabulary: int = VOCABULARY) -> Any:
    name = config["algorithm_name"]
    module = library(f"markllm.watermark.{name.lower()}.{name.lower()}")
    options = library("markllm.utils.transformers_config").TransformersConfig(
        model, tokenizer, vocabulary, "cpu", max_new_tokens=LENGTH, **SAMPLING
    )
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(config, file)
        file.flush()
        return getattr(module, name)(file.name, options)


def exp(config: dict[str, Any]) -> dict[str, Any]:
    mark, values = mark_llm(config), []
    ids = torch.tensor(tokenizer.encode(text := mark.generate_watermarked_text(PROMPT)))
    for t in range(config["prefix_length"], len(ids)):
        mark.utils.seed_rng(ids[:t])
        values.append(torch.rand(VOCABULARY, generator=mark.utils.rng)[ids[t]].item())
    config = config | {"vocab_size": VOCABULARY}
    return {"format": "markllm-exp", "config": config, "text": text, "values": values}


def kgw(config: dict[str, Any]) -> dict[str, Any]:
    if config["window_scheme"] == "self":  # It draws a list for each token of the vocabulary.
        mark, case = mark_llm(config, 100), {"tokens": torch.randint(100, (80,)).tolist()}
    else:
        mark = mark_llm(config)
        case = {"text": mark.generate_watermarked_text(PROMPT)}
    ids = torch.tensor(case.get("tokens") or tokenizer.encode(case["text"]))
    values = mark.utils.score_sequence(ids)[1][config["prefix_length"] :]
    config = config | {"vocab_size": mark.config.vocab_size}
    return {"format": "markllm-kgw", "config": config, **case, "values": values}


def synthid_text(config: dict[str, Any]) -> dict[str, Any]:
    config |= {"sampling_table_size": 2**16, "sampling_table_seed": 0, "context_history_size": 1024}
    processor = library("synthid_text.logits_processing").SynthIDLogitsProcessor(
        **config, temperature=1.0, top_k=40, device=torch.device("cpu")
    )
    ids = torch.tensor([tokenizer.encode(PROMPT)])
    for _ in range(LENGTH):
        scores, candidates, _ = processor.watermarked_call(ids, model(ids).logits[:, -1])
        ids = torch.cat([ids, candidates.gather(1, scores.softmax(-1).multinomial(1))], dim=1)
    text = tokenizer.decode(ids[0])
    bits = processor.compute_g_values(torch.tensor([tokenizer.encode(text)]))[0]
    return {
        "format": "hf-synthid",
        "config": config,
        "text": text,
        "first_bits": bits[:, 0].tolist(),
    }


@torch.no_grad()
def main() -> None:
    torch.manual_seed(0)
    sys.modules["markllm.visualize.data_for_visualization"] = MagicMock()
    cases = [
        *(text_seal(fresh("textseal", width)) for width in (1, 4)),
        exp(fresh("markllm-exp", 4, sequence_length=LENGTH)),
        kgw(fresh("markllm-kgw", 1)),
        *(
            kgw(fresh("markllm-kgw", 3, f_scheme=each))
            for each in ("time", "additive", "skip", "min")
        ),
        kgw(fresh("markllm-kgw", 2, window_scheme="self")),
        synthid_text(fresh("hf-synthid", 4)),
    ]
    provenance = {"made_by": "scripts/make_library_answers.py, on a CPU", "wheels": LIBRARIES}
    rows = ",\n".join(map(json.dumps, cases))
    text = f'{{"provenance": {json.dumps(provenance)}, "cases": [\n{rows}\n]}}\n'
    (ROOT / "tests/formats/library_answers.json").write_text(text)


if __name__ == "__main__":
    main()
