"""The law of a pivot together with what came of replaying its choice on a model's probabilities.

A replay gives a *level*: the chance that other keyed numbers would suit the token as well as these
do, among the model's candidates. Without the mark it is uniform, however wrong the model is.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from spotmark._base.arrays import Classes, Floats, Floats32, Scores
from spotmark.stats.laws.base import Law
from spotmark.stats.laws.continuous import GumbelLaw
from spotmark.stats.prior.reference import Reference

# How far a model's errors move a token's probability towards 1, in equally likely cases.
_BLURS = 0.0, 0.02, 0.15


@dataclass(frozen=True)
class _LevelLaw(GumbelLaw):
    """Of 1 - level. A share p of all keyed numbers emit a token of probability p.

    So its level is uniform below p if the model is right, and has a softer edge if it is not.
    """

    def power(self, level: Floats, probability: Floats, rivals: float = 0) -> Floats:
        blurred = [probability + blur * (1 - probability) for blur in _BLURS]
        sharp = np.mean([np.minimum(level / each, 1) for each in blurred], axis=0)
        return np.asarray(0.7 * sharp + 0.3 * GumbelLaw().power(level, blurred[-1]))


_LEVELS = _LevelLaw()


@dataclass(frozen=True)
class ReplayLaw(Law):
    """A row has 1 - level, and then the `own` values. The published methods see just those."""

    own: Law

    def __post_init__(self) -> None:
        vars(self).update(continuous=self.own.continuous, exact=self.own.exact)

    def ratios(self, values: Floats, reference: Reference, classes: Classes | int = 0) -> Floats32:
        return _LEVELS.ratios(values[:, 0], reference, classes)

    def scores(self, values: Floats, reference: Reference, classes: Classes | int) -> Scores:
        return _LEVELS.scores(values[:, 0], reference, classes)

    def score_masses(self, reference: Reference) -> Floats:
        return _LEVELS.score_masses(reference)

    def null_values(self, uniforms: Floats) -> Floats:
        """The two parts are taken to rise together."""
        own = self.own.null_values(uniforms)
        return np.column_stack([-np.expm1(-self.own.surprisals(own)), own])

    def surprisals(self, values: Floats) -> Floats:
        return self.own.surprisals(_own(values))

    def uniforms(self, values: Floats) -> Floats | None:
        return self.own.uniforms(_own(values))

    def terms(self, values: Floats) -> Floats:
        return self.own.terms(_own(values))

    def log_sum_tail(self, n: int, total: float) -> float:
        return self.own.log_sum_tail(n, total)


def _own(values: Floats) -> Any:
    return values[:, 1] if values.shape[1] == 2 else values[:, 1:]
