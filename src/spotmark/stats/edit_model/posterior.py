"""What the edit model says of each position, given all the pivots of a text.

Every hypothesis is run forward to find its posterior weight. Then 32 are drawn by those weights,
and each distinct one is run forward and backward.
"""

import math
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from spotmark._base.arrays import Floats, Floats32, Indices, Mask
from spotmark._base.kernels import kernel, summing_kernel
from spotmark._base.vectors import VECTOR_SIZE
from spotmark.stats.edit_model import chain
from spotmark.stats.edit_model.chain import LANES
from spotmark.stats.edit_model.hypotheses import Purpose, hypotheses
from spotmark.stats.pivots import Pivots

_DRAWS = LANES // 2
_BLOCK = 1024  # Positions to run at once, so that their arrays stay in the processor's cache.
# Each drawn hypothesis runs in two lanes, with its marked ratios tilted up and down by this share.
# The difference in the expected number of marks gives that number's variance.
_TILT = 0.002
_TILTS = np.array([1 + _TILT, 1 - _TILT] * _DRAWS, dtype=np.float32)
# No text follows a hypothesis exactly, and a long one would settle on the wrong one for sure. So
# passages count for no more than this many tokens in weighing hypotheses.
_TRUSTED_TOKENS = 600
_LEAVE_ODDS_IF_UNSCORED = 20  # A passage ends so many times as readily as at a scored position.
_LOOP_RADIUS = 20  # Repeats within so many tokens of a position show that it is amid a loop.
_EDIT_ODDS_IN_A_REPEAT = 0.02
_EDIT_ODDS_AMID_LOOPS = 10


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Posterior:
    """The edit model's beliefs about one text."""

    marked: Floats  # The chance that each position carries the mark; 0 if it is not scored.
    inside: Floats  # The chance that it lies in a passage.
    count: float  # The expected number of marks.
    count_variance: float
    log_ratio: float  # The whole text's log-likelihood ratio, averaged over the hypotheses.


_posteriors: WeakKeyDictionary[Pivots, Posterior] = WeakKeyDictionary()


def posterior_of(pivots: Pivots) -> Posterior:
    """Return the posterior for token marks. It is kept, as the marks and the fraction need it."""
    posterior = _posteriors.get(pivots)
    if posterior is None:
        odds = _transition_odds(pivots)
        if pivots.origins is not None:
            _set_edit_odds(pivots.origins, odds)
        posterior = _posteriors[pivots] = _infer(pivots, "marks", odds)
    return posterior


def chances_inside(pivots: Pivots) -> Floats:
    """Return each position's chance of lying in a passage. An unscored one tends to end it."""
    odds = _transition_odds(pivots)
    leave_odds = odds[:, 1]
    leave_odds[~pivots.scored] *= _LEAVE_ODDS_IF_UNSCORED
    return _infer(pivots, "passages", odds).inside


def _transition_odds(pivots: Pivots) -> Floats32:
    """Return each position's factors on the chances of entering, of leaving and of an edit."""
    odds = np.ones((len(pivots.scored), 3), dtype=np.float32)
    if pivots.boundary_odds is not None:
        odds[:, 0] = pivots.boundary_odds[:, 0]
        odds[:, 1] = pivots.boundary_odds[:, 1]
    return odds


def _infer(pivots: Pivots, purpose: Purpose, odds: Floats32) -> Posterior:
    """Weigh the hypotheses for this purpose, and return the posterior under those weights."""
    model = hypotheses(purpose, pivots.reference, pivots.context_width)
    banks = model.banks(len(odds))
    log_weights = model.log_priors.copy()
    advanced = banks.copy()
    for start in range(0, len(odds), _BLOCK):
        ratios = chain.tile_columns(pivots.ratios[start : start + _BLOCK])
        chain.advance(advanced, ratios, odds[start : start + _BLOCK], log_weights)
    *drawn, log_ratio = _draw(log_weights, banks, model.strengths)
    posterior = _smooth(*drawn, pivots, odds, log_ratio)
    if len(odds) > _TRUSTED_TOKENS:
        trust = _TRUSTED_TOKENS / (posterior.inside.sum() + 1)
        if trust < 1:
            *drawn, _ = _draw(trust * log_weights, banks, model.strengths)
            posterior = _smooth(*drawn, pivots, odds, log_ratio)
    return posterior


def _smooth(
    bank: Floats32,
    strengths: Indices,
    shares: Floats,
    pivots: Pivots,
    odds: Floats32,
    log_ratio: float,
) -> Posterior:
    """Run the hypotheses that `_draw` gave forward and backward, and average them.

    A long text is run forward twice, so that only each block's opening state need be kept.
    """
    blocks = [slice(start, start + _BLOCK) for start in range(0, len(odds), _BLOCK)]
    openings = [bank]
    for block in blocks[:-1]:
        openings.append(openings[-1].copy())
        ratios = _expand_to_lanes(pivots.ratios[block], strengths)
        chain.advance(openings[-1][None], ratios, odds[block], np.zeros((1, LANES)))

    closing = bank.copy()
    closing[chain.INSIDE :] = 1
    marked, inside, counts = np.empty(len(odds)), np.empty(len(odds)), np.zeros(len(shares))
    for block in reversed(blocks):
        ratios = _expand_to_lanes(pivots.ratios[block], strengths)
        chances = chain.smooth(openings.pop(), closing, ratios, odds[block])
        _average(chances, shares, pivots.scored[block], marked[block], inside[block], counts)
    count, variance = _moments(counts, shares)
    return Posterior(
        marked=marked, inside=inside, count=count, count_variance=variance, log_ratio=log_ratio
    )


@kernel
def _set_edit_odds(origins: Indices, odds: Floats32) -> None:
    """Fill in each position's odds of an edit, from where contexts repeat.

    A token that continues a repeat is no edit. Amid a model's loop, any other token often is.
    """
    n = len(origins)
    repeats = 0  # Within the radius of t.
    for t in range(-_LOOP_RADIUS, n):
        entering, leaving = t + _LOOP_RADIUS, t - _LOOP_RADIUS - 1
        repeats += entering < n and origins[entering] != entering
        repeats -= leaving >= 0 and origins[leaving] != leaving
        if t >= 0:
            odds[t, 2] = 1 + _EDIT_ODDS_AMID_LOOPS * (repeats / (2 * _LOOP_RADIUS + 1)) ** 2
            if t + 1 < n and origins[t + 1] != t + 1:
                odds[t, 2] = _EDIT_ODDS_IN_A_REPEAT


@kernel
def _draw(
    log_weights: Floats, banks: Floats32, strengths: Indices
) -> tuple[Floats32, Indices, Floats, float]:
    """Draw hypotheses at even steps of their cumulative weight, and put each in two lanes.

    Return the new bank, its lanes' strengths, their shares of the draws, and the log of the total
    weight. Lanes with no share are added to fill the last vector.
    """
    log_weights = log_weights.reshape(-1)
    largest = -np.inf
    for log_weight in log_weights:
        largest = max(largest, log_weight)
    cumulative = log_weights.copy()
    total = 0.0
    for index in range(len(cumulative)):
        total += math.exp(log_weights[index] - largest)
        cumulative[index] = total

    bank, drawn, shares = banks[0].copy(), strengths.copy(), np.zeros(LANES)
    index = used = 0
    for draw in range(_DRAWS):
        previous = index
        while cumulative[index] < (draw + 0.5) / _DRAWS * total:
            index += 1
        if draw == 0 or index != previous:
            used += 2
        for lane in range(used - 2, used):
            shares[lane] += 1 / LANES
            drawn[lane] = strengths[index % LANES]
            for row in range(0, len(bank), LANES):
                bank[row + lane] = banks[index // LANES, row + index % LANES]
    used += -used % VECTOR_SIZE
    return bank, drawn[:used], shares[:used], largest + math.log(total)


@kernel
def _expand_to_lanes(ratios: Floats32, strengths: Indices) -> Floats32:
    """Copy each strength's column of ratios into every lane that uses it, and tilt the lanes."""
    expanded = np.empty((len(ratios), len(strengths)), dtype=np.float32)
    for lane in range(len(strengths)):
        strength, tilt = np.uint64(strengths[lane]), _TILTS[lane]
        for t in range(len(ratios)):
            expanded[t, lane] = ratios[t, strength] * tilt
    return expanded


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


@kernel
def _moments(counts: Floats, shares: Floats) -> tuple[float, float]:
    """Return the mean and the variance of the number of marks, from each lane's expected number."""
    mean = within = between = 0.0
    for lane in range(len(counts)):
        mean += shares[lane] * counts[lane]
    for lane in range(0, len(counts), 2):
        up, down = counts[lane], counts[lane + 1]
        within += shares[lane] * (up - down) / _TILT
        between += 2 * shares[lane] * ((up + down) / 2 - mean) ** 2
    return mean, max(within, 0.0) + between
