"""Passages: how much of a paste they find, and how much of a person's text they take in."""

import math
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import product

import numpy as np
from mixtures import BLOCKS, Mixture, dialogue, joined, run_together, with_block
from trials import PROFILE, TEMPERATURES, VOCABULARY, Answer, Data, Trial, print_table

import spotmark
from spotmark import lab, stats
from spotmark._base.arrays import runs_of
from spotmark.stats.localization.windows import best_window

METHODS = "Default", "WISER", "WinMax"


@cache
def _winmax_threshold(length: int) -> float:
    """For as many false alarms as the default allows, which is 1 in 1,000."""
    rng = np.random.default_rng(0)
    log_tails = [best_window(rng.exponential(size=length))[0] for _ in range(10_000)]
    return math.exp(np.quantile(log_tails, 0.001))


def shown(result: spotmark.Result) -> np.ndarray:
    """A row of tokens for each of METHODS. The peers' windows include their unscored tokens."""
    masks, places = np.zeros((3, result.n_tokens), dtype=bool), result.tokens.scored.nonzero()[0]
    for passage in result.passages:
        masks[0, passage.token_start : passage.token_end] = True
    uniforms = -np.expm1(-result.tokens.surprisal[places])
    # The threshold is about inversely proportional to the length.
    nearest = min(2 ** round(math.log2(len(places))), 2048)
    threshold = _winmax_threshold(nearest) * nearest / len(places)
    peers = stats.wiser(uniforms), stats.winmax(uniforms, threshold=threshold)
    for mask, marks in zip(masks[1:], peers, strict=True):
        for start, end in runs_of(marks.marked):
            mask[places[start] : places[end - 1] + 1] = True
    return masks


def compare(trials: Iterable[Trial]) -> list[object]:
    """A document that is not found has an IoU of 0."""
    verifier, rows, runaways = spotmark.Verifier(PROFILE), [], 0
    for trial in trials:
        masks = shown(result := verifier.check(token_ids=trial.ids))
        ious = [lab.token_metrics(mask, trial.truth).iou for mask in masks]
        rows.append([result.verdict == "watermarked", *ious])
        runaways += (masks[0] & ~trial.truth).sum() > 100
    return [*np.mean(rows, axis=0), f"{runaways} of {len(rows):,}"]


def on_pastes(data: Data) -> None:
    rng = np.random.default_rng(0)

    def substituted(trial: Trial) -> Trial:
        ids = trial.ids.copy()
        ids[trial.truth] = lab.substitute(ids[trial.truth], 0.1, vocab_size=VOCABULARY, rng=rng)
        return Trial(PROFILE, ids, trial.truth)

    def several(temperature: str, count: int, length: int, gap: int) -> Iterator[Trial]:
        """From different texts, with 250 tokens of news before them and after."""
        for _ in range(300):
            sizes = [250, *([length, gap] * count)[:-1], 250]
            ids = data.news[rng.integers(len(data.news) - sum(sizes)) :][: sum(sizes)].copy()
            truth = np.repeat(np.arange(len(sizes)) % 2 == 1, sizes)
            texts = rng.choice(data.gpt2[temperature], count, replace=False)
            ids[truth] = np.ravel([t[rng.integers(len(t) - length + 1) :][:length] for t in texts])
            yield Trial(PROFILE, ids, truth)

    def rows() -> Iterator[list[object]]:
        for t in TEMPERATURES:
            trials = list(data.pastes(t, 150, 1000, repeats=20))
            yield [t, "150 in 1,000", *compare(trials)]
            yield [t, "the same, 10% substituted", *compare(map(substituted, trials))]
        for t in TEMPERATURES[:2]:
            yield [t, "50 in 2,000", *compare(data.pastes(t, 50, 2000, repeats=125))]
            yield [t, "6 × 60, with gaps of 30", *compare(several(t, 6, 60, 30))]
            yield [t, "3 × 150, with gaps of 200", *compare(several(t, 3, 150, 200))]
            yield [t, "150 in 100,000", *compare(data.pastes(t, 150, 100_000, repeats=1))]

    columns = "T | Marked tokens in news | Found | IoU: default | WISER | WinMax | Runs away"
    print_table(columns, rows())


def _characters(answer: Answer, mixture: Mixture) -> np.ndarray:
    result = answer.verifier.check(mixture.text)
    return shown(result).repeat(result.tokens.end - result.tokens.start, axis=1)


def _pooled(documents: Iterable[tuple[Answer, Mixture]]) -> list[np.ndarray]:
    """For each method, the shares in passages: of a person's characters, their parts, a model's."""
    persons, models = [], []
    for answer, mixture in documents:
        masks = _characters(answer, mixture)
        persons += [masks[:, start:end] for start, end in mixture.persons]
        models += [masks[:, start:end] for start, end in mixture.models]
    turns = np.mean([part.mean(axis=1) > 0.5 for part in persons], axis=0)
    return [np.hstack(persons).mean(axis=1), turns, np.hstack(models).mean(axis=1)]


def on_dialogues(data: Data) -> None:
    rng = np.random.default_rng(0)
    essays = [answer for answer in data.chat_answers if answer.kind == "essay"]

    def in_news(answer: Answer) -> Mixture:
        before, after = (data.texts[i][:2000] for i in rng.choice(len(data.texts), 2, False))
        return joined([(False, before), (True, answer.text), (False, after)])

    def rows() -> Iterator[list[object]]:
        for name, answers in ("135M", data.engine_texts), ("1.7B", essays):
            for kind, mix in {
                "dialogue": lambda answer: dialogue(answer.text, data.texts, rng),
                "in news": in_news,
                "on one line": lambda answer: run_together(answer.text, data.texts, rng),
            }.items():
                shares = _pooled((answer, mix(answer)) for answer in answers * 40)
                for method, row in zip(METHODS, np.transpose(shares), strict=True):
                    yield [f"{name}, {kind}", method, *row]

    print_table(
        "Document | Method | A person's characters in passages | Their parts over half in one | "
        "The model's characters",
        rows(),
    )


def on_blocks(data: Data) -> None:
    rng, answers = np.random.default_rng(0), data.engine_texts + data.chat_answers

    def row(name: str) -> list[object]:
        own, taken = [answer for answer in answers if answer.source == name], []
        for kind, place, _ in product(BLOCKS, ("before", "after", "between"), range(60)):
            first, second = (own[i] for i in rng.choice(len(own), 2, replace=False))
            mixture = with_block(first.text, second.text, kind, place, rng)
            [(start, end)] = mixture.persons
            taken.append(_characters(first, mixture)[:, start:end].mean(axis=1) > 0.25)
        return [name, *np.mean(taken, axis=0)]

    sources = dict.fromkeys(answer.source for answer in answers)
    print_table("Answers of | " + " | ".join(METHODS), map(row, sources))


def on_whole_answers(data: Data) -> None:
    def row(name: str, answers: list[Answer]) -> list[object]:
        results = [answer.verifier.check(answer.text) for answer in answers]
        found = [result for result in results if result.verdict == "watermarked"]
        reaches = np.mean([result.fraction.high >= 0.95 for result in results])
        placed = np.mean([shown(result)[0].mean() for result in found])
        return [name, len(found) / len(results), placed, reaches]

    print_table(
        "Unedited answers | Found | Tokens in passages, if found | The interval reaches 0.95",
        [row("135M", data.engine_texts), row("1.7B", data.chat_answers)],
    )
