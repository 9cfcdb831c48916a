"""The law of a pivot together with a replay of its token's choice on a model's probabilities.

A *replay* runs the watermark's sampler again, on an assist model's candidates. It gives a *level*:
the chance that other keyed numbers would suit the token at least as well as the real ones do.
Without the mark a level is uniform, however wrong the model is.
"""

from dataclasses import dataclass

import numpy as np

from spotmark._base.arrays import Classes, Floats, Floats32, Scores
from spotmark.stats.laws.base import Law
from spotmark.stats.laws.continuous import GumbelLaw
from spotmark.stats.prior.reference import Reference

# How far a model's errors move a token's probability towards 1, in equally likely cases.
_MODEL_ERRORS = 0.0, 0.02, 0.15
_SHARP_WEIGHT = 0.7
_SOFT_WEIGHT = 0.3


@dataclass(frozen=True)
class _LevelLaw(GumbelLaw):
    """The law of 1 - level, which like a Gumbel-max pivot is uniform, and large when marked."""

    def power(self, level: Floats, probability: Floats, rivals: float = 0) -> Floats:
        """Return the chance that a marked token of this probability has a level below `level`.

        A share p of all keyed numbers emit a token of probability p. So its level is uniform below
        p if the model is right. The Gumbel-max law, with its soft edge, is mixed in for when it
        is not.
        """
        blurred = [probability + error * (1 - probability) for error in _MODEL_ERRORS]
        sharp = np.mean([np.minimum(level / p, 1) for p in blurred], axis=0)
        soft = GumbelLaw().power(level, blurred[-1])
        return np.asarray(_SHARP_WEIGHT * sharp + _SOFT_WEIGHT * soft)


_LEVEL_LAW = _LevelLaw()


@dataclass(frozen=True)
class ReplayLaw(Law):
    """The law of rows that hold 1 - level, and then the format's own pivot.

    The likelihood ratios and scores, and so the default methods, read only the level. The
    published methods read only the pivot, through `pivot_law`.
    """

    pivot_law: Law

    def __post_init__(self) -> None:
        """Take over the flags of the pivot's law."""
        object.__setattr__(self, "continuous", self.pivot_law.continuous)
        object.__setattr__(self, "exact", self.pivot_law.exact)

    def ratios(self, values: Floats, reference: Reference, classes: Classes | int = 0) -> Floats32:
        """Return the likelihood ratios of the levels, by position and strength."""
        return _LEVEL_LAW.ratios(values[:, 0], reference, classes)

    def scores(self, values: Floats, reference: Reference, classes: Classes | int) -> Scores:
        """Return the rounded log ratios of the levels, for a typical mark."""
        return _LEVEL_LAW.scores(values[:, 0], reference, classes)

    def score_masses(self, reference: Reference) -> Floats:
        """Return the null law of those scores, with a row for each class."""
        return _LEVEL_LAW.score_masses(reference)

    def null_values(self, uniforms: Floats) -> Floats:
        """Return unmarked rows, in which the level is taken to equal the pivot's null p-value."""
        pivots = self.pivot_law.null_values(uniforms)
        return np.column_stack([-np.expm1(-self.pivot_law.surprisals(pivots)), pivots])

    def surprisals(self, values: Floats) -> Floats:
        """Return the surprisals of the format's own pivots."""
        return self.pivot_law.surprisals(_without_level(values))

    def uniforms(self, values: Floats) -> Floats | None:
        """Return the format's own pivots as uniforms, if it has any."""
        return self.pivot_law.uniforms(_without_level(values))

    def terms(self, values: Floats) -> Floats:
        """Return what the sum test adds up for the format's own pivots."""
        return self.pivot_law.terms(_without_level(values))

    def log_sum_tail(self, n: int, total: float) -> float:
        """Return the log of the null chance that n of those terms reach this total."""
        return self.pivot_law.log_sum_tail(n, total)


def _without_level(values: Floats) -> Floats:
    """Return the format's own pivots from these rows, as a flat array if each is one number."""
    return values[:, 1] if values.shape[1] == 2 else values[:, 1:]
