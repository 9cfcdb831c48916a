"""The test of a group of texts, of which only some may be marked. docs/methods.md explains it.

The texts must share no randomness: each input of the keyed function is scored in only one of them.
Then, if no text depends on the key, their scores are independent.
"""

import math
from functools import cache, lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from spotmark._base.arrays import Floats, Indices, Mask
from spotmark.stats.detection.ratio import null_of_deficits
from spotmark.stats.laws.base import STEPS_A_NAT, Law
from spotmark.stats.laws.lattice_sums import LatticeSum
from spotmark.stats.prior.reference import Reference

# The shares of the level that the three tests get.
SUM_SHARE, MIXTURE_SHARE, BEST_TEXT_SHARE = 0.5, 0.4, 0.1

# The mixture supposes that this share of the texts is marked, and that a marked text with n scored
# positions has a z-score near 0.3 * sqrt(n), or at least 3. If it is wrong, only power is lost.
_MARKED_SHARE = 0.1
_SHIFT_A_ROOT_POSITION = 0.3
_SHIFT_STEP = 0.25
_SHIFTS = np.arange(0, 3 + _SHIFT_STEP, _SHIFT_STEP)
_Z_EDGES = np.linspace(-2, 6, 65)  # A z-score is rounded into the cells between these.
_MIXTURE_STEPS_A_NAT = 32
_PRECISION = 7.0  # To a thousandth.

# The screen tries a weak mark on every text, and a typical mark on some shares of them.
_SCREENED_MARKS = (0.25, 1.0), (1.0, 1.0), (1.0, 0.2), (1.0, 0.03), (1.0, 0.003)
_LOG_RATIO_WORTH_A_TEST = 1.5


class TextSums(NamedTuple):
    """What the tests need of each text: a row of `counts`, and an entry of `deficits`.

    A deficit is how far a position's score falls short of the best in its class, as in the ratio
    test. So a marked text has a small sum of them.
    """

    law: Law
    reference: Reference
    counts: Indices  # Of its scored positions, by class.
    deficits: Indices

    def only(self, texts: slice) -> "TextSums":
        """Return the sums of some of the texts."""
        return self._replace(counts=self.counts[texts], deficits=self.deficits[texts])

    def log_p_values(self) -> Floats:
        """Return the log of each text's p-value in the ratio test."""
        null, _ = null_of_deficits(self.law, self.reference)
        return np.array(list(map(null.log_cdf, self.counts, self.deficits.tolist())))


def z_scores(log_p_values: Floats) -> Floats:
    """Return the z-score whose upper normal tail is each p-value, within -4 and 37.

    >>> z_scores(np.log([0.5, 0.001])).round(2).tolist()
    [0.0, 3.09]
    """
    p_values = np.exp(log_p_values).clip(1e-300, 1 - 3e-5)
    quantile = NormalDist().inv_cdf
    return np.array([0.0 - quantile(p_value) for p_value in p_values.tolist()])


def pooled_log_p(sums: TextSums, z: Floats) -> float:
    """Return the log p-value of the two tests that pool the texts, whose z-scores are `z`.

    One adds up all their positions' scores, which is best if most texts are marked. The other is a
    mixture by text, which is best if few are. Each is divided by its share of the level.
    """
    null, _ = null_of_deficits(sums.law, sums.reference)
    of_sum = null.log_cdf(sums.counts.sum(axis=0), int(sums.deficits.sum()))
    of_mixture = mixture_log_p(z, sums.counts.sum(axis=1))
    return min(0.0, of_sum - math.log(SUM_SHARE), of_mixture - math.log(MIXTURE_SHARE))


def best_text_log_p(smallest_log_p: Floats, n_texts: Indices) -> Floats:
    """Return each group's log p-value in the third test, which asks if one text is found alone."""
    return np.asarray(smallest_log_p + np.log(n_texts / BEST_TEXT_SHARE)).clip(max=0)


def mixture_log_p(z: Floats, n_scored: Indices) -> float:
    """Return the log of the null chance that the mixture's log-likelihood ratio is this high.

    That ratio is the sum over the texts of ln(1 - s + s * exp(m * z - m**2 / 2)), for the marked
    share s and the text's shift m. Each term rises with z, so a conservative z is safe.
    """
    null, deficits = _mixture_null()
    steps = np.rint(_SHIFT_A_ROOT_POSITION * np.sqrt(n_scored) / _SHIFT_STEP).astype(np.int64)
    shifts = steps.clip(max=len(_SHIFTS) - 1)
    total = int(deficits[shifts, _Z_EDGES.searchsorted(z)].sum())
    counts = np.bincount(shifts, minlength=len(_SHIFTS))
    return null.log_cdf(counts, total)


@cache
def _mixture_null() -> tuple[LatticeSum, Indices]:
    """Return the null law of the mixture's sum, and each term's deficit by shift and cell of z."""
    below = [NormalDist().cdf(edge) for edge in _Z_EDGES]
    cell_masses = np.diff([0, *below, 1])
    centers = np.append(_Z_EDGES, _Z_EDGES[-1] + 1) - (_Z_EDGES[1] - _Z_EDGES[0]) / 2
    ratios = np.exp(np.outer(_SHIFTS, centers) - _SHIFTS[:, None] ** 2 / 2)
    nats = np.log(1 - _MARKED_SHARE + _MARKED_SHARE * ratios)
    terms = np.rint(_MIXTURE_STEPS_A_NAT * nats).astype(np.int64)
    deficits = terms[:, -1:] - terms
    masses = [np.bincount(row, cell_masses, deficits.max() + 1) for row in deficits]
    return LatticeSum(np.array(masses, np.float64), _PRECISION), deficits


def worth_pooling(sums: TextSums, starts: Indices) -> Mask:
    """Take a quick look at many groups, which begin at `starts`, and say which show some promise.

    Leaving the others untested can only raise their p-values.
    """
    _, best = null_of_deficits(sums.law, sums.reference)
    nats = (sums.counts @ best - sums.deficits) / STEPS_A_NAT
    promising = np.zeros(len(starts), np.bool_)
    for strength, share in _SCREENED_MARKS:
        log_ratios = strength * nats - sums.counts @ _log_means(sums.law, sums.reference, strength)
        if share < 1:
            log_ratios = np.logaddexp(math.log(1 - share), math.log(share) + log_ratios)
        promising |= np.add.reduceat(log_ratios, starts) >= _LOG_RATIO_WORTH_A_TEST
    return promising


@lru_cache(maxsize=256)
def _log_means(law: Law, reference: Reference, strength: float) -> Floats:
    """Return, by class, the log of the null mean of exp(strength * a position's score in nats)."""
    masses = law.score_masses(reference)
    nats = np.arange(masses.shape[1]) / STEPS_A_NAT
    return np.asarray(np.log(masses @ np.exp(strength * nats)))
