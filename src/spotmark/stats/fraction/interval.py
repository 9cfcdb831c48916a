"""The share of scored positions that still carry the mark."""

import math
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from spotmark.errors import require_between
from spotmark.stats.edit_model.chain import add_unedited_log_ratios, tile_columns
from spotmark.stats.edit_model.posterior import Posterior, posterior_of
from spotmark.stats.pivots import Pivots

_NORMAL_QUANTILE = 1.96
# No real text follows a hypothesis exactly, and a long one would make the posterior too sure.
_INFLATION = 1.4
_MISFIT = 0.05
# In code or a rewrite, only some of the tokens that a strength takes for free choices are so.
_FREE_SHARES = 0.99, 0.4


@dataclass(frozen=True, slots=True, kw_only=True)
class Fraction:
    """The share of scored positions that still carry the mark, with a 95% interval.

    It is not the share of the text that a model wrote: one edit erases several marks.

    Attributes:
        estimate: The best estimate of the share, from 0 to 1.
        low: The interval's lower end.
        high: The interval's upper end.
    """

    estimate: float
    low: float
    high: float

    def around(self, estimate: float) -> "Fraction":
        """Return another estimate, with this interval stretched to hold it.

        >>> Fraction(estimate=0.5, low=0.4, high=0.6).around(0.7)
        Fraction(estimate=0.7, low=0.4, high=0.7)
        """
        estimate = require_between("An estimator's estimate", estimate, 0, 1, ends=True)
        return Fraction(
            estimate=estimate, low=min(self.low, estimate), high=max(self.high, estimate)
        )


@runtime_checkable
class Estimator(Protocol):
    """A way to estimate the share of scored positions that carry the mark.

    A `Verifier` takes any object with these members as its `fraction`.
    """

    @property
    def name(self) -> str:
        """The name that results record for the estimator."""

    def estimate(self, pivots: Pivots) -> float:
        """Return the estimate for one text, from 0 to 1."""


@dataclass(frozen=True)
class EditEstimator:
    """The default estimator, which asks the edit model."""

    name = "edit"

    def estimate(self, pivots: Pivots) -> float:
        """Return the posterior mean of the share."""
        return estimate_fraction(pivots).estimate


def count_margin(posterior: Posterior) -> float:
    """Return half the width of a 95% interval for the number of marks N.

    That is 1.96 * sqrt(1.4**2 * Var[N] + (0.05 * E[N])**2), with the posterior's moments.
    """
    deviation = _INFLATION * math.sqrt(posterior.n_marks_variance)
    return _NORMAL_QUANTILE * math.hypot(deviation, _MISFIT * posterior.n_marks)


def estimate_fraction(pivots: Pivots) -> Fraction:
    """Return the share's posterior mean, with an interval from its posterior variance."""
    posterior = posterior_of(pivots)
    n_scored = int(np.count_nonzero(pivots.scored))
    if n_scored == 0:
        return Fraction(estimate=0.0, low=0.0, high=1.0)
    share = min(1.0, posterior.n_marks / n_scored)
    margin = count_margin(posterior) / n_scored
    high = 1.0 if _may_be_unedited(pivots, posterior) else min(1.0, share + margin)
    return Fraction(estimate=share, low=max(0.0, share - margin), high=high)


def _may_be_unedited(pivots: Pivots, posterior: Posterior) -> bool:
    """Return whether every position could be marked, if only weakly.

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
