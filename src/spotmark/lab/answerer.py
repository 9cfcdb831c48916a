"""A model's answers to prompts, saved a batch at a time so that an interrupted run loses little."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from spotmark._base.arrays import Floats
from spotmark._base.writing import write_file
from spotmark.errors import InputError
from spotmark.formats.contexts import fresh_contexts
from spotmark.formats.registry import format_named
from spotmark.generation.writer import Sampling, Writer
from spotmark.lab.study import Tracker, silently
from spotmark.lab.texts import MarkedText
from spotmark.profiles.profile import Profile

CONTEXT_WIDTH = 5  # As in the papers.
_ENGINES_WIDTH = 4
PROMPT_TOKENS = 50
_VERSION = 1  # Raising it sets aside all that has been saved.
_BATCH = 16
_BUNDLED_PROMPTS = Path(__file__).with_name("prompts.txt")


class Completion(NamedTuple):
    """A model's answer to one prompt."""

    prompt: str
    ids: list[int]
    profile: Profile  # Holds the key that marked it, or for unmarked text any key.


@dataclass(frozen=True)
class Store:
    """A cache of slow results, each in a JSON file named by a hash of all that decides it."""

    folder: Path

    def fetch(self, settings: dict[str, Any], make: Callable[[], Any]) -> Any:
        """Return the saved result for these settings, or else call `make` and save its result."""
        record = {"version": _VERSION, **settings}
        path = self.folder / f"{_digest(record)[:20]}.json"
        try:
            return json.loads(path.read_bytes())["result"]
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            record["result"] = make()
        self.folder.mkdir(parents=True, exist_ok=True)
        write_file(path, json.dumps(record))
        return record["result"]


@dataclass(frozen=True)
class Answerer:
    """Has a model answer the prompts in turn, and over again if more texts are wanted."""

    writer: Writer
    prompts: Sequence[str]
    store: Store
    seed: int

    @classmethod
    def of(
        cls, model: str, prompts: Sequence[str] | None, folder: Path, seed: int, device: str | None
    ) -> Self:
        """Load a model to answer these prompts, or the bundled ones, and save under `folder`."""
        if prompts is None:
            prompts = _BUNDLED_PROMPTS.read_text(encoding="utf-8").splitlines()
        if isinstance(prompts, str):
            prompts = [prompts]
        if not (prompts := [prompt for prompt in prompts if prompt.strip()]):
            raise InputError("Every prompt is empty.")
        return cls(Writer(model, device=device), prompts, Store(folder / "texts"), seed)

    def marked_texts(
        self, count: int, tokens: int, temperature: float, watermark: str, progress: Tracker
    ) -> list[MarkedText]:
        """Return `count` marked answers of exactly `tokens` tokens, labelled for an evaluation."""
        sampling = Sampling(max_new_tokens=tokens, min_new_tokens=tokens, temperature=temperature)
        labels = {"model": self.writer.name, "temperature": temperature}
        return [
            MarkedText(
                self.writer.decode(ids), profile, token_ids=ids, prompt=prompt, labels=labels
            )
            for prompt, ids, profile in self.answers(count, sampling, watermark, progress)
        ]

    def profile(self, watermark: str, *label: object) -> Profile:
        """Return a profile whose key follows from the seed and the label, and so is no secret."""
        config: dict[str, Any] = {"key": _digest([self.seed, *label])}
        if format_named(watermark).needs_vocab_size:
            config["vocab_size"] = self.writer.model.config.get_text_config().vocab_size
        return Profile(watermark, config | {"context_width": CONTEXT_WIDTH}, self.writer.name)

    def answers(
        self, count: int, sampling: Sampling, watermark: str | None, progress: Tracker = silently
    ) -> list[Completion]:
        """Return `count` answers, marked in the format `watermark`, or unmarked if it is None."""
        adjective = "marked" if watermark else "unmarked"
        activity = f"Writing {adjective} text at T={sampling.temperature:g}"
        answers = []
        for start in progress(range(0, count, _BATCH), activity):
            answers += self._batch(range(start, min(count, start + _BATCH)), sampling, watermark)
        return answers

    def largest_probabilities(
        self, count: int, temperature: float, top_p: float, progress: Tracker
    ) -> Floats:
        """Return the largest next-token probabilities in `count` unmarked answers.

        They are those of the positions that a check would score, at the engines' context width.
        """
        sampling = Sampling(max_new_tokens=150, temperature=temperature, top_p=top_p)
        by_answer = []
        for answer in progress(self.answers(count, sampling, None, progress), "Measuring"):
            largest = self.writer.largest_probabilities(answer.prompt, answer.ids, sampling)
            scored = fresh_contexts(np.array(answer.ids, dtype=np.uint32), _ENGINES_WIDTH)
            by_answer.append(largest[scored])
        if not sum(map(len, by_answer)):
            raise InputError("The model's answers were too short to score. Try other --prompts.")
        return np.concatenate(by_answer)

    def _batch(self, numbers: range, sampling: Sampling, watermark: str | None) -> list[Completion]:
        """Return the answers with these numbers, from the store if they were written before."""
        prompts = [self._shorten(self.prompts[i % len(self.prompts)]) for i in numbers]
        settings = {
            "model": self.writer.name,
            "watermark": watermark,
            "sampling": vars(sampling),
            "seed": self.seed,
            "first": numbers.start,
            "prompts": prompts,
        }
        # Each batch has its own key, so that results average over keys, as the guarantees do.
        profile = self.profile(watermark or "gumbel", numbers.start, sampling.temperature)
        seed = int(_digest([self.seed, numbers.start, watermark])[:15], 16)
        marking = profile if watermark else None
        batch = self.store.fetch(
            settings, lambda: self.writer.complete(prompts, marking, sampling, seed=seed)
        )
        return [Completion(*pair, profile) for pair in zip(prompts, batch, strict=True)]

    def _shorten(self, prompt: str) -> str:
        """Cut a prompt to 50 tokens, as the papers do, unless it is a request to a chat model."""
        if self.writer.tokenizer.chat_template:
            return prompt
        return self.writer.decode(self.writer.encode(prompt[: 100 * PROMPT_TOKENS])[:PROMPT_TOKENS])


def _digest(value: object) -> str:
    """Return the SHA-256 of a value's JSON, in hexadecimal."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
