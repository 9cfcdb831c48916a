"""Token marks from the edit model."""

from dataclasses import dataclass

import numpy as np

from spotmark._base.arrays import Floats, Mask
from spotmark._base.kernels import filling_kernel
from spotmark.stats.edit_model.posterior import Posterior, posterior_of
from spotmark.stats.localization.base import Marks
from spotmark.stats.pivots import Pivots
from spotmark.stats.prior.priors import priors


@dataclass(frozen=True)
class EditLocalizer:
    """Mark the largest set of positions whose mean chance of being unmarked is safely within `fdr`.

    A position more likely unmarked than marked is never in it, however much of that budget is
    left. The score is the chance of being marked.
    """

    name = "edit"

    def localize(self, pivots: Pivots, *, fdr: float, fraction: float) -> Marks:
        """Return each position's chance of being marked, and the marks. `fraction` is not used."""
        posterior = posterior_of(pivots)
        marked = marks_within(posterior, fdr * share_to_spend(posterior, **priors()["budget"]))
        return Marks(score=posterior.marked, marked=marked)


def share_to_spend(
    posterior: Posterior, *, least: float, most: float, weak: float, strong: float
) -> float:
    """Return the share of the target false discovery rate that the model's chances may use up.

    Weak marks say little about how much was edited, so there the chances rest on the prior, and
    are too high for an edited text. The share rises evenly from `least` to `most`, as the evidence
    for each mark, in nats, rises from `weak` to `strong`.
    """
    evidence = posterior.log_ratio / max(posterior.n_marks, 1)
    return least + (most - least) * min(max((evidence - weak) / (strong - weak), 0), 1)


def marks_within(posterior: Posterior, budget: float) -> Mask:
    """Mark the likeliest positions, up to this mean chance of being unmarked."""
    likely = posterior.marked[posterior.marked > 0.5]
    likely.sort()
    return posterior.marked >= _cutoff(likely, budget)


@filling_kernel
def _cutoff(ascending: Floats, budget: float) -> float:
    """Take chances from the top while their mean is at least 1 - `budget`, and return the last.

    If not even the highest can be taken, return infinity.
    """
    cutoff = np.inf
    overspent = 0.0
    for rank in range(len(ascending)):
        chance = ascending[len(ascending) - 1 - rank]
        overspent += 1 - budget - chance
        if overspent <= 0:
            cutoff = chance
    return cutoff
