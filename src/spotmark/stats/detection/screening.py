"""A quick look at each of many keys or texts, to choose those worth the full test.

Leaving a test out can only raise the smallest p-value, so the choice needs no correction.
"""

import math
from collections.abc import Sequence

import numpy as np

from spotmark._base.arrays import Floats, Indices, Mask, Scores
from spotmark._base.kernels import kernel
from spotmark.stats.laws.tabulated import EVEN_SCORE, STEPS_A_NAT

ALWAYS_TESTED = 8
_TILT = 0.4  # Marked surprisals are taken to have a mean of 1 / (1 - 0.4).
_PROMISING = 3.0


def worth_testing(promises: Sequence[float]) -> list[int]:
    """All that are promising, and the best eight of the rest."""
    ranked = np.argsort(np.negative(promises), kind="stable")
    count = np.count_nonzero(np.greater(promises, _PROMISING)) + ALWAYS_TESTED
    return sorted(ranked[:count].tolist())


@kernel
def promise(surprisals: Floats, scored: Mask) -> float:
    """The better of the whole text's excess, and the best stretch's log-likelihood ratio."""
    n, stretch, best, excess = 1, 0.0, 0.0, 0.0
    for t in range(len(scored)):
        if scored[t]:
            stretch = max(stretch + (_TILT * surprisals[t] + math.log(1 - _TILT)), 0.0)
            n, best, excess = n + 1, max(best, stretch), excess + (surprisals[t] - 1)
    return max(max(excess, 0.0) ** 2 / (2 * n), best - math.log(n) + 3)


@kernel
def best_stretches(scores: Scores, scored: Mask, bounds: Indices) -> Floats:
    """For texts joined end to end, the highest log ratio that a stretch of each has."""
    best = np.empty(len(bounds) - 1)
    for text in range(len(best)):
        stretch = peak = 0.0
        for t in range(bounds[text], bounds[text + 1]):
            stretch = max(stretch + (scores[t] - EVEN_SCORE) * scored[t], 0.0)
            peak = max(peak, stretch)
        best[text] = peak / STEPS_A_NAT
    return best
