"""The tail of a sum of whole numbers, as accurate at 1e-300 as at 0.05.

The terms' laws are tilted so that the observed sum lies in the middle, and their Fourier transform
is inverted at that one point. What wraps round the transform only adds to the result.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spotmark._base.arrays import Floats, Indices
from spotmark._base.kernels import inlined, kernel, summing_kernel

_MOST_OVERSHOOT = 8
_ROUNDING_ALLOWANCE = 1e-13
_Spectra = NDArray[np.complex128]


class LatticeSum:
    """Of independent terms in classes. In class c, P(K = k) is masses[c, k], and 0 is possible.

    A tail may be too high by a share of about exp(-precision), and is never too low.
    """

    def __init__(self, masses: Floats, precision: float = 24.0) -> None:
        self.masses, self._precision = np.ascontiguousarray(masses), precision

    def log_cdf(self, counts: Indices, total: int, *, keep: bool = True) -> float:
        """ln P(sum <= total), for so many terms of each class. `keep` saves work for later sums."""
        if total == 0:
            return float(counts @ np.log(self.masses[:, 0]))
        rate, size = _tilt_towards(self.masses, counts, total, self._precision)
        # With many classes, a transform takes megabytes, and most of them are not needed.
        if keep and len(counts) <= 32:
            return _log_cdf(
                *_kept_transform(self, rate, size), counts, total, rate, self._precision
            )
        transform = _transform(self.masses[counts > 0], rate, size)
        return _log_cdf(*transform, counts[counts > 0], total, rate, self._precision)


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
    total, masses = total - n * int(cells[0]), masses[None, cells[0] : cells[-1] + 1]
    return LatticeSum(masses).log_cdf(np.array([n]), total * (len(cells) > 1), keep=False)


def _transform(masses: Floats, rate: float, size: int) -> tuple[Floats, _Spectra, Floats]:
    """The tilted laws' log scales, their spectra, and the largest squared moduli from each on."""
    tilted = masses * np.exp(-rate * np.arange(masses.shape[1]))
    scales = tilted.sum(axis=1)
    if tilted.shape[1] > size:
        tilted = np.pad(tilted, [(0, 0), (0, -tilted.shape[1] % size)])
        tilted = tilted.reshape(len(tilted), -1, size).sum(axis=1)
    spectra = np.ascontiguousarray(np.fft.rfft(tilted / scales[:, None], size).T)
    ceilings = np.maximum.accumulate((spectra.real**2 + spectra.imag**2)[::-1])[::-1]
    return np.log(scales), spectra, np.ascontiguousarray(ceilings)


@lru_cache(maxsize=128)
def _kept_transform(law: LatticeSum, rate: float, size: int) -> tuple[Floats, _Spectra, Floats]:
    return _transform(law.masses, rate, size)


@summing_kernel
def _tilted(masses: Floats, counts: Indices, rate: float) -> tuple[float, float]:
    """The sum's mean and deviation, when each law is weighted by exp(-rate * k)."""
    weights, weight, decay = np.zeros(masses.shape[1]), 1.0, math.exp(-rate)
    for k in range(len(weights)):
        weights[k], weight = weight, weight * decay * (weight > 1e-250)
    mean, variance = 0.0, 0.0
    for c, count in enumerate(counts):
        scale, first, second = 0.0, 0.0, 0.0
        for k in range(len(weights) if count else 0):
            mass = masses[c, k] * weights[k]
            scale, first, second = scale + mass, first + mass * k, second + mass * k * k
        if count:
            mean += count * first / scale
            variance += count * max(second / scale - (first / scale) ** 2, 0)
    return mean, math.sqrt(variance)


@kernel
def _tilt_towards(
    masses: Floats, counts: Indices, total: int, precision: float
) -> tuple[float, int]:
    """A rate that brings the sum's mean near `total`, and as many cells as the sum then needs.

    Any rate would give an upper bound. It is a round number, so that many sums share one.
    """
    # Some tilt is always needed, to damp what wraps round, but too much would cost precision.
    rate = 2 / (_tilted(masses, counts, 0.0)[1] + 2)
    mean, deviation = _tilted(masses, counts, rate)
    while rate * (total - mean) > _MOST_OVERSHOOT:
        rate /= 2
        mean, deviation = _tilted(masses, counts, rate)
    low, high = rate, 50.0
    for _ in range(60 if mean > total else 0):
        if abs(mean - total) < deviation / 2:
            break
        low, high = (rate, high) if mean > total else (low, rate)
        newton = rate + (mean - total) / (deviation**2 + 1e-300)
        rate = newton if low < newton < high else math.sqrt(low * high)
        mean, deviation = _tilted(masses, counts, rate)
    step = 2.0 ** math.floor(math.log2(min(rate / 2, 1 / (deviation + 1))))
    rate = step * round(rate / step)
    reach = max(0, total - mean) + (4 + precision / 4) * deviation + 3 * mean / counts.sum()
    return rate, 2 ** math.ceil(math.log2(precision / rate + reach + 2))


@inlined
def _product(factors: NDArray[Any], powers: Indices, bit: int) -> Any:
    """Of each factor to its power, by squaring them all at once from the top bit down."""
    product = factors[0] * 0 + 1
    while bit:
        product *= product
        for c, power in enumerate(powers):
            if power & bit:
                product *= factors[c]
        bit //= 2
    return product


@kernel
def _log_cdf(
    log_scales: Floats,
    spectra: _Spectra,
    ceilings: Floats,
    counts: Indices,
    total: int,
    rate: float,
    precision: float,
) -> float:
    """Untilt the sum over j >= 0 of exp(-rate * j) * P(tilted sum = total - j)."""
    size, tail = 2 * (len(spectra) - 1), 1 / -math.expm1(-rate)
    turn, bit = 2j * math.pi / size, 1 << int(math.log2(counts.max()))
    shift, fade = np.exp(turn * (total % size)), np.exp(-turn)
    shifted, faded = 1 + 0j, math.exp(-rate) + 0j
    for k in range(1, len(spectra)):
        if k % 4 == 0:
            # What all the higher frequencies can add, since each one's divisor is over 2k / size.
            rest = math.sqrt(_product(ceilings[k], counts, bit)) * size * math.log(size)
            if rest < tail * math.exp(-precision):
                tail += rest
                break
        if k % 64 == 0:  # Afresh, so that rounding does not build up.
            shifted, faded = np.exp(turn * (k * total % size)), np.exp(-rate - turn * k)
        else:
            shifted, faded = shifted * shift, faded * fade
        term = _product(spectra[k], counts, bit) * shifted / (1 - faded)
        tail += (2 - (2 * k == size)) * term.real
    log_scale = (counts * log_scales).sum() + rate * total
    return min(0.0, log_scale + math.log(max(tail / size, 0) + _ROUNDING_ALLOWANCE))
