"""When a watermark can be found at all, and how many tokens a sum test needs to find it."""

import math
from bisect import bisect_left, bisect_right
from typing import Literal

import numpy as np

from spotmark._base.arrays import Floats
from spotmark._base.checks import require_between
from spotmark.errors import ConfigError
from spotmark.stats.detection.sums import SumTest
from spotmark.stats.laws.lattice_sums import log_lattice_cdf
from spotmark.stats.laws.worst_case import LARGEST_DELTA
from spotmark.stats.theory.rates import score_for, worst_marked_cdf

MOST_TOKENS = 2**22


def phase_region(
    p: float, q: float, alpha: float
) -> Literal["undetectable", "detectable", "discoverable"]:
    """Say what any method can achieve as the length n grows, by Blanchet et al., arXiv 2608.14906.

    Detecting the watermark needs p + q < 1 and 2p + q < 1 + alpha. Discovery, which is finding some
    marked position with few false ones, needs p + q < 1 and p < alpha. These are limits, and say
    nothing certain of a text of fixed length.

    Args:
        p: The exponent of survival: a share n**-p of the marks survives.
        q: The exponent of predictability: the likeliest token has probability 1 - n**-q.
        alpha: The exponent of the vocabulary, whose tail has about n**alpha tokens. It is not a
            significance level.

    Returns:
        "discoverable" if both are possible, "detectable" if only detection is, and otherwise
        "undetectable". A point on a boundary belongs to the harder region.

    Raises:
        ConfigError: An exponent is not a number of 0 or more.

    Example:
        >>> [phase_region(p, 0.4, 0.25) for p in (0.2, 0.3, 0.5)]
        ['discoverable', 'detectable', 'undetectable']
    """
    for name, value in ("p", p), ("q", q), ("alpha", alpha):
        require_between(name, value, 0, math.inf, ends=True)
    # Rounding must not move a point on a boundary, such as 2 * 0.35 + 0.55 = 1.25, inside it.
    if round(p + q, 12) >= 1 or round(2 * p + q - alpha, 12) >= 1:
        return "undetectable"
    return "discoverable" if p < alpha else "detectable"


def tokens_needed(
    test: str | SumTest,
    delta: float | Floats,
    *,
    alpha: float = 0.001,
    power: float = 0.95,
    share: float = 1.0,
) -> int | None:
    """Return how many scored tokens a sum test needs to reach a power in the worst case.

    Each position is marked with probability `share`, by the watermark that the test's score was
    designed for, under the law `least_favourable(delta)`. For inverse transform, the law is the
    paper's limit of one dominant token among tiny ones. The power comes from the laws of the sum
    on a fine lattice, with no normal approximation.

    Args:
        test: A `SumTest`, or the name of one. A bare "optimal" or "optimal-inverse" means the
            score for the median delta.
        delta: How much choice the model has: no token is more probable than 1 - delta. With an
            array, each position draws its delta from it.
        alpha: The test's significance level.
        power: The chance with which the test must find the mark.
        share: The share of the positions that are marked.

    Returns:
        The number of tokens, or None if 2**22 (about four million) are not enough.

    Raises:
        ConfigError: `test` is not a sum test, or a number is out of range.

    Example:
        >>> tokens_needed("optimal", 0.5, alpha=0.01, power=0.9)
        30
    """
    require_between("alpha", alpha, 0, 1)
    require_between("power", power, 0, 1)
    require_between("share", share, 0, 1, ends=True)
    deltas = np.array([require_between("delta", d, 0, LARGEST_DELTA) for d in np.ravel(delta)])
    sum_test = score_for(test, float(np.median(deltas))) if isinstance(test, str) else test
    if not isinstance(sum_test, SumTest):
        raise ConfigError("Lengths can be planned for a sum score, given by name or as a SumTest.")

    def power_at(n: int) -> float:
        return worst_case_power(sum_test, deltas, n, alpha, share)

    # Find a length that is enough, and then bisect between it and the last one that was not.
    n = 1
    while power_at(n) < power:
        if n >= MOST_TOKENS:
            return None
        n *= 4
    return bisect_left(range(n), power, lo=n // 4 + 1, key=power_at)


def worst_case_power(test: SumTest, deltas: Floats, n: int, alpha: float, share: float) -> float:
    """Return the chance that a sum test gives p <= alpha on n positions.

    The positions are marked as `tokens_needed` describes. The test rejects when the sum of their
    deficits is small, a deficit being how far a score falls short of its best, in lattice steps.
    """
    p_value_edges = test.lattice.cell_edges(test.lattice.step_for(n))
    null_masses = np.diff(p_value_edges)
    cdfs = [worst_marked_cdf(test.watermark, delta, 1 - p_value_edges) for delta in deltas]
    marked_masses = -np.diff(np.mean(cdfs, axis=0))
    mixed_masses = null_masses + share * (marked_masses - null_masses)

    null_mean = n * (null_masses @ np.arange(len(null_masses)))
    totals = range(int(2 * null_mean) + len(null_masses))
    n_rejected = bisect_right(
        totals, math.log(alpha), key=lambda total: log_lattice_cdf(null_masses, n, total)
    )
    return math.exp(log_lattice_cdf(mixed_masses, n, n_rejected - 1))
