"""A quick look at each of many keys, to choose those worth the full test.

Leaving a key out can only raise the smallest p-value, so the choice needs no correction.
"""

import math
from collections.abc import Sequence

import numpy as np

from spotmark._base.arrays import Floats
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
def promise(surprisals: Floats) -> float:
    """The better of the whole text's excess, and the best stretch's log-likelihood ratio."""
    n, stretch, best = len(surprisals) + 1, 0.0, 0.0
    for surprisal in surprisals:
        stretch = max(stretch + _TILT * surprisal + math.log(1 - _TILT), 0.0)
        best = max(best, stretch)
    excess = max(surprisals.sum() - len(surprisals), 0.0)
    return max(excess**2 / (2 * n), best - math.log(n) + 3)
