"""What the edit model makes of each position, given all the pivots of a text."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from spotmark._base.arrays import Floats, Floats32, Indices, Mask
from spotmark._base.kernels import kernel, summing_kernel
from spotmark.stats.edit_model import chain
from spotmark.stats.edit_model.hypotheses import Hypotheses, Question, hypotheses
from spotmark.stats.pivots import Pivots

_LANES, _DRAWS = chain.LANES, chain.LANES // 2
_BLOCK = 1024  # Positions to run at once, so that their arrays stay in the processor's cache.
# Each drawn hypothesis runs twice, with its marked ratios tilted up and down by this share. The
# difference in the expected number of marks gives that number's variance.
_TILT = 0.002
_TILTS = np.array([1 + _TILT, 1 - _TILT] * _DRAWS, dtype=np.float32)
# No text follows a hypothesis exactly, and a long one would settle on the wrong one for sure. So
# passages count for no more than this many tokens in weighing hypotheses.
_TRUSTED_TOKENS = 600
_LEAVING_UNSCORED = 20  # Times as readily as at a scored position.
_NEARBY, _ODDS_IN_A_REPEAT, _ODDS_AMID_LOOPS = 20, 0.02, 10


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Posterior:
    marked: Floats  # The chance that each position carries the mark; 0 if it is not scored.
    inside: Floats  # The chance that it lies in a passage.
    count: float  # The expected number of marks.
    count_variance: float
    log_ratio: float  # Of the whole text, averaged over the hypotheses.


_inferred: WeakKeyDictionary[Pivots, Posterior] = WeakKeyDictionary()


def posterior_of(pivots: Pivots) -> Posterior:
    """Worked out once, as the marks and the fraction both ask for it."""
    if pivots not in _inferred:
        n = len(pivots.scored)
        odds = _switching_odds(pivots)
        _weigh_repeats(np.arange(n) if pivots.origins is None else pivots.origins, odds)
        _inferred[pivots] = _infer(pivots, "marks", odds)
    return _inferred[pivots]


def chances_inside(pivots: Pivots) -> Floats:
    """Each position's chance of lying in a passage. One that is not scored tends to end it."""
    odds = _switching_odds(pivots)
    odds[~pivots.scored, 1] *= _LEAVING_UNSCORED
    return _infer(pivots, "edges", odds).inside


def _switching_odds(pivots: Pivots) -> Floats32:
    odds = np.ones((len(pivots.scored), 3), dtype=np.float32)
    if pivots.edges is not None:
        odds[:, :2] = pivots.edges
    return odds


def _infer(pivots: Pivots, question: Question, odds: Floats32) -> Posterior:
    n, model = len(odds), hypotheses(question, pivots.reference, pivots.context_width)
    banks = model.banks(n)
    terms = weighted_log_ratios(model, banks.copy(), pivots.ratios, odds)
    log_ratio = float(np.logaddexp.reduce(terms, axis=None))
    found = _smooth(*_draw(terms, banks, model.strengths), pivots, odds, log_ratio)
    if n > _TRUSTED_TOKENS and (trust := _TRUSTED_TOKENS / (found.inside.sum() + 1)) < 1:
        found = _smooth(*_draw(trust * terms, banks, model.strengths), pivots, odds, log_ratio)
    return found


def weighted_log_ratios(
    model: Hypotheses, banks: Floats32, ratios: Floats32, odds: Floats32
) -> Floats:
    """The log of each hypothesis's prior weight times its likelihood ratio. Uses up `banks`."""
    terms = model.log_priors
    for start in range(0, len(ratios), _BLOCK):
        dealt = chain.deal(ratios[start : start + _BLOCK], model.strengths)
        terms = terms + chain.advance(banks, dealt, odds[start : start + _BLOCK])
    return terms


def _smooth(
    bank: Floats32, strengths: Indices, pivots: Pivots, odds: Floats32, log_ratio: float
) -> Posterior:
    """A long text is run forward twice, so that only each block's opening state need be kept."""

    def tilted(block: slice) -> Floats32:
        dealt = chain.deal(pivots.ratios[block], strengths)
        dealt *= _TILTS
        return dealt

    blocks = [slice(start, start + _BLOCK) for start in range(0, len(odds), _BLOCK)]
    openings, closing = [bank], bank.copy()
    closing[chain.INSIDE :] = 1
    for block in blocks[:-1]:
        openings.append(openings[-1].copy())
        chain.advance(openings[-1][None], tilted(block), odds[block])

    marked, inside, counts = np.empty(len(odds)), np.empty(len(odds)), np.zeros(_LANES)
    for block in reversed(blocks):
        by_lane = chain.smooth(openings.pop(), closing, tilted(block), odds[block])
        _average(*by_lane, pivots.scored[block], marked[block], inside[block], counts)
    count, variance = _moments(counts)
    return Posterior(
        marked=marked, inside=inside, count=count, count_variance=variance, log_ratio=log_ratio
    )


@kernel
def _weigh_repeats(origins: Indices, odds: Floats32) -> None:
    """A token that continues a repeat is no edit. Amid a model's loop, another one often is."""
    n, repeats = len(origins), 0
    for t in range(-_NEARBY, n):
        entering, leaving = t + _NEARBY, t - _NEARBY - 1
        repeats += entering < n and origins[entering] != entering
        repeats -= leaving >= 0 and origins[leaving] != leaving
        if t >= 0:
            odds[t, 2] = 1 + _ODDS_AMID_LOOPS * (repeats / (2 * _NEARBY + 1)) ** 2
            if t + 1 < n and origins[t + 1] != t + 1:
                odds[t, 2] = _ODDS_IN_A_REPEAT


@kernel
def _draw(terms: Floats, banks: Floats32, strengths: Indices) -> tuple[Floats32, Indices]:
    """A bank of hypotheses, each twice, at even steps of their cumulative weight."""
    cumulative = np.exp(terms.ravel() - terms.max()).cumsum()
    bank, drawn, index = np.empty_like(banks[0]), np.empty_like(strengths), 0
    for lane in range(_LANES):
        while cumulative[index] < (lane // 2 + 0.5) / _DRAWS * cumulative[-1]:
            index += 1
        drawn[lane] = strengths[index % _LANES]
        for row in range(0, len(bank), _LANES):
            bank[row + lane] = banks[index // _LANES, row + index % _LANES]
    return bank, drawn


@summing_kernel
def _average(
    by_lane: Floats32,
    outside: Floats32,
    scored: Mask,
    marked: Floats,
    inside: Floats,
    counts: Floats,
) -> None:
    """Fill in each position's means over the lanes, and add to each lane's count of marks."""
    for t in range(len(scored)):
        marks, absences = np.float32(0), np.float32(0)
        for lane in range(_LANES):
            marks += by_lane[t, lane]
            absences += outside[t, lane]
        marked[t], inside[t] = min(marks / _LANES, 1) * scored[t], 1 - absences / _LANES
        if scored[t]:
            for lane in range(_LANES):
                counts[lane] += by_lane[t, lane]


@kernel
def _moments(counts: Floats) -> tuple[float, float]:
    up, down = counts[::2], counts[1::2]
    return counts.mean(), max((up - down).mean() / (2 * _TILT), 0) + ((up + down) / 2).var()
