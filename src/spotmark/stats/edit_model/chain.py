"""The kernels that run the edit model's hidden Markov chain under many hypotheses at once.

A position is *outside* any passage, or inside one with a countdown of erased positions, where 0
means that it is marked. With a context of w tokens, a foreign token sets the countdown to w + 1,
and a deletion or a passage's start sets it to w.

A *bank* is one flat array of rows with 64 columns. Each column, or *lane*, holds one hypothesis:
first its parameters, and then its chance of each state. The bank's length gives w.

`ratios` has a row of likelihood ratios for each position. Its width is a multiple of `VECTOR_SIZE`,
and lane i reads column i modulo that width. `odds` has a row for each position too, with factors
on the chances of entering a passage, of leaving it, and of an edit.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from spotmark._base.arrays import Floats, Floats32, Indices
from spotmark._base.kernels import inlined, kernel
from spotmark._base.vectors import VECTOR_SIZE, load, store

LANES = 64
# Where each row of a bank starts. The parameters are the chances, at each token, of a foreign
# token, of another right after it, of a deletion, of entering a passage and of leaving it.
FOREIGN, BURST, DELETION, ENTER, LEAVE = (row * LANES for row in range(5))
# WEIGHT is the lane's share of the mixture. The states' chances are to be multiplied by SCALE.
# _EDITED is a foreign token, MARKED is countdown 0, and the rows after it are countdowns 1 to w.
WEIGHT, SCALE, INSIDE, OUTSIDE, _EDITED, MARKED = (row * LANES for row in range(5, 11))

_LARGEST_SWITCH_CHANCE = 0.25
_LARGEST_EDIT_CHANCE = 0.49
_STEPS_BETWEEN_LOGS = 16  # So many ratios cannot take a float64 from 1e150 to overflow.
_SMALLEST_WEIGHT = 1e-25  # Keeps a weight from the slow numbers near underflow.
# A step's float32 rounding cannot raise the log ratio by more than this on average.
_ROUNDING_ALLOWANCE = 2e-7
_ONE = np.float32(1)

_Odds: TypeAlias = tuple[np.float32, np.float32, np.float32]


def tile_columns(ratios: Floats32) -> Floats32:
    """Repeat the strengths' columns of ratios side by side, until they fill whole vectors."""
    if ratios.shape[1] % VECTOR_SIZE:
        ratios = np.tile(ratios, VECTOR_SIZE // math.gcd(ratios.shape[1], VECTOR_SIZE))
    return np.ascontiguousarray(ratios, np.float32)


@kernel
def advance(banks: Floats32, ratios: Floats32, odds: Floats32, log_ratios: Floats) -> None:
    """Move each bank past these positions, and add each lane's log-likelihood ratio for them.

    `banks` and `log_ratios` have a row for each bank, and both are changed in place.
    """
    for row in range(len(banks)):
        bank = banks[row].copy()  # A copy is aligned for vectors.
        scales = np.ones(LANES)
        for t in range(len(ratios)):
            _step_forward(bank, LANES, ratios, t, (odds[t, 0], odds[t, 1], odds[t, 2]))
            for lane in range(0, LANES, VECTOR_SIZE):
                store(scales, lane, load(scales, lane) * load(bank, SCALE + lane))
            _move_to_logs(scales, log_ratios[row], -1, t, len(ratios))
        _copy_into(banks[row], bank)


@kernel
def forward_peak(state: Floats32, ratios: Floats32, entry_odds: Floats32) -> tuple[float, float]:
    """Move one bank past these positions, and follow the likelihood ratio of its lanes' mixture.

    Return the log of that ratio at the last position, and the highest that the log reached.
    `entry_odds` has each position's factor on the chance of entering a passage, or is empty.
    """
    bank = state.copy()  # A copy is aligned for vectors.
    log_growth = log_peak = 0.0
    growth = peak = 1.0  # Since the logs were last brought up to date.
    rescale = _ONE
    for t in range(len(ratios)):
        odds = entry_odds[t] if len(entry_odds) else _ONE, _ONE, _ONE
        _step_forward(bank, LANES, ratios, t, odds)
        for lane in range(0, LANES, VECTOR_SIZE):
            step_ratio = load(bank, INSIDE + lane) + load(bank, OUTSIDE + lane)
            weight = load(bank, WEIGHT + lane) * rescale * step_ratio
            store(bank, WEIGHT + lane, max(weight, _SMALLEST_WEIGHT))
        # Four sums side by side, since each addition must wait for the one before it.
        a = b = c = d = np.float32(0)
        for at in range(WEIGHT, WEIGHT + LANES, 4):
            a, b, c, d = a + bank[at], b + bank[at + 1], c + bank[at + 2], d + bank[at + 3]
        rescale = _ONE / ((a + b) + (c + d))
        growth *= (1 - _ROUNDING_ALLOWANCE) / np.float64(rescale)
        peak = max(peak, growth)
        if not 1e-100 < growth < 1e100 or t == len(ratios) - 1:
            log_peak = max(log_peak, log_growth + math.log(peak))
            log_growth += math.log(growth)
            peak = growth = 1.0
    for lane in range(LANES):
        bank[WEIGHT + lane] *= rescale
    _copy_into(state, bank)
    return log_growth, log_peak


@kernel
def forward_peaks(banks: Floats32, ratios: Floats32, bounds: Indices) -> Floats:
    """Return the log peak of each of some texts joined end to end. Each has a bank of its own."""
    peaks = np.empty(len(banks))
    no_odds = np.empty(0, dtype=np.float32)
    for text in range(len(banks)):
        peaks[text] = forward_peak(banks[text], ratios[bounds[text] : bounds[text + 1]], no_odds)[1]
    return peaks


@kernel
def smooth(opening: Floats32, closing: Floats32, ratios: Floats32, odds: Floats32) -> Floats32:
    """Return the chances of marked and of outside given all pivots, each by position and lane.

    This is the forward-backward algorithm. Only as many lanes are run as `ratios` has columns.
    `opening` is the bank before these positions. In `closing`, each state's row says how well the
    state explains what follows them, which is 1 at the text's end. It is moved back to their start.
    """
    n, lanes = ratios.shape
    work = np.empty((3, n, lanes), dtype=np.float32)
    marked, outside, scales = work[0], work[1], work[2]
    bank = opening.copy()
    for t in range(n):
        _step_forward(bank, lanes, ratios, t, (odds[t, 0], odds[t, 1], odds[t, 2]))
        for lane in range(0, lanes, VECTOR_SIZE):
            scale = load(bank, SCALE + lane)
            store(scales, t * lanes + lane, scale)
            store(marked, t * lanes + lane, load(bank, MARKED + lane) * scale)
            store(outside, t * lanes + lane, load(bank, OUTSIDE + lane) * scale)
    for t in range(n - 1, -1, -1):
        for lane in range(0, lanes, VECTOR_SIZE):
            at = t * lanes + lane
            store(marked, at, load(marked, at) * load(closing, MARKED + lane))
            store(outside, at, load(outside, at) * load(closing, OUTSIDE + lane))
            factors = odds[t, 0], odds[t, 1], odds[t, 2]
            _step_back(closing, lane, load(ratios, at), load(scales, at), factors)
    return work[:2]


@kernel
def add_unedited_log_ratios(ratios: Floats32, free_share: float, log_ratios: Floats) -> None:
    """Add each column's log-likelihood ratio for a text in which every position is marked.

    Only `free_share` of the tokens are taken to be free choices. The others have a ratio of 1.
    """
    n, width = ratios.shape
    products = np.ones(width)
    for t in range(n):
        for lane in range(0, width, VECTOR_SIZE):
            ratio = load(ratios, t * width + lane) * free_share + (1 - free_share)
            store(products, lane, load(products, lane) * ratio)
        _move_to_logs(products, log_ratios, 1, t, n)


@inlined
def _move_to_logs(products: Floats, logs: Floats, sign: int, t: int, n: int) -> None:
    """Empty running products into `logs` before they can overflow, and at the last of n steps."""
    if t % _STEPS_BETWEEN_LOGS == 0 or t == n - 1:
        for lane in range(len(products)):
            if t == n - 1 or not 1e-150 < products[lane] < 1e150:
                logs[lane] += sign * math.log(products[lane])
                products[lane] = 1


@inlined
def _copy_into(target: Floats32, bank: Floats32) -> None:
    """Do `target[:] = bank`, which Numba would take seconds to compile."""
    for at in range(0, len(bank), VECTOR_SIZE):
        store(target, at, load(bank, at))


@inlined
def _transition_chances(bank: Floats32, lane: int, odds: _Odds) -> tuple[Any, ...]:
    """Return vectors of the chances of entering, leaving, a foreign token, a deletion, a burst."""
    return (
        min(load(bank, ENTER + lane) * odds[0], _LARGEST_SWITCH_CHANCE),
        min(load(bank, LEAVE + lane) * odds[1], _LARGEST_SWITCH_CHANCE),
        min(load(bank, FOREIGN + lane) * odds[2], _LARGEST_EDIT_CHANCE),
        min(load(bank, DELETION + lane) * odds[2], _LARGEST_EDIT_CHANCE),
        load(bank, BURST + lane),
    )


@inlined
def _step_forward(bank: Floats32, lanes: int, ratios: Floats32, t: int, odds: _Odds) -> None:
    """Move the first `lanes` lanes past position t. SCALE becomes 1 over the step's ratio."""
    last = len(bank) - LANES
    column = 0
    for lane in range(0, lanes, VECTOR_SIZE):
        enter, leave, foreign, deletion, burst = _transition_chances(bank, lane, odds)
        scale, edited = load(bank, SCALE + lane), load(bank, _EDITED + lane)
        inside, outside = load(bank, INSIDE + lane), load(bank, OUTSIDE + lane)
        stay = (1 - leave) * scale
        no_edit = stay * (1 - foreign - deletion)
        unedited = max(inside - edited, 0)
        restart = stay * (deletion * unedited + (1 - burst) * edited) + enter * outside * scale
        edited = stay * (foreign * unedited + burst * edited)
        marked = load(bank, MARKED + lane) + load(bank, MARKED + LANES + lane)
        marked = marked * no_edit * load(ratios, t * ratios.shape[1] + column)
        store(bank, OUTSIDE + lane, scale * (outside * (1 - enter) + leave * inside))
        store(bank, _EDITED + lane, edited)
        store(bank, MARKED + lane, marked)
        inside = marked + edited + restart
        for row in range(MARKED + LANES, last, LANES):
            counted_down = load(bank, row + LANES + lane) * no_edit
            store(bank, row + lane, counted_down)
            inside = inside + counted_down
        store(bank, last + lane, restart)
        store(bank, INSIDE + lane, inside)
        column = column + VECTOR_SIZE if column + VECTOR_SIZE < ratios.shape[1] else 0
    # In a loop of their own, the slow divisions overlap.
    for lane in range(0, lanes, VECTOR_SIZE):
        store(bank, SCALE + lane, 1 / (load(bank, INSIDE + lane) + load(bank, OUTSIDE + lane)))


@inlined
def _step_back(bank: Floats32, lane: int, ratio: Any, scale: Any, odds: _Odds) -> None:
    """Move one vector of lanes back past a position, given its ratios and its forward scales."""
    enter, leave, foreign, deletion, burst = _transition_chances(bank, lane, odds)
    last = len(bank) - LANES
    edited, outside = load(bank, _EDITED + lane), load(bank, OUTSIDE + lane)
    restart = load(bank, last + lane)
    stay = (1 - leave) * scale
    left = leave * scale * outside
    no_edit = stay * (1 - foreign - deletion)
    interrupted = left + stay * (foreign * edited + deletion * restart)
    store(bank, _EDITED + lane, left + stay * (burst * edited + (1 - burst) * restart))
    store(bank, OUTSIDE + lane, scale * ((1 - enter) * outside + enter * restart))
    for row in range(last - LANES, MARKED, -LANES):
        store(bank, row + LANES + lane, interrupted + no_edit * load(bank, row + lane))
    marked = interrupted + no_edit * (load(bank, MARKED + lane) * ratio)
    store(bank, MARKED + lane, marked)
    store(bank, MARKED + LANES + lane, marked)
