"""Tests, localizers and estimators compared on a real model's edited text."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from spotmark._base.arrays import TokenIds
from spotmark.generation.writer import Sampling
from spotmark.lab import edits
from spotmark.lab.comparison import Case, compare_estimators, compare_localizers, rejection_rates
from spotmark.lab.study import Table, Tracker, silently
from spotmark.lab.texts import CONTEXT_WIDTH, Answerer, Completion
from spotmark.pipeline.pivots import read_pivots
from spotmark.profiles.profile import loaded
from spotmark.stats.detection.base import DocumentTest
from spotmark.text.token_ids import as_token_ids

_KEYS_AN_UNMARKED_TEXT = 64  # Keys are cheaper than texts, and the level is an average over keys.
_HUMAN_TOKENS = 1000

TextEdit = Callable[[str], str]


@dataclass(frozen=True, kw_only=True)
class Design:
    """What to try. An edit is a name and an amount: a rate, a count of tokens, or 0."""

    watermark: str
    texts: int
    tokens: int
    temperatures: Sequence[float]
    edits: Sequence[tuple[str, float]]
    levels: Sequence[float]
    seed: int


class Evaluation:
    def __init__(
        self,
        source: Answerer,
        design: Design,
        tests: Sequence[DocumentTest],
        *,
        text_edits: dict[str, tuple[Any, TextEdit]],
        human: Sequence[str] = (),
    ) -> None:
        """`text_edits` gives each edit that works on text what identifies it, and its function."""
        self._source, self._design, self._tests = source, design, tests
        self._text_edits = text_edits
        self._human = source.writer.encode("\n\n".join(human))

    def run(self, progress: Tracker = silently) -> dict[str, Table]:
        design = self._design
        tables: dict[str, Table] = {"type-1": [], "tests": [], "localizers": [], "fractions": []}
        for temperature in design.temperatures:
            sampling = Sampling(
                max_new_tokens=design.tokens, min_new_tokens=design.tokens, temperature=temperature
            )
            labels = {"model": self._source.writer.name, "temperature": temperature}
            answers = self._source.answers(design.texts, sampling, design.watermark, progress)
            for edit, amount in progress(
                design.edits, f"Editing and comparing at T={temperature:g}"
            ):
                cases = list(self._edit_all(answers, edit, amount))
                pivots = [case.pivots for case in cases]
                cell = labels | {"edit": edit, "amount": amount}
                for name, rows in (
                    ("tests", rejection_rates(self._tests, pivots, design.levels)),
                    ("localizers", compare_localizers(cases, design.levels)),
                    ("fractions", compare_estimators(cases)),
                ):
                    tables[name] += [cell | row for row in rows]
            count = min(design.texts, max(16, design.texts // 4))
            unmarked = self._source.answers(count, sampling, None, progress)
            tables["type-1"] += [labels | row for row in self._false_alarms(unmarked)]
        return tables

    def _false_alarms(self, answers: list[Completion]) -> Table:
        pivots = [
            read_pivots(loaded(self._source.profile(self._design.watermark, "null", key, i)), ids)
            for i, ids in enumerate(self._reread(answer.ids) for answer in answers)
            for key in range(_KEYS_AN_UNMARKED_TEXT)
        ]
        return rejection_rates(self._tests, pivots, self._design.levels)

    def _edit_all(self, answers: list[Completion], edit: str, amount: float) -> Iterator[Case]:
        rng = np.random.default_rng([self._design.seed, zlib.crc32(f"{edit} {amount}".encode())])
        for answer in answers:
            ids = self._edit(answer, edit, amount, rng)
            truth = edits.true_marks(answer.ids, ids, CONTEXT_WIDTH)
            yield Case(read_pivots(loaded(answer.profile), ids), truth)

    def _edit(
        self, answer: Completion, edit: str, amount: float, rng: np.random.Generator
    ) -> TokenIds:
        writer, ids = self._source.writer, as_token_ids(answer.ids)
        if edit in self._text_edits:
            (identity, rewrite), text = self._text_edits[edit], writer.decode(answer.ids)
            settings = {"edit": edit, "by": identity, "text": text}
            return as_token_ids(
                writer.encode(self._source.store.fetch(settings, partial(rewrite, text)))
            )
        random: dict[str, Any] = {"vocab_size": len(writer.tokenizer), "rng": rng}
        match edit:
            case "substitute":
                ids = edits.substitute(ids, amount, **random)
            case "insert":
                ids = edits.insert(ids, amount, **random)
            case "delete":
                ids = edits.delete(ids, amount, rng=rng)
            case "largest":
                pivots = read_pivots(loaded(answer.profile), ids)
                strengths = pivots.spread(pivots.scored_surprisals())
                ids = edits.replace_largest(ids, strengths, int(amount), **random)
            case "paste":
                start = rng.integers(max(1, len(self._human) - _HUMAN_TOKENS))
                around = self._human[start : start + _HUMAN_TOKENS]
                ids, _ = edits.paste(ids[: int(amount)], around, rng=rng)
        return self._reread(ids.tolist())

    def _reread(self, ids: list[int]) -> TokenIds:
        """A verifier gets text, not the ids that made it."""
        return as_token_ids(self._source.writer.encode(self._source.writer.decode(ids)))
