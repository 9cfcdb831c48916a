"""The hardest next-token law to detect, among those with no probability above 1 - delta."""

import math

import numpy as np

from spotmark._base.arrays import Floats
from spotmark._base.checks import require_between

LARGEST_DELTA = 0.99999


def least_favourable(delta: float) -> Floats:
    """As many tokens of probability 1 - delta as fit, and one more with what is left.

    >>> least_favourable(0.7).round(12).tolist(), least_favourable(0.5).tolist()
    ([0.3, 0.3, 0.3, 0.1], [0.5, 0.5])
    """
    largest = 1 - require_between("delta", delta, 0, LARGEST_DELTA)
    count = math.floor((1 + 1e-12) / largest)
    rest = 1 - count * largest
    return np.array([largest] * count + [rest] * (rest > 1e-12))


def distinct_probabilities(delta: float) -> tuple[Floats, Floats]:
    """That law's one or two distinct probabilities, and the chance of a token that has each."""
    probabilities, counts = np.unique(least_favourable(delta), return_counts=True)
    return probabilities, probabilities * counts
