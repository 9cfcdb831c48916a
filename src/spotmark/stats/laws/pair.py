"""The law of two Gumbel-max keys, when it is not known which one chose a token."""

from dataclasses import dataclass

import numpy as np

from spotmark._base.arrays import Classes, Floats, Floats32
from spotmark.stats.laws.base import Law
from spotmark.stats.laws.continuous import GumbelLaw
from spotmark.stats.prior.reference import Reference

_ONE_KEY = GumbelLaw()


@dataclass(frozen=True)
class PairLaw(Law):
    """A row has the uniform under each key. The second chose a share `second` of the tokens.

    With x and y for the two null p-values, a position's statistic is the mixture
    t = (1 - second) / x + second / y. With a = (1 - second) / t and b = second / t, its null
    p-value is exactly a + b + a * b * ln((1 - a)(1 - b) / (a * b)).
    """

    second: float

    def surprisals(self, values: Floats) -> Floats:
        x, y = np.maximum(1 - values, 2.0**-53).T
        statistic = (1 - self.second) / x + self.second / y
        a, b = (1 - self.second) / statistic, self.second / statistic
        return np.asarray(-np.log(np.minimum(a + b + a * b * np.log((1 / a - 1) * (1 / b - 1)), 1)))

    def ratios(self, values: Floats, reference: Reference, classes: Classes | int = 0) -> Floats32:
        first, second = (_ONE_KEY.ratios(column, reference, classes) for column in values.T)
        first *= 1 - self.second
        second *= self.second
        first += second
        return first

    def null_values(self, uniforms: Floats) -> Floats:
        return uniforms
