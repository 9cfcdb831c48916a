"""Passages: the stretches of a text that a reader would call the model's.

A two-state chain walks the scored positions. Outside a passage the likelihood ratio is 1. Inside,
a share e of positions is marked, so it is 1 - e + e * g. The chain is averaged over strengths and
shares, and a passage is a run of positions that are more likely inside than not.

A passage's p-value is 1 / (w * R), where R is its likelihood ratio, averaged likewise, and w is
the prior weight of its start. From a fixed start, R is a martingale of mean 1 over unmarked
positions, so it ever exceeds x with probability at most 1 / x (Ville's inequality). The weights
sum to 1. So the chance that any wholly unmarked stretch has p <= alpha is at most alpha, however
it was searched for.
"""

import math
from dataclasses import dataclass

import numpy as np

from spotmark.arrays import Floats, Floats32, Mask, kernel, runs_of
from spotmark.stats.pivots import Pivots

_SHARES = np.array([0.95, 0.65, 0.35])  # Barely, moderately and heavily edited.
_TYPICAL_LENGTH = 400
_LARGEST_SWITCH = 0.25
_SURE_AT_AN_EDGE = 0.75  # Taking in a person's words is worse than leaving out the model's.
_SNAP_DISTANCE = 4
_EDITS_BRIDGED = 3  # Each edit erases its own mark and one context's worth after it.
_NEGLIGIBLE_WEIGHT = 1e-3
_LONGEST_BORROWED_RUN = 16


@dataclass(frozen=True, slots=True, kw_only=True)
class Stretch:
    """Half-open token positions, and the natural log of a p-value corrected for the search."""

    start: int
    end: int
    log_p: float


def find_passages(
    pivots: Pivots, ratios: Floats32, start_odds: Floats, stop_odds: Floats, *, log_level: float
) -> list[Stretch]:
    """The passages whose log p-value is at most `log_level`, in order.

    `ratios` has one row a strength and one column a scored position. The odds say how readily a
    passage starts at each token, or stops just before it. They must not depend on the key.
    """
    positions = np.flatnonzero(pivots.scored)
    if len(positions) == 0:
        return []
    # A passage's first mark comes one context after its first token.
    start_odds = start_odds[np.maximum(positions - pivots.context_width, 0)]
    start_weights = start_odds / start_odds.sum()
    stop_odds = stop_odds[positions] / stop_odds.mean()
    enter = np.minimum(start_weights, _LARGEST_SWITCH)
    leave = np.minimum(stop_odds / _TYPICAL_LENGTH, _LARGEST_SWITCH)
    probability = _inside_probability(ratios, enter, leave)

    inside = _likely_runs(probability, enter, leave, pivots.context_width + 1)
    stretches = []
    for start, end in runs_of(_cover(pivots, inside)).tolist():
        first, last = np.searchsorted(positions, [start + pivots.context_width, end])
        if first < last:
            log_p = -math.log(start_weights[first]) - log_mean_ratio(ratios, first, last)
            if log_p <= log_level:
                stretches.append(Stretch(start=start, end=end, log_p=log_p))
    return stretches


def _inside_probability(ratios: Floats32, enter: Floats, leave: Floats) -> Floats:
    hypotheses = [(row, share) for row in ratios for share in _SHARES]
    filtered = np.empty(len(enter))
    log_likelihoods = np.array([filter_chain(*h, enter, leave, filtered) for h in hypotheses])
    weights = np.exp(log_likelihoods - log_likelihoods.max())
    weights[weights < _NEGLIGIBLE_WEIGHT] = 0
    probability = np.zeros(len(enter))
    for hypothesis, weight in zip(hypotheses, weights / weights.sum(), strict=True):
        if weight:
            filter_chain(*hypothesis, enter, leave, filtered)
            probability += weight * smooth_chain(enter, leave, filtered)
    return probability


def _likely_runs(probability: Floats, enter: Floats, leave: Floats, edit_length: int) -> Mask:
    """Runs that are more likely inside than not, less doubtful ends, joined over short gaps."""
    inside = np.zeros(len(probability), dtype=np.bool_)
    for start, end in runs_of(probability > 0.5).tolist():
        sure = start + np.flatnonzero(probability[start:end] >= _SURE_AT_AN_EDGE)
        if len(sure):
            inside[_snap(sure[0], enter) : _snap(sure[-1] + 1, leave)] = True
    for start, end in runs_of(~inside).tolist():
        inside[start:end] = (
            start > 0 and end < len(inside) and end - start <= _EDITS_BRIDGED * edit_length
        )
    return inside


def _snap(edge: int, odds: Floats) -> int:
    """Move an edge to a sentence's, if one is so near that the evidence cannot tell them apart."""
    first = max(0, edge - _SNAP_DISTANCE)
    best = first + int(odds[first : edge + _SNAP_DISTANCE + 1].argmax())
    return best if edge < len(odds) and odds[best] > odds[edge] else edge


def _cover(pivots: Pivots, scored_inside: Mask) -> Mask:
    """Extend a decision on the scored positions to every token."""
    inside = np.zeros(len(pivots.scored), dtype=np.bool_)
    inside[pivots.scored] = scored_inside
    starts = runs_of(inside)[:, 0]
    # A repeat has no evidence of its own. It continues a passage if it is short or copies from
    # one: a model's loop belongs to its passage, and a human paragraph quoted again does not.
    for start, end in runs_of(~pivots.scored).tolist():
        if start and inside[start - 1]:
            copied = pivots.origins is not None and inside[pivots.origins[start:end]].mean() > 0.5
            inside[start:end] = copied or end - start <= _LONGEST_BORROWED_RUN
    for start in starts.tolist():
        inside[max(0, start - pivots.context_width) : start] = True
    return inside


@kernel
def filter_chain(
    ratios: Floats32, share: float, enter: Floats, leave: Floats, filtered: Floats
) -> float:
    """Fill in P(inside at t | pivots up to t), and return the log-likelihood ratio of them all."""
    inside, product, log_likelihood = 0.0, 1.0, 0.0
    for t in range(len(ratios)):
        expected = inside * (1 - leave[t]) + (1 - inside) * enter[t]
        joint = expected * (1 + share * (ratios[t] - 1.0))
        total = joint + (1 - expected)
        inside = filtered[t] = joint / total
        product *= total
        if not 1e-100 < product < 1e100:
            log_likelihood += math.log(product)
            product = 1.0
    return log_likelihood + math.log(product)


@kernel
def smooth_chain(enter: Floats, leave: Floats, filtered: Floats) -> Floats:
    """P(inside at t | all pivots), from the filter's output."""
    smoothed = filtered.copy()
    for t in range(len(filtered) - 1, 0, -1):
        before = filtered[t - 1]
        expected = before * (1 - leave[t]) + (1 - before) * enter[t]
        smoothed[t - 1] = before * (
            (1 - leave[t]) * smoothed[t] / expected + leave[t] * (1 - smoothed[t]) / (1 - expected)
        )
    return smoothed


@kernel
def log_mean_ratio(ratios: Floats32, first: int, last: int) -> float:
    """The log of columns first to last's likelihood ratio, averaged over strengths and shares."""
    log_total = -np.inf
    for row in ratios:
        for share in _SHARES:
            product, log_ratio = 1.0, 0.0
            for ratio in row[first:last]:
                product *= 1 + share * (ratio - 1.0)
                if not 1e-100 < product < 1e100:
                    log_ratio += math.log(product)
                    product = 1.0
            log_total = np.logaddexp(log_total, log_ratio + math.log(product))
    return log_total - math.log(len(ratios) * len(_SHARES))
