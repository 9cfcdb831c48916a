"""Comparing tests, localizers and estimators on a real model's edited text.

Every method sees the same texts, and only scored positions are counted.
"""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from spotmark._base.arrays import Floats, Mask, TokenIds
from spotmark.generation.writer import Sampling
from spotmark.lab import edits
from spotmark.lab.metrics import best_at_fpr, relative_rmse, token_metrics
from spotmark.lab.study import Row, Table, Tracker
from spotmark.lab.texts import CONTEXT_WIDTH, Answerer, Completion
from spotmark.lab.translation import RoundTrip
from spotmark.pipeline.pivots import read_pivots
from spotmark.profiles.profile import loaded
from spotmark.stats.detection.base import DocumentTest
from spotmark.stats.fraction.estimators import PUBLISHED_ESTIMATORS
from spotmark.stats.fraction.interval import estimate_fraction
from spotmark.stats.localization import LOCALIZERS
from spotmark.stats.localization.spot import Spot
from spotmark.stats.pivots import Pivots
from spotmark.stats.proportions import Rate
from spotmark.text.token_ids import as_token_ids

_KEYS_PER_UNMARKED_TEXT = 64  # Keys are cheaper than texts, and the level is an average over keys.
_HUMAN_TOKENS = 1000  # The length of the human text that an answer is pasted into.
_TARGET_FDR = 0.05
# From each localizer's label in the tables to its name as an option. SPOT is run apart.
_LOCALIZERS = {"edit-model": "edit", "aol": "aol", "wiser": "wiser", "winmax": "winmax"}


@dataclass(frozen=True, kw_only=True)
class Design:
    """The settings of an evaluation."""

    watermark: str  # The name of a format.
    texts: int  # How many answers are written at each temperature,
    tokens: int  # and how long each is.
    temperatures: Sequence[float]
    edits: Sequence[tuple[str, float]]  # Each a name, with a rate, a count of tokens or 0.
    tests: Sequence[DocumentTest]
    levels: Sequence[float]  # Significance levels for texts, and false-positive rates for tokens.
    human_texts: Sequence[str]  # For the edit "paste".
    translators: tuple[str, str]  # For the edit "translate": the models there and back.
    seed: int


@dataclass
class _Case:
    """An edited answer's pivots, and a mask of the tokens at which the mark truly survives."""

    pivots: Pivots
    truth: Mask

    @cached_property
    def true_share(self) -> float:
        """The share of the scored positions at which the mark survives."""
        return float(self.truth[self.pivots.scored].sum() / max(self.pivots.scored.sum(), 1))

    @cached_property
    def estimates(self) -> dict[str, float]:
        """Each estimator's estimate of that share, by its label."""
        published = {name: e.estimate(self.pivots) for name, e in PUBLISHED_ESTIMATORS.items()}
        return {"edit-model": estimate_fraction(self.pivots).estimate} | published

    def localize(self) -> dict[str, tuple[Floats, Mask]]:
        """Return each localizer's scores and its untuned marks, at the scored positions.

        As a localizer's setting is relaxed, it marks positions in the order of falling score.
        """
        found = {}
        for label, name in _LOCALIZERS.items():
            marks = LOCALIZERS[name].localize(self.pivots, fdr=_TARGET_FDR, fraction=0)
            found[label] = marks.score[self.pivots.scored], marks.marked[self.pivots.scored]
        for label, share in ("spot", self.estimates["optimal"]), ("spot-oracle", self.true_share):
            targets = Spot().smallest_targets(self.pivots.scored_surprisals(), share)
            found[label] = -targets, targets <= _TARGET_FDR
        return found


class Evaluation:
    """Has a model write marked answers, edits them, and runs every method on the results."""

    def __init__(self, source: Answerer, design: Design, device: str | None) -> None:
        """Load the translators now, if they are needed, so that a wrong name fails at once."""
        self._source = source
        self._design = design
        self._human_ids = source.writer.encode("\n\n".join(design.human_texts))
        if "translate" in dict(design.edits):
            self._round_trip = RoundTrip(*design.translators, device=device)

    def run(self, progress: Tracker) -> dict[str, Table]:
        """Return the tables "type-1", "tests", "localizers" and "fractions"."""
        design = self._design
        lengths = {"max_new_tokens": design.tokens, "min_new_tokens": design.tokens}
        tables: dict[str, Table] = {"type-1": [], "tests": [], "localizers": [], "fractions": []}
        for temperature in design.temperatures:
            sampling = Sampling(**lengths, temperature=temperature)
            labels = {"model": self._source.writer.name, "temperature": temperature}
            answers = self._source.answers(design.texts, sampling, design.watermark, progress)
            activity = f"Editing and comparing at T={temperature:g}"
            for edit, amount in progress(design.edits, activity):
                texts = list(self._edit_all(answers, edit, amount))
                for name, rows in (
                    ("tests", self._rejection_rates([text.pivots for text in texts])),
                    ("localizers", _compare_localizers(texts, design.levels)),
                    ("fractions", _compare_estimators(texts)),
                ):
                    tables[name] += [labels | {"edit": edit, "amount": amount} | r for r in rows]
            count = min(design.texts, max(16, design.texts // 4))
            unmarked = self._source.answers(count, sampling, None, progress)
            null_pivots = list(self._under_many_keys(unmarked))
            tables["type-1"] += [labels | row for row in self._rejection_rates(null_pivots)]
        return tables

    def _rejection_rates(self, texts: Sequence[Pivots]) -> Iterator[Row]:
        """Yield the share of the texts that each test flags at each level, with its interval."""
        for test in self._design.tests:
            log_p = np.array([test.evidence(pivots).log_p for pivots in texts])
            for level in self._design.levels:
                rate = Rate.of(log_p <= math.log(level))
                row = {"test": test.name, "level": level, "flagged": rate.rate}
                yield row | {"trials": rate.texts, "low": rate.low, "high": rate.high}

    def _under_many_keys(self, answers: list[Completion]) -> Iterator[Pivots]:
        """Yield the pivots of each unmarked answer under each of 64 keys of its own."""
        for number, answer in enumerate(answers):
            ids = self._retokenize(answer.ids)
            for key in range(_KEYS_PER_UNMARKED_TEXT):
                profile = self._source.profile(self._design.watermark, "null", key, number)
                yield read_pivots(loaded(profile), ids)

    def _edit_all(self, answers: list[Completion], edit: str, amount: float) -> Iterator[_Case]:
        """Apply one edit to each answer. Its randomness does not depend on the other edits."""
        rng = np.random.default_rng([self._design.seed, zlib.crc32(f"{edit} {amount}".encode())])
        for answer in answers:
            ids = self._edit(answer, edit, amount, rng)
            truth = edits.true_marks(answer.ids, ids, CONTEXT_WIDTH)
            yield _Case(read_pivots(loaded(answer.profile), ids), truth)

    def _edit(self, answer: Completion, edit: str, amount: float, rng: Generator) -> TokenIds:
        """Edit an answer, and return the ids that the edited text is tokenized to."""
        writer = self._source.writer
        size = len(writer.tokenizer)
        ids = as_token_ids(answer.ids)
        match edit:
            case "translate":
                text = writer.decode(answer.ids)
                settings = {"edit": edit, "by": self._design.translators, "text": text}
                translated = self._source.store.fetch(settings, lambda: self._round_trip(text))
                return as_token_ids(writer.encode(translated))
            case "substitute":
                ids = edits.substitute(ids, amount, vocab_size=size, rng=rng)
            case "insert":
                ids = edits.insert(ids, amount, vocab_size=size, rng=rng)
            case "delete":
                ids = edits.delete(ids, amount, rng=rng)
            case "largest":
                pivots = read_pivots(loaded(answer.profile), ids)
                surprisals = pivots.spread(pivots.scored_surprisals())
                ids = edits.replace_largest(ids, surprisals, int(amount), vocab_size=size, rng=rng)
            case "paste":
                start = rng.integers(max(1, len(self._human_ids) - _HUMAN_TOKENS))
                around = self._human_ids[start : start + _HUMAN_TOKENS]
                ids, _ = edits.paste(ids[: int(amount)], around, rng=rng)
        return self._retokenize(ids.tolist())

    def _retokenize(self, ids: list[int]) -> TokenIds:
        """Decode ids and encode them again, since a verifier gets text and not the ids."""
        return as_token_ids(self._source.writer.encode(self._source.writer.decode(ids)))


def _compare_localizers(texts: Sequence[_Case], levels: Sequence[float]) -> Iterator[Row]:
    """Yield each localizer's metrics when tuned to each token FPR, and its errors untuned."""
    truth = np.concatenate([text.truth[text.pivots.scored] for text in texts])
    by_text = [text.localize() for text in texts]
    for label in by_text[0]:
        scores, marked = map(np.concatenate, zip(*(found[label] for found in by_text), strict=True))
        untuned = token_metrics(marked, truth)
        errors = {"untuned_mfdr": untuned.mfdr, "untuned_missed": untuned.missed}
        for level in levels:
            tuned = best_at_fpr(scores, truth, level)
            row = {"localizer": label, "level": level, "tpr": tuned.tpr, "iou": tuned.iou}
            yield row | {"fpr": tuned.fpr} | errors


def _compare_estimators(texts: Sequence[_Case]) -> Iterator[Row]:
    """Yield each estimator's errors against the true surviving shares."""
    shares = np.array([text.true_share for text in texts])
    for label in texts[0].estimates:
        estimates = np.array([text.estimates[label] for text in texts])
        yield {
            "estimator": label,
            "true_share": float(shares.mean()),
            "mean_error": float(np.abs(estimates - shares).mean()),
            "relative_rmse": relative_rmse(estimates, shares),
        }
