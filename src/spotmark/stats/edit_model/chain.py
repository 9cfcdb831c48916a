"""The edit model's hidden Markov chain, and the kernels that run it under many hypotheses at once.

**States.** With a context of w tokens, each position is in one of w + 3 hidden states:

    O        outside any passage
    F        a foreign token, which an edit put into a passage
    C1..Cw   the model's token, but with an edit in its context; Cj is j steps from being marked
    C0       marked: the token and its whole context are as the model wrote them

**Transitions.** A hypothesis gives five chances: e of entering a passage, l of leaving it, f of a
foreign token, d of a deletion, and b that a foreign token has another after it.

    O  -> Cw  e             O  -> O   1 - e            any other state -> O   l
    F  -> F   (1 - l) b     F  -> Cw  (1 - l) (1 - b)
    Cj -> F   (1 - l) f     Cj -> Cw  (1 - l) d        Cj -> C(j-1)  (1 - l) (1 - f - d)

In the last of these, C0 leads to itself. At each position, e, l, f and d are first multiplied by
that position's row of `odds`: factors on entering, on leaving, and on either kind of edit.

**Emissions.** Only a pivot in C0 has the marked law. So, relative to a text with no mark, a path's
likelihood is the product of `ratios`, the marked-to-null likelihood ratios, over its visits to C0.
The forward algorithm sums that over all paths, normalizing at each step.

**Layout.** A *bank* is one flat array of rows with 64 columns. Each column, or *lane*, holds one
hypothesis: first its five chances, and then its chance of each state. The bank's length gives w.
`ratios` has a row for each position. Its width is a multiple of `VECTOR_SIZE`, and lane i reads
column i modulo that width.
"""

import math
from typing import Any, TypeAlias

import numpy as np

from spotmark._base.arrays import Floats, Floats32, Indices
from spotmark._base.kernels import inlined, kernel
from spotmark._base.vectors import VECTOR_SIZE, load, store

LANES = 64
# Where each row of a bank starts. First come f, b, d, e and l.
FOREIGN, BURST, DELETION, ENTER, LEAVE = (row * LANES for row in range(5))
# WEIGHT is the lane's share of the mixture. OUTSIDE is O, _IN_FOREIGN is F, MARKED is C0, and the
# rows after it are C1 to Cw. INSIDE is the sum of all but O. Times SCALE, the chances sum to 1.
WEIGHT, SCALE, INSIDE, OUTSIDE, _IN_FOREIGN, MARKED = (row * LANES for row in range(5, 11))

_MAX_SWITCH = 0.25  # The most that e or l can be, after a position's odds.
_MAX_EDIT = 0.49  # The same for f or d.
_STEPS_BETWEEN_LOGS = 16  # So many ratios cannot take a float64 from 1e150 to overflow.
_SMALLEST_WEIGHT = 1e-25  # Keeps a weight from the slow numbers near underflow.
# A step's float32 rounding cannot raise the log ratio by more than this on average.
_ROUNDING_ALLOWANCE = 2e-7
_ONE = np.float32(1)

_Factor: TypeAlias = np.float32
_Count: TypeAlias = int | np.int64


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
    lanes = log_ratios.shape[1]  # With a constant, the loops are unrolled, and compile slowly.
    for row in range(len(banks)):
        original = banks[row]
        logs = log_ratios[row]
        bank = original.copy()  # A copy is aligned for vectors.
        scales = np.ones(LANES)
        for t in range(len(ratios)):
            if t == 0 or _odds_differ(odds, t, t - 1):
                _apply_odds(bank, original, lanes, odds[t, 0], odds[t, 1], odds[t, 2])
            _step_forward(bank, lanes, ratios, t)
            for lane in range(0, LANES, VECTOR_SIZE):
                store(scales, lane, load(scales, lane) * load(bank, SCALE + lane))
            _move_to_logs(scales, logs, -1.0, t, len(ratios))
        _copy_state(original, bank)


@kernel
def forward_peak(state: Floats32, ratios: Floats32, entry_odds: Floats32) -> tuple[float, float]:
    """Move one bank past these positions, and follow the likelihood ratio of its lanes' mixture.

    Return the log of that ratio at the last position, and the highest that the log reached. Both
    allow for rounding. `entry_odds` has each position's factor on e, or is empty.
    """
    bank = state.copy()  # A copy is aligned for vectors.
    log_growth = log_peak = 0.0
    growth = peak = 1.0  # Since the logs were last brought up to date.
    rescale = _ONE  # Makes the weights sum to 1.
    lanes = np.int64(LANES)  # Numba would compile the steps again for a constant.
    for t in range(len(ratios)):
        if t == 0 or len(entry_odds) > 0:
            entering = entry_odds[t] if len(entry_odds) > 0 else _ONE
            _apply_odds(bank, state, lanes, entering, _ONE, _ONE)
        _step_forward(bank, lanes, ratios, t)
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
    _copy_state(state, bank)
    return log_growth, log_peak


@kernel
def forward_peaks(banks: Floats32, ratios: Floats32, bounds: Indices) -> Floats:
    """Return the log peak of each text between `bounds`. Each has a bank of its own."""
    peaks = np.empty(len(banks))
    no_odds = np.empty(0, dtype=np.float32)
    for text in range(len(banks)):
        peaks[text] = forward_peak(banks[text], ratios[bounds[text] : bounds[text + 1]], no_odds)[1]
    return peaks


@kernel
def smooth(
    opening: Floats32, closing: Floats32, ratios: Floats32, odds: Floats32, out: Floats32
) -> None:
    """Find the chances of marked and of outside given all pivots, by the forward-backward method.

    They are written to out[0] and out[1], by position and lane, and out[2] is working space. Only
    as many lanes are run as `ratios` has columns.

    `opening` is the bank before these positions. In `closing`, each state's row says how well the
    state explains what follows them, which is 1 at the text's end. It is moved back to their start.
    """
    n, lanes = ratios.shape
    marked, outside, scales = out[0], out[1], out[2]
    bank = opening.copy()
    for t in range(n):
        if t == 0 or _odds_differ(odds, t, t - 1):
            _apply_odds(bank, opening, lanes, odds[t, 0], odds[t, 1], odds[t, 2])
        _step_forward(bank, lanes, ratios, t)
        for lane in range(0, lanes, VECTOR_SIZE):
            scale = load(bank, SCALE + lane)
            store(scales, t * lanes + lane, scale)
            store(marked, t * lanes + lane, load(bank, MARKED + lane) * scale)
            store(outside, t * lanes + lane, load(bank, OUTSIDE + lane) * scale)
    for t in range(n - 1, -1, -1):
        if t == n - 1 or _odds_differ(odds, t, t + 1):
            _apply_odds(closing, opening, lanes, odds[t, 0], odds[t, 1], odds[t, 2])
        for lane in range(0, lanes, VECTOR_SIZE):
            at = t * lanes + lane
            store(marked, at, load(marked, at) * load(closing, MARKED + lane))
            store(outside, at, load(outside, at) * load(closing, OUTSIDE + lane))
            _step_back(closing, lane, load(ratios, at), load(scales, at))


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
        _move_to_logs(products, log_ratios, 1.0, t, n)


@inlined
def _move_to_logs(products: Floats, logs: Floats, sign: float, t: int, n: int) -> None:
    """Empty running products into `logs` before they can overflow, and at the last of n steps."""
    if t % _STEPS_BETWEEN_LOGS == 0 or t == n - 1:
        for lane in range(len(products)):
            if t == n - 1 or not 1e-150 < products[lane] < 1e150:
                logs[lane] += sign * math.log(products[lane])
                products[lane] = 1


@inlined
def _copy_state(target: Floats32, bank: Floats32) -> None:
    """Do `target[WEIGHT:] = bank[WEIGHT:]`, which Numba would take seconds to compile."""
    for at in range(WEIGHT, len(bank), VECTOR_SIZE):
        store(target, at, load(bank, at))


@inlined
def _odds_differ(odds: Floats32, s: int, t: int) -> Any:
    """Return whether two positions have different odds."""
    return (odds[s, 0] != odds[t, 0]) | (odds[s, 1] != odds[t, 1]) | (odds[s, 2] != odds[t, 2])


@inlined
def _apply_odds(
    bank: Floats32, original: Floats32, lanes: _Count, enter: _Factor, leave: _Factor, edit: _Factor
) -> None:
    """Set a bank's transition chances to the `original` bank's, times these factors."""
    for lane in range(0, lanes, VECTOR_SIZE):
        store(bank, ENTER + lane, min(load(original, ENTER + lane) * enter, _MAX_SWITCH))
        store(bank, LEAVE + lane, min(load(original, LEAVE + lane) * leave, _MAX_SWITCH))
        store(bank, FOREIGN + lane, min(load(original, FOREIGN + lane) * edit, _MAX_EDIT))
        store(bank, DELETION + lane, min(load(original, DELETION + lane) * edit, _MAX_EDIT))


@inlined
def _transition_chances(bank: Floats32, lane: int) -> tuple[Any, ...]:
    """Return e, l, f, d and b for one vector of lanes."""
    enter, leave = load(bank, ENTER + lane), load(bank, LEAVE + lane)
    foreign, deletion = load(bank, FOREIGN + lane), load(bank, DELETION + lane)
    return enter, leave, foreign, deletion, load(bank, BURST + lane)


@inlined
def _step_forward(bank: Floats32, lanes: _Count, ratios: Floats32, t: int) -> None:
    """Move the first `lanes` lanes past position t. SCALE becomes 1 over the step's ratio.

    Each state's new chance is the sum, over the transitions into it, of the old state's chance
    times the transition's. That of C0 is then multiplied by the position's likelihood ratio.
    """
    last = len(bank) - LANES
    column = 0
    for lane in range(0, lanes, VECTOR_SIZE):
        enter, leave, foreign, deletion, burst = _transition_chances(bank, lane)
        scale = load(bank, SCALE + lane)
        in_foreign = load(bank, _IN_FOREIGN + lane)
        inside, outside = load(bank, INSIDE + lane), load(bank, OUTSIDE + lane)
        stay = (1 - leave) * scale
        no_edit = stay * (1 - foreign - deletion)
        in_countdown = max(inside - in_foreign, 0)  # C0 to Cw together.
        # Into Cw, F and C0.
        restart = stay * (deletion * in_countdown + (1 - burst) * in_foreign)
        restart = restart + enter * outside * scale
        in_foreign = stay * (foreign * in_countdown + burst * in_foreign)
        marked = load(bank, MARKED + lane) + load(bank, MARKED + LANES + lane)
        marked = marked * no_edit * load(ratios, t * ratios.shape[1] + column)
        store(bank, OUTSIDE + lane, scale * (outside * (1 - enter) + leave * inside))
        store(bank, _IN_FOREIGN + lane, in_foreign)
        store(bank, MARKED + lane, marked)
        inside = marked + in_foreign + restart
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
def _step_back(bank: Floats32, lane: int, ratio: Any, scale: Any) -> None:
    """Move one vector of lanes back past a position, given its ratios and its forward scales.

    Each state's new value is the sum, over the transitions out of it, of the transition's chance
    times the next state's value. That of C0 counts with the position's likelihood ratio.
    """
    enter, leave, foreign, deletion, burst = _transition_chances(bank, lane)
    last = len(bank) - LANES
    in_foreign, outside = load(bank, _IN_FOREIGN + lane), load(bank, OUTSIDE + lane)
    restart = load(bank, last + lane)  # Cw.
    stay = (1 - leave) * scale
    left = leave * scale * outside
    no_edit = stay * (1 - foreign - deletion)
    interrupted = left + stay * (foreign * in_foreign + deletion * restart)  # From any Cj.
    store(bank, _IN_FOREIGN + lane, left + stay * (burst * in_foreign + (1 - burst) * restart))
    store(bank, OUTSIDE + lane, scale * ((1 - enter) * outside + enter * restart))
    for row in range(last - LANES, MARKED, -LANES):
        store(bank, row + LANES + lane, interrupted + no_edit * load(bank, row + lane))
    marked = interrupted + no_edit * (load(bank, MARKED + lane) * ratio)
    store(bank, MARKED + lane, marked)
    store(bank, MARKED + LANES + lane, marked)
