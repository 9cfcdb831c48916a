"""The sum of the positions' log likelihood ratios, with its exact null tail."""

import math
from bisect import bisect_right
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from spotmark._base.arrays import Classes, Indices, Mask, Scores
from spotmark._base.kernels import filling_kernel
from spotmark.stats.detection.base import Evidence
from spotmark.stats.laws.base import Law, discounted_scores, ratios_of_scores
from spotmark.stats.laws.lattice_sums import LatticeSum
from spotmark.stats.pivots import Pivots
from spotmark.stats.prior.reference import Reference, normalized

_PRECISION = 7.0  # To a thousandth.
_SURVIVAL_STEPS = 10


@dataclass(frozen=True)
class RatioTest:
    """Add up each position's log ratio for a typical mark, given its class, rounded to a lattice.

    Classes do not depend on the key. So under the null the terms are independent with known laws,
    and P(p <= alpha) <= alpha at every length, however wrong the reference is.
    """

    name = "ratio"

    def evidence(self, pivots: Pivots) -> Evidence:
        """Test one text."""
        [(n, log_p)] = log_tails(pivots, np.array([0, len(pivots.scored)]))
        exact = pivots.law.exact
        return Evidence(
            statistic=-log_p,
            log_p=log_p,
            n_scored=n,
            calibration="lattice" if exact else "conservative",
        )


def log_tails(pivots: Pivots, bounds: Indices) -> list[tuple[int, float]]:
    """Return the number of scored positions and the log p-value of each text between `bounds`."""
    if pivots.survival is not None:
        return [_weighted_log_tail(pivots.part(*span)) for span in pairwise(bounds.tolist())]
    if isinstance(classes := pivots.classes, int):
        classes = np.full(len(pivots.scored), classes, dtype=np.uint8)
    null, best = null_of_deficits(pivots.law, pivots.reference)
    counts, sums = tally(pivots.scores, classes, pivots.scored, bounds, best)
    return [(n, null.log_cdf(counts[i], total)) for i, (n, total) in enumerate(sums.tolist())]


def tally(
    scores: Scores, classes: Classes, scored: Mask, bounds: Indices, best: Indices
) -> tuple[Indices, Indices]:
    """Return each text's scored positions by class, and their number and total deficit."""
    counts = np.zeros((len(bounds) - 1, len(best)), dtype=np.int64)
    sums = np.zeros((len(counts), 2), dtype=np.int64)
    _tally(scores, classes, scored, bounds, best, counts, sums)
    return counts, sums


def _weighted_log_tail(pivots: Pivots) -> tuple[int, float]:
    """Do what `log_tails` does for one text, with each score discounted by its chance of survival.

    Those chances are rounded, so that positions fall into groups, each with one null law.
    """
    assert pivots.survival is not None
    scored = pivots.scored
    if not scored.any():
        return 0, 0.0
    steps = np.rint(pivots.survival[scored] * _SURVIVAL_STEPS).astype(np.int64)
    classes = np.broadcast_to(pivots.classes, scored.shape)[scored]
    groups, members, counts = np.unique(
        np.column_stack([classes, steps]), axis=0, return_inverse=True, return_counts=True
    )
    null, best = null_of_deficits(pivots.law, pivots.reference)
    best = best[groups[:, 0], None]
    # For each group, what each of its class's deficits becomes once the scores are discounted.
    scores = np.maximum(best - np.arange(null.masses.shape[1]), 0)
    discounted = discounted_scores(scores, groups[:, 1:] / _SURVIVAL_STEPS)
    deficits = discounted[:, :1] - discounted
    masses = np.zeros(deficits.shape)
    np.add.at(masses, (np.arange(len(groups))[:, None], deficits), null.masses[groups[:, 0]])
    own_deficits = np.maximum(best[members, 0] - pivots.scores[scored], 0)
    total = int(deficits[members, own_deficits].sum())
    return len(steps), LatticeSum(masses, _PRECISION).log_cdf(counts, total, keep=False)


def power(pivots: Pivots, log_level: float, free_share: float = 1) -> float:
    """Return the chance of reaching a level with these classes, under the reference's typical mark.

    Only `free_share` of the positions are taken to follow it, and the others to be forced.
    """
    null, best = null_of_deficits(pivots.law, pivots.reference)
    classes = np.broadcast_to(pivots.classes, pivots.scored.shape)[pivots.scored]
    counts = np.bincount(classes, minlength=len(best))
    deficits = np.arange(null.masses.shape[1])
    # The smallest sum of deficits that is not significant, which is at most about their mean.
    totals = range(int(counts @ null.masses @ deficits) + 1)
    too_high = bisect_right(totals, log_level, key=lambda total: null.log_cdf(counts, total))
    marked = normalized(null.masses * ratios_of_scores((best[:, None] - deficits).clip(min=0)))
    marked = free_share * marked + (1 - free_share) * null.masses
    log_power = LatticeSum(marked, _PRECISION).log_cdf(counts, max(too_high - 1, 0), keep=False)
    return round(math.exp(log_power), 3) if too_high else 0.0


@lru_cache(maxsize=256)
def null_of_deficits(law: Law, reference: Reference) -> tuple[LatticeSum, Indices]:
    """Return the null law of a sum of deficits, and each class's best score.

    A position's deficit is how far its score falls short of its class's best.
    """
    masses = law.score_masses(reference)
    best = np.array([np.flatnonzero(row)[-1] for row in masses])
    turned = [np.roll(row[::-1], top + 1) for row, top in zip(masses, best, strict=True)]
    return LatticeSum(np.array(turned), _PRECISION), best


@filling_kernel
def _tally(
    scores: Scores,
    classes: Classes,
    scored: Mask,
    bounds: Indices,
    best: Indices,
    counts: Indices,
    sums: Indices,
) -> None:
    """Count each text's scored positions by class. In `sums`, add them up, and their deficits."""
    for text in range(len(counts)):
        n = total = 0
        for t in range(np.uint64(bounds[text]), np.uint64(bounds[text + 1])):
            if scored[t]:
                counts[text, classes[t]] += 1
                n += 1
                deficit = best[classes[t]] - scores[t]
                total += deficit if deficit > 0 else 0
        sums[text, 0], sums[text, 1] = n, total
