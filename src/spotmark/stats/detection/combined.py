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
from spotmark.stats.prior.assisted import realistic_power
from spotmark.stats.prior.priors import priors
from spotmark.stats.prior.reference import Decoding, weakest

# A screen reads a typical mark's scores, which fall further behind a strong one's with each token.
_STRICTEST_SCREEN = 0.003
SUM_SHARE = 0.02
_LOG_P_WORTH_A_SUM = math.log(0.02)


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
    """The default test, which shares its level among the ratio, edit and sum tests.

        p = min(ratio test's p / s, edit test's p / (0.98 - s), sum test's p / 0.02)

    That is valid under any dependence, by Bonferroni's inequality. The ratio test is the strongest
    on short, weak texts, and the edit test on diluted ones, so s falls with the text's length. The
    sum test covers a strong mark on text that is unlike the reference, and is left out where the
    ratio test sees next to nothing.
    """

    name = "combined"

    def evidence(self, pivots: Pivots) -> Evidence:
        """Test one text."""
        bounds = np.array([0, len(pivots.scored)])
        peak = log_peak(_model(pivots), pivots.ratios)
        return _combine(pivots, bounds, log_tails(pivots, bounds), [peak])[0]

    def evidence_of_each(self, pivots: Pivots, bounds: Indices) -> list[Evidence]:
        """Test each text between `bounds`."""
        peaks = log_peaks(_model(pivots), pivots.ratios, bounds)
        return _combine(pivots, bounds, log_tails(pivots, bounds), peaks)

    def screening_score(self, pivots: Pivots) -> float:
        """Guess at -ln p. Ties blur a count's surprisals, so it always gets the full test."""
        if not pivots.law.continuous:
            return math.inf
        return screening_score(pivots.law.rough_surprisals(pivots.values), pivots.scored)


@dataclass(frozen=True)
class ScreenedTest(CombinedTest):
    """The combined test, in which only texts that might reach `level` get the slow edit test.

    Leaving that test out can only raise a p-value, so it is valid.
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
        return _combine(pivots, bounds, wholes, peaks.tolist())


def chance_of_finding(pivots: Pivots, log_level: float, decoding: Decoding) -> float:
    """Estimate the chance that the default test reaches a level, if all of such a text is marked.

    The pivots must have been read with an assist.
    """
    assert pivots.survival is not None
    return realistic_power(ideal_power(pivots, log_level, decoding), pivots.survival[pivots.scored])


def ideal_power(pivots: Pivots, log_level: float, decoding: Decoding) -> float:
    """Return the same chance, supposing that the text's classes are right.

    The mark is taken to be weak, since too high a chance would make `not_found` say too much.
    """
    weak = replace(pivots, reference=weakest(pivots.reference))
    log_share = math.log(ratio_share(int(pivots.scored.sum())))
    return power(weak, log_level + log_share, decoding.free_share)


def ratio_share(n_scored: int) -> float:
    """Return the share of the level that the ratio test gets. It falls evenly with the length."""
    fitted = priors()["ratio_share"]
    progress = (n_scored - fitted["short"]) / (fitted["long"] - fitted["short"])
    return float(fitted["most"] - min(max(progress, 0), 1) * (fitted["most"] - fitted["least"]))


def _combine(
    pivots: Pivots, bounds: Indices, wholes: list[tuple[int, float]], peaks: list[float]
) -> list[Evidence]:
    """Combine each text's tests, given its result from `log_tails` and its peak log ratio."""
    combined = []
    for text, ((n_scored, ratio_log_p), peak) in enumerate(zip(wholes, peaks, strict=True)):
        share = ratio_share(n_scored)
        log_p = min(0.0, ratio_log_p - math.log(share), -peak - math.log(1 - SUM_SHARE - share))
        # Leaving a test out can only raise the p-value, and saves time on most unmarked texts.
        if ratio_log_p < _LOG_P_WORTH_A_SUM:
            own = slice(bounds[text], bounds[text + 1])
            total = pivots.law.terms(pivots.values[own][pivots.scored[own]]).sum()
            sum_log_p = pivots.law.log_sum_tail(n_scored, float(total))
            log_p = min(log_p, sum_log_p - math.log(SUM_SHARE))
        combined.append(
            Evidence(statistic=-log_p, log_p=log_p, n_scored=n_scored, calibration="conservative")
        )
    return combined


def _model(pivots: Pivots) -> Hypotheses:
    """Return the edit model's hypotheses for a verdict on these pivots."""
    return hypotheses("verdict", pivots.reference, pivots.context_width)
