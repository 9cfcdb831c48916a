"""Fit the ratio test's score, and its share of the default test's level."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from scipy.special import expit

from prior_stages.samples import EDITS_WITHIN, MIXTURES, rows, samples
from spotmark.formats.contexts import fresh_contexts
from spotmark.stats.detection import TESTS
from spotmark.stats.detection.combined import SUM_SHARE
from spotmark.stats.prior.classes import TOKEN_CLASSES, TokenClassifier
from spotmark.stats.prior.reference import builtin_reference, for_scoring, normalized

_PSEUDOCOUNT = 100  # Tokens of each class that follow the reference as it is.
# In a script that the vocabulary spells in bytes, the classes mislead. So this share of each
# class's tokens is taken to be like any other's.
_CLASSLESS_SHARE = 0.2


def fit_score_factors() -> list[list[float]]:
    """Return factors under which the reference's typical mark is that of weak chat answers."""
    reference = replace(builtin_reference(), score_factors=None)
    log_grid = np.log(reference.probabilities)
    counts = np.zeros((TOKEN_CLASSES, len(log_grid)))
    for row in rows():
        ids = np.array(row["token_ids"], dtype=np.uint32)
        scored = fresh_contexts(ids, 4)
        if scored.any():
            probabilities = np.array(row["probability"])[scored]
            nearest = np.abs(np.log(probabilities)[:, None] - log_grid).argmin(axis=1)
            weakness = (probabilities.mean() / 0.75) ** 4  # As in `Reference.typical`.
            np.add.at(counts, (TokenClassifier().classes(ids)[scored], nearest), weakness)

    def typical(factors: np.ndarray) -> np.ndarray:
        """Return the typical mark's weights by class and probability."""
        return reference.typical @ for_scoring(replace(reference, score_factors=factors)).weights

    factors = np.ones_like(counts)
    target = normalized(counts + _PSEUDOCOUNT * typical(factors))
    target += _CLASSLESS_SHARE * (normalized(counts.sum(axis=0)) - target)
    for _ in range(50):  # Each strength is scaled to sum to 1, so one step is not enough.
        factors *= target / typical(factors)
    return (factors / factors[:, -1:]).tolist()


def fit_ratio_share() -> dict[str, Any]:
    """Return the rule for the ratio test's share that finds the most samples at the level 0.001."""
    table = []
    for sample in samples([*EDITS_WITHIN, *MIXTURES, *["first:25", "first:50", "first:100"] * 3]):
        ratio, edit = (TESTS[name].evidence(sample.pivots) for name in ("ratio", "edit"))
        table.append((ratio.n_scored, ratio.log_p, edit.log_p))
    n_scored, ratio_log_p, edit_log_p = np.transpose(table)

    def found(rule: tuple[float, ...]) -> float:
        """Count the samples that are found, with a soft edge so that no few of them decide."""
        most, least, short, long = rule
        share = np.interp(n_scored, (short, long), (most, least))
        log_p = np.minimum(ratio_log_p - np.log(share), edit_log_p - np.log(1 - SUM_SHARE - share))
        return expit(2 * (np.log(0.001) - log_p)).sum()

    rules = product((0.8, 0.9, 0.95), (0.15, 0.3), (50, 150, 300), (500, 800, 1200))
    return dict(zip(("most", "least", "short", "long"), max(rules, key=found), strict=True))
