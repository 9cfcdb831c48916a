"""Passages of marked text pasted into news."""

from collections.abc import Iterator

import numpy as np
from trials import PROFILE, TEMPERATURES, VOCABULARY, Data, Trial, print_table

import spotmark
from spotmark import lab
from spotmark._base.arrays import runs_of


def shown(result: spotmark.Result) -> np.ndarray:
    mask = np.zeros(result.n_tokens, dtype=bool)
    for passage in result.passages:
        mask[passage.token_start : passage.token_end] = True
    return mask


def compare(trials: list[Trial]) -> list[float]:
    """A document that is not found has an IoU of 0."""
    verifiers = [
        spotmark.Verifier(PROFILE),
        spotmark.Verifier(PROFILE, localizer="spot", fraction="optimal"),
        spotmark.Verifier(PROFILE, localizer="aol"),
    ]
    rows = []
    for trial in trials:
        result, spot, aol = (verifier.check(token_ids=trial.ids) for verifier in verifiers)
        found, pastes = result.verdict == "watermarked", runs_of(trial.truth)
        masks = shown(result), spot.tokens.marked, aol.tokens.marked, np.full(len(trial.ids), found)
        touches = np.array(
            [[p.token_start < b and a < p.token_end for a, b in pastes] for p in result.passages]
        ).reshape(-1, len(pastes))
        one_each = (touches.sum(axis=0) == 1).all() and (touches.sum(axis=1) == 1).all()
        ious = [lab.token_metrics(mask, trial.truth).iou for mask in masks]
        rows.append([found, *ious, one_each, not touches.any(axis=1).all()])
    means = np.mean(rows, axis=0)
    return [*means[:-1], means[-1] / means[0]]


def on_pastes(data: Data) -> None:
    rng = np.random.default_rng(0)

    def substituted(trial: Trial) -> Trial:
        ids = trial.ids.copy()
        ids[trial.truth] = lab.substitute(ids[trial.truth], 0.1, vocab_size=VOCABULARY, rng=rng)
        return Trial(PROFILE, ids, trial.truth)

    def in_threes(temperature: str) -> Iterator[Trial]:
        """From three different texts, each with at least 100 tokens of news on either side."""
        parts = list(data.pastes(temperature, 150, 200, repeats=9))
        for three in zip(*(parts[i * len(parts) // 3 :] for i in range(3)), strict=False):
            gaps = [data.news[rng.integers(len(data.news) - 100) :][:100] for _ in three]
            ids = [np.append(part.ids, gap) for part, gap in zip(three, gaps, strict=True)]
            truths = [np.pad(part.truth, (0, 100)) for part in three]
            yield Trial(PROFILE, np.concatenate(ids), np.concatenate(truths))

    def rows() -> Iterator[list[object]]:
        for t in TEMPERATURES:
            trials = list(data.pastes(t, 150, 1000, repeats=20))
            yield [t, "150 in 1,000", *compare(trials)]
            yield [t, "the same, 10% substituted", *compare(list(map(substituted, trials)))]
        for t in TEMPERATURES[:2]:
            yield [t, "3 × 150 in 900", *compare(list(in_threes(t)))]
            yield [t, "150 in 100,000", *compare(list(data.pastes(t, 150, 100_000, repeats=1)))]

    print_table(
        "T | Marked tokens in news | Found | Passage IoU | SPOT's marks | AOL's marks | "
        "Mark everything | One passage a paste | A wholly human passage",
        rows(),
    )
