"""What can be found at all, and how much text it takes."""

import math
from bisect import bisect_left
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
    """What is possible as n grows, by Blanchet et al., arXiv 2608.14906.

    A share n**-p of the marks survives, the likeliest token has probability 1 - n**-q, and the
    vocabulary's tail grows like n**alpha. Detection needs p + q < 1 and 2p + q < 1 + alpha. Finding
    some marked position, with few false ones, needs p + q < 1 and p < alpha.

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
    """How many scored tokens `test` needs in the worst case, or None if over four million.

    Each position is marked with probability `share`, under the least favourable law for `delta`,
    in the watermark that the test's score was designed for. With an array, each position draws
    its delta from it. An optimal score given by name is the one for the median delta. For
    inverse transform, the law is the paper's limit of one dominant token among tiny ones.

    >>> tokens_needed("optimal", 0.5, alpha=0.01, power=0.9)
    30
    """
    require_between("alpha", alpha, 0, 1)
    require_between("power", power, 0, 1)
    require_between("share", share, 0, 1, ends=True)
    deltas = np.array(
        [require_between("delta", each, 0, LARGEST_DELTA) for each in np.ravel(delta)]
    )
    chosen = score_for(test, float(np.median(deltas))) if isinstance(test, str) else test
    if not isinstance(chosen, SumTest):
        raise ConfigError("Lengths can be planned for a sum score, given by name or as a SumTest.")

    def is_enough(n: int) -> bool:
        return worst_case_power(chosen, deltas, n, alpha, share) >= power

    n = 1
    while not is_enough(n):
        if n >= MOST_TOKENS:
            return None
        n *= 4
    return bisect_left(range(n), True, lo=n // 4 + 1, key=is_enough) if n > 1 else 1


def worst_case_power(test: SumTest, deltas: Floats, n: int, alpha: float, share: float) -> float:
    """The chance that n such positions give p <= alpha."""
    edges = test.lattice.cell_edges(test.lattice.step_for(n))
    null = np.diff(edges)
    cdf = np.mean([worst_marked_cdf(test.watermark, each, 1 - edges) for each in deltas], axis=0)
    accepted = bisect_left(
        range(int(n * (null @ np.arange(len(null))) * 2) + len(null)),
        True,
        key=lambda total: log_lattice_cdf(null, n, total) > math.log(alpha),
    )
    return math.exp(log_lattice_cdf(null + share * (-np.diff(cdf) - null), n, accepted - 1))
