"""The peak of the edit model's likelihood ratio as a text is read from its start.

Over unmarked text, the prior-averaged ratio is a martingale of mean 1. So it ever exceeds
1 / alpha with probability at most alpha (Ville's inequality), and the inverse of its peak is a
p-value, at the text's end or at any stopping time.
"""

import numpy as np

from spotmark._base.arrays import Floats, Floats32, Indices
from spotmark.stats.edit_model import chain
from spotmark.stats.edit_model.hypotheses import Hypotheses

# If the length is unknown, a passage starts at token t with chance 0.3 / (t + 100).
_HAZARD, _OFFSET = 0.3, 100
_EVEN = np.empty(0, dtype=np.float32)


def log_peak(model: Hypotheses, ratios: Floats32) -> float:
    """For a text whose length is known."""
    bank = model.banks(len(ratios))[0]
    return chain.climb(bank, ratios, model.strengths, _EVEN)[1]


def log_peaks(model: Hypotheses, ratios: Floats32, bounds: Indices) -> Floats:
    """The same for texts joined end to end."""
    banks = model.bank_of_each(np.diff(bounds))
    return chain.log_peaks(banks, ratios, model.strengths, bounds)


class RunningRatio:
    """For a text that is still being written."""

    def __init__(self, model: Hypotheses) -> None:
        self._model, self._bank = model, model.banks(_OFFSET)[0]
        self._read, self._log_ratio, self.log_peak = 0, 0.0, 0.0

    def extend(self, ratios: Floats32) -> None:
        model, positions = self._model, np.arange(self._read, self._read + len(ratios))
        entering = (_HAZARD * _OFFSET / (positions + _OFFSET)).astype(np.float32)
        growth, peak = chain.climb(self._bank, ratios, model.strengths, entering)
        self.log_peak = max(self.log_peak, self._log_ratio + peak)
        self._read, self._log_ratio = self._read + len(ratios), self._log_ratio + growth
