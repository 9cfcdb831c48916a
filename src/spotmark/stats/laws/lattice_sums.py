"""The lower tail of a sum of independent whole numbers, as accurate at 1e-300 as at 0.05.

Each term's law is exponentially tilted, which multiplies P(K = k) by exp(-rate * k) / M(rate). With
S the sum, and Q its law after tilting,

    P(S <= s) = (product of the terms' M(rate)) * exp(rate * s) * T,
    T = sum over j >= 0 of exp(-rate * j) * Q(S = s - j).

The rate is chosen so that s is near the mean of Q, where T is not small. T is then found from the
discrete Fourier transforms of the tilted laws. Mass that wraps round a transform only adds to it.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spotmark._base.arrays import Floats, Indices
from spotmark._base.kernels import filling_kernel, inlined, kernel, summing_step

_MOST_OVERSHOOT = 8  # Of rate * (s - mean). T falls by this many nats, which costs precision.
_ROUNDING_ALLOWANCE = 1e-13
_Spectra = NDArray[np.complex128]


class LatticeSum:
    """A sum of independent terms, each of which has the law of its class.

    In class c, P(K = k) is masses[c, k], and 0 must be possible. A tail may be too high by a share
    of about exp(-precision), and is never too low.
    """

    def __init__(self, masses: Floats, precision: float = 24.0) -> None:
        self.masses = np.ascontiguousarray(masses)
        self._precision = precision

    def log_cdf(self, counts: Indices, total: int, *, keep: bool = True) -> float:
        """Return ln P(sum <= total), given the number of terms in each class.

        With `keep`, the Fourier transforms are cached for later sums.
        """
        if total == 0:
            return min(0.0, float(counts @ np.log(self.masses[:, 0])))
        rate, size = _choose_tilt(self.masses, counts, total, self._precision)
        # With many classes, a transform takes megabytes, and most of them are not needed.
        if keep and len(counts) <= 32:
            transform = _cached_transform(self, rate, size)
        else:
            transform = _transform(self.masses[counts > 0], rate, size)
            counts = counts[counts > 0]
        return _invert(*transform, counts, total, rate, self._precision)


def log_lattice_cdf(masses: Floats, n: int, total: int) -> float:
    """Return ln P(K_1 + ... + K_n <= total), for independent K with P(K = k) = masses[k].

    >>> round(math.exp(log_lattice_cdf(np.array([0.5, 0.5]), 3, 1)), 8)
    0.5
    """
    if n == 0:
        return 0.0
    cells = np.flatnonzero(masses[: total + 1] > 0)
    if len(cells) == 0 or total < n * cells[0]:
        return -math.inf
    # Shift the terms so that the smallest possible one is 0.
    total = total - n * int(cells[0]) if len(cells) > 1 else 0
    shifted = LatticeSum(masses[None, cells[0] : cells[-1] + 1])
    return shifted.log_cdf(np.array([n]), total, keep=False)


def _transform(masses: Floats, rate: float, size: int) -> tuple[Floats, _Spectra, Floats]:
    """Tilt each class's law, and take its Fourier transform on `size` cells.

    Return ln M(rate) by class, and two arrays by frequency and class: the transforms, and the
    largest squared modulus that each has at that frequency or any higher one.
    """
    tilted = masses * np.exp(-rate * np.arange(masses.shape[1]))
    scales = tilted.sum(axis=1)
    if tilted.shape[1] > size:
        tilted = np.pad(tilted, [(0, 0), (0, -tilted.shape[1] % size)])
        tilted = tilted.reshape(len(tilted), -1, size).sum(axis=1)
    spectra = np.ascontiguousarray(np.fft.rfft(tilted / scales[:, None], size).T)
    ceilings = np.maximum.accumulate((spectra.real**2 + spectra.imag**2)[::-1])[::-1]
    return np.log(scales), spectra, np.ascontiguousarray(ceilings)


@lru_cache(maxsize=128)
def _cached_transform(law: LatticeSum, rate: float, size: int) -> tuple[Floats, _Spectra, Floats]:
    """Return `_transform` for all the classes of a sum."""
    return _transform(law.masses, rate, size)


@summing_step
def _tilted_moments(
    masses: Floats, counts: Indices, rate: float, weights: Floats
) -> tuple[float, float]:
    """Return the sum's mean and standard deviation after tilting. `weights` is working space."""
    weight = 1.0
    decay = math.exp(-rate)
    for k in range(len(weights)):
        weights[k] = weight
        weight = weight * decay if weight > 1e-250 else 0.0  # Numbers near underflow are slow.
    mean = variance = 0.0
    for c in range(len(counts)):
        if counts[c] > 0:
            scale = first = second = 0.0
            for k in range(len(weights)):
                mass = masses[c, k] * weights[k]
                scale += mass
                first += mass * k
                second += mass * k * k
            mean += counts[c] * first / scale
            variance += counts[c] * max(second / scale - (first / scale) * (first / scale), 0.0)
    return mean, math.sqrt(variance)


@kernel
def _choose_tilt(
    masses: Floats, counts: Indices, total: int, precision: float
) -> tuple[float, int]:
    """Return a rate that brings the sum's mean near `total`, and the transform's size for it.

    Any rate would give an upper bound. This one is a round number, so that many sums share it.
    """
    weights = masses[0].copy()
    # Some tilt is always needed, to damp what wraps round, but too much would cost precision.
    rate = 2 / (_tilted_moments(masses, counts, 0.0, weights)[1] + 2)
    while True:
        mean, deviation = _tilted_moments(masses, counts, rate, weights)
        if not rate * (total - mean) > _MOST_OVERSHOOT:
            break
        rate /= 2
    # If the mean is still too high, use Newton's method, and bisect where it leaves the bracket.
    low, high = rate, 50.0
    for _ in range(60 if mean > total else 0):
        if abs(mean - total) < deviation / 2:
            break
        low, high = (rate, high) if mean > total else (low, rate)
        newton = rate + (mean - total) / (deviation * deviation + 1e-300)
        rate = newton if low < newton < high else math.sqrt(low * high)
        mean, deviation = _tilted_moments(masses, counts, rate, weights)
    step = math.pow(2.0, math.floor(math.log2(min(rate / 2, 1 / (deviation + 1)))))
    rate = step * round(rate / step)
    n_terms = 0
    for count in counts:
        n_terms += count
    reach = max(0.0, total - mean) + (4 + precision / 4) * deviation + 3 * mean / n_terms
    return rate, 1 << math.ceil(math.log2(precision / rate + reach + 2))


@inlined
def _times(a: complex, b: complex) -> complex:
    """Return a * b, without the care for infinities that makes Numba's own slow to compile."""
    return complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


@inlined
def _product(factors: NDArray[Any], row: int, powers: Indices, bit: Any) -> complex:
    """Multiply a row's factors, each to its power, by squaring from the powers' top bit down."""
    product = 1 + 0j
    while bit > 0:
        product = _times(product, product)
        for c in range(len(powers)):
            if powers[c] & bit != 0:
                product = _times(product, factors[row, c])
        bit >>= 1
    return product


@inlined
def _polar(modulus: float, angle: float) -> complex:
    """Return modulus * exp(i * angle)."""
    return complex(modulus * math.cos(angle), modulus * math.sin(angle))


@filling_kernel
def _invert(
    log_scales: Floats,
    spectra: _Spectra,
    ceilings: Floats,
    counts: Indices,
    total: int,
    rate: float,
    precision: float,
) -> float:
    """Return ln P(S <= total) from what `_transform` gave.

    With N cells, z = exp(2 pi i / N), and F the product of the terms' transforms,

        T = 1/N * sum over k of F(k) * z**(k * total) / (1 - exp(-rate) / z**k).
    """
    log_scale = rate * total
    top_bit = np.int64(1)
    for c in range(len(counts)):
        log_scale += counts[c] * log_scales[c]
        while 2 * top_bit <= counts[c]:
            top_bit *= 2
    size = 2 * (len(spectra) - 1)
    turn = 2 * math.pi / size
    decay = math.exp(-rate)
    shift, fade = _polar(1.0, turn * (total % size)), _polar(1.0, -turn)
    shifted, faded = 1 + 0j, decay + 0j  # z**(k * total), and exp(-rate) / z**k.
    tail = 1 / -math.expm1(-rate)
    for k in range(1, len(spectra)):
        if k % 4 == 0:
            # What all the higher frequencies can add, since each one's divisor is over 2k / size.
            rest = math.sqrt(_product(ceilings, k, counts, top_bit).real) * size * math.log(size)
            if rest < tail * math.exp(-precision):
                tail += rest
                break
        if k % 64 == 0:  # Afresh, so that rounding does not build up.
            shifted, faded = _polar(1.0, turn * (k * total % size)), _polar(decay, -turn * k)
        else:
            shifted, faded = _times(shifted, shift), _times(faded, fade)
        above = _times(_product(spectra, k, counts, top_bit), shifted)
        below = 1 - faded
        term = _times(above, below.conjugate()).real / _times(below, below.conjugate()).real
        tail += term if 2 * k == size else 2 * term  # Frequency N - k adds the same again.
    return min(0.0, log_scale + math.log(max(tail / size, 0.0) + _ROUNDING_ALLOWANCE))
