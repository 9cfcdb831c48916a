"""Type I and II error against length, on simulated pivots or on a model's text.

The experiments are those of Li et al., "A Statistical Framework of Watermarks for Large Language
Models: Pivot, Detection Efficiency and Optimal Rules", arXiv 2404.01245.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from spotmark._base.arrays import Floats, Mask
from spotmark.lab.study import Table, Tracker, silently
from spotmark.lab.texts import MarkedText
from spotmark.profiles.profile import Profile
from spotmark.stats.detection.sums import SumTest
from spotmark.stats.functions import as_pivots
from spotmark.stats.laws.base import Law
from spotmark.stats.laws.continuous import GumbelLaw, InverseLaw
from spotmark.stats.simulation import VOCABULARY, marked_distances, marked_uniforms
from spotmark.verifier import Verifier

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
    gumbel = rng.random(shape), marked_uniforms(deltas, rng, VOCABULARY)
    null_distances = np.abs(rng.random(shape) - null_ranks / (VOCABULARY - 1))
    pivots = {
        "gumbel": gumbel,
        "inverse": (null_distances, marked_distances(deltas, rng, VOCABULARY)),
    }
    table = []
    for test in progress(_TESTS, "Testing"):
        null, marked = pivots[test.watermark]
        law = _LAWS[test.watermark]
        for n in lengths:
            row = {"watermark": test.watermark, "test": test.name, "n": n}
            row["type_1"] = _share_rejected(test, null[:, :n], level, law)
            row["type_2"] = 1 - _share_rejected(test, marked[:, :n], level, law)
            table.append(row)
    return table


def model_error_rates(
    texts: Sequence[MarkedText],
    wrong_profiles: Sequence[Profile],
    watermark: str,
    lengths: Sequence[int],
    level: float,
    progress: Tracker = silently,
) -> Table:
    """Return the two errors of each of a watermark's tests, on the first n tokens of these texts.

    A text's Type II error is under its own key, and its Type I error under each of the wrong ones.
    As in any check, a position whose context is incomplete or repeated is not scored.
    """
    by_text = [_uniforms(text, wrong_profiles) for text in progress(texts, "Reading pivots")]
    law = GumbelLaw()
    table = []
    for test in progress([test for test in _TESTS if test.watermark == watermark], "Testing"):
        for n in lengths:
            prefixes = [uniforms[:, :n][:, scored[:n]] for uniforms, scored in by_text]
            false_alarms = [_share_rejected(test, each[1:], level, law) for each in prefixes]
            found = [_share_rejected(test, each[:1], level, law) for each in prefixes]
            row = {"watermark": watermark, "test": test.name, "n": n}
            row["mean_scored"] = float(np.mean([each.shape[1] for each in prefixes]))
            row["type_1"] = float(np.mean(false_alarms))
            row["type_2"] = 1 - float(np.mean(found))
            table.append(row)
    return table


def _uniforms(text: MarkedText, wrong_profiles: Sequence[Profile]) -> tuple[Floats, Mask]:
    """Return a text's pivots as uniforms, and which of its positions are scored.

    The first row is under its own key, and the others under the wrong ones.
    """
    rows = []
    for profile in text.profile, *wrong_profiles:
        tokens = Verifier(profile, assist="none").check(token_ids=text.ids).tokens
        assert tokens is not None
        rows.append(tokens.pivot)
        scored = tokens.scored  # It is the same under every key.
    return np.array(rows), scored


def _share_rejected(test: SumTest, pivots: Floats, level: float, law: Law) -> float:
    """Return the share of the texts, one a row, that have p <= level.

    The p-value falls as the statistic grows, so a bisection needs only a few p-values.
    """

    def is_rejected(text: int) -> bool:
        """Return whether the text in this row has p <= level."""
        return test.evidence(as_pivots(pivots[text], law)).log_p <= math.log(level)

    order = np.argsort(test.scores(law.surprisals(pivots)).sum(axis=1)).tolist()
    return 1 - bisect_left(order, True, key=is_rejected) / len(order)
