"""The null law of a sum of scores that has no closed form, by convolution on a lattice.

A score is taken as a function of a position's null p-value t, and measured by its *deficit*: how
far it falls short of its best value. Small sums of deficits are the evidence. Deficits are rounded
down to a lattice, where the tail of their sum is known.

The lattice depends on the length alone and the observed deficits are rounded too, which gives the
exact p-value of the rounded score. That cannot tell apart the strongest short texts. They are
ranked by their unrounded sum, whose p-value is bounded from above on a lattice fitted to it. Every
other shortcut here can only raise the result.
"""

import math
from collections.abc import Callable

import numpy as np

from spotmark._base.arrays import Floats
from spotmark.stats.laws.lattice_sums import log_lattice_cdf

_LONGEST_SHORT_TEXT = 40
_CELLS_A_SHORT_POSITION = 1024
_CELLS_PER_DEVIATION = 512


class LatticeScore:
    """A score that does not increase with the null p-value, tabulated from 1e-10 to 1 - 1e-12."""

    def __init__(self, score: Callable[[Floats], Floats]) -> None:
        inner = 1 / (1 + np.exp(-np.linspace(-23, 27, 2**15)))
        self._levels = np.concatenate([[0], inner, [1]])
        scores = score(np.concatenate([[inner[0] / 1e6], inner, inner[-1:]]))
        self._deficits = np.maximum.accumulate(scores[0] - scores)
        masses = np.diff(self._levels)
        mean = masses @ self._deficits[1:]
        self._deviation = math.sqrt(masses @ (self._deficits[1:] - mean) ** 2)
        self._quartile_gap = float(np.ptp(np.interp([0.25, 0.75], self._levels, self._deficits)))

    def log_p(self, p_values: Floats) -> float:
        """Return the log p-value of the sum of the scores of positions with these p-values."""
        n = len(p_values)
        if n == 0 or self._deviation == 0:
            return 0.0
        deficits = np.interp(p_values, self._levels, self._deficits)
        step = self.step_for(n)
        total = int(np.floor(deficits / step).sum())
        if n <= _LONGEST_SHORT_TEXT and total < _CELLS_A_SHORT_POSITION * n:
            total = _CELLS_A_SHORT_POSITION * n
            step = max(float(deficits.sum()), 1e-18) / total
        return log_lattice_cdf(np.diff(self.cell_edges(step, total + 1)), n, total)

    def step_for(self, n: int) -> float:
        """Return the lattice's spacing for a text of n positions."""
        fine = self._deviation * min(math.sqrt(n) / _CELLS_PER_DEVIATION, 0.25)
        # Where rare large deficits make the deviation, the common small ones need finer cells.
        fine = min(fine, max(fine / 4, self._quartile_gap / 8))
        return max(fine, float(self._deficits[-1]) / 2**18)

    def cell_edges(self, step: float, most: int = 2**18 + 1) -> Floats:
        """Return the null p-values at which the rounded deficit becomes 0, 1, 2, and so on."""
        cells = int(min(most, self._deficits[-1] / step + 1))
        edges = np.interp(np.arange(1, cells + 1) * step, self._deficits, self._levels)
        return np.concatenate([[0], edges])
