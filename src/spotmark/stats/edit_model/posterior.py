"""What the edit model says of each position, given all the pivots of a text.

A *hypothesis* is a strength of the mark with an account of the editing (see `hypotheses`). `chain`
runs many at once in an array called a *bank*, in which each has a column, or *lane*. A position's
*ratio* is how much likelier its pivot is with a mark of some strength than with none.

1. Every hypothesis h is run forward, which gives its likelihood ratio L(h) for the text. Its
   posterior weight is in proportion to prior(h) * L(h).
2. Running them all backward too would be slow, so 32 are drawn by those weights.
3. Each distinct one is run forward and backward, which gives each position's chance of each state.
   Those chances are averaged over the draws.

The variance of the number of marks N comes from the same runs. If every marked ratio is multiplied
by exp(x), then the derivative of E[N] in x is Var[N]. So each drawn hypothesis runs in two lanes,
with its ratios tilted up and down, and the variance between hypotheses is added.
"""

import math
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from spotmark._base.arrays import Floats, Floats32, Indices, Mask
from spotmark._base.kernels import filling_kernel, summing_kernel
from spotmark._base.vectors import VECTOR_SIZE
from spotmark.stats.edit_model import chain
from spotmark.stats.edit_model.chain import LANES
from spotmark.stats.edit_model.hypotheses import hypotheses
from spotmark.stats.pivots import Pivots

_DRAWS = LANES // 2
_BLOCK = 1024  # Positions to run at once, so that their arrays stay in the processor's cache.
_TILT = 0.002
_UP, _DOWN = np.float32(1 + _TILT), np.float32(1 - _TILT)
# No text follows a hypothesis exactly, and a long one would settle on the wrong one for sure. So
# passages count for no more than this many tokens in weighing hypotheses.
_TRUSTED_TOKENS = 600
_LOOP_RADIUS = 20  # Repeats within so many tokens of a position show that it is amid a loop.
_EDIT_ODDS_IN_A_REPEAT = 0.02
_EDIT_ODDS_AMID_LOOPS = 10


class Posterior(NamedTuple):
    """The edit model's beliefs about one text."""

    marked: Floats  # The chance that each position carries the mark; 0 if it is not scored.
    inside: Floats  # The chance that it lies in a passage.
    n_marks: float  # The expected number of marks.
    n_marks_variance: float
    log_ratio: float  # The whole text's log-likelihood ratio, averaged over the hypotheses.


class _Sample(NamedTuple):
    """Some hypotheses that were drawn by their weights. Each distinct one has two lanes."""

    bank: Floats32  # Their parameters, and their states before the first position.
    strengths: Indices  # For each lane, the column of `Pivots.ratios` that it reads.
    shares: Floats  # Each lane's share of the draws.
    log_total: float  # The log of the total weight of all the hypotheses, drawn or not.


_posteriors: WeakKeyDictionary[Pivots, Posterior] = WeakKeyDictionary()


def posterior_of(pivots: Pivots) -> Posterior:
    """Return the posterior that says which tokens are marked, allowing for repeated text.

    It is cached while `pivots` lives, as both the token marks and the fraction need it.
    """
    posterior = _posteriors.get(pivots)
    if posterior is None:
        odds = _transition_odds(pivots)
        if pivots.origins is not None:
            _set_edit_odds(pivots.origins, odds)
        if pivots.edit_chances is not None and len(odds):
            # A hypothesis says how many edits there are, and the assist says where.
            odds[:, 2] *= pivots.edit_chances / pivots.edit_chances.mean()
        posterior = _posteriors[pivots] = _infer(pivots, odds)
    return posterior


def _transition_odds(pivots: Pivots) -> Floats32:
    """Return each position's factors on the chances of entering, of leaving and of an edit.

    The first two columns are the text's `boundary_odds`, if it has any. All else is 1.
    """
    odds = np.empty((len(pivots.scored), 3), dtype=np.float32)
    odds.fill(1)
    if pivots.boundary_odds is not None:
        odds[:, 0] = pivots.boundary_odds[:, 0]
        odds[:, 1] = pivots.boundary_odds[:, 1]
    return odds


def _infer(pivots: Pivots, odds: Floats32) -> Posterior:
    """Weigh the hypotheses, and return the posterior under those weights.

    If the passages come to more than `_TRUSTED_TOKENS`, the weights are flattened and the posterior
    is computed again, so that no one hypothesis takes all the weight.
    """
    model = hypotheses("marks", pivots.reference, pivots.context_width)
    banks = model.banks(len(odds))
    log_weights = model.log_priors.copy()
    advanced = banks.copy()
    for start in range(0, len(odds), _BLOCK):
        ratios = chain.tile_columns(pivots.ratios[start : start + _BLOCK])
        chain.advance(advanced, ratios, odds[start : start + _BLOCK], log_weights)
    sample = _draw(log_weights, banks, model.strengths)
    posterior = _smooth(sample, pivots, odds, sample.log_total)
    if len(odds) > _TRUSTED_TOKENS:
        trust = _TRUSTED_TOKENS / (posterior.inside.sum() + 1)
        if trust < 1:
            tempered = _draw(trust * log_weights, banks, model.strengths)
            posterior = _smooth(tempered, pivots, odds, sample.log_total)
    return posterior


def _draw(log_weights: Floats, banks: Floats32, strengths: Indices) -> _Sample:
    """Draw `_DRAWS` hypotheses by their weights, and gather the distinct ones into one new bank.

    `banks` has a bank in each row, and `log_weights` a weight for each lane of each. The method is
    systematic resampling, with no random numbers.
    """
    bank, drawn = banks[0].copy(), strengths.copy()  # So unused lanes hold valid hypotheses.
    shares = np.zeros(LANES)
    used, log_total = _resample(log_weights.ravel(), banks, strengths, bank, drawn, shares)
    used += -used % VECTOR_SIZE  # Lanes with no share fill the last vector.
    return _Sample(bank, drawn[:used], shares[:used], log_total)


def _smooth(sample: _Sample, pivots: Pivots, odds: Floats32, log_ratio: float) -> Posterior:
    """Run a sample of hypotheses forward and backward, and average what they say.

    A long text is run forward twice, so that only each block's opening state need be kept.
    """
    bank, strengths, shares, _ = sample
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(odds), _BLOCK)]
    openings = [bank]
    for block in blocks[:-1]:
        openings.append(openings[-1].copy())
        ratios = _expand_to_lanes(pivots.ratios[block], strengths)
        chain.advance(openings[-1][None], ratios, odds[block], np.zeros((1, LANES)))

    closing = bank.copy()
    closing[chain.INSIDE :].fill(1)
    marked, inside = np.empty(len(odds)), np.empty(len(odds))
    counts = np.zeros(len(shares))  # Each lane's expected number of marks.
    for block in reversed(blocks):
        ratios = _expand_to_lanes(pivots.ratios[block], strengths)
        chances = np.empty((3, *ratios.shape), dtype=np.float32)
        chain.smooth(openings.pop(), closing, ratios, odds[block], chances)
        _average(chances, shares, pivots.scored[block], marked[block], inside[block], counts)
    return Posterior(marked, inside, *_moments(counts, shares), log_ratio)


def _expand_to_lanes(ratios: Floats32, strengths: Indices) -> Floats32:
    """Copy each strength's column of ratios into every lane that uses it, and tilt the lanes."""
    expanded = np.empty((len(ratios), len(strengths)), dtype=np.float32)
    _fill_lanes(ratios, strengths, expanded)
    return expanded


@filling_kernel
def _fill_lanes(ratios: Floats32, strengths: Indices, expanded: Floats32) -> None:
    """Do the work of `_expand_to_lanes`, a pair of lanes at a time."""
    for t in range(len(ratios)):
        for pair in range(len(strengths) >> 1):
            ratio = ratios[t, np.uint64(strengths[2 * pair])]
            expanded[t, 2 * pair], expanded[t, 2 * pair + 1] = ratio * _UP, ratio * _DOWN


@filling_kernel
def _set_edit_odds(origins: Indices, odds: Floats32) -> None:
    """Fill in each position's odds of an edit, from where contexts repeat.

    `origins[t]` is where the context of position t first stood, so it differs from t at a repeat.
    A token that continues a repeat is seldom an edit. Where repeats are dense, as when a model is
    stuck in a loop, any other token often is.
    """
    n = len(origins)
    repeats = 0  # Within the radius of t.
    for newest in range(n + _LOOP_RADIUS):
        t, oldest = newest - _LOOP_RADIUS, newest - 2 * _LOOP_RADIUS - 1
        if newest < n and origins[newest] != newest:
            repeats += 1
        if oldest >= 0 and origins[oldest] != oldest:
            repeats -= 1
        if t >= 0:
            share = repeats / (2 * _LOOP_RADIUS + 1)
            odds[t, 2] = 1 + _EDIT_ODDS_AMID_LOOPS * (share * share)
            if t + 1 < n and origins[t + 1] != t + 1:
                odds[t, 2] = _EDIT_ODDS_IN_A_REPEAT


@filling_kernel
def _resample(
    log_weights: Floats,
    banks: Floats32,
    strengths: Indices,
    bank: Floats32,
    drawn: Indices,
    shares: Floats,
) -> tuple[int, float]:
    """Draw hypotheses at even steps of their cumulative weight, and put each in two lanes.

    The lanes go to `bank`, their strengths to `drawn`, and their shares of the draws to `shares`.
    Return the number of lanes used, and the log of the total weight.
    """
    largest = -np.inf
    for index in range(len(log_weights)):
        largest = max(largest, log_weights[index])
    total = 0.0
    for index in range(len(log_weights)):
        total += math.exp(log_weights[index] - largest)

    cumulative = 0.0
    draws = used = 0
    for index in range(len(log_weights)):
        cumulative += math.exp(log_weights[index] - largest)
        earlier = draws
        while draws < _DRAWS and cumulative >= (draws + 0.5) / _DRAWS * total:
            draws += 1
        if draws > earlier:
            source, lane = divmod(index, LANES)
            shares[used] = shares[used + 1] = (draws - earlier) / LANES
            drawn[used] = drawn[used + 1] = strengths[lane]
            for row in range(0, len(bank), LANES):
                bank[row + used] = bank[row + used + 1] = banks[source, row + lane]
            used += 2
    return used, largest + math.log(total)


@summing_kernel
def _average(
    chances: Floats32, shares: Floats, scored: Mask, marked: Floats, inside: Floats, counts: Floats
) -> None:
    """Fill in each position's means over the lanes, and add to each lane's count of marks.

    `chances` is what `chain.smooth` gave, and `shares` has the lanes' weights in the means.
    """
    for t in range(len(scored)):
        mean_marked = mean_outside = 0.0
        for lane in range(len(shares)):
            mean_marked += shares[lane] * chances[0, t, lane]
            mean_outside += shares[lane] * chances[1, t, lane]
        marked[t] = min(mean_marked, 1.0) if scored[t] else 0.0
        inside[t] = 1 - mean_outside
        if scored[t]:
            for lane in range(len(shares)):
                counts[lane] += chances[0, t, lane]


def _moments(counts: Floats, shares: Floats) -> tuple[float, float]:
    """Return the mean and the variance of the number of marks, from each lane's expected number.

    The variance is the mean of that within each hypothesis, plus that between their means.
    """
    up, down = counts[::2], counts[1::2]
    mean = float(shares @ counts)
    within = float(shares[::2] @ (up - down)) / _TILT
    between = 2 * float(shares[::2] @ ((up + down) / 2 - mean) ** 2)
    return mean, max(within, 0.0) + between
