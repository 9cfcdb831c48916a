"""Document tests that use the edit model."""

import math
from dataclasses import dataclass

import numpy as np

from spotmark.stats.detection.base import Evidence
from spotmark.stats.detection.sum_test import SumTest
from spotmark.stats.edit_model.hypotheses import hypotheses
from spotmark.stats.edit_model.running import log_peak
from spotmark.stats.pivots import Pivots

_SUM = SumTest()


@dataclass(frozen=True)
class EditTest:
    """p = 1 / R, for the highest value R that the edit model's likelihood ratio reaches.

    If the text does not depend on the key, P(p <= alpha) <= alpha at any length, however wrong
    the model's hypotheses are.
    """

    name = "edit"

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
    """p = min(sum test's p / s, edit test's p / (1 - s)), which is valid under any dependence.

    The sum test is the stronger on short, weak texts, and the edit test on diluted ones. So s is
    0.7 up to 400 scored positions, and falls evenly to 0.4 at 1,000.
    """

    name = "combined"

    def evidence(self, pivots: Pivots) -> Evidence:
        whole, searched = _SUM.evidence(pivots), -_log_peak(pivots)
        share = min(0.7, max(0.4, 0.9 - whole.n_scored / 2000))
        log_p = min(0.0, whole.log_p - math.log(share), searched - math.log(1 - share))
        return Evidence(
            statistic=-log_p, log_p=log_p, n_scored=whole.n_scored, calibration="conservative"
        )


def _log_peak(pivots: Pivots) -> float:
    return log_peak(hypotheses("whether", pivots.reference, pivots.context_width), pivots.ratios)
