"""The sum test, which the engines' own detectors use."""

from dataclasses import dataclass

from spotmark.stats.detection.base import Evidence
from spotmark.stats.gamma import log_gamma_tail
from spotmark.stats.pivots import Pivots


@dataclass(frozen=True)
class SumTest:
    """Test whether the positions' null p-values run smaller than chance allows.

        S = -ln p_1 - ... - ln p_n,    p = P(Gamma(n, 1) >= S)

    For Gumbel-max, p_t = 1 - u_t. The pivots 0.9 and 0.99 give (1 + ln 1000) / 1000 = 0.00791.
    If the text does not depend on the key, P(p <= alpha) = alpha at every n >= 1 under a
    continuous law, and at most alpha under a discrete one.
    """

    name = "sum"

    def evidence(self, pivots: Pivots) -> Evidence:
        surprisals = pivots.scored_surprisals()
        total = float(surprisals.sum())
        return Evidence(
            statistic=total,
            log_p=log_gamma_tail(len(surprisals), total),
            n_scored=len(surprisals),
            calibration="exact" if pivots.law.continuous else "conservative",
        )
