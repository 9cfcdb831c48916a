"""Type I and II error against length: the simulation of Li et al., arXiv 2404.01245.

One *dominant* token has probability 1 - delta, and the other, *light* tokens share delta equally.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from spotmark._base.arrays import Floats
from spotmark.lab.study import Table, Tracker, silently
from spotmark.stats.detection.sums import SumTest
from spotmark.stats.functions import as_pivots
from spotmark.stats.laws.base import Law
from spotmark.stats.laws.continuous import GumbelLaw, InverseLaw

VOCABULARY = 1000
_DELTA_RANGE = 0.001, 0.5
_TESTS = (
    SumTest("sum"),
    SumTest("log"),
    SumTest("ind"),
    SumTest("optimal", delta=0.01),
    SumTest("optimal", delta=0.001),
    SumTest("neg"),
    SumTest("optimal-inverse", delta=0.01),
    SumTest("optimal-inverse", delta=0.001),
)
_LAWS: dict[str, Law] = {"gumbel": GumbelLaw(), "inverse": InverseLaw(VOCABULARY)}


def error_rates(
    texts: int,
    lengths: Sequence[int],
    *,
    level: float = 0.05,
    delta_per_token: bool = False,
    seed: int = 0,
    progress: Tracker = silently,
) -> Table:
    """Simulate unmarked and marked texts, and return each test's two errors at each length.

    Delta is drawn once a text, as in the authors' code, or once a token, as in their paper.
    """
    rng = np.random.default_rng(seed)
    shape = texts, max(lengths)
    deltas = rng.uniform(*_DELTA_RANGE, size=shape if delta_per_token else (texts, 1))
    deltas = np.broadcast_to(deltas, shape)
    null_ranks = rng.integers(VOCABULARY, size=shape)
    gumbel = rng.random(shape), marked_uniforms(deltas, rng)
    null_distances = np.abs(rng.random(shape) - null_ranks / (VOCABULARY - 1))
    pivots = {"gumbel": gumbel, "inverse": (null_distances, marked_distances(deltas, rng))}
    table = []
    for test in progress(_TESTS, "Testing"):
        null, marked = pivots[test.watermark]
        for n in lengths:
            row = {"watermark": test.watermark, "test": test.name, "n": n}
            row["type_1"] = _share_rejected(test, null[:, :n], level)
            row["type_2"] = 1 - _share_rejected(test, marked[:, :n], level)
            table.append(row)
    return table


def marked_uniforms(deltas: Floats, rng: np.random.Generator) -> Floats:
    """Draw a marked Gumbel-max pivot for each delta: U**p, for a token of probability p."""
    is_light = rng.random(deltas.shape) < deltas
    probabilities = np.where(is_light, deltas / (VOCABULARY - 1), 1 - deltas)
    return np.asarray(rng.random(deltas.shape) ** probabilities)


def marked_distances(deltas: Floats, rng: np.random.Generator) -> Floats:
    """Draw a marked inverse-transform distance for each delta.

    The light tokens are alike, so of the keyed order only the dominant token's rank matters.
    """
    uniforms = rng.random(deltas.shape)
    light = deltas / (VOCABULARY - 1)
    dominant = rng.integers(VOCABULARY, size=deltas.shape)
    # The rank that the uniform reaches through light tokens alone, from either end of the order.
    from_below = uniforms // light
    from_above = VOCABULARY - 1 - (1 - uniforms) // light
    ranks = np.where(from_below < dominant, from_below, np.maximum(from_above, dominant))
    return np.asarray(np.abs(uniforms - ranks / (VOCABULARY - 1)))


def _share_rejected(test: SumTest, pivots: Floats, level: float) -> float:
    """Return the share of the texts, one a row, that have p <= level.

    The p-value falls as the statistic grows, so a bisection needs only a few p-values.
    """
    law = _LAWS[test.watermark]

    def is_rejected(text: int) -> bool:
        """Return whether the text in this row has p <= level."""
        return test.evidence(as_pivots(pivots[text], law)).log_p <= math.log(level)

    order = np.argsort(test.scores(law.surprisals(pivots)).sum(axis=1)).tolist()
    return 1 - bisect_left(order, True, key=is_rejected) / len(order)
