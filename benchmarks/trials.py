"""Documents with known truth, made from data on which nothing was fitted."""

import json
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import spotmark
from spotmark import lab
from spotmark.lab.texts import Store

GPT2, ASSIST, VOCABULARY = "openai-community/gpt2", "distilbert/distilgpt2", 50257
TEMPERATURES = "1.0", "0.7", "0.5"
PROFILE = spotmark.Profile("vllm", {"key": 20261225}, GPT2)
STORE = Store(Path(__file__).parent.parent / "build/accuracy")


@dataclass(frozen=True)
class Trial:
    profile: spotmark.Profile
    ids: np.ndarray
    truth: np.ndarray  # Where the mark survives, or for a paste which tokens were pasted.


@dataclass(frozen=True)
class Answer:
    """A chat model's, marked by an engine's own sampler."""

    source: str
    kind: str | None
    prompt: str
    text: str
    profile: spotmark.Profile

    @cached_property
    def verifier(self) -> spotmark.Verifier:
        return spotmark.Verifier(self.profile)


class Data:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.opt = np.load(folder / "opt-edited.npz")
        self.gpt2 = {t: np.load(folder / "gpt2-vllm.npz")[f"tokens_{t}"] for t in TEMPERATURES}
        lines = (folder / "human-news.jsonl").read_text(encoding="utf-8").splitlines()
        self.texts = [json.loads(line)["text"] for line in lines]
        self.articles = [encode(text) for text in self.texts]

    @cached_property
    def news(self) -> np.ndarray:
        return np.concatenate(self.articles)

    @cached_property
    def engine_texts(self) -> list[Answer]:
        return self._answers("engine-texts.jsonl", "{}")

    @cached_property
    def chat_answers(self) -> list[Answer]:
        return self._answers("chat-answers.jsonl", "{}, 1.7B")

    def _answers(self, file: str, label: str) -> list[Answer]:
        answers = []
        for row in map(json.loads, (self.folder / file).read_text(encoding="utf-8").splitlines()):
            source = label.format(row["format"])
            name = row["format"].removesuffix("-gumbel").removesuffix("-dual-key")
            with warnings.catch_warnings(action="ignore"):  # One config has the example keys.
                profile = spotmark.Profile(name, row["config"], row["tokenizer"], row["format"])
            answers.append(Answer(source, row.get("kind"), row["prompt"], row["text"], profile))
        return answers

    def pastes(self, temperature: str, length: int, around: int, repeats: int) -> Iterator[Trial]:
        """Stretches of marked text, each put at a random token of some news."""
        rng = np.random.default_rng([length, around])
        news = np.resize(self.news, len(self.news) + around)
        for marked in np.repeat(self.gpt2[temperature], repeats, axis=0):
            human = news[rng.integers(len(self.news)) :][:around]
            start = rng.integers(len(marked) - length + 1)
            yield Trial(PROFILE, *lab.paste(marked[start : start + length], human, rng=rng))


@cache
def _tokenizer() -> Tokenizer:
    return Tokenizer.from_pretrained(GPT2)


def encode(text: str) -> np.ndarray:
    return np.array(_tokenizer().encode(text).ids, dtype=np.uint32)


def decode(ids: np.ndarray) -> str:
    return _tokenizer().decode(list(ids), skip_special_tokens=False)


def edited(profile: spotmark.Profile, original: np.ndarray, text: str) -> Trial:
    ids = encode(text)
    return Trial(profile, ids, lab.true_marks(original, ids, profile.context_width))


def print_table(columns: str, rows: Iterable[list[object]]) -> None:
    print(f"\n| {columns} |\n" + "|---" * (columns.count("|") + 1) + "|")
    for row in rows:
        cells = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)
