"""The sum test for a user's own score function, which may have any shape.

The pivots' range is cut into fine cells. Each cell takes the score of its middle, rounded to a
lattice. The text is scored from the same table whose null law is convolved, so the p-value is valid
at every length, however poorly the table follows the function.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from spotmark._base.arrays import Floats, Indices
from spotmark.errors import ConfigError
from spotmark.stats.detection.base import Evidence
from spotmark.stats.laws.base import Law
from spotmark.stats.laws.continuous import GumbelLaw, InverseLaw
from spotmark.stats.laws.lattice_sums import log_lattice_cdf
from spotmark.stats.pivots import Pivots

ArrayFunction: TypeAlias = Callable[[Floats], Floats]

_STEPS_PER_DEVIATION = 512
_MOST_STEPS = 2**15  # From the median score. Beyond that, scores are clipped.
_EXTREME = 1e-4  # At each end, this share of the scores is too rare to set the lattice's spacing.


def call_user_score(score: ArrayFunction, pivots: Floats) -> Floats:
    """Apply a user's score to the pivots, one at a time if it does not take arrays."""
    try:
        values = np.broadcast_to(np.asarray(score(pivots.copy()), dtype=np.float64), pivots.shape)
    except (TypeError, ValueError):
        values = np.array([score(pivot) for pivot in pivots], dtype=np.float64)
    if not np.isfinite(values).all():
        raise ConfigError("The score must be finite for every pivot. Clip it.")
    return values


def masses_by_deficit(deficits: Indices, masses: Floats) -> Floats:
    """Add up the cells' chances, to give the chance of each deficit from 0 up."""
    return np.asarray(np.bincount(deficits, masses), dtype=np.float64)


class UserScore:
    """A function of the pivots, tabulated with the null chance of each of its values.

    Attributes:
        edges: The ends of the cells, from 0 to 1. They crowd towards both ends.
        scores: The score in each cell.
        null_masses: The chance that an unmarked pivot falls in each cell.
    """

    def __init__(self, score: ArrayFunction, law: Law) -> None:
        inner = 1 / (1 + np.exp(-np.linspace(-27, 27, 2**16)))
        self.edges = np.concatenate([[0], inner, [1]])
        if isinstance(law, InverseLaw):
            null_cdf = law.null_cdf(self.edges)
        elif isinstance(law, GumbelLaw):
            null_cdf = self.edges
        else:
            raise ConfigError("A score function needs a GumbelLaw or an InverseLaw.")
        # Rounding must not make any cell impossible.
        self.null_masses = np.maximum(np.diff(null_cdf), 1e-30)
        self._score = score
        self.scores = call_user_score(score, (self.edges[1:] + self.edges[:-1]) / 2)
        low, self._median, high = np.quantile(
            self.scores,
            [_EXTREME, 0.5, 1 - _EXTREME],
            weights=self.null_masses,
            method="inverted_cdf",
        )
        usual = np.clip(self.scores, low, high) if low < high else self.scores
        centred = usual - self._median
        centred -= self.null_masses @ centred
        self._deviation = math.sqrt(self.null_masses @ centred**2) or 1.0

    def deficits(self, n: int) -> Indices:
        """Return how many lattice steps each cell's score is below the best, for n positions."""
        step = self._deviation * min(math.sqrt(max(n, 1)) / _STEPS_PER_DEVIATION, 0.25)
        steps = np.rint((self.scores - self._median) / step).clip(-_MOST_STEPS, _MOST_STEPS)
        return np.asarray(steps.max() - steps, dtype=np.int64)

    def evidence(self, pivots: Pivots) -> Evidence:
        """Test one text. The statistic is the sum of its scores, before they are rounded."""
        # Many scores are infinite at exactly 0 or 1.
        values = np.clip(pivots.values[pivots.scored], 2.0**-53, 1 - 2.0**-53)
        n = len(values)
        # Padding keeps the array from being empty, and from passing for a single number.
        scores = call_user_score(self._score, np.append(values, [0.5, 0.5]))[:n]
        deficits = self.deficits(n)
        total = int(deficits[np.searchsorted(self.edges, values) - 1].sum())
        return Evidence(
            statistic=float(scores.sum()),
            log_p=min(
                0.0, log_lattice_cdf(masses_by_deficit(deficits, self.null_masses), n, total)
            ),
            n_scored=n,
            calibration="lattice",
        )
