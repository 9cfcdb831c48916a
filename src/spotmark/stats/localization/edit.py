"""Token marks from the edit model."""

from dataclasses import dataclass

import numpy as np

from spotmark._base.arrays import Floats
from spotmark._base.kernels import filling_kernel
from spotmark.stats.edit_model.posterior import posterior_of
from spotmark.stats.fraction.interval import count_margin
from spotmark.stats.localization.base import Marks
from spotmark.stats.pivots import Pivots

# The chances come from a model, which no text follows exactly. So only part of the budget is
# spent, and less where there may be far fewer marks than the model expects.
_MOST_SPENT = 0.85
_SPENT_IF_SURE = 1.3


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
        doubt = count_margin(posterior) / max(posterior.n_marks, 1)
        budget = fdr * min(_MOST_SPENT, _SPENT_IF_SURE * (1 - doubt))
        likely = posterior.marked[posterior.marked > 0.5]
        likely.sort()
        return Marks(score=posterior.marked, marked=posterior.marked >= _cutoff(likely, budget))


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
