"""How fast a sum test's Type II error falls with length: Li et al., arXiv 2404.01245."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from spotmark._base.arrays import Floats
from spotmark._base.checks import require_between
from spotmark.errors import ConfigError
from spotmark.stats.detection.sums import SUM_TESTS, SumTest
from spotmark.stats.laws.continuous import InverseLaw
from spotmark.stats.laws.worst_case import LARGEST_DELTA, distinct_probabilities
from spotmark.stats.options import select

Score: TypeAlias = Callable[[Floats], Floats]

# Each watermark's pivot, as a function of x: one minus the pivot's null p-value.
_PIVOTS: dict[str, Score] = {
    "gumbel": lambda x: x,
    "inverse": lambda x: 1 - np.sqrt(x),
    "two-token": lambda x: 2 * x - 1,
}


def worst_marked_cdf(watermark: str, delta: float, x: Floats) -> Floats:
    """P(1 - null p-value <= x) for a marked pivot, under the least favourable law for delta."""
    if watermark == "inverse":
        return 1 - InverseLaw().null_cdf(np.minimum((1 - np.sqrt(x)) / (1 - delta), 1))
    if watermark == "two-token":
        require_between("With two tokens, delta", delta, 0, 0.5, ends=True)
        return np.asarray(np.maximum(x - delta, 0) + np.maximum(x - (1 - delta), 0))
    probabilities, chances = distinct_probabilities(delta)
    return chances @ x ** (1 / probabilities[:, None])


def score_for(name: str, delta: float) -> SumTest:
    """The named score: if it is an optimal one, that for `delta`."""
    if name.startswith("optimal") and ":" not in name:
        return SumTest(name, delta=delta)
    return select("score", name, SUM_TESTS, SumTest)


def efficiency(
    score: str | SumTest | Score, delta: float, *, watermark: str | None = None, share: float = 1.0
) -> float:
    """The rate R at which the Type II error falls, like exp(-n * R), at any fixed level.

        R = -inf over θ >= 0 of [θ * E_0 h + ln E_P exp(-θ * h)]

    P is the worst next-token law with no probability above 1 - delta. If only `share` of the
    positions have such a law, the result is the bound share * R.

    `score` is a name, a `SumTest`, or your own function h of an array of pivots, which must not
    favour unmarked ones. `watermark` is "gumbel", "inverse" or "two-token". An optimal score given
    by name is the one for this delta.

    >>> round(efficiency("ars", 0.3), 5), round(efficiency(np.log, 0.3), 5)
    (0.09712, 0.14722)
    """
    require_between("delta", delta, 0, LARGEST_DELTA)
    require_between("share", share, 0, 1, ends=True)
    if isinstance(score, str):
        score = score_for(score, delta)
    watermark = watermark or (score.watermark if isinstance(score, SumTest) else "gumbel")
    if watermark not in _PIVOTS:
        raise ConfigError(f"watermark must be one of {', '.join(_PIVOTS)}.")

    def scores_at(x: Floats) -> Floats:
        if isinstance(score, SumTest):
            return score.scores(-np.log1p(-x))
        return _apply(score, _PIVOTS[watermark](x))

    edges = _grid_for(scores_at)
    scores = scores_at((edges[1:] + edges[:-1]) / 2)
    if (np.diff(scores) < -1e-9).any():
        raise ConfigError(
            "The score must not fall as the pivot grows (or, for inverse, as the distance "
            "shrinks). For other scores, the least favourable law is not known."
        )
    marked = np.diff(worst_marked_cdf(watermark, delta, edges))
    centred = scores - np.diff(edges) @ scores
    return share * _chernoff_rate(centred[marked > 0], marked[marked > 0]) if share else 0.0


def _apply(score: Score, pivots: Floats) -> Floats:
    try:
        values = np.broadcast_to(np.asarray(score(pivots), dtype=np.float64), pivots.shape)
    except (TypeError, ValueError):
        values = np.array([score(pivot) for pivot in pivots], dtype=np.float64)  # Takes scalars.
    if not np.isfinite(values).all():
        raise ConfigError("The score must be finite for every pivot. Clip it.")
    return values


def _grid_for(scores_at: Score) -> Floats:
    """Cells that shrink towards both ends, and around any jump in the score."""
    edges: Floats = 1 / (1 + np.exp(-np.linspace(-30, 30, 2**16)))
    for _ in range(3):
        steps = np.abs(np.diff(scores_at(edges)))
        jumps = np.argsort(steps)[-32:]
        edges = np.union1d(edges, np.linspace(edges[jumps], edges[jumps + 1], 64))
    return edges


def _chernoff_rate(centred: Floats, masses: Floats) -> float:
    """-inf over θ >= 0 of ln sum(masses * exp(-θ * centred)), which is convex in θ."""
    if masses @ centred <= 1e-12:
        return 0.0
    if centred.min() > 0:
        return math.inf  # Even the weakest marked pivot beats the null's mean.
    above = centred - centred.min()

    def falling(theta: float) -> bool:
        return bool((masses * np.exp(-theta * above)) @ centred > 0)

    low, high = 0.0, 1.0
    while falling(high) and high < 1e12:
        low, high = high, 2 * high
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (middle, high) if falling(middle) else (low, middle)
    return float(high * centred.min() - math.log(masses @ np.exp(-high * above)))
