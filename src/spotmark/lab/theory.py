"""Tables of what theory says: the pivots' laws, and the sum tests' efficiency and lengths.

Throughout, *delta* says how much choice a model has: no token is more probable than 1 - delta.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spotmark._base.arrays import Floats
from spotmark.lab.study import Table, Tracker
from spotmark.stats.detection.sums import SCORES, SumTest, least_favourable
from spotmark.stats.laws.continuous import GumbelLaw, InverseLaw
from spotmark.stats.simulation import marked_cdf, marked_density
from spotmark.stats.theory import efficiency, score_for, tokens_needed, worst_case_power

_CANDIDATE_DELTAS = 0.001, 0.01, 0.03, 0.1, 0.2, 0.3, 0.5, 0.7
_QUANTILES = 40


def pivot_laws(deltas: Sequence[float]) -> Table:
    """Return the marked pivot's law and the optimal score, by watermark, delta and pivot.

    For Gumbel-max the law is the least favourable one, and for inverse transform the paper's limit.
    At delta = 0, a marked pivot has the null law.
    """
    pivots = np.arange(1, 200) / 200
    table = []
    for watermark, score, law in (
        ("gumbel", "optimal", GumbelLaw()),
        ("inverse", "optimal-inverse", InverseLaw()),
    ):
        for delta in 0.0, *deltas:
            token_law: dict[str, Any] = {"probabilities": [1, 0]}
            scores = np.zeros_like(pivots)
            if delta:
                token_law = {"delta": delta}
                if watermark == "gumbel":
                    token_law = {"probabilities": least_favourable(delta)}
                scores = SumTest(score, delta=delta).scores(law.surprisals(pivots))
            columns = {
                "pivot": pivots,
                "cdf": marked_cdf(pivots, watermark=watermark, **token_law),
                "density": marked_density(pivots, watermark=watermark, **token_law),
                "optimal_score": scores,
            }
            for i in range(len(pivots)):
                values = {name: float(array[i]) for name, array in columns.items()}
                table.append({"watermark": watermark, "delta": delta} | values)
    return table


def efficiency_curves(steps: int, progress: Tracker) -> Table:
    """Return each score's efficiency, a row a delta, at `steps` equal steps and a few near 0."""
    deltas = np.union1d(np.arange(1, steps) / steps, [0.001, 0.002, 0.005, 0.01, 0.02]).tolist()
    return [
        {"delta": delta} | {score: efficiency(score, delta) for score in SCORES}
        for delta in progress(deltas, "Integrating")
    ]


def crossing_point() -> float:
    """Return the delta, to seven decimals, above which the score log is more efficient than sum."""

    def log_is_better(ten_millionths: int) -> bool:
        """Return whether log is the more efficient at this delta."""
        return efficiency("log", ten_millionths / 1e7) > efficiency("sum", ten_millionths / 1e7)

    return bisect_left(range(3_000_000), True, lo=1_000_000, key=log_is_better) / 1e7


def published_tests(delta: float) -> list[SumTest]:
    """Return a test for each published score. The optimal ones are those for this delta."""
    return [score_for(score, delta) for score in SCORES]


@dataclass(frozen=True)
class Planner:
    """Finds how many scored tokens the sum tests need to reach one goal in the worst case."""

    deltas: Floats  # Each position draws its delta from these.
    alpha: float
    power: float
    share: float  # Of the marks, the share that survives editing.

    def lengths(self, tests: Sequence[SumTest], progress: Tracker) -> Table:
        """Return the length that each test needs, which is None if no length is enough."""
        return [
            {"watermark": test.watermark, "test": test.name, "tokens": self._tokens_needed(test)}
            for test in progress(tests, "Planning")
        ]

    def power_curves(self, tests: Sequence[SumTest], lengths: Table) -> Table:
        """Return each test's power, from a twentieth of the length that it needs to twice that."""
        table = []
        for test, row in zip(tests, lengths, strict=True):
            if row["tokens"]:
                grid = np.ceil(row["tokens"] * np.geomspace(0.05, 2, 16)).astype(int)
                for n in np.unique(grid).tolist():
                    power = worst_case_power(test, self.deltas, n, self.alpha, self.share)
                    table.append({"test": test.name, "n": n, "power": power})
        return table

    def compare_deltas(self, largest_probabilities: Floats, progress: Tracker) -> Table:
        """Return a row for each of some deltas that a model's optimal score might be given.

        It has the share of the model's positions that reach it, and the tokens its score needs.
        """
        return [
            {
                "delta": delta,
                "positions": float(np.mean(largest_probabilities <= 1 - delta)),
                "tokens": self._tokens_needed(SumTest("optimal", delta=delta)),
            }
            for delta in progress(_CANDIDATE_DELTAS, "Comparing deltas")
        ]

    def _tokens_needed(self, test: SumTest) -> int | None:
        """Return the length at which a test reaches the goal, or None if it does at none."""
        return tokens_needed(
            test, self.deltas, alpha=self.alpha, power=self.power, share=self.share
        )


def typical_deltas(largest_probabilities: Floats) -> Floats:
    """Summarize a model's deltas by 40 equally likely ones, each the least of its group.

    Taking the least keeps a plan on the safe side.
    """
    deltas = np.quantile(1 - largest_probabilities, np.arange(_QUANTILES) / _QUANTILES)
    return np.asarray(np.clip(deltas, 1e-6, 0.999))


def suggest_delta(comparison: Table) -> float:
    """Return the delta that needs the fewest tokens. Of equals, the smallest bears edits best."""
    return float(min(comparison, key=lambda row: row["tokens"] or math.inf)["delta"])
