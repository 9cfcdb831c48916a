"""The texts that the built-in reference is fitted on, with what their writer knew at each step."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from spotmark.generation.writer import Writer

FOLDER = Path(__file__).parent.parent / "build/reference"
GPT2 = "openai-community/gpt2"
SMALL, MEDIUM, LARGE = (f"HuggingFaceTB/SmolLM2-{n}-Instruct" for n in ("135M", "360M", "1.7B"))
TOKENS, KEPT = 256, 64

OPENINGS = Path(__file__).with_name("openings.txt").read_text(encoding="utf-8").splitlines()
REQUESTS = Path(__file__).with_name("requests.txt").read_text(encoding="utf-8").splitlines()


class Setting(NamedTuple):
    model: str
    temperature: float
    top_p: float


class Sample(NamedTuple):
    """A row a token. Column 0 is the token itself, and the others are the likeliest."""

    prompt: str
    ids: np.ndarray
    raw: np.ndarray  # Log probabilities before temperature and top-p,
    true: np.ndarray  # and after.


def kept(name: str, make: Callable[[], Any]) -> Any:
    path = FOLDER / f"{name.replace('/', '-')}.npy"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        np.save(path, np.array({"value": make()}))
    return np.load(path, allow_pickle=True).item()["value"]


def samples(setting: Setting) -> list[Sample]:
    return [Sample(*each) for each in kept("-".join(map(str, setting)), lambda: _write(setting))]


@lru_cache(maxsize=1)
def _writer(model: str) -> Writer:
    return Writer(model, dtype="bfloat16")


def _write(setting: Setting) -> list[tuple[Any, ...]]:
    from transformers import TopPLogitsWarper

    writer, steps = _writer(setting.model), []
    prompts = REQUESTS if writer.tokenizer.chat_template else OPENINGS
    prompts = [prompt.replace("\\n", "\n") for prompt in prompts]
    truncate = TopPLogitsWarper(float(setting.top_p))

    def choose(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        true = logits / setting.temperature
        true = (truncate(None, true) if setting.top_p < 1 else true).log_softmax(-1)
        token = torch.searchsorted(true.softmax(-1).cumsum(-1), torch.rand(len(true), 1) * 0.99999)
        ids = torch.cat([token, logits.topk(KEPT).indices], dim=1)
        steps.append((ids, logits.log_softmax(-1).gather(1, ids), true.gather(1, ids)))
        return torch.zeros_like(logits).scatter(1, token, 1)

    torch.manual_seed(round(100 * (setting.temperature + setting.top_p)))
    writer.model.generate(
        **writer.encode_prompts(prompts, chat=True).to(writer.model.device),
        do_sample=False,
        logits_processor=[choose],
        max_new_tokens=TOKENS,
        pad_token_id=writer.tokenizer.eos_token_id,
        cache_implementation="static",
    )
    ids, raw, true = (torch.stack(each, dim=1).cpu().numpy() for each in zip(*steps, strict=True))
    lengths = ((ids[:, :, 0] == writer.tokenizer.eos_token_id).cumsum(1) == 0).sum(1)
    return [
        (prompt, ids[row, :n], raw[row, :n], true[row, :n])
        for row, (prompt, n) in enumerate(zip(prompts, lengths, strict=True))
    ]
