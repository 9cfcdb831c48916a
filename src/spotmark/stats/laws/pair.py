"""The law of two Gumbel-max keys, when it is not known which one chose a token."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spotmark._base.arrays import Classes, Floats, Floats32, Scores
from spotmark.stats.laws.base import STEPS_A_NAT, Law
from spotmark.stats.laws.continuous import GumbelLaw
from spotmark.stats.prior.reference import Reference


@dataclass(frozen=True)
class PairLaw(Law):
    """The law of rows that hold a pivot under each of two keys.

    With x and y for the two null p-values, and w for `second_share`, a position's statistic is
    t = (1 - w) / x + w / y. With a = (1 - w) / t and b = w / t, its null p-value is exactly

        a + b + a * b * ln((1 - a)(1 - b) / (a * b)).

    Its likelihood ratio is the two keys' ratios, mixed by w.
    """

    second_share: float  # Of the tokens, those that the second key chose.
    key_law: Law = GumbelLaw()  # noqa: RUF009 - It is frozen.

    def surprisals(self, values: Floats) -> Floats:
        """Return minus the log of each position's null p-value, by the formula above."""
        # With rivals, each key has a row of its own, which starts with the pivot.
        pivots = values if values.ndim == 2 else values[:, :, 0]
        x, y = np.maximum(1 - pivots, 2.0**-53).T
        t = (1 - self.second_share) / x + self.second_share / y
        a, b = (1 - self.second_share) / t, self.second_share / t
        return np.asarray(-np.log(np.minimum(a + b + a * b * np.log((1 / a - 1) * (1 / b - 1)), 1)))

    def ratios(self, values: Floats, reference: Reference, classes: Classes | int = 0) -> Floats32:
        """Return the two keys' likelihood ratios, mixed by their shares of the tokens."""
        first, second = (self.key_law.ratios(values[:, key], reference, classes) for key in (0, 1))
        # In place, since a long text's arrays are large.
        first *= 1 - self.second_share
        second *= self.second_share
        first += second
        return first

    def scores(self, values: Floats, reference: Reference, classes: Classes | int) -> Scores:
        """Return the two keys' scores, mixed as ratios and rounded again."""
        first, second = (self.key_law.scores(values[:, key], reference, classes) for key in (0, 1))
        return self._mixed_scores[first, second]

    def score_masses(self, reference: Reference) -> Floats:
        """Return the null law of the mixed score by class. The keys' scores are independent."""
        masses = self.key_law.score_masses(reference)
        mixed = self._mixed_scores[: masses.shape[1], : masses.shape[1]].ravel()
        return np.array([np.bincount(mixed, np.outer(row, row).ravel()) for row in masses])

    @cached_property
    def _mixed_scores(self) -> Scores:
        """The table of a position's score, by its scores under the first key and the second."""
        ratios = np.exp(np.arange(256) / STEPS_A_NAT)
        mixed = np.add.outer((1 - self.second_share) * ratios, self.second_share * ratios)
        return np.asarray(np.rint(STEPS_A_NAT * np.log(mixed)), dtype=np.uint8)

    def null_values(self, uniforms: Floats) -> Floats:
        """Return unmarked rows, with one pivot for each key."""
        swapped = uniforms[:, ::-1]  # A key's pivot is made from the first column.
        return np.stack([self.key_law.null_values(u) for u in (uniforms, swapped)], axis=1)
