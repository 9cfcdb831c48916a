"""The edit model's chain, run under 64 hypotheses at once.

A position is *outside* any passage, or inside one with a countdown of erased positions: 0 is
marked. A foreign token sets the countdown to w + 1, and a deletion or a passage's start to w.

A bank is one array of rows with one column, or *lane*, a hypothesis. It holds the parameters and
the state together, since loops over constant offsets in one array compile to vector code. Its
length gives w.

`ratios` has a row a position and a column a lane. `odds` has a row a position, of factors on the
chances of entering a passage, of leaving it and of an edit.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from spotmark._base.arrays import Floats, Floats32, Indices
from spotmark._base.kernels import kernel, loop_body

LANES = 64
# Parameters: chances a token of a foreign token, another right after it, a deletion, entering a
# passage and leaving it.
FOREIGN, BURST, DELETION, ENTER, LEAVE = (row * LANES for row in range(5))
# The state, to be multiplied by SCALE. MARKED is countdown 0, and the rows after it are 1 to w.
WEIGHT, SCALE, INSIDE, OUTSIDE, _EDITED, MARKED = (row * LANES for row in (5, 6, 9, 10, 11, 12))
_CALM, _CARRIED = 7 * LANES, 8 * LANES  # Passed from one loop of a step to the next.
_USUAL_LAST = MARKED + 4 * LANES
_ZERO, _ONE, _LARGEST_SWITCH, _LARGEST_EDIT = map(np.float32, (0, 1, 0.25, 0.49))
_STEPS_A_LOGARITHM = 16  # So many ratios cannot take a float64 from 1e150 to overflow.
_DEALT_AHEAD = 32
_LIGHTEST = np.float32(1e-25)  # Keeps a weight from the slow numbers near underflow.
# A step's float32 rounding cannot raise the log ratio by more than this on average.
ROUNDING = 2e-7

_Odds: TypeAlias = tuple[np.float32, np.float32, np.float32]


@kernel
def deal(ratios: Floats32, strengths: Indices) -> Floats32:
    """From a column a strength to a column a lane."""
    dealt = np.empty((len(ratios), LANES), dtype=np.float32)
    _deal_into(dealt, ratios, strengths)
    return dealt


@kernel
def _deal_into(dealt: Floats32, ratios: Floats32, strengths: Indices) -> None:
    for t in range(len(ratios)):
        for lane in range(LANES):
            dealt[t, lane] = ratios[t, np.uint64(strengths[lane])]


@kernel
def advance(banks: Floats32, ratios: Floats32, odds: Floats32) -> Floats:
    """Move each bank past these positions, and return each lane's log-likelihood ratio for them."""
    log_ratios = np.zeros((len(banks), LANES))
    for row in range(len(banks)):
        bank, products = banks[row].copy(), np.ones(LANES)  # A copy is aligned for vectors.
        for t in range(len(ratios)):
            factors = odds[t, 0], odds[t, 1], odds[t, 2]
            _forward(bank, ratios, t, factors)
            for lane in range(LANES):
                products[lane] *= bank[SCALE + lane]
            if t % _STEPS_A_LOGARITHM == 0 or t == len(ratios) - 1:
                for lane in range(LANES):
                    if t == len(ratios) - 1 or not 1e-150 < products[lane] < 1e150:
                        log_ratios[row, lane] -= math.log(products[lane])
                        products[lane] = 1
        banks[row] = bank
    return log_ratios


@kernel
def climb(
    state: Floats32, ratios: Floats32, strengths: Indices, entering: Floats32
) -> tuple[float, float]:
    """Move one bank on, and return the log growth of its lanes' mixture and that growth's peak.

    Here `ratios` has a column a strength, and `entering` the factors on entering a passage, or
    none. WEIGHT is each lane's share of the mixture.
    """
    bank, dealt = state.copy(), np.empty((_DEALT_AHEAD, LANES), dtype=np.float32)
    log_growth, log_peak, growth, peak, share = 0.0, 0.0, 1.0, 1.0, _ONE
    for t in range(len(ratios)):
        row, factors = t % _DEALT_AHEAD, (entering[t] if len(entering) else _ONE, _ONE, _ONE)
        if row == 0:
            _deal_into(dealt, ratios[t : t + _DEALT_AHEAD], strengths)
        _forward(bank, dealt, row, factors)
        for lane in range(LANES):
            _reweigh(bank, lane, share)
        share = _ONE / _total_weight(bank)
        growth *= (1 - ROUNDING) / np.float64(share)
        peak = max(peak, growth)
        if not 1e-100 < growth < 1e100 or t == len(ratios) - 1:
            log_peak = max(log_peak, log_growth + math.log(peak))
            log_growth += math.log(growth)
            peak = growth = 1.0
    bank[WEIGHT : WEIGHT + LANES] *= share
    state[:] = bank
    return log_growth, log_peak


@kernel
def log_peaks(banks: Floats32, ratios: Floats32, strengths: Indices, bounds: Indices) -> Floats:
    """`climb`'s peak for each of some texts joined end to end, each with a bank of its own."""
    peaks, even = np.empty(len(banks)), np.empty(0, dtype=np.float32)
    for text in range(len(banks)):
        own = ratios[bounds[text] : bounds[text + 1]]
        peaks[text] = climb(banks[text], own, strengths, even)[1]
    return peaks


@kernel
def smooth(
    opening: Floats32, closing: Floats32, ratios: Floats32, odds: Floats32
) -> tuple[Floats32, Floats32]:
    """The chances of marked and of outside given all pivots, by position and lane.

    `opening` is the bank before these positions. In `closing` the state is how well each explains
    what follows them, which is 1 at the text's end. It is moved back to their start.
    """
    bank, scales = opening.copy(), np.empty_like(ratios)
    marked, outside = np.empty_like(ratios), np.empty_like(ratios)
    for t in range(len(ratios)):
        factors = odds[t, 0], odds[t, 1], odds[t, 2]
        _forward(bank, ratios, t, factors)
        for lane in range(LANES):
            scales[t, lane] = bank[SCALE + lane]
        for lane in range(LANES):
            marked[t, lane] = bank[MARKED + lane] * bank[SCALE + lane]
        for lane in range(LANES):
            outside[t, lane] = bank[OUTSIDE + lane] * bank[SCALE + lane]
    bank = closing.copy()
    last = bank[-LANES:]
    # With a descending range, the compiled check for overlapping arrays fails, and picks slow code.
    for t in np.arange(len(ratios))[::-1]:
        factors = odds[t, 0], odds[t, 1], odds[t, 2]
        for lane in range(LANES):
            marked[t, lane] *= bank[MARKED + lane]
        for lane in range(LANES):
            outside[t, lane] *= bank[OUTSIDE + lane]
        for lane in range(LANES):
            _backward(bank, lane, last[lane], scales[t, lane], factors)
        for row in range(len(bank) - 2 * LANES, MARKED, -LANES):
            rows = bank[row:]
            for lane in range(LANES):
                _count_up(bank, rows, lane)
        for lane in range(LANES):
            _mark_backward(bank, lane, ratios[t, lane])
    closing[:] = bank
    return marked, outside


@loop_body
def _chances(bank: Floats32, lane: int, odds: _Odds) -> tuple[Any, ...]:
    return (
        min(bank[ENTER + lane] * odds[0], _LARGEST_SWITCH),
        min(bank[LEAVE + lane] * odds[1], _LARGEST_SWITCH),
        min(bank[FOREIGN + lane] * odds[2], _LARGEST_EDIT),
        min(bank[DELETION + lane] * odds[2], _LARGEST_EDIT),
        bank[BURST + lane],
    )


@loop_body
def _forward(bank: Floats32, ratios: Floats32, t: int, odds: _Odds) -> None:
    if len(bank) == _USUAL_LAST + LANES:
        for lane in range(LANES):
            _usual_step(bank, lane, ratios[t, lane], odds)
        return
    for lane in range(LANES):
        _move(bank, lane, ratios[t, lane], odds)
    for row in range(MARKED + LANES, len(bank) - LANES, LANES):
        rows = bank[row:]
        for lane in range(LANES):
            _count_down(bank, lane, rows, lane)
    last = bank[-LANES:]
    for lane in range(LANES):
        _restart(bank, lane, last, lane)


@loop_body
def _usual_step(bank: Floats32, lane: int, ratio: float, odds: _Odds) -> None:
    """At the engines' default width the offsets are constants, so one pass does it all."""
    _move(bank, lane, ratio, odds)
    for row in range(MARKED + LANES, _USUAL_LAST, LANES):
        _count_down(bank, lane, bank, row + lane)
    _restart(bank, lane, bank, _USUAL_LAST + lane)


@loop_body
def _move(bank: Floats32, lane: int, ratio: float, odds: _Odds) -> None:
    enter, leave, foreign, deletion, burst = _chances(bank, lane, odds)
    scale, edited = bank[SCALE + lane], bank[_EDITED + lane]
    inside, outside = bank[INSIDE + lane], bank[OUTSIDE + lane]
    stay, unedited = (_ONE - leave) * scale, max(inside - edited, _ZERO)
    calm = stay * (_ONE - foreign - deletion)
    restart = stay * (deletion * unedited + (_ONE - burst) * edited) + enter * outside * scale
    bank[OUTSIDE + lane] = scale * (outside * (_ONE - enter) + leave * inside)
    edited = bank[_EDITED + lane] = stay * (foreign * unedited + burst * edited)
    marked = bank[MARKED + lane] = (
        (bank[MARKED + lane] + bank[MARKED + LANES + lane]) * calm * ratio
    )
    bank[INSIDE + lane] = marked + edited + restart
    bank[_CALM + lane], bank[_CARRIED + lane] = calm, restart


@loop_body
def _count_down(bank: Floats32, lane: int, rows: Floats32, at: int) -> None:
    mass = rows[at] = rows[at + LANES] * bank[_CALM + lane]
    bank[INSIDE + lane] += mass


@loop_body
def _restart(bank: Floats32, lane: int, rows: Floats32, at: int) -> None:
    rows[at] = bank[_CARRIED + lane]
    bank[SCALE + lane] = _ONE / (bank[INSIDE + lane] + bank[OUTSIDE + lane])


@loop_body
def _reweigh(bank: Floats32, lane: int, share: np.float32) -> None:
    weight = bank[WEIGHT + lane] * share * (bank[INSIDE + lane] + bank[OUTSIDE + lane])
    bank[WEIGHT + lane] = max(weight, _LIGHTEST)


@loop_body
def _total_weight(bank: Floats32) -> np.float32:
    """In four sums side by side, since each addition must wait for the one before it."""
    a = b = c = d = _ZERO
    for at in range(WEIGHT, WEIGHT + LANES, 4):
        a, b, c, d = a + bank[at], b + bank[at + 1], c + bank[at + 2], d + bank[at + 3]
    return (a + b) + (c + d)


@loop_body
def _backward(bank: Floats32, lane: int, restart: float, scale: float, odds: _Odds) -> None:
    enter, leave, foreign, deletion, burst = _chances(bank, lane, odds)
    edited, outside = bank[_EDITED + lane], bank[OUTSIDE + lane]
    stay, left = (_ONE - leave) * scale, leave * scale * outside
    bank[_CALM + lane] = stay * (_ONE - foreign - deletion)
    bank[_CARRIED + lane] = left + stay * (foreign * edited + deletion * restart)
    bank[_EDITED + lane] = left + stay * (burst * edited + (_ONE - burst) * restart)
    bank[OUTSIDE + lane] = scale * ((_ONE - enter) * outside + enter * restart)


@loop_body
def _count_up(bank: Floats32, rows: Floats32, lane: int) -> None:
    rows[LANES + lane] = bank[_CARRIED + lane] + bank[_CALM + lane] * rows[lane]


@loop_body
def _mark_backward(bank: Floats32, lane: int, ratio: float) -> None:
    marked = bank[_CARRIED + lane] + bank[_CALM + lane] * (bank[MARKED + lane] * ratio)
    bank[MARKED + lane] = bank[MARKED + LANES + lane] = marked
