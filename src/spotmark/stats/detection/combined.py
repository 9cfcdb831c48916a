"""Document tests that use the edit model."""

import math
from dataclasses import dataclass, replace

import numpy as np

from spotmark._base.arrays import Indices
from spotmark.stats.detection.base import Evidence
from spotmark.stats.detection.ratio import log_tails, power
from spotmark.stats.detection.screening import best_stretches, screening_score
from spotmark.stats.edit_model.hypotheses import Hypotheses, hypotheses
from spotmark.stats.edit_model.running import log_peak, log_peaks
from spotmark.stats.pivots import Pivots
from spotmark.stats.prior.reference import Decoding, weakest

# A screen reads a typical mark's scores, which fall further behind a strong one's with each token.
_STRICTEST_SCREEN = 0.003


@dataclass(frozen=True)
class EditTest:
    """The test by the edit model: p = 1 / R, for the highest value R of its likelihood ratio.

    If the text does not depend on the key, P(p <= alpha) <= alpha at any length, however wrong
    the model's hypotheses are.
    """

    name: str = "edit"

    def evidence(self, pivots: Pivots) -> Evidence:
        """Test one text."""
        peak = log_peak(_model(pivots), pivots.ratios)
        return Evidence(
            statistic=peak,
            log_p=-peak,
            n_scored=int(np.count_nonzero(pivots.scored)),
            calibration="conservative",
        )


@dataclass(frozen=True)
class CombinedTest:
    """The default test, which shares its level between the ratio test and the edit test.

        p = min(ratio test's p / s, edit test's p / (1 - s))

    That is valid under any dependence, by Bonferroni's inequality.

    The ratio test is the stronger on short, weak texts, and the edit test on diluted ones. So s is
    0.9 up to 75 scored positions, and falls evenly to 0.15 at 1,200.
    """

    name = "combined"

    def evidence(self, pivots: Pivots) -> Evidence:
        """Test one text."""
        [whole] = log_tails(pivots, np.array([0, len(pivots.scored)]))
        return _combined(*whole, log_peak(_model(pivots), pivots.ratios))

    def evidence_of_each(self, pivots: Pivots, bounds: Indices) -> list[Evidence]:
        """Test each text between `bounds`."""
        wholes = log_tails(pivots, bounds)
        peaks = log_peaks(_model(pivots), pivots.ratios, bounds)
        return [_combined(*whole, peak) for whole, peak in zip(wholes, peaks, strict=True)]

    def screening_score(self, pivots: Pivots) -> float:
        """Guess at -ln p. Ties blur a count's surprisals, so it always gets the full test."""
        if not pivots.law.continuous:
            return math.inf
        return screening_score(pivots.law.rough_surprisals(pivots.values), pivots.scored)


@dataclass(frozen=True)
class ScreenedTest(CombinedTest):
    """The combined test, in which only texts that might reach `level` get the slow edit test.

    The others keep the ratio test's term. That is never below the combined p-value, so it is valid.
    """

    level: float

    def evidence_of_each(self, pivots: Pivots, bounds: Indices) -> list[Evidence]:
        """Screen each text between `bounds`, and test it."""
        wholes = log_tails(pivots, bounds)
        log_level = math.log(max(self.level, _STRICTEST_SCREEN))
        # The edit test pays for finding a stretch's start, which leaves this a wide margin.
        chosen = best_stretches(pivots.scores, pivots.scored, bounds) >= -log_level
        chosen |= [log_p <= log_level / 2 for _, log_p in wholes]
        peaks = np.zeros(len(wholes))
        if chosen.any():
            lengths = np.diff(bounds)
            ratios = pivots.only(chosen.repeat(lengths)).ratios
            peaks[chosen] = log_peaks(_model(pivots), ratios, np.cumsum([0, *lengths[chosen]]))
        return [_combined(*whole, peak) for whole, peak in zip(wholes, peaks.tolist(), strict=True)]


def chance_of_finding(pivots: Pivots, log_level: float, decoding: Decoding) -> float:
    """Estimate the chance that the default test reaches a level, if all of such a text is marked.

    The mark is taken to be weak, since too high a chance would make `not_found` say too much.
    """
    weak = replace(pivots, reference=weakest(pivots.reference))
    log_share = math.log(_ratio_share(int(pivots.scored.sum())))
    return power(weak, log_level + log_share, decoding.free_share)


def _ratio_share(n_scored: int) -> float:
    """Return the share of the level that the ratio test gets."""
    return min(0.9, max(0.15, 0.95 - n_scored / 1500))


def _combined(n_scored: int, sum_log_p: float, peak: float) -> Evidence:
    """Combine the ratio test's log p-value with the log of the edit model's peak."""
    share = _ratio_share(n_scored)
    log_p = min(0.0, sum_log_p - math.log(share), -peak - math.log(1 - share))
    return Evidence(statistic=-log_p, log_p=log_p, n_scored=n_scored, calibration="conservative")


def _model(pivots: Pivots) -> Hypotheses:
    """Return the edit model's hypotheses for a verdict on these pivots."""
    return hypotheses("verdict", pivots.reference, pivots.context_width)
