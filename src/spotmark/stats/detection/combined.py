"""Document tests that use the edit model."""

import math
from dataclasses import dataclass, replace

import numpy as np

from spotmark._base.arrays import Indices
from spotmark.stats.detection.base import Evidence
from spotmark.stats.detection.ratio import log_tails, power
from spotmark.stats.detection.screening import best_stretches, promise
from spotmark.stats.edit_model.hypotheses import hypotheses
from spotmark.stats.edit_model.running import log_peak, log_peaks
from spotmark.stats.pivots import Pivots
from spotmark.stats.prior.reference import Decoding, weakest

# A screen reads a typical mark's scores, which fall further behind a strong one's with each token.
_STRICTEST_SCREEN = 0.003


@dataclass(frozen=True)
class EditTest:
    """p = 1 / R, for the highest value R that the edit model's likelihood ratio reaches.

    If the text does not depend on the key, P(p <= alpha) <= alpha at any length, however wrong
    the model's hypotheses are.
    """

    name: str = "edit"

    def evidence(self, pivots: Pivots) -> Evidence:
        peak = _log_peak(pivots)
        return Evidence(
            statistic=peak,
            log_p=-peak,
            n_scored=int(np.count_nonzero(pivots.scored)),
            calibration="conservative",
        )


@dataclass(frozen=True)
class CombinedTest:
    """p = min(ratio test's p / s, edit test's p / (1 - s)), which is valid under any dependence.

    The ratio test is the stronger on short, weak texts, and the edit test on diluted ones. So s is
    0.9 up to 75 scored positions, and falls evenly to 0.15 at 1,200.
    """

    name = "combined"

    def evidence(self, pivots: Pivots) -> Evidence:
        [whole] = log_tails(pivots, np.array([0, len(pivots.scored)]))
        return _combined(*whole, _log_peak(pivots))

    def evidence_of_each(self, pivots: Pivots, bounds: Indices) -> list[Evidence]:
        model = hypotheses("verdict", pivots.reference, pivots.context_width)
        both = log_tails(pivots, bounds), log_peaks(model, pivots.ratios, bounds).tolist()
        return [_combined(*whole, peak) for whole, peak in zip(*both, strict=True)]

    def promise(self, pivots: Pivots) -> float:
        """Ties blur a count's surprisals, so it always gets the full test."""
        if not pivots.law.continuous:
            return math.inf
        return promise(pivots.law.rough_surprisals(pivots.values), pivots.scored)


@dataclass(frozen=True)
class ScreenedTest(CombinedTest):
    """Of many texts, only those that might reach `level` get the edit test, which is the slow one.

    The others keep the ratio test's term. That is never below the combined p-value, so it is valid.
    """

    level: float

    def evidence_of_each(self, pivots: Pivots, bounds: Indices) -> list[Evidence]:
        wholes, log_level = log_tails(pivots, bounds), math.log(max(self.level, _STRICTEST_SCREEN))
        # The edit test pays for finding a stretch's start, which leaves this a wide margin.
        chosen = best_stretches(pivots.scores, pivots.scored, bounds) >= -log_level
        chosen |= [log_p <= log_level / 2 for _, log_p in wholes]
        lengths, peaks = np.diff(bounds), np.zeros(len(wholes))
        if chosen.any():
            model = hypotheses("verdict", pivots.reference, pivots.context_width)
            ratios = pivots.only(chosen.repeat(lengths)).ratios
            peaks[chosen] = log_peaks(model, ratios, np.cumsum([0, *lengths[chosen]]))
        return [_combined(*whole, peak) for whole, peak in zip(wholes, peaks.tolist(), strict=True)]


def chance_of_finding(pivots: Pivots, log_level: float, decoding: Decoding) -> float:
    """That the default test reaches this level, if all of such a text is marked.

    An estimate for a weak mark, since one that is too high would make `not_found` say too much.
    """
    weak = replace(pivots, reference=weakest(pivots.reference))
    log_share = math.log(_ratio_share(int(pivots.scored.sum())))
    return power(weak, log_level + log_share, decoding.free_share)


def _ratio_share(n_scored: int) -> float:
    return min(0.9, max(0.15, 0.95 - n_scored / 1500))


def _combined(n_scored: int, sum_log_p: float, peak: float) -> Evidence:
    share = _ratio_share(n_scored)
    log_p = min(0.0, sum_log_p - math.log(share), -peak - math.log(1 - share))
    return Evidence(statistic=-log_p, log_p=log_p, n_scored=n_scored, calibration="conservative")


def _log_peak(pivots: Pivots) -> float:
    return log_peak(hypotheses("verdict", pivots.reference, pivots.context_width), pivots.ratios)
