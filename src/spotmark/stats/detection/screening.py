"""A quick look at each of many keys or texts, to choose those worth the full test.

Leaving a test out can only raise the smallest p-value, so the choice needs no correction.
"""

import math
from collections.abc import Sequence

import numpy as np

from spotmark._base.arrays import Floats, Indices, Mask, Scores
from spotmark._base.kernels import kernel
from spotmark.stats.laws.base import EVEN_SCORE, STEPS_A_NAT

ALWAYS_TESTED = 8
_TILT = 0.4  # Marked surprisals are taken to have a mean of 1 / (1 - 0.4).
_HIGH_SCORE = 3.0


def worth_testing(scores: Sequence[float]) -> list[int]:
    """Return the indices of all the high screening scores, and of the best eight of the rest."""
    ranked = np.argsort(np.negative(scores), kind="stable")
    count = np.count_nonzero(np.greater(scores, _HIGH_SCORE)) + ALWAYS_TESTED
    return sorted(ranked[:count].tolist())


@kernel
def screening_score(surprisals: Floats, scored: Mask) -> float:
    """Return a rough guess at -ln p: the higher of one for the whole text and one for a stretch.

    The first is z**2 / 2 for the sum of the n surprisals. The second is the best stretch's
    log-likelihood ratio, less ln(n) for the search, plus 3.
    """
    n = 1
    stretch = best = excess = 0.0
    for t in range(len(scored)):
        if scored[t]:
            stretch = max(stretch + (_TILT * surprisals[t] + math.log(1 - _TILT)), 0.0)
            best = max(best, stretch)
            excess += surprisals[t] - 1
            n += 1
    return max(max(excess, 0.0) ** 2 / (2 * n), best - math.log(n) + 3)


@kernel
def best_stretches(scores: Scores, scored: Mask, bounds: Indices) -> Floats:
    """Return, for each text between `bounds`, the highest log ratio of any stretch of it."""
    best = np.empty(len(bounds) - 1)
    for text in range(len(best)):
        stretch = peak = 0.0
        for t in range(bounds[text], bounds[text + 1]):
            stretch = max(stretch + (scores[t] - EVEN_SCORE) * scored[t], 0.0)
            peak = max(peak, stretch)
        best[text] = peak / STEPS_A_NAT
    return best
