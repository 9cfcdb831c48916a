"""SPOT, which marks positions by an adaptive cut-off: Blanchet et al., arXiv 2608.14906."""

import math
from dataclasses import dataclass

import numpy as np

from spotmark._base.arrays import Floats, Indices
from spotmark.errors import ConfigError, require_between, require_whole
from spotmark.stats.localization.base import Marks
from spotmark.stats.options import name_property
from spotmark.stats.pivots import Pivots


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

    def localize(self, pivots: Pivots, *, fdr: float, fraction: float) -> Marks:
        """Mark positions at the target `fdr`. The score is a position's surprisal."""
        surprisals = pivots.scored_surprisals()
        marked = self.smallest_targets(surprisals, fraction) <= fdr
        return Marks(score=pivots.spread(surprisals), marked=pivots.spread(marked))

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
