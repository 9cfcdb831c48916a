"""Sum tests: Li, Ruan, Wang, Long and Su, arXiv 2404.01245."""

import math
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np

from spotmark._base.arrays import Floats
from spotmark._base.checks import require_between
from spotmark.errors import ConfigError
from spotmark.stats.detection.base import Evidence, Exactness
from spotmark.stats.detection.lattice import LatticeScore
from spotmark.stats.laws.continuous import limit_distances
from spotmark.stats.laws.tails import log_binomial_tail, log_gamma_tails
from spotmark.stats.laws.worst_case import LARGEST_DELTA, distinct_probabilities
from spotmark.stats.options import spell
from spotmark.stats.pivots import Pivots

SCORES = ("ars", "log", "ind", "optimal", "neg", "optimal-inverse")
_DEFAULT_DELTAS = {"ind": 1 / math.e, "optimal": 0.01, "optimal-inverse": 0.01}
_DEFAULT_CLIP = 10.0
_TINY = 1e-300


@dataclass(frozen=True)
class SumTest:
    """Test whether the sum of a score over the positions is larger than chance allows.

    Each score is a function of the position's null p-value t, so any score is valid for any
    format. The Gumbel-max scores see the pivot r = 1 - t, and the inverse-transform ones the
    distance d = 1 - sqrt(1 - t):

        ars              -ln(1 - r)
        log              ln r
        ind              1 if r >= delta
        optimal          ln of r's density under the least favourable law for delta
        neg              -d
        optimal-inverse  ln[max(1 - d / (1 - delta), 0) / ((1 - delta)(1 - d))], within ±clip

    Where pivots are counts, ars adds up the counts themselves.

    If the text does not depend on the key, P(p <= alpha) <= alpha at every n >= 1. With ars, the
    pivots 0.9 and 0.99 give (1 + ln 1000) / 1000 = 0.00791.
    """

    score: str = "ars"
    _: KW_ONLY
    delta: float | None = None
    clip: float | None = None

    def __post_init__(self) -> None:
        if self.score not in SCORES:
            raise ConfigError(f"score must be one of {', '.join(SCORES)}.")
        takes = {"delta": self.score in _DEFAULT_DELTAS, "clip": self.score == "optimal-inverse"}
        for name, highest in ("delta", LARGEST_DELTA), ("clip", 500):
            if getattr(self, name) is not None:
                if not takes[name]:
                    raise ConfigError(f"The {self.score} score takes no {name}.")
                require_between(name, getattr(self, name), 0, highest)

    @cached_property
    def name(self) -> str:
        return spell("sum" if self.score == "ars" else self.score, self)

    @property
    def watermark(self) -> str:
        """The watermark that the score was designed for."""
        return "inverse" if self.score in ("neg", "optimal-inverse") else "gumbel"

    def scores(self, surprisals: Floats) -> Floats:
        """The score of each position, from minus the log of its null p-value."""
        if self.score == "ars":
            return surprisals
        if self.watermark == "inverse":
            return self._score_distances(limit_distances(np.exp(-surprisals)))
        if self.score == "ind":
            return (surprisals >= -math.log1p(-self._delta)).astype(np.float64)
        log_r = np.log(np.maximum(-np.expm1(-surprisals), _TINY))
        if self.score == "log":
            return np.asarray(log_r)
        terms = [
            math.log(chance / p) + (1 / p - 1) * log_r
            for p, chance in zip(*distinct_probabilities(self._delta), strict=True)
        ]
        return np.asarray(np.logaddexp.reduce(terms))

    def evidence(self, pivots: Pivots) -> Evidence:
        law = pivots.law
        if self.score == "ars":
            terms = law.terms(pivots.values[pivots.scored])
            return Evidence(
                statistic=(total := float(terms.sum())),
                log_p=law.log_sum_tail(len(terms), total),
                n_scored=len(terms),
                calibration="exact" if law.exact else "conservative",
            )
        surprisals = pivots.scored_surprisals()
        n, total = len(surprisals), float(self.scores(surprisals).sum())
        calibration: Exactness = "exact" if law.continuous else "conservative"
        if self.score == "log":
            log_p = log_gamma_tails(n, max(-total, n * 2.0**-53))[0]
        elif self.score == "ind":
            log_p = log_binomial_tail(n, 1 - self._delta, int(total))
        else:
            log_p, calibration = self.lattice.log_p(np.exp(-surprisals)), "lattice"
        return Evidence(statistic=total, log_p=log_p, n_scored=n, calibration=calibration)

    @cached_property
    def lattice(self) -> LatticeScore:
        return LatticeScore(lambda p_values: self.scores(-np.log(p_values)))

    @property
    def _delta(self) -> float:
        return self.delta or _DEFAULT_DELTAS[self.score]

    def _score_distances(self, distances: Floats) -> Floats:
        if self.score == "neg":
            return -distances
        largest, clip = 1 - self._delta, self.clip or _DEFAULT_CLIP
        marked = np.maximum(1 - distances / largest, 0) / largest
        ratios = marked / np.maximum(1 - distances, _TINY)
        return np.asarray(np.log(np.clip(ratios, math.exp(-clip), math.exp(clip))))


SUM_TESTS = {"sum": SumTest()} | {score: SumTest(score) for score in SCORES}
