"""Tests that add up a score over the positions.

The source is Li et al., "A Statistical Framework of Watermarks for Large Language Models: Pivot,
Detection Efficiency and Optimal Rules", arXiv 2404.01245.
"""

import math
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property

import numpy as np

from spotmark._base.arrays import Floats
from spotmark.errors import ConfigError, require_between
from spotmark.stats.detection.base import Evidence, Exactness
from spotmark.stats.detection.lattice import LatticeScore
from spotmark.stats.detection.user_scores import ArrayFunction, UserScore, call_user_score
from spotmark.stats.laws.continuous import GumbelLaw, limit_distances
from spotmark.stats.laws.tails import log_binomial_tail, log_gamma_tails
from spotmark.stats.options import spell
from spotmark.stats.pivots import Pivots

SCORES = ("sum", "log", "ind", "optimal", "neg", "optimal-inverse")
LARGEST_DELTA = 0.99999
_DEFAULT_DELTAS = {"ind": 1 / math.e, "optimal": 0.01, "optimal-inverse": 0.01}
_DEFAULT_CLIP = 10.0
_TINY = 1e-300  # Stands for 0 in a logarithm or a divisor.


def least_favourable(delta: float) -> Floats:
    """Return the next-token law under which a Gumbel-max watermark is hardest to detect.

    Among the laws with no probability above 1 - delta, it is the worst for every sum test whose
    score rises with the pivot.

    The source is Li et al., "A Statistical Framework of Watermarks for Large Language Models:
    Pivot, Detection Efficiency and Optimal Rules", arXiv 2404.01245.

    Args:
        delta: How much choice the model has, above 0 and below 0.99999.

    Returns:
        The tokens' probabilities: 1 - delta as many times as fit, and then any remainder.

    Raises:
        ConfigError: `delta` is out of range.

    Example:
        >>> least_favourable(0.7).round(12).tolist(), least_favourable(0.5).tolist()
        ([0.3, 0.3, 0.3, 0.1], [0.5, 0.5])
    """
    largest = 1 - require_between("delta", delta, 0, LARGEST_DELTA)
    # The tolerances keep rounding from dropping a token, or from adding one of no probability.
    probabilities = np.full(math.floor((1 + 1e-12) / largest), largest)
    remainder = 1 - len(probabilities) * largest
    return np.append(probabilities, remainder) if remainder > 1e-12 else probabilities


def distinct_probabilities(delta: float) -> tuple[Floats, Floats]:
    """Return the distinct values in `least_favourable(delta)`, and the total mass of each."""
    probabilities, counts = np.unique(least_favourable(delta), return_counts=True)
    return probabilities, probabilities * counts


@dataclass(frozen=True)
class SumTest:
    """A test of whether the sum of a score over the positions is larger than chance allows.

    Each score is a function of the position's null p-value t, so any score is valid for any
    format. The Gumbel-max scores see the pivot r = 1 - t, and the inverse-transform ones the
    distance d = 1 - sqrt(1 - t):

        sum              -ln(1 - r)
        log              ln r
        ind              1 if r >= delta
        optimal          ln of r's density under the least favourable law for delta
        neg              -d
        optimal-inverse  ln[max(1 - d / (1 - delta), 0) / ((1 - delta)(1 - d))], within ±clip

    Where pivots are counts, the score sum adds up the counts themselves.

    If the text does not depend on the key, P(p <= alpha) <= alpha at every n >= 1. The null law
    of the total is Gamma for sum and log, binomial for ind, and otherwise found on a lattice.

    Args:
        score: One of the names above. "ars", the paper's name for sum, is accepted too. Or your own
            function of r, as for `sum_test`. Where pivots are counts, it must never fall.
        delta: For ind, the threshold, 1/e by default. For the two optimal scores, the choice that
            the model is taken to have: no token is more probable than 1 - delta, 0.01 by default.
        clip: For optimal-inverse, the bound on the score's size, 10 by default.

    Raises:
        ConfigError: The score is unknown, or a parameter is out of range or not the score's.

    Example:
        >>> test = SumTest("ind", delta=0.5)
        >>> test.name, test.scores(-np.log([0.9, 0.1])).tolist()
        ('ind:delta=0.5', [0.0, 1.0])
    """

    score: str | ArrayFunction = "sum"
    _: KW_ONLY
    delta: float | None = None
    clip: float | None = None

    def __post_init__(self) -> None:
        if callable(self.score):
            if self.delta is not None or self.clip is not None:
                raise ConfigError("A score function takes no delta and no clip.")
            return
        if self.score == "ars":
            object.__setattr__(self, "score", "sum")
        if self.score not in SCORES:
            raise ConfigError(f"score must be one of {', '.join(SCORES)}, or a function.")
        if self.delta is not None:
            if self.score not in _DEFAULT_DELTAS:
                raise ConfigError(f"The {self.score} score takes no delta.")
            require_between("delta", self.delta, 0, LARGEST_DELTA)
        if self.clip is not None:
            if self.score != "optimal-inverse":
                raise ConfigError(f"The {self.score} score takes no clip.")
            require_between("clip", self.clip, 0, 500)

    @cached_property
    def name(self) -> str:
        """The test's name in an option, such as "optimal:delta=0.1", or "sum-of-FUNCTION"."""
        if callable(self.score):
            return f"sum-of-{getattr(self.score, '__name__', type(self.score).__name__)}"
        return spell(self.score, self)

    @property
    def watermark(self) -> str:
        """The watermark that the score was designed for: "gumbel" or "inverse"."""
        return "inverse" if self.score in ("neg", "optimal-inverse") else "gumbel"

    def scores(self, surprisals: Floats) -> Floats:
        """Return each position's score, from its surprisal, -ln t."""
        if callable(self.score):
            return call_user_score(self.score, -np.expm1(-surprisals))
        if self.score == "sum":
            return surprisals
        if self.watermark == "inverse":
            return self._score_distances(limit_distances(np.exp(-surprisals)))
        if self.score == "ind":
            return (surprisals >= -math.log1p(-self._delta)).astype(np.float64)
        log_r = np.log(np.maximum(-np.expm1(-surprisals), _TINY))
        if self.score == "log":
            return np.asarray(log_r)
        # The optimal score. A marked token of probability p gives r the density r**(1/p - 1) / p.
        log_terms = [
            math.log(mass / p) + (1 / p - 1) * log_r
            for p, mass in zip(*distinct_probabilities(self._delta), strict=True)
        ]
        return np.asarray(np.logaddexp.reduce(log_terms))

    def evidence(self, pivots: Pivots) -> Evidence:
        """Test one text. The statistic is the sum of its scored positions' scores."""
        if callable(self.score):
            return self._function_evidence(pivots)
        law = pivots.law
        if self.score == "sum":
            terms = law.terms(pivots.values[pivots.scored])
            n = len(terms)
            total = float(terms.sum())
            log_p = law.log_sum_tail(n, total)
            calibration: Exactness = "exact" if law.exact else "conservative"
            return Evidence(statistic=total, log_p=log_p, n_scored=n, calibration=calibration)
        surprisals = pivots.scored_surprisals()
        n = len(surprisals)
        total = float(self.scores(surprisals).sum())
        calibration = "exact" if law.continuous else "conservative"
        if self.score == "log":
            # Minus the sum is Gamma(n), and small when marked. The floor keeps its log finite.
            log_p, _ = log_gamma_tails(n, max(-total, n * 2.0**-53))
        elif self.score == "ind":
            log_p = log_binomial_tail(n, 1 - self._delta, int(total))
        else:
            log_p = self.lattice.log_p(np.exp(-surprisals))
            calibration = "lattice"
        return Evidence(statistic=total, log_p=log_p, n_scored=n, calibration=calibration)

    @cached_property
    def lattice(self) -> LatticeScore:
        """The score tabulated for convolution, which gives the law of its sum."""
        return LatticeScore(lambda p_values: self.scores(-np.log(p_values)))

    @cached_property
    def _function_table(self) -> UserScore:
        """The user's score function, tabulated for a uniform r."""
        assert callable(self.score)
        return UserScore(self.score, GumbelLaw())

    def _function_evidence(self, pivots: Pivots) -> Evidence:
        """Test one text with the user's score function."""
        table = self._function_table
        # The r of a count runs smaller than a uniform, which is safe only if the score rises.
        if not pivots.law.continuous and (np.diff(table.scores) < -1e-9).any():
            raise ConfigError("In this format, a score function must not fall as r grows.")
        r = -np.expm1(-pivots.scored_surprisals())
        scored = np.ones(len(r), dtype=np.bool_)
        evidence = table.evidence(Pivots(values=r, scored=scored, context_width=0, law=GumbelLaw()))
        if pivots.law.continuous:
            return evidence
        return replace(evidence, calibration="conservative")

    @property
    def _delta(self) -> float:
        """The delta that was given, or else the score's default."""
        assert isinstance(self.score, str)
        return self.delta or _DEFAULT_DELTAS[self.score]

    def _score_distances(self, distances: Floats) -> Floats:
        """Return the neg or optimal-inverse score of each inverse-transform distance."""
        if self.score == "neg":
            return -distances
        clip = self.clip or _DEFAULT_CLIP
        marked_density = np.maximum(1 - distances / (1 - self._delta), 0) / (1 - self._delta)
        ratios = marked_density / np.maximum(1 - distances, _TINY)
        return np.asarray(np.log(np.clip(ratios, math.exp(-clip), math.exp(clip))))


SUM_TESTS = {"sum": SumTest(), "ars": SumTest()} | {score: SumTest(score) for score in SCORES}
