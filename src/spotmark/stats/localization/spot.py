"""SPOT: Blanchet, Cai, Li, Liu, Long and Su, arXiv 2608.14906."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spotmark._base.arrays import Floats, Indices
from spotmark._base.checks import require_between, require_whole
from spotmark.errors import ConfigError
from spotmark.stats.localization.base import Marks
from spotmark.stats.options import spell
from spotmark.stats.pivots import Pivots


@dataclass(frozen=True, kw_only=True)
class Spot:
    """Mark the positions whose null p-value is below n**-u, for the smallest u at which

        T(u) = (1 - fraction) * n**-u / max(S(u), 1 / n)

    is at most fdr - slack. S(u) is the share of the n scored positions below n**-u, so T(u)
    estimates the share of false marks. `points` values of u are tried, from `u_min` to `u_max`.
    `fraction` is the oracle's true surviving share; by default an estimate is plugged in. The
    rate is held only as far as that share is right.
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

    @cached_property
    def name(self) -> str:
        return spell("spot", self)

    def localize(self, pivots: Pivots, *, fdr: float, fraction: float) -> Marks:
        surprisals, marked = pivots.scored_surprisals(), np.zeros_like(pivots.scored)
        marked[pivots.scored] = self.smallest_targets(surprisals, fraction) <= fdr
        return Marks(score=pivots.spread(surprisals), marked=marked)

    def smallest_targets(self, surprisals: Floats, fraction: float) -> Floats:
        """For each position, the smallest `fdr` at which it is marked."""
        n = max(len(surprisals), 1)
        passed = np.searchsorted(self.cutoffs(n), surprisals, side="left")
        above = len(surprisals) - np.bincount(passed, minlength=self.points + 1).cumsum()[:-1]
        return np.append(math.inf, self.targets(n, above, fraction))[passed]

    def cutoffs(self, n: int) -> Floats:
        """The cut-offs tried, as surprisals: u * ln n."""
        return self._exponents * math.log(n)

    def targets(self, n: int, above: Indices, fraction: float) -> Floats:
        """The smallest `fdr` that admits each cut-off, given how many positions are above each."""
        share = fraction if self.fraction is None else self.fraction
        estimates = (1 - share) * n * np.exp(-self.cutoffs(n)) / np.maximum(above, 1)
        return np.asarray(np.minimum.accumulate(estimates, axis=-1) + self.slack)

    @cached_property
    def _exponents(self) -> Floats:
        return np.linspace(self.u_min, self.u_max, self.points)
