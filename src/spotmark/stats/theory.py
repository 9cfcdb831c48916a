"""What the sum tests achieve in theory: their error rates, and the lengths that they need.

The rates are those of Li et al., "A Statistical Framework of Watermarks for Large Language Models:
Pivot, Detection Efficiency and Optimal Rules", arXiv 2404.01245.

Throughout, x is 1 minus a pivot's null p-value. It is uniform without the mark, and runs large with
it, whatever the watermark.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np

from spotmark._base.arrays import Floats
from spotmark.errors import ConfigError, require_between
from spotmark.stats.detection.sums import LARGEST_DELTA, SUM_TESTS, SumTest, distinct_probabilities
from spotmark.stats.detection.user_scores import (
    ArrayFunction,
    UserScore,
    call_user_score,
    masses_by_deficit,
)
from spotmark.stats.laws.continuous import GumbelLaw, InverseLaw
from spotmark.stats.laws.lattice_sums import log_lattice_cdf
from spotmark.stats.options import select

MOST_TOKENS = 2**22  # The greatest length that `tokens_needed` tries.

# Each watermark's pivot, as a function of x.
_PIVOT_OF_X: dict[str, ArrayFunction] = {
    "gumbel": lambda x: x,
    "inverse": lambda x: 1 - np.sqrt(x),
    "two-token": lambda x: 2 * x - 1,
}


def worst_marked_cdf(watermark: str, delta: float, x: Floats) -> Floats:
    """Return the distribution function of a marked x, under the least favourable law for delta."""
    if watermark == "inverse":
        return 1 - InverseLaw().null_cdf(np.minimum((1 - np.sqrt(x)) / (1 - delta), 1))
    if watermark == "two-token":
        require_between("With two tokens, delta", delta, 0, 0.5, ends=True)
        return np.asarray(np.maximum(x - delta, 0) + np.maximum(x - (1 - delta), 0))
    probabilities, masses = distinct_probabilities(delta)
    return masses @ x ** (1 / probabilities[:, None])


def score_for(name: str, delta: float) -> SumTest:
    """Return the sum test of this name. An optimal score that sets no parameter gets `delta`."""
    if name.startswith("optimal") and ":" not in name:
        return SumTest(name, delta=delta)
    return select("score", name, SUM_TESTS, SumTest)


def efficiency(
    score: str | SumTest | ArrayFunction,
    delta: float,
    *,
    watermark: str | None = None,
    share: float = 1.0,
) -> float:
    """Return the rate R at which a sum test's worst Type II error falls, like exp(-n * R).

        R = -inf over θ >= 0 of [θ * E_0 h + ln E_P exp(-θ * h)]

    h is the score of one pivot. E_0 is the mean without the mark, and E_P the mean with it, under
    the worst next-token law P that has no probability above 1 - delta. R is the same at every
    fixed significance level. For inverse transform, P is the paper's limit of one dominant token
    among tiny ones.

    Args:
        score: A `SumTest`, the name of one, or your own function h of the pivots, which must not
            favour unmarked ones. A bare "optimal" or "optimal-inverse" means the one for `delta`.
        delta: How much choice the model has: no token is more probable than 1 - delta.
        watermark: "gumbel", "inverse" or "two-token". The default is the one that the score was
            designed for, or "gumbel" for a function.
        share: The share of the positions that have so much choice.

    Returns:
        share * R, in nats a token. With a share below 1, that is a lower bound on the rate. It is
        infinite if every marked pivot scores above the null's mean.

    Raises:
        ConfigError: A name is unknown, a number is out of range, or the score is not finite or
            favours unmarked pivots.

    Example:
        >>> round(efficiency("sum", 0.3), 5), round(efficiency(np.log, 0.3), 5)
        (0.09712, 0.14722)
    """
    require_between("delta", delta, 0, LARGEST_DELTA)
    require_between("share", share, 0, 1, ends=True)
    if isinstance(score, str):
        score = score_for(score, delta)
    if not watermark:
        watermark = score.watermark if isinstance(score, SumTest) else "gumbel"
    if watermark not in _PIVOT_OF_X:
        raise ConfigError(f"watermark must be one of {', '.join(_PIVOT_OF_X)}.")

    def scores_at(x: Floats) -> Floats:
        """Return the score of the pivot that has each x."""
        if isinstance(score, SumTest):
            return score.scores(-np.log1p(-x))
        return call_user_score(score, _PIVOT_OF_X[watermark](x))

    grid = _integration_grid(scores_at)
    scores = scores_at((grid[1:] + grid[:-1]) / 2)
    _require_rising(scores)
    masses = np.diff(worst_marked_cdf(watermark, delta, grid))
    centred = scores - np.diff(grid) @ scores
    # The rate may be infinite, and 0 times that is not a number.
    return share * _chernoff_rate(centred[masses > 0], masses[masses > 0]) if share > 0 else 0.0


def _require_rising(scores: Floats) -> None:
    """Refuse a score unless these values of it, in the order of x, never fall."""
    if (np.diff(scores) < -1e-9).any():
        raise ConfigError(
            "The score must not fall as the pivot grows (or, for inverse, as the distance "
            "shrinks). For other scores, the least favourable law is not known."
        )


def _integration_grid(scores_at: ArrayFunction) -> Floats:
    """Return points in (0, 1) that crowd towards both ends, and around any jump in the score."""
    grid: Floats = 1 / (1 + np.exp(-np.linspace(-30, 30, 2**16)))
    for _ in range(3):
        # Subdivide the cells across which the score changes most.
        steepest = np.argsort(np.abs(np.diff(scores_at(grid))))[-32:]
        grid = np.union1d(grid, np.linspace(grid[steepest], grid[steepest + 1], 64))
    return grid


def _chernoff_rate(centred: Floats, masses: Floats) -> float:
    """Return -inf over θ >= 0 of ln sum(masses * exp(-θ * centred)).

    `centred` has the scores less their null mean, and `masses` their chances with the mark. The
    function is convex in θ, so bisection on the sign of its slope finds the least value.
    """
    if masses @ centred <= 1e-12:
        return 0.0
    if centred.min() > 0:
        return math.inf  # Even the weakest marked pivot beats the null's mean.
    shifted = centred - centred.min()  # So that no exponential overflows.

    def is_falling(theta: float) -> bool:
        """Return whether the function still falls at this θ."""
        return bool((masses * np.exp(-theta * shifted)) @ centred > 0)

    low, high = 0.0, 1.0
    while is_falling(high) and high < 1e12:
        low, high = high, 2 * high
    for _ in range(30):
        middle = (low + high) / 2
        if is_falling(middle):
            low = middle
        else:
            high = middle
    return float(high * centred.min() - math.log(masses @ np.exp(-high * shifted)))


def tokens_needed(
    test: str | SumTest | ArrayFunction,
    delta: float | Floats,
    *,
    watermark: str | None = None,
    alpha: float = 0.001,
    power: float = 0.95,
    share: float = 1.0,
) -> int | None:
    """Return how many scored tokens a sum test needs to reach a power in the worst case.

    Each position is marked with probability `share`, under the law `least_favourable(delta)`. For
    inverse transform, the law is the paper's limit of one dominant token among tiny ones. The power
    comes from the laws of the sum on a fine lattice, with no normal approximation.

    Args:
        test: A `SumTest`, the name of one, or your own score function of the pivots, which must not
            favour unmarked ones. A bare "optimal" or "optimal-inverse" means the score for the
            median delta.
        delta: How much choice the model has: no token is more probable than 1 - delta. With an
            array, each position draws its delta from it.
        watermark: "gumbel" or "inverse". The default is the one that the score was designed for,
            or "gumbel" for a function.
        alpha: The test's significance level.
        power: The chance with which the test must find the mark.
        share: The share of the positions that are marked.

    Returns:
        The number of tokens, or None if 2**22 (about four million) are not enough.

    Raises:
        ConfigError: `test` is not a sum test, the watermark is unknown, a number is out of range,
            or the score is not finite or favours unmarked pivots.

    Example:
        >>> tokens_needed("optimal", 0.5, alpha=0.01, power=0.9)
        30
    """
    require_between("alpha", alpha, 0, 1)
    require_between("power", power, 0, 1)
    require_between("share", share, 0, 1, ends=True)
    deltas = np.array([require_between("delta", d, 0, LARGEST_DELTA) for d in np.ravel(delta)])
    if watermark not in (None, "gumbel", "inverse"):
        raise ConfigError("watermark must be gumbel or inverse.")
    if isinstance(test, str):
        test = score_for(test, float(np.median(deltas)))
    power_at: Callable[[int], float]
    if isinstance(test, SumTest) and callable(test.score):
        # It is a function of x for either watermark, and x is the Gumbel-max pivot.
        of_x = test.score
        test = (lambda distances: of_x((1 - distances) ** 2)) if watermark == "inverse" else of_x
    if isinstance(test, SumTest):
        power_at = partial(
            worst_case_power, test, deltas, alpha=alpha, share=share, watermark=watermark
        )
    elif callable(test):
        power_at = _user_score_power(test, deltas, alpha, share, watermark or "gumbel")
    else:
        raise ConfigError("Lengths can be planned for a sum score: a name, SumTest or function.")

    # Find a length that is enough, and then bisect between it and the last one that was not.
    n = 1
    while power_at(n) < power:
        if n >= MOST_TOKENS:
            return None
        n *= 4
    return bisect_left(range(n), power, lo=n // 4 + 1, key=power_at)


def worst_case_power(
    test: SumTest, deltas: Floats, n: int, alpha: float, share: float, watermark: str | None = None
) -> float:
    """Return the chance that a sum test gives p <= alpha on n positions.

    The positions are marked as `tokens_needed` describes. The test rejects when the sum of their
    deficits is small, a deficit being how far a score falls short of its best, in lattice steps.
    """
    p_value_edges = test.lattice.cell_edges(test.lattice.step_for(n))
    null_masses = np.diff(p_value_edges)
    cdfs = [
        worst_marked_cdf(watermark or test.watermark, delta, 1 - p_value_edges) for delta in deltas
    ]
    marked_masses = -np.diff(np.mean(cdfs, axis=0))
    return _lattice_power(null_masses, marked_masses, n, alpha, share)


def _user_score_power(
    score: ArrayFunction, deltas: Floats, alpha: float, share: float, watermark: str
) -> Callable[[int], float]:
    """Return `worst_case_power` for a user's score, as a function of the length."""
    if watermark == "gumbel":
        table = UserScore(score, GumbelLaw())
        _require_rising(table.scores)
        x = table.edges
    else:
        table = UserScore(score, InverseLaw())
        _require_rising(table.scores[::-1])
        x = (1 - table.edges) ** 2
    cdf = sum(worst_marked_cdf(watermark, delta, x) for delta in deltas) / len(deltas)
    marked_by_cell = np.abs(np.diff(cdf))

    def power_at(n: int) -> float:
        """Return the worst-case power on n scored tokens."""
        deficits = table.deficits(n)
        null_masses = masses_by_deficit(deficits, table.null_masses)
        marked_masses = masses_by_deficit(deficits, marked_by_cell)
        return _lattice_power(null_masses, marked_masses, n, alpha, share)

    return power_at


def _lattice_power(
    null_masses: Floats, marked_masses: Floats, n: int, alpha: float, share: float
) -> float:
    """Return the power on n positions, given each deficit's chance without the mark and with it."""
    mixed_masses = null_masses + share * (marked_masses - null_masses)
    deficits = np.arange(len(null_masses))
    mean = null_masses @ deficits
    deviation = math.sqrt(n * (null_masses @ (deficits - mean) ** 2))
    # By Cantelli's inequality, the critical total lies between these two. The search must stay
    # there, since the work for a total grows with its distance above the mean.
    lowest = max(0, math.floor(n * mean - deviation * math.sqrt((1 - alpha) / alpha)) - 1)
    highest = math.ceil(n * mean + deviation * math.sqrt(alpha / (1 - alpha))) + 1
    n_rejected = bisect_right(
        range(highest),
        math.log(alpha),
        lo=lowest,
        key=lambda total: log_lattice_cdf(null_masses, n, total),
    )
    return math.exp(log_lattice_cdf(mixed_masses, n, n_rejected - 1))


def phase_region(
    p: float, q: float, alpha: float
) -> Literal["undetectable", "detectable", "discoverable"]:
    """Say what any method can achieve as the length n grows.

    The source is Blanchet et al., "Optimal Watermark Localization in Mixed-Source Large Language
    Model Texts", arXiv 2608.14906.

    Detecting the watermark needs p + q < 1 and 2p + q < 1 + alpha. Discovery, which is finding some
    marked position with few false ones, needs p + q < 1 and p < alpha. These are limits, and say
    nothing certain of a text of fixed length.

    Args:
        p: The exponent of survival: a share n**-p of the marks survives.
        q: The exponent of predictability: the likeliest token has probability 1 - n**-q.
        alpha: The exponent of the vocabulary, whose tail has about n**alpha tokens. It is not a
            significance level.

    Returns:
        "discoverable" if both are possible, "detectable" if only detection is, and otherwise
        "undetectable". A point on a boundary belongs to the harder region.

    Raises:
        ConfigError: An exponent is not a number of 0 or more.

    Example:
        >>> [phase_region(p, 0.4, 0.25) for p in (0.2, 0.3, 0.5)]
        ['discoverable', 'detectable', 'undetectable']
    """
    for name, value in ("p", p), ("q", q), ("alpha", alpha):
        require_between(name, value, 0, math.inf, ends=True)
    # Rounding must not move a point on a boundary, such as 2 * 0.35 + 0.55 = 1.25, inside it.
    if round(p + q, 12) >= 1 or round(2 * p + q - alpha, 12) >= 1:
        return "undetectable"
    return "discoverable" if p < alpha else "detectable"
