"""How many tokens it takes: at a given delta, or at the deltas of a real model."""

import math
from collections.abc import Sequence

import numpy as np

from spotmark._base.arrays import Floats
from spotmark.lab.study import Table, Tracker, silently
from spotmark.stats.detection.sums import SCORES, SumTest
from spotmark.stats.theory import score_for, tokens_needed, worst_case_power

CANDIDATE_DELTAS = 0.001, 0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 0.7
_QUANTILES = 40


def published_tests(delta: float) -> list[SumTest]:
    return [score_for(score, delta) for score in SCORES]


def plan_lengths(
    tests: Sequence[SumTest],
    deltas: Floats,
    *,
    alpha: float,
    power: float,
    share: float,
    progress: Tracker = silently,
) -> Table:
    return [
        {
            "watermark": test.watermark,
            "test": test.name,
            "tokens": tokens_needed(test, deltas, alpha=alpha, power=power, share=share),
        }
        for test in progress(tests, "Planning")
    ]


def power_curves(
    tests: Sequence[SumTest], deltas: Floats, lengths: Table, *, alpha: float, share: float
) -> Table:
    """Each test's power, from well below the length that it needs to a little above."""
    return [
        {"test": test.name, "n": n, "power": worst_case_power(test, deltas, n, alpha, share)}
        for test, row in zip(tests, lengths, strict=True)
        if row["tokens"]
        for n in np.unique(np.ceil(row["tokens"] * np.geomspace(0.05, 2, 16)).astype(int)).tolist()
    ]


def typical_deltas(largest_probabilities: Floats) -> Floats:
    """A few deltas that stand for all. Each is the least of its group, to stay on the safe side."""
    deltas = np.quantile(1 - largest_probabilities, np.arange(_QUANTILES) / _QUANTILES)
    return np.asarray(np.clip(deltas, 1e-6, 0.999))


def compare_deltas(
    largest_probabilities: Floats,
    *,
    alpha: float,
    power: float,
    share: float,
    progress: Tracker = silently,
) -> Table:
    """For each candidate: how many positions reach it, and what its optimal score needs."""
    deltas = typical_deltas(largest_probabilities)
    return [
        {
            "delta": delta,
            "positions": float(np.mean(largest_probabilities <= 1 - delta)),
            "tokens": tokens_needed(
                SumTest("optimal", delta=delta), deltas, alpha=alpha, power=power, share=share
            ),
        }
        for delta in progress(CANDIDATE_DELTAS, "Comparing deltas")
    ]


def suggest_delta(comparison: Table) -> float:
    """The delta that needs the fewest tokens; of equals the smallest, which bears edits best."""
    return float(min(comparison, key=lambda row: row["tokens"] or math.inf)["delta"])
