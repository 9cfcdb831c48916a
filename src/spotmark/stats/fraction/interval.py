"""The share of scored positions that still carry the mark."""

import math
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from spotmark._base.checks import require_between
from spotmark.stats.edit_model.chain import add_unedited_log_ratios, tile_columns
from spotmark.stats.edit_model.posterior import Posterior, posterior_of
from spotmark.stats.pivots import Pivots

_NORMAL_QUANTILE = 1.96
# No real text follows a hypothesis exactly, and a long one would make the posterior too sure.
_INFLATION, _MISFIT = 1.4, 0.05
# In code or a rewrite, only some of the tokens that a strength takes for free choices are so.
_FREE_SHARES = 0.99, 0.4


@dataclass(frozen=True, slots=True, kw_only=True)
class Fraction:
    """The share of scored positions that still carry the mark, with a 95% interval."""

    estimate: float
    low: float
    high: float

    def around(self, estimate: float) -> "Fraction":
        """Another estimate, with this interval stretched to hold it."""
        estimate = require_between("An estimator's estimate", estimate, 0, 1, ends=True)
        return Fraction(
            estimate=estimate, low=min(self.low, estimate), high=max(self.high, estimate)
        )


@runtime_checkable
class Estimator(Protocol):
    """Estimates that share."""

    @property
    def name(self) -> str: ...

    def estimate(self, pivots: Pivots) -> float: ...


@dataclass(frozen=True)
class EditEstimator:
    name = "edit"

    def estimate(self, pivots: Pivots) -> float:
        return estimate_fraction(pivots).estimate


def count_margin(posterior: Posterior) -> float:
    """Half the width of a 95% interval for the number of marks."""
    deviation = _INFLATION * math.sqrt(posterior.count_variance)
    return _NORMAL_QUANTILE * math.hypot(deviation, _MISFIT * posterior.count)


def estimate_fraction(pivots: Pivots) -> Fraction:
    """The posterior mean, and an interval from the posterior's variance."""
    posterior, n_scored = posterior_of(pivots), int(np.count_nonzero(pivots.scored))
    if n_scored == 0:
        return Fraction(estimate=0.0, low=0.0, high=1.0)
    share = min(1.0, posterior.count / n_scored)
    margin = count_margin(posterior) / n_scored
    high = 1.0 if _may_be_unedited(pivots, posterior) else min(1.0, share + margin)
    return Fraction(estimate=share, low=max(0.0, share - margin), high=high)


def _may_be_unedited(pivots: Pivots, posterior: Posterior) -> bool:
    """Whether every position could be marked, if only weakly.

    If all are, at one of the strengths tried, the edit model's ratio is 40 times that strength's
    with probability at most 1 / 40, by Markov's inequality. That is the upper end's share of 5%.
    """
    least = posterior.log_ratio - math.log(40)
    ratios = tile_columns(pivots.ratios)
    for free_share in _FREE_SHARES:
        log_ratios = np.zeros(ratios.shape[1])
        add_unedited_log_ratios(ratios, free_share, log_ratios)
        if max(log_ratios.tolist()) > least:
            return True
    return False
