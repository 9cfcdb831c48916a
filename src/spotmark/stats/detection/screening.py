"""A quick look at each of many keys, to choose those worth the full test.

Leaving a key out can only raise the smallest p-value, so the choice needs no correction.
"""

import math
from collections.abc import Sequence

import numpy as np

from spotmark._base.arrays import Floats, Mask
from spotmark._base.kernels import kernel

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
