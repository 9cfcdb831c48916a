"""SPOT, which marks positions by an adaptive cut-off.

The source is Blanchet et al., "Optimal Watermark Localization in Mixed-Source Large Language Model
Texts", arXiv 2608.14906.
"""

import math
from dataclasses import dataclass

import numpy as np

from spotmark._base.arrays import Floats, Indices
from spotmark.errors import ConfigError, require_between, require_whole
from spotmark.stats.localization.base import Marks
from spotmark.stats.options import name_property
from spotmark.stats.pivots import Pivots

_BOUND_FAILS = 0.05  # The most often that `fraction_lower_bound` is too high.


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class SpotMarks(Marks):
    """SPOT's marks, with the cut-off that it chose.

    Attributes:
        threshold: The null p-value, n**-u, below which a position is marked. It is None if no
            cut-off met the target.
        estimated_fdr: T(u), the estimated false discovery rate at that cut-off, or None likewise.
        fraction: The surviving fraction that went into T(u).

    Example:
        >>> from spotmark.stats import spot
        >>> marks = spot([0.5] * 50 + [0.999] * 50, fraction=0.5)
        >>> round(marks.threshold, 3), round(marks.estimated_fdr, 3), marks.fraction
        (0.048, 0.048, 0.5)
    """

    threshold: float | None
    estimated_fdr: float | None
    fraction: float


@dataclass(frozen=True, kw_only=True)
class Spot:
    """A localizer that marks the positions whose null p-value is below n**-u.

    u is the smallest value of a grid at which

        T(u) = (1 - fraction) * n**-u / max(S(u), 1 / n)

    is at most fdr - slack. S(u) is the share of the n scored positions below n**-u, so T(u)
    estimates the share of false marks. If no u passes, nothing is marked. The rate is held only as
    far as the fraction is right.

    Args:
        fraction: The true surviving fraction, for the oracle form. By default, the estimate that
            `localize` is given is plugged in.
        u_min: The smallest u of the grid, from 0 to 1.
        u_max: The largest, from `u_min` to 1.
        points: The number of evenly spaced values of u.
        slack: A margin below `fdr`, which the paper calls η.

    Raises:
        ConfigError: A parameter is out of range.

    Example:
        >>> Spot(fraction=0.5).name
        'spot:fraction=0.5'
    """

    fraction: float | None = None
    u_min: float = 0.05
    u_max: float = 0.95
    points: int = 100
    slack: float = 0.0

    def __post_init__(self) -> None:
        for name in "u_min", "u_max", "slack":
            require_between(name, getattr(self, name), 0, 1, ends=True)
        if self.fraction is not None:
            require_between("fraction", self.fraction, 0, 1, ends=True)
        require_whole("points", self.points, 1, 100_000)
        if self.u_min > self.u_max:
            raise ConfigError("u_min must not be above u_max.")

    name = name_property("spot")

    def localize(self, pivots: Pivots, *, fdr: float, fraction: float) -> SpotMarks:
        """Mark positions at the target `fdr`. The score is a position's surprisal."""
        surprisals = pivots.scored_surprisals()
        n = max(len(surprisals), 1)
        cutoffs = self.cutoffs(n)
        n_above = len(surprisals) - np.searchsorted(np.sort(surprisals), cutoffs, side="right")
        targets = self.targets(n, n_above, fraction)
        cutoff = math.inf
        threshold = estimated_fdr = None
        if (targets <= fdr).any():
            loosest = np.argmax(targets <= fdr)
            cutoff = cutoffs[loosest]
            threshold = math.exp(-cutoff)
            estimated_fdr = float(targets[loosest] - self.slack)
        return SpotMarks(
            score=pivots.spread(surprisals),
            marked=pivots.spread(surprisals > cutoff),
            threshold=threshold,
            estimated_fdr=estimated_fdr,
            fraction=fraction if self.fraction is None else self.fraction,
        )

    def smallest_targets(self, surprisals: Floats, fraction: float) -> Floats:
        """Return the smallest `fdr` at which each position is marked, or infinity if none does."""
        n = max(len(surprisals), 1)
        n_passed = np.searchsorted(self.cutoffs(n), surprisals, side="left")
        n_above = len(surprisals) - np.bincount(n_passed, minlength=self.points + 1).cumsum()[:-1]
        return np.append(math.inf, self.targets(n, n_above, fraction))[n_passed]

    def cutoffs(self, n: int) -> Floats:
        """Return the cut-offs for n positions as surprisals, u * ln n, from the loosest up."""
        return np.linspace(self.u_min, self.u_max, self.points) * math.log(n)

    def targets(self, n: int, above: Indices, fraction: float) -> Floats:
        """Return, for each cut-off, the smallest `fdr` at which the positions above it are marked.

        `above` has the number of those positions for each cut-off, along its last axis.
        """
        share = fraction if self.fraction is None else self.fraction
        estimates = (1 - share) * n * np.exp(-self.cutoffs(n)) / np.maximum(above, 1)
        # A looser cut-off that passes marks these positions too.
        return np.asarray(np.minimum.accumulate(estimates, axis=-1) + self.slack)


def fraction_lower_bound(pivots: Pivots) -> float:
    """Return a 95% lower bound on the share of the scored positions that are marked.

    It holds whatever law the marked pivots follow. Let K of the null p-values be 1/2 or more. Each
    of the m unmarked positions adds to K with chance 1/2, and marked ones can only add more. With
    c = sqrt(ln(20) / 2), Hoeffding's inequality gives K >= m / 2 - c * sqrt(m) with chance 95% or
    more, and then

        m <= (c + sqrt(c**2 + 2 * K))**2.
    """
    surprisals = pivots.scored_surprisals()
    n_large = np.count_nonzero(surprisals <= math.log(2))
    c = math.sqrt(-math.log(_BOUND_FAILS) / 2)
    most_unmarked = (c + math.sqrt(c**2 + 2 * n_large)) ** 2
    return max(0.0, 1 - most_unmarked / max(len(surprisals), 1))
