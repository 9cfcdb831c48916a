"""The tail of a sum of whole numbers, as accurate at 1e-300 as at 0.05.

The terms' law is tilted so that the observed sum lies in the middle, and its Fourier transform is
inverted at that one point. What wraps round the transform only adds to the result.
"""

import math

import numpy as np
from numpy.typing import NDArray

from spotmark._base.arrays import Floats
from spotmark._base.kernels import kernel

_WRAP_DECAY = 24  # Mass that wraps round the transform is damped by exp(-24).
_MOST_OVERSHOOT = 8
_ROUNDING_ALLOWANCE = 1e-13


def log_lattice_cdf(masses: Floats, n: int, total: int) -> float:
    """ln P(K_1 + ... + K_n <= total), for independent K with P(K = k) = masses[k].

    >>> round(math.exp(log_lattice_cdf(np.array([0.5, 0.5]), 3, 1)), 8)
    0.5
    """
    if n == 0:
        return 0.0
    cells = np.flatnonzero(masses[: total + 1] > 0)
    if len(cells) == 0 or total < n * cells[0]:
        return -math.inf
    total, masses = total - n * int(cells[0]), masses[cells[0] : cells[-1] + 1]
    if total == 0 or len(cells) == 1:
        return n * math.log(masses[0])
    rate, log_scale, law = _tilt_towards(masses, n, total)
    tail = _untilted_tail(np.fft.rfft(law), n, total, rate)
    return min(0.0, n * log_scale + rate * total + math.log(max(tail, 0) + _ROUNDING_ALLOWANCE))


@kernel
def _tilted(masses: Floats, n: int, rate: float) -> tuple[float, float, float]:
    """For the law weighted by exp(-rate * k): its scale, and the mean and deviation of n terms."""
    scale, first, second = 0.0, 0.0, 0.0
    for k, mass in enumerate(masses):
        weight = mass * math.exp(-rate * k)
        scale, first, second = scale + weight, first + weight * k, second + weight * k * k
    return scale, n * first / scale, math.sqrt(n * max(second / scale - (first / scale) ** 2, 0))


@kernel
def _tilt_towards(masses: Floats, n: int, total: int) -> tuple[float, float, Floats]:
    """A rate that brings the sum's mean near `total`, its log scale, and the tilted law, folded
    onto as many cells as the sum needs. Any rate would give an upper bound."""
    # Some tilt is always needed, to damp what wraps round, but too much would cost precision.
    rate = 2 / (_tilted(masses, n, 0.0)[2] + 2)
    scale, mean, deviation = _tilted(masses, n, rate)
    while rate * (total - mean) > _MOST_OVERSHOOT:
        rate /= 2
        scale, mean, deviation = _tilted(masses, n, rate)
    low, high = rate, 50.0
    for _ in range(60 if mean > total else 0):
        if abs(mean - total) < deviation / 2:
            break
        low, high = (rate, high) if mean > total else (low, rate)
        newton = rate + (mean - total) / (deviation**2 + 1e-300)
        rate = newton if low < newton < high else math.sqrt(low * high)
        scale, mean, deviation = _tilted(masses, n, rate)
    reach = max(0, total - mean) + 10 * deviation + 3 * mean / n
    law = np.zeros(2 ** math.ceil(math.log2(_WRAP_DECAY / rate + reach + 2)))
    for k, mass in enumerate(masses):
        law[k % len(law)] += mass * math.exp(-rate * k) / scale
    return rate, math.log(scale), law


@kernel
def _untilted_tail(spectrum: NDArray[np.complex128], n: int, total: int, rate: float) -> float:
    """The sum over j >= 0 of exp(-rate * j) * P(sum = total - j), from one term's transform."""
    size, negligible = 2 * (len(spectrum) - 1), 1e-60 ** (1 / n)
    tail = 1 / -math.expm1(-rate)
    for k in range(1, len(spectrum)):
        if spectrum[k].real ** 2 + spectrum[k].imag ** 2 > negligible:
            turn = 2j * math.pi / size
            term = np.exp(n * np.log(spectrum[k]) + turn * (k * total % size))
            tail += (2 - (2 * k == size)) * (term / (1 - np.exp(-rate - turn * k))).real
    return tail / size
