"""AOL, adaptive online smoothing.

The source is Zhao, Liao, Wang and Li, "Efficiently Identifying Watermarked Segments in Mixed-Source
Texts", arXiv 2410.03600.
"""

import math
from dataclasses import dataclass

import numpy as np

from spotmark._base.arrays import Floats
from spotmark._base.kernels import kernel
from spotmark.errors import require_between, require_whole
from spotmark.stats.localization.base import Marks
from spotmark.stats.options import name_property
from spotmark.stats.pivots import Pivots

_NO_FORECAST = -1.0  # No surprisal is negative.
_MAX_LEVELS = 64


@dataclass(frozen=True, kw_only=True)
class Aol:
    """A localizer that smooths the positions' surprisals, and marks those above a threshold.

    A pass forecasts each surprisal from the earlier ones, as a weighted mean of *experts*. An
    expert is a dyadic interval [i * 2**k, (i + 1) * 2**k - 1] within 1..n, for i >= 1, and predicts
    the mean of what it has seen. After each position, its weight is multiplied by
    exp(-error**2 / 2). The forecasts of forward and backward passes are averaged over circular
    shifts of the text.

    No error rate is controlled. A text too short for any expert, which by default is one of under
    63 scored positions, gets no marks.

    Args:
        threshold: The smoothed surprisal above which a position is marked. Its null mean is 1.
        shifts: About how many shifts are used. Passes start every n // shifts positions.
        min_level: The smallest k. The shortest expert covers 2**min_level positions.

    Raises:
        ConfigError: A parameter is out of range.

    Example:
        >>> Aol(threshold=1.5, shifts=10).name
        'aol:threshold=1.5,shifts=10'
    """

    threshold: float = 1.3
    shifts: int = 30
    min_level: int = 5

    def __post_init__(self) -> None:
        require_between("threshold", self.threshold, 0, 40)
        require_whole("shifts", self.shifts, 1, 1000)
        require_whole("min_level", self.min_level, 0, 30)

    name = name_property("aol")

    def localize(self, pivots: Pivots, *, fdr: float, fraction: float) -> Marks:
        """Mark positions by their smoothed surprisal. `fdr` and `fraction` are not used."""
        score = pivots.spread(_smooth(pivots.scored_surprisals(), self.shifts, self.min_level))
        return Marks(score=score, marked=score > self.threshold)


@kernel
def _smooth(values: Floats, shifts: int, min_level: int) -> Floats:
    """Return each position's mean forecast over all the passes, or 0 if none has one for it."""
    n = len(values)
    totals, counts = np.zeros(n), np.zeros(n)
    for shift in range(0, n, max(1, n // shifts)):
        forward = np.concatenate((np.arange(shift, n), np.arange(shift)))
        for order in (forward, forward[::-1].copy()):
            for t, forecast in enumerate(_forecasts(values[order], min_level)):
                if forecast != _NO_FORECAST:
                    totals[order[t]] += forecast
                    counts[order[t]] += 1
    return np.asarray(totals / np.maximum(counts, 1))


@kernel
def _forecasts(values: Floats, min_level: int) -> Floats:
    """Return one pass's forecast of each value, or `_NO_FORECAST` where no expert covers it.

    Positions t count from 1, as in the paper. At each level, one expert at most covers t, so the
    experts' state is kept by level. All start with the same weight, whose size therefore cancels.
    """
    forecasts = np.full(len(values), _NO_FORECAST)
    weights, means, losses = np.zeros(_MAX_LEVELS), np.zeros(_MAX_LEVELS), np.zeros(_MAX_LEVELS)
    for t in range(2, len(values) + 1):
        # The interval around t is an expert if it starts after 0 and ends within the text. If it
        # is one, so are the shorter ones around t.
        end_level = min_level
        while 1 << end_level <= t and t | ((1 << end_level) - 1) <= len(values):
            end_level += 1
        if end_level == min_level:
            continue
        old_total = new_total = weighted_sum = 0.0
        least_loss = np.inf
        for level in range(min_level, end_level):
            age = t & ((1 << level) - 1)
            if age == 0:  # A new expert starts from the value before it.
                weights[level] = 1.0
                means[level] = values[t - 2]
            old_total += weights[level]
            weighted_sum += weights[level] * means[level]
            error = values[t - 1] - means[level]
            means[level] += error / (age + 1)
            losses[level] = error * error / 2
            least_loss = min(least_loss, losses[level])
        forecasts[t - 1] = weighted_sum / old_total
        # Shift weight to the better experts, and keep its total.
        for level in range(min_level, end_level):
            weights[level] = max(weights[level] * math.exp(least_loss - losses[level]), 1e-300)
            new_total += weights[level]
        for level in range(min_level, end_level):
            weights[level] *= old_total / new_total
    return forecasts
