"""The sentence model, which gives each part of a text its chance of lying inside marked text.

A text is cut into *pieces* of a few tokens, which never cross the end of a sentence. Each piece is
inside marked text or outside it, and those states form a hidden Markov chain. People mix text at
the ends of lines and sentences, so the chance of a switch depends on the *gap* before a piece.

The model does not know how the text was mixed, so it averages over fitted *layouts*. Nor does it
know how strong the mark is, or how much of it survived editing. Each pair of those is a *lane*, and
the lane can change at a gap, since one answer can be weaker than the next. docs/methods.md has the
formulas.
"""

import math
from typing import NamedTuple

import numpy as np

from spotmark._base.arrays import Floats, Floats32, Indices
from spotmark._base.kernels import filling_kernel
from spotmark.stats.pivots import Pivots
from spotmark.stats.prior.priors import priors

_PIECE = 5  # Tokens, on average.
_IN_SENTENCE, _AFTER_SENTENCE, _AFTER_LINE = range(3)  # The kinds of gap.
_SURVIVAL_RATES = np.array([0.97, 0.6, 0.35], dtype=np.float32)
_SURVIVAL_ODDS = np.array([3, 1, 0.5])
_NEW_LANE = np.array([1e-5, 0.001, 0.01])  # The chance that the lane is drawn anew, by kind of gap.
_STALE = 0.2  # The freshness of a line whose words each stand five times in the text.
_LEAVE_IF_STALE = 0.85
_LARGEST_RATIO = 1e4  # Of one token. It is decisive, and keeps a piece's within float32's range.


class Layout(NamedTuple):
    """One way in which marked text can lie among other text."""

    odds: float  # Its prior weight, relative to the others.
    opens_inside: float  # The chance that the first piece is inside.
    enter: list[float]  # The chance of going inside, at each kind of gap.
    leave: list[float]  # That of going outside.


def chances_by_sentence(
    pivots: Pivots, sentences: Indices, lines: Indices, freshness: Floats
) -> Floats:
    """Return each token's chance of lying inside marked text, given all the pivots.

    `sentences` and `lines` say where each of those begins, and where the last ends. `freshness`
    says of each sentence how far its words stand only once in the text, from 0 to 1.
    """
    bounds, gaps, sentence_of_piece = cut_into_pieces(sentences, lines)
    layouts = [Layout(**fields) for fields in priors()["layouts"]]
    lane_odds = np.outer(_SURVIVAL_ODDS, pivots.reference.odds).ravel()
    lane_odds /= lane_odds.sum()
    ratios = _ratios_of_pieces(pivots, bounds)

    # Repeated words were not chosen by the key, and give no evidence either way. So that a long log
    # or table is not taken along with its neighbours, marked text tends to end at a stale line.
    freshness = freshness[sentence_of_piece]
    staleness = np.interp(freshness, (_STALE, 2 * _STALE), (_LEAVE_IF_STALE, 0))
    least_leave = np.where(gaps == _AFTER_LINE, staleness, 0)

    switches = np.empty((3, len(gaps)))
    switches[2] = _NEW_LANE[gaps]
    chances = np.empty((len(layouts), len(gaps)))
    log_weights = np.log([layout.odds for layout in layouts])
    forward = np.empty_like(ratios[0])
    states = np.empty((2, len(lane_odds)))
    scales = np.empty(len(gaps))
    for number, layout in enumerate(layouts):
        switches[0] = np.take(layout.enter, gaps) * freshness**2
        switches[1] = np.maximum(np.take(layout.leave, gaps), least_leave)
        states[0] = lane_odds * layout.opens_inside * (1 - staleness[0])
        states[1] = lane_odds - states[0]
        log_weights[number] += _forward(ratios, switches, lane_odds, states, forward, scales)
        states.fill(1)
        _backward(ratios, switches, lane_odds, states, forward, scales, chances[number])
    weights = np.exp(log_weights - log_weights.max())
    return np.repeat(weights @ chances / weights.sum(), np.diff(bounds))


def cut_into_pieces(sentences: Indices, lines: Indices) -> tuple[Indices, Indices, Indices]:
    """Cut each sentence evenly into pieces.

    Return their bounds, the kind of gap before each, and the number of each one's sentence.
    """
    lengths = np.diff(sentences)
    counts = np.maximum((lengths + _PIECE // 2) // _PIECE, 1)
    sentence = np.repeat(np.arange(len(lengths)), counts)
    rank = np.arange(len(sentence)) - (counts.cumsum() - counts)[sentence]
    starts = sentences[sentence] + lengths[sentence] * rank // counts[sentence]
    gaps = np.where(rank == 0, _AFTER_SENTENCE, _IN_SENTENCE)
    gaps[starts.searchsorted(lines[:-1])] = _AFTER_LINE
    return np.append(starts, sentences[-1]), gaps, sentence


def _ratios_of_pieces(pivots: Pivots, bounds: Indices) -> Floats32:
    """Return each piece's likelihood ratio in each lane, twice.

    The first table is for a piece that continues marked text. The second is for one that begins
    it, and leaves out the first tokens, whose contexts reach into the other text.
    """
    starts = bounds[:-1]
    place_in_piece = np.arange(bounds[-1]) - starts.repeat(np.diff(bounds))
    is_early = place_in_piece < pivots.context_width - 1
    shape = 2, len(starts), len(_SURVIVAL_RATES), pivots.ratios.shape[1]
    products = np.empty(shape, dtype=np.float32)
    for row, rate in enumerate(_SURVIVAL_RATES):
        terms = np.minimum(pivots.ratios, _LARGEST_RATIO)
        terms *= rate
        terms += 1 - rate
        products[0, :, row] = np.multiply.reduceat(terms, starts)
        terms[is_early] = 1
        products[1, :, row] = np.multiply.reduceat(terms, starts)
    return products.reshape(2, len(starts), -1)


@filling_kernel
def _forward(
    ratios: Floats32,
    switches: Floats,
    lane_odds: Floats,
    states: Floats,
    forward: Floats32,
    scales: Floats,
) -> float:
    """Run the forward algorithm under one layout, and return the text's log-likelihood ratio.

    `switches` has each piece's chances of entering, of leaving and of a new lane. `states` starts
    with each lane's chances of opening inside and outside. `forward` gets each piece's chances of
    inside given the text so far, and `scales` what the chances were multiplied by to sum to 1.
    """
    log_ratio = 0.0
    all_inside = 0.0
    for piece in range(len(scales)):
        enter = leave = new_lane = 0.0
        if piece > 0:
            enter, leave, new_lane = switches[0, piece], switches[1, piece], switches[2, piece]
        total = 0.0
        for lane in range(len(lane_odds)):
            redrawn = new_lane * lane_odds[lane]
            inside = (1 - new_lane) * states[0, lane] + redrawn * all_inside
            outside = (1 - new_lane) * states[1, lane] + redrawn * max(1 - all_inside, 0.0)
            stayed = inside * (1 - leave) * ratios[0, piece, lane]
            states[0, lane] = stayed + outside * enter * ratios[1, piece, lane]
            states[1, lane] = inside * leave + outside * (1 - enter)
            total += states[0, lane] + states[1, lane]
        scales[piece] = scale = 1 / total
        log_ratio += math.log(total)
        all_inside = 0.0
        for lane in range(len(lane_odds)):
            states[0, lane] *= scale
            states[1, lane] *= scale
            forward[piece, lane] = states[0, lane]
            all_inside += states[0, lane]
    return log_ratio


@filling_kernel
def _backward(
    ratios: Floats32,
    switches: Floats,
    lane_odds: Floats,
    states: Floats,
    forward: Floats32,
    scales: Floats,
    chances: Floats,
) -> None:
    """Run the backward algorithm after `_forward`, and fill in each piece's chance of inside.

    `states` starts at 1, and says how well each state of each lane explains the pieces that follow.
    """
    for piece in range(len(scales) - 1, -1, -1):
        enter, leave, new_lane = switches[0, piece], switches[1, piece], switches[2, piece]
        chance = mean_inside = mean_outside = 0.0
        for lane in range(len(lane_odds)):
            chance += forward[piece, lane] * states[0, lane]
            inside = states[0, lane] * scales[piece]
            outside = states[1, lane] * scales[piece]
            states[0, lane] = (1 - leave) * ratios[0, piece, lane] * inside + leave * outside
            states[1, lane] = enter * ratios[1, piece, lane] * inside + (1 - enter) * outside
            mean_inside += lane_odds[lane] * states[0, lane]
            mean_outside += lane_odds[lane] * states[1, lane]
        chances[piece] = chance
        for lane in range(len(lane_odds)):
            states[0, lane] = (1 - new_lane) * states[0, lane] + new_lane * mean_inside
            states[1, lane] = (1 - new_lane) * states[1, lane] + new_lane * mean_outside
