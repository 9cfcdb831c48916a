"""Write the marked chat answers of the test set and the fitting set.

    python benchmarks/make_answers.py test fit HuggingFaceTB/SmolLM2-360M-Instruct

Each answer is added to data/SET.jsonl as it ends, so a run that is stopped goes on where it was.
A model's `generate` would spend most of a CPU's time on padding and on copying its cache. So the
answers in progress are packed into one sequence, and each attends to a cache of its own.
"""

import argparse
import hashlib
import json
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from transformers import AttentionInterface, AutoModelForCausalLM, AutoTokenizer

from spotmark import Profile
from spotmark.generation.hook import WatermarkProcessor
from spotmark.profiles.profile import loaded

DATA = Path(__file__).with_name("data")
SMALL = "HuggingFaceTB/SmolLM2-360M-Instruct"
LARGE = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
LARGE_MODELS_SHARE = {"test": 0.5, "fit": 0.25}  # Of the prompts.
TEMPERATURES = 0.5, 0.7, 1.0
KEYS_A_SET = 19  # A prime, so that every key meets every temperature.
TOP_P = 0.9
MOST_TOKENS = 320


@dataclass
class Answer:
    """One answer in progress, with the row that will describe it."""

    row: dict[str, Any]
    pending: list[int]  # The tokens that the model has yet to read.
    processor: WatermarkProcessor
    generator: torch.Generator
    n_read: int = 0
    ids: list[int] = field(default_factory=list)
    probabilities: list[float] = field(default_factory=list)
    cache: dict[int, torch.Tensor] = field(default_factory=dict)  # Keys and values, by layer.

    def sample(self, logits: torch.Tensor) -> int:
        """Choose the next token, by the key wherever the context is whole and new."""
        chances = nucleus((logits / self.row["temperature"]).softmax(-1))
        history = torch.tensor([self.ids], dtype=torch.long)
        marked = self.processor(history, chances.log()[None]).softmax(-1)
        token = int(torch.multinomial(marked, 1, generator=self.generator))
        self.probabilities.append(float(f"{chances[token]:.3g}"))
        return token


def nucleus(chances: torch.Tensor) -> torch.Tensor:
    """Keep the fewest likeliest tokens that hold `TOP_P` of the probability, and rescale them."""
    # The tokens below this bound hold less than 1 - TOP_P together, so they need no sorting.
    [likely] = torch.where(chances >= (1 - TOP_P) / len(chances))
    ranked, order = chances[likely].sort(descending=True)
    kept = likely[order[ranked.cumsum(0) - ranked < TOP_P]]
    result = torch.zeros_like(chances)
    result[kept] = chances[kept] / chances[kept].sum()
    return result


def digest(*parts: object) -> int:
    """Derive a 63-bit number from some names. The keys are public, and are for tests only."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:8]) >> 1


def planned_rows(name: str) -> Iterator[dict[str, Any]]:
    """Yield the prompt, model and settings of each answer in a set.

    The small model answers every prompt. The large one is slow, so it gives a second answer only to
    the first prompts of each kind. In the test set, the small one gives the other second answers.
    """
    by_kind = tomllib.loads((DATA / "prompts.toml").read_text(encoding="utf-8"))[name]
    prompts = [(kind, prompt) for kind in by_kind for prompt in by_kind[kind]]
    for number, (kind, prompt) in enumerate(prompts):
        writers = [(SMALL, "360M")]
        if by_kind[kind].index(prompt) < LARGE_MODELS_SHARE[name] * len(by_kind[kind]):
            writers.append((LARGE, "1.7B"))
        elif name == "test":
            writers.append((SMALL, "again"))
        # Two answers to a prompt differ in their key and their temperature.
        for turn, (model, label) in enumerate(writers, number):
            yield {
                "id": f"{name}-{label}-{number:03}",
                "kind": kind,
                "model": model,
                "temperature": TEMPERATURES[turn % len(TEMPERATURES)],
                "top_p": TOP_P,
                "format": "vllm",
                "config": {"key": digest(name, turn % KEYS_A_SET)},
                "tokenizer": model,
                "prompt": prompt,
            }


def start_answer(row: dict[str, Any], tokenizer: Any) -> Answer:
    """Begin an answer, with its prompt in the model's chat template."""
    messages = [{"role": "user", "content": row["prompt"]}]
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
    processor = WatermarkProcessor(loaded(Profile(row["format"], row["config"])).sampler())
    return Answer(row, prompt, processor, torch.Generator().manual_seed(digest(row["id"])))


def packed_attention(
    layer: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    *,
    answers: list[Answer],
    **_: Any,
) -> tuple[torch.Tensor, None]:
    """Let each answer's pending tokens attend to that answer alone, and add them to its cache."""
    outputs = []
    start = 0
    for answer in answers:
        end = start + len(answer.pending)
        length = answer.n_read + len(answer.pending)
        if not answer.n_read:
            shape = 2, 1, key.shape[1], length + MOST_TOKENS, key.shape[3]
            answer.cache[layer.layer_idx] = torch.empty(shape)
        keys, values = answer.cache[layer.layer_idx][:, :, :, :length]
        keys[:, :, answer.n_read :] = key[:, :, start:end]
        values[:, :, answer.n_read :] = value[:, :, start:end]
        outputs.append(
            torch.nn.functional.scaled_dot_product_attention(
                query[:, :, start:end], keys, values, is_causal=not answer.n_read, enable_gqa=True
            )
        )
        start = end
    return torch.cat(outputs, dim=2).transpose(1, 2), None


class PackedLinear(torch.nn.Module):
    """A linear layer whose weights are laid out once for oneDNN, and not at every call."""

    def __init__(self, weight: torch.Tensor, batch: int) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight, batch)  # noqa: SLF001

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Multiply the inputs by the weights."""
        return torch.ops.mkldnn._linear_pointwise(inputs, self.packed, None, "none", [], "")  # noqa: SLF001


def load_model(name: str, batch: int) -> Any:
    """Load a model in float32, for packed answers."""
    AttentionInterface.register("packed", packed_attention)
    model = AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float32, attn_implementation="packed"
    )
    for path in [path for path, m in model.named_modules() if isinstance(m, torch.nn.Linear)]:
        model.set_submodule(path, PackedLinear(model.get_submodule(path).weight.detach(), batch))
    return model


def next_logits(model: Any, answers: list[Answer]) -> torch.Tensor:
    """Read every answer's pending tokens in one pass, and return each one's next logits."""
    lengths = torch.tensor([len(answer.pending) for answer in answers])
    positions = [answer.n_read + i for answer in answers for i in range(len(answer.pending))]
    output = model(
        torch.tensor([[token for answer in answers for token in answer.pending]]),
        position_ids=torch.tensor([positions]),
        logits_to_keep=lengths.cumsum(0) - 1,
        use_cache=False,
        answers=answers,
    )
    return output.logits[0]


@torch.inference_mode()
def write_answers(rows: list[dict[str, Any]], name: str, batch: int) -> Iterator[dict[str, Any]]:
    """Yield each row with its answer, in the order in which they end."""
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = load_model(name, batch)
    answers: list[Answer] = []
    while rows or answers:
        while rows and len(answers) < batch:
            answers.append(start_answer(rows.pop(0), tokenizer))
        unfinished = []
        for answer, logits in zip(answers, next_logits(model, answers), strict=True):
            token = answer.sample(logits)
            answer.n_read += len(answer.pending)
            answer.pending = [token]
            if token != tokenizer.eos_token_id:
                answer.ids.append(token)
            if token != tokenizer.eos_token_id and len(answer.ids) < MOST_TOKENS:
                unfinished.append(answer)
                continue
            yield answer.row | {
                "text": tokenizer.decode(answer.ids),
                "token_ids": answer.ids,
                "probability": answer.probabilities[: len(answer.ids)],
            }
        answers = unfinished


def main() -> None:
    """Add the answers that are missing from the named sets."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", choices=["test", "fit"])
    parser.add_argument("model", choices=[SMALL, LARGE])
    parser.add_argument("--batch", type=int, default=32, help="Answers in progress at once.")
    options = parser.parse_args()
    rows = []
    for name in options.sets:
        path = DATA / f"{name}.jsonl"
        path.touch()
        with path.open(encoding="utf-8") as lines:
            written = {json.loads(line)["id"] for line in lines}
        missing = [row for row in planned_rows(name) if row["id"] not in written]
        rows += [row for row in missing if row["model"] == options.model]
    for row in write_answers(rows, options.model, options.batch):
        name = row["id"].partition("-")[0]
        with (DATA / f"{name}.jsonl").open("a", encoding="utf-8") as out:
            out.write(json.dumps(row, ensure_ascii=False, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
