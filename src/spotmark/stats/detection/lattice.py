"""The null law of a sum of scores that has no closed form, by convolution on a lattice.

A score is taken as a function of a position's null p-value t, and measured by its *deficit*: how
far it falls short of its best value. Small sums of deficits are the evidence. Deficits are rounded
down to a lattice, and the law of their sum is found by Fourier transform, after an exponential
tilt that puts the observed sum in the middle. So the result is as accurate at 1e-300 as at 0.05.

The lattice depends on the length alone and the observed deficits are rounded too, which gives the
exact p-value of the rounded score. That cannot tell apart the strongest short texts. They are
ranked by their unrounded sum, whose p-value is bounded from above on a lattice fitted to it. Every
other shortcut here can only raise the result.
"""

import math
from collections.abc import Callable

import numpy as np

from spotmark.arrays import Floats, Indices

_LONGEST_SHORT_TEXT = 40
_CELLS_A_SHORT_POSITION = 1024
_CELLS_PER_DEVIATION = 512
_WRAP_DECAY = 24  # Mass that wraps round the transform is damped by exp(-24).
_ROUNDING_ALLOWANCE = 1e-13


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
        fine = self._deviation * min(math.sqrt(n) / _CELLS_PER_DEVIATION, 0.25)
        # Where rare large deficits make the deviation, the common small ones need finer cells.
        fine = min(fine, max(fine / 4, self._quartile_gap / 8))
        return max(fine, float(self._deficits[-1]) / 2**18)

    def cell_edges(self, step: float, most: int = 2**18 + 1) -> Floats:
        """The null p-values at which the rounded deficit becomes 0, 1, 2, ..."""
        cells = int(min(most, self._deficits[-1] / step + 1))
        edges = np.interp(np.arange(1, cells + 1) * step, self._deficits, self._levels)
        return np.concatenate([[0], edges])


def log_lattice_cdf(masses: Floats, n: int, total: int) -> float:
    """ln P(K_1 + ... + K_n <= total), for independent K with P(K = k) = masses[k]."""
    cells = np.flatnonzero(masses[: total + 1] > 0)
    if len(cells) == 0 or total < n * cells[0]:
        return -math.inf
    total, masses, cells = total - n * int(cells[0]), masses[cells], cells - cells[0]
    if total == 0 or len(cells) == 1:
        return n * math.log(masses[0])
    tilt = _tilt_towards(cells, masses, n, total)

    reach = max(0, total - tilt.mean) + 10 * tilt.deviation + 3 * tilt.mean / n
    size = 2 ** math.ceil(math.log2(min(_WRAP_DECAY / tilt.rate + reach + 2, 64 * (total + 1))))
    spectrum = np.fft.rfft(np.bincount(cells % size, tilt.law, size))
    matters = np.abs(spectrum) > 1e-30 ** (1 / n)
    spectrum[matters] **= n
    sums = np.fft.irfft(spectrum * matters, size)
    # Undo the tilt, walking down from the observed sum.
    back = np.arange(min(size, total + 1))
    tail = sums[(total - back) % size] @ np.exp(-tilt.rate * back)
    return min(
        0.0, n * tilt.log_scale + tilt.rate * total + math.log(max(tail, 0) + _ROUNDING_ALLOWANCE)
    )


class _Tilt:
    """One term's law, weighted by exp(-rate * cell), and the mean and deviation of n terms."""

    def __init__(self, cells: Indices, masses: Floats, n: int, rate: float) -> None:
        weights = masses * np.exp(-rate * cells)
        self.rate, self.law, self.log_scale = rate, weights / weights.sum(), math.log(weights.sum())
        self.mean = n * float(self.law @ cells)
        self.deviation = math.sqrt(n * float(self.law @ (cells - self.mean / n) ** 2))


def _tilt_towards(cells: Indices, masses: Floats, n: int, total: int) -> _Tilt:
    """A tilt that brings the sum's mean near `total`. Any rate would give an upper bound."""
    # Some tilt is always needed, to damp what wraps round, but no more than moves the mean a bit.
    tilt = _Tilt(cells, masses, n, 1 / (_Tilt(cells, masses, n, 0).deviation + 1))
    while tilt.rate * tilt.deviation > 1.5 and tilt.mean < total:
        tilt = _Tilt(cells, masses, n, tilt.rate / 2)
    low, high = tilt.rate, 50.0
    for _ in range(40 if tilt.mean > total else 0):
        if abs(tilt.mean - total) < tilt.deviation / 2:
            break
        low, high = (tilt.rate, high) if tilt.mean > total else (low, tilt.rate)
        newton = tilt.rate + (tilt.mean - total) / (tilt.deviation**2 + 1e-300)
        tilt = _Tilt(cells, masses, n, newton if low < newton < high else math.sqrt(low * high))
    return tilt
