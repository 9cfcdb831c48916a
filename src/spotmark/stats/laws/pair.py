"""The law of two Gumbel-max keys, when it is not known which one chose a token."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spotmark._base.arrays import Classes, Floats, Floats32, Scores
from spotmark.stats.laws.base import Law
from spotmark.stats.laws.continuous import GumbelLaw
from spotmark.stats.laws.tabulated import STEPS_A_NAT
from spotmark.stats.prior.reference import Reference


@dataclass(frozen=True)
class PairLaw(Law):
    """A row has the uniform under each key. The second chose a share `second` of the tokens.

    With x and y for the two null p-values, a position's statistic is the mixture
    t = (1 - second) / x + second / y. With a = (1 - second) / t and b = second / t, its null
    p-value is exactly a + b + a * b * ln((1 - a)(1 - b) / (a * b)).
    """

    second: float
    one: Law = GumbelLaw()  # noqa: RUF009 - It is frozen.

    def surprisals(self, values: Floats) -> Floats:
        pivots = values if values.ndim == 2 else values[:, :, 0]  # Or each key has its rivals too.
        x, y = np.maximum(1 - pivots, 2.0**-53).T
        statistic = (1 - self.second) / x + self.second / y
        a, b = (1 - self.second) / statistic, self.second / statistic
        return np.asarray(-np.log(np.minimum(a + b + a * b * np.log((1 / a - 1) * (1 / b - 1)), 1)))

    def ratios(self, values: Floats, reference: Reference, classes: Classes | int = 0) -> Floats32:
        first, second = (self.one.ratios(values[:, key], reference, classes) for key in (0, 1))
        first *= 1 - self.second
        second *= self.second
        first += second
        return first

    def scores(self, values: Floats, reference: Reference, classes: Classes | int) -> Scores:
        first, second = (self.one.scores(values[:, key], reference, classes) for key in (0, 1))
        return self._mixed_scores[first, second]

    def score_masses(self, reference: Reference) -> Floats:
        masses = self.one.score_masses(reference)
        mixed = self._mixed_scores[: masses.shape[1], : masses.shape[1]].ravel()
        return np.array([np.bincount(mixed, np.outer(row, row).ravel()) for row in masses])

    @cached_property
    def _mixed_scores(self) -> Scores:
        ratios = np.exp(np.arange(256) / STEPS_A_NAT)
        mixed = np.add.outer((1 - self.second) * ratios, self.second * ratios)
        return np.asarray(np.rint(STEPS_A_NAT * np.log(mixed)), dtype=np.uint8)

    def null_values(self, uniforms: Floats) -> Floats:
        return np.stack([self.one.null_values(each) for each in (uniforms, uniforms[:, ::-1])], 1)
