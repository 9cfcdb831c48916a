"""SPOT: Blanchet, Cai, Li, Liu, Long and Su, arXiv 2608.14906."""

import math
from dataclasses import dataclass

import numpy as np

from spotmark.arrays import Floats
from spotmark.stats.localization.base import Marks
from spotmark.stats.pivots import Pivots

_EXPONENTS = np.linspace(0.05, 0.95, 100)


@dataclass(frozen=True)
class Spot:
    """Mark the positions whose null p-value is below n**-u, for the smallest u at which

        T(u) = (1 - fraction) * n**-u / max(S(u), 1 / n)

    is at most the target. S(u) is the share of the n scored positions below n**-u, so T(u)
    estimates the share of false marks. The rate is held only as far as `fraction` is right.
    """

    name = "spot"

    def localize(self, pivots: Pivots, *, fdr: float, fraction: float) -> Marks:
        surprisals = pivots.scored_surprisals()
        score = np.zeros(len(pivots.scored))
        score[pivots.scored] = surprisals
        return Marks(score=score, marked=score > _threshold(surprisals, fdr, fraction))


def _threshold(surprisals: Floats, fdr: float, fraction: float) -> float:
    n = len(surprisals)
    if n == 0:
        return math.inf
    thresholds = _EXPONENTS * math.log(n)
    above = n - np.searchsorted(np.sort(surprisals), thresholds, side="right")
    passing = thresholds[(1 - fraction) * n * np.exp(-thresholds) <= fdr * np.maximum(above, 1)]
    return float(passing[0]) if len(passing) else math.inf
