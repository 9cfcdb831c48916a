"""A model's answers to prompts, saved a batch at a time so that an interrupted run loses little."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spotmark._base.writing import write_file
from spotmark.formats.registry import format_named
from spotmark.generation.writer import Sampling, Writer
from spotmark.lab.study import Tracker, silently
from spotmark.profiles.profile import Profile

CONTEXT_WIDTH = 5
PROMPT_TOKENS = 50
_VERSION = 1
_BATCH = 16


@dataclass(frozen=True)
class Completion:
    prompt: str
    ids: list[int]
    profile: Profile  # Holds the key that marked it, or for unmarked text any key.


class Store:
    """Results of slow work, each in a file named by a hash of all that decides it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def fetch(self, settings: dict[str, Any], make: Callable[[], Any]) -> Any:
        record = {"version": _VERSION, **settings}
        path = self._folder / f"{_digest(record)[:20]}.json"
        try:
            return json.loads(path.read_bytes())["result"]
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            record["result"] = make()
        self._folder.mkdir(parents=True, exist_ok=True)
        write_file(path, json.dumps(record))
        return record["result"]


class Answerer:
    """Answers the prompts in turn, and over again if more texts are wanted."""

    def __init__(self, writer: Writer, prompts: Sequence[str], store: Store, seed: int) -> None:
        self.writer, self.store, self._prompts, self._seed = writer, store, prompts, seed

    def profile(self, watermark: str, *label: object) -> Profile:
        """A key for an experiment. It follows from the seed, and so is no secret."""
        config: dict[str, Any] = {"key": _digest([self._seed, *label])}
        if format_named(watermark).needs_vocab_size:
            config["vocab_size"] = self.writer.model.config.get_text_config().vocab_size
        return Profile(watermark, config | {"context_width": CONTEXT_WIDTH})

    def answers(
        self, count: int, sampling: Sampling, watermark: str | None, progress: Tracker = silently
    ) -> list[Completion]:
        kind = "marked" if watermark else "unmarked"
        starts = progress(
            range(0, count, _BATCH), f"Writing {kind} text at T={sampling.temperature:g}"
        )
        return [
            answer
            for start in starts
            for answer in self._batch(range(start, min(count, start + _BATCH)), sampling, watermark)
        ]

    def _batch(self, numbers: range, sampling: Sampling, watermark: str | None) -> list[Completion]:
        prompts = [self._shorten(self._prompts[i % len(self._prompts)]) for i in numbers]
        settings = {
            "model": self.writer.name,
            "watermark": watermark,
            "sampling": vars(sampling),
            "seed": self._seed,
            "first": numbers.start,
            "prompts": prompts,
        }
        # A key a batch: results then average over keys, as the guarantees do.
        profile = self.profile(watermark or "gumbel", numbers.start, sampling.temperature)
        seed = int(_digest([self._seed, numbers.start, watermark])[:15], 16)
        batch = self.store.fetch(
            settings,
            lambda: self.writer.complete(
                prompts, profile if watermark else None, sampling, seed=seed
            ),
        )
        return [
            Completion(prompt, ids, profile) for prompt, ids in zip(prompts, batch, strict=True)
        ]

    def _shorten(self, prompt: str) -> str:
        """A text to continue is cut, as in the papers. A request to a chat model is not."""
        if self.writer.tokenizer.chat_template:
            return prompt
        return self.writer.decode(self.writer.encode(prompt[: 100 * PROMPT_TOKENS])[:PROMPT_TOKENS])


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
