"""The law of a pivot that is a small whole number, such as a green flag or a count of bits."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from spotmark.arrays import Classes, Floats, Floats32, kernel
from spotmark.stats.reference import Reference

_WRAP_DECAY = 24  # Mass that wraps round the transform is damped by exp(-24).


@dataclass(frozen=True, eq=False, repr=False)
class CountLaw:
    """A row has the count, and a keyed uniform that breaks ties.

    `masses` is the count's null law. A marked token of probability p has that law tilted by
    exp(tilt(p) * count). Breaking ties gives the methods that were made for uniforms one to work
    on. The sum test and the likelihood ratios use the count alone.
    """

    masses: Floats
    tilt: Callable[[Floats], Floats]
    exact: bool  # False if `masses` were estimated, and then shifted up to be safe.
    continuous = False

    @cached_property
    def _at_least(self) -> Floats:
        return self.masses[::-1].cumsum()[::-1].clip(max=1)

    def surprisals(self, values: Floats) -> Floats:
        counts = values[:, 0].astype(np.intp)
        levels = self._at_least[counts] - values[:, 1] * self.masses[counts]
        return np.asarray(-np.log(np.maximum(levels, 2.0**-53)))

    def sum_tail(self, values: Floats) -> tuple[float, float]:
        """The sum of the counts, and the log of its null p-value."""
        total = int(values[:, 0].sum())
        return total, log_count_tail(self.masses, len(values), total)

    def ratios(self, values: Floats, reference: Reference, classes: Classes | int = 0) -> Floats32:
        rows = values[:, 0].astype(np.intp) * len(reference.weights) + classes
        return _ratio_table(self, reference).take(rows, axis=0)

    def null_values(self, uniforms: Floats) -> Floats:
        counts = self.masses.cumsum()[:-1].searchsorted(uniforms[:, 0])
        return np.column_stack([counts, uniforms[:, 1]])

    def uniforms(self, values: Floats) -> None:
        return None


@lru_cache(maxsize=256)
def _ratio_table(law: CountLaw, reference: Reference) -> Floats32:
    """A row for each count and class, and a column a strength."""
    pure = np.exp(np.outer(np.arange(len(law.masses)), law.tilt(reference.probabilities)))
    table = np.tensordot(pure / (law.masses @ pure), reference.weights, axes=(1, 2))
    return table.reshape(-1, len(reference.odds)).astype(np.float32)


@kernel
def log_count_tail(masses: Floats, n: int, total: int) -> float:
    """ln P(K_1 + ... + K_n >= total), for independent K with P(K = k) = masses[k].

    The law is tilted towards `total`, and its transform inverted at that one point. What wraps
    round only adds to the result.

    >>> round(math.exp(log_count_tail(np.array([0.5, 0.5]), 3, 2)), 8)
    0.5
    """
    possible = np.flatnonzero(masses)
    lowest, highest = possible[0], possible[-1]
    if total <= n * lowest:
        return 0.0
    if total >= n * highest:
        return n * math.log(masses[highest])
    # Measured down from the highest count, so that no tilt can overflow.
    deficits, allowed = masses[lowest : highest + 1][::-1].copy(), n * highest - total
    _, _, mean, deviation = _tilted(deficits, n, 0.0)
    if allowed > mean + 5 * deviation:
        return 0.0
    low, high = 2 / (deviation + 2), 60.0
    rate = low
    law, log_scale, mean, deviation = _tilted(deficits, n, rate)
    for _ in range(60 if mean > allowed else 0):
        low, high = (rate, high) if mean > allowed else (low, rate)
        newton = rate + (mean - allowed) / (deviation**2 + 1e-300)
        rate = newton if low < newton < high else math.sqrt(low * high)
        law, log_scale, mean, deviation = _tilted(deficits, n, rate)
        if abs(mean - allowed) < deviation / 2:
            break

    half = int(_WRAP_DECAY / rate + abs(allowed - mean) + 10 * deviation + len(law)) // 2 + 1
    step, negligible = math.pi / (half + 0.5), 1e-18 ** (1 / n)
    tail, k = 1 / -math.expm1(-rate), 1
    while k <= half:
        point, transform = np.exp(1j * step * k), 0j
        for mass in law[::-1]:
            transform = transform * point + mass
        if abs(transform) > negligible:
            term = np.exp(n * np.log(transform) - 1j * step * k * allowed)
            tail += 2 * (term / (1 - math.exp(-rate) * point)).real
        # The transform's size changes no faster than one term's deviation, so some can be skipped.
        slope = deviation / math.sqrt(n) + 1e-9
        k += 1 + int(max(negligible - abs(transform), 0) / (slope * step))
    return min(
        0.0, n * log_scale + rate * allowed + math.log(max(tail, 0) / (2 * half + 1) + 1e-13)
    )


@kernel
def _tilted(masses: Floats, n: int, rate: float) -> tuple[Floats, float, float, float]:
    """The law weighted by exp(-rate * k), its log scale, and the mean and deviation of n terms."""
    cells = np.arange(len(masses))
    law = masses * np.exp(-rate * cells)
    scale = law.sum()
    mean = (law * cells).sum() / scale
    variance = (law * (cells - mean) ** 2).sum() / scale
    return law / scale, math.log(scale), n * mean, math.sqrt(n * variance)
