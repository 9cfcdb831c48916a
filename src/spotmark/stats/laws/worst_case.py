"""The hardest next-token law to detect, among those with no probability above 1 - delta."""

import math

import numpy as np

from spotmark._base.arrays import Floats
from spotmark._base.checks import require_between

LARGEST_DELTA = 0.99999


def least_favourable(delta: float) -> Floats:
    """Return the next-token law under which a Gumbel-max watermark is hardest to detect.

    Among the laws with no probability above 1 - delta, it is the worst for every sum test whose
    score rises with the pivot (Li et al., arXiv 2404.01245).

    Args:
        delta: How much choice the model has, above 0 and below 0.99999.

    Returns:
        The tokens' probabilities: 1 - delta as many times as fit, and then any remainder.

    Raises:
        ConfigError: `delta` is out of range.

    Example:
        >>> least_favourable(0.7).round(12).tolist(), least_favourable(0.5).tolist()
        ([0.3, 0.3, 0.3, 0.1], [0.5, 0.5])
    """
    largest = 1 - require_between("delta", delta, 0, LARGEST_DELTA)
    # The tolerances keep rounding from dropping a token, or from adding one of no probability.
    probabilities = np.full(math.floor((1 + 1e-12) / largest), largest)
    remainder = 1 - len(probabilities) * largest
    return np.append(probabilities, remainder) if remainder > 1e-12 else probabilities


def distinct_probabilities(delta: float) -> tuple[Floats, Floats]:
    """Return the distinct values in `least_favourable(delta)`, and the total mass of each."""
    probabilities, counts = np.unique(least_favourable(delta), return_counts=True)
    return probabilities, probabilities * counts
