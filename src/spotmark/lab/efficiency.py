"""The efficiency of each published score, against delta."""

from bisect import bisect_left

import numpy as np

from spotmark.lab.study import Table, Tracker, silently
from spotmark.stats.detection.sums import SCORES
from spotmark.stats.theory import efficiency


def efficiency_curves(steps: int, progress: Tracker = silently) -> Table:
    """One row a delta, at `steps` equal steps and then ever closer to 0."""
    deltas = np.union1d(np.arange(1, steps) / steps, [0.001, 0.002, 0.005, 0.01, 0.02]).tolist()
    return [
        {"delta": delta} | {score: efficiency(score, delta) for score in SCORES}
        for delta in progress(deltas, "Integrating")
    ]


def crossing_point() -> float:
    """The delta, to seven decimals, above which log is more efficient than ars."""

    def log_is_better(ten_millionths: int) -> bool:
        return efficiency("log", ten_millionths / 1e7) > efficiency("ars", ten_millionths / 1e7)

    return bisect_left(range(3_000_000), True, lo=1_000_000, key=log_is_better) / 1e7
