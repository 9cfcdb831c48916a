"""The peak of the edit model's likelihood ratio as a text is read from its start.

Over unmarked text, the prior-averaged ratio is a martingale of mean 1. So it ever exceeds
1 / alpha with probability at most alpha (Ville's inequality), and the inverse of its peak is a
p-value, at the text's end or at any stopping time.
"""

import numpy as np

from spotmark._base.arrays import Floats32, Indices
from spotmark.stats.edit_model.chain import forward_peak, forward_peaks, tile_columns
from spotmark.stats.edit_model.hypotheses import Hypotheses

# If the length is unknown, a passage starts at token t with chance _HAZARD / (t + _OFFSET).
_HAZARD = 0.3
_OFFSET = 100
_NO_ODDS = np.empty(0, dtype=np.float32)


def log_peak(model: Hypotheses, ratios: Floats32) -> float:
    """Return the log of the ratio's peak over a whole text."""
    return forward_peak(model.banks(len(ratios))[0], tile_columns(ratios), _NO_ODDS)[1]


def log_peaks(model: Hypotheses, ratios: Floats32, bounds: Indices) -> list[float]:
    """Return `log_peak` for each of some texts, joined end to end at `bounds`."""
    banks = model.bank_per_text(bounds[1:] - bounds[:-1])
    return list(forward_peaks(banks, tile_columns(ratios), bounds).tolist())


class RunningRatio:
    """The ratio of a text that is still being written. `log_peak` is its highest log so far."""

    def __init__(self, model: Hypotheses) -> None:
        self._bank = model.banks(_OFFSET)[0]
        self._length = 0
        self._log_ratio = self.log_peak = 0.0

    def extend(self, ratios: Floats32) -> None:
        """Read the next positions, given their likelihood ratios by strength."""
        positions = np.arange(self._length, self._length + len(ratios))
        entry_odds = (_HAZARD * _OFFSET / (positions + _OFFSET)).astype(np.float32)
        growth, peak = forward_peak(self._bank, tile_columns(ratios), entry_odds)
        self.log_peak = max(self.log_peak, self._log_ratio + peak)
        self._log_ratio += growth
        self._length += len(ratios)
