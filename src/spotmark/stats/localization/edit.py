"""Token marks from the edit model."""

from dataclasses import dataclass

import numpy as np

from spotmark.stats.edit_model.posterior import posterior_of
from spotmark.stats.fraction.interval import count_margin
from spotmark.stats.localization.base import Marks
from spotmark.stats.pivots import Pivots

# The chances come from a model, which no text follows exactly. So only part of the budget is
# spent, and less where there may be far fewer marks than the model expects.
_MOST_SPENT, _SPENT_IF_SURE = 0.85, 1.3


@dataclass(frozen=True)
class EditLocalizer:
    """Mark the largest set of positions whose mean chance of being unmarked is safely within `fdr`.

    A position more likely unmarked than marked is never in it, however much of that budget is
    left. The score is the chance of being marked.
    """

    name = "edit"

    def localize(self, pivots: Pivots, *, fdr: float, fraction: float) -> Marks:
        posterior = posterior_of(pivots)
        chances = posterior.marked
        surest = np.sort(chances[chances > 0.5])[::-1]
        doubt = count_margin(posterior) / max(posterior.count, 1)
        budget = fdr * min(_MOST_SPENT, _SPENT_IF_SURE * (1 - doubt))
        count = np.count_nonzero((1 - budget - surest).cumsum() <= 0)
        return Marks(score=chances, marked=chances >= (surest[count - 1] if count else np.inf))
