"""Passages: the stretches of a text whose own evidence says that they are the model's.

The edit model proposes them, and each rule after that can only leave words out, or add a copy of
words that were kept. docs/methods.md has the guarantees.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from typing import Protocol

import numpy as np

from spotmark._base.arrays import Indices, Mask, runs_of
from spotmark.stats.detection.combined import CombinedTest
from spotmark.stats.edit_model.hypotheses import hypotheses
from spotmark.stats.edit_model.posterior import chances_inside
from spotmark.stats.edit_model.running import log_peak
from spotmark.stats.pivots import Pivots

PLACER = "own-evidence"
PARAGRAPH_LEVEL = 0.04  # The most often that any of a person's paragraph is in a passage.
_SURE = 0.75  # A token with a lower chance of being inside a passage is doubtful.
_LONGEST_BORROWED_RUN = 16  # Of unscored or doubtful tokens, which go with their neighbours.
_LONG_PARAGRAPH = 120  # Tokens. Of a chat model's paragraphs, 99% are shorter.
_ERASED = 0.4  # The share of its marks that a line may have lost to edits.
_NEARBY = 100  # Passages at most this many tokens apart are found together.
_WEIGHT_OF_THE_OPENING = 0.25  # Many texts are a model's from their first token.


@dataclass(frozen=True, slots=True, kw_only=True)
class Stretch:
    """Half-open token positions, and the natural log of a p-value corrected for the search."""

    start: int
    end: int
    log_p: float


class Outline(Protocol):
    """How a text is laid out, in tokens. It must not depend on the key."""

    def paragraphs(self) -> Indices:
        """Where each begins, and where the last ends."""

    def lines(self) -> Indices:
        """The same for lines, of which a paragraph has one or more."""

    def whole_words(self, start: int, end: int) -> tuple[int, int]:
        """The range less any white space and parts of words at its ends."""


def passages_in(
    pivots: Pivots, log_level: float, outline: Outline | None = None, taken: Mask | None = None
) -> list[Stretch]:
    """The passages of a text that is known to be marked, in order, clear of `taken` tokens.

    Besides the strongest group of nearby passages, a group must have a p-value within the level.
    """
    chances = chances_inside(pivots)
    inside = chances > 0.5
    allowed = np.ones_like(inside) if taken is None else ~taken
    for start, end in _long_runs(inside & (chances < _SURE) & _unguarded(outline)):
        allowed[start:end] = False
    if outline is not None:
        for start, end in _unsupported(pivots, inside, outline.paragraphs()):
            allowed[start:end] = False
        allowed &= ~_in_contrary_lines(pivots, inside & allowed, outline)
    inside &= allowed
    for start, end, copied in _long_unscored_runs(pivots):
        is_loop = len(copied) > 0 and inside[start - 1] and inside[copied].all()
        inside[start:end] = allowed[start:end] & is_loop

    search, groups = _Search(pivots), list[list[Stretch]]()
    for start, end in _spans(inside, outline):
        if end - start <= pivots.context_width:  # Not one of its contexts is its own.
            continue
        if not groups or start - groups[-1][-1].end > _NEARBY:
            groups.append([])
        groups[-1].append(Stretch(start=start, end=end, log_p=search.log_p(start, end)))
    log_ps = [search.log_p_of_group(group) for group in groups]
    kept = np.less_equal(log_ps, log_level)
    if groups:
        kept[np.argmin(log_ps)] = True
    return [each for group in compress(groups, kept) for each in group]


def repeats_of(
    pivots: Pivots, in_passage: Mask, outline: Outline | None = None
) -> list[tuple[int, int]]:
    """The stretches that are in no passage, but mostly copy from one."""
    repeats = np.zeros_like(in_passage)
    for start, end, copied in _long_unscored_runs(pivots):
        if 2 * in_passage[copied].sum() > len(copied) and not in_passage[start:end].all():
            # A context repeats one step after its tokens do.
            repeats[max(start - pivots.context_width, 0) : end - (end < len(repeats))] = True
    return _spans(repeats & ~in_passage, outline)


def _unguarded(outline: Outline | None) -> Mask | bool:
    """Where no paragraph's test protects a person: in ids, and where authors may run together."""
    if outline is None:
        return True
    sizes = np.diff(outline.paragraphs())
    return np.repeat(sizes > _LONG_PARAGRAPH, sizes)


def _unsupported(pivots: Pivots, inside: Mask, bounds: Indices) -> Iterator[tuple[int, int]]:
    """The proposed paragraphs that fail a test on their own positions.

    Paragraphs are cut without the key, so the test has its level however they were proposed. The
    level is lower where words recur: a scored position counts once, shared among all its copies.
    """
    test, origins = CombinedTest(), _origins(pivots)
    own_shares = (pivots.scored / np.bincount(origins, minlength=len(origins)).clip(min=1))[origins]
    for at in np.flatnonzero(np.logical_or.reduceat(inside, bounds[:-1])):
        start, end = bounds[at : at + 2]
        level = PARAGRAPH_LEVEL * own_shares[start:end].mean()
        if test.evidence(pivots.part(start, end)).p_value > level:
            yield start, end


def _in_contrary_lines(pivots: Pivots, inside: Mask, outline: Outline) -> Mask:
    """Short lines that passed with their neighbours, but look unmarked beside them."""
    lines, paragraphs = outline.lines(), outline.paragraphs()
    alone = np.isin(lines[:-1], paragraphs) & np.isin(lines[1:], paragraphs)
    strength = np.log(_ERASED + (1 - _ERASED) * pivots.ratios[inside]).sum(axis=0).argmax()
    terms = np.log(_ERASED + (1 - _ERASED) * pivots.ratios[:, strength])
    return np.repeat((np.add.reduceat(terms, lines[:-1]) < 0) & ~alone, np.diff(lines))


def _origins(pivots: Pivots) -> Indices:
    return np.arange(len(pivots.scored)) if pivots.origins is None else pivots.origins


def _long_runs(mask: Mask) -> list[list[int]]:
    runs = runs_of(mask)
    return list(runs[runs[:, 1] - runs[:, 0] > _LONGEST_BORROWED_RUN].tolist())


def _long_unscored_runs(pivots: Pivots) -> Iterator[tuple[int, int, Indices]]:
    """Each with the earlier positions that it copies."""
    origins = _origins(pivots)
    for start, end in _long_runs(~pivots.scored):
        yield start, end, origins[start:end][origins[start:end] < start]


def _spans(mask: Mask, outline: Outline | None) -> list[tuple[int, int]]:
    runs = [outline.whole_words(a, b) if outline else (a, b) for a, b in runs_of(mask).tolist()]
    return [(start, end) for start, end in runs if start < end]


class _Search:
    """p-values for "nothing here is marked" that hold however the stretch was looked for.

    Each is 1 / (w * R), where R is the peak of the stretch's likelihood ratio, and w is the prior
    weight of its start. From a fixed start, the ratio is a martingale of mean 1 over unmarked
    positions, so it ever exceeds x with probability at most 1 / x (Ville's inequality). The weights
    sum to 1. So the chance that any wholly unmarked stretch has p <= alpha is at most alpha.
    """

    def __init__(self, pivots: Pivots) -> None:
        self._pivots = pivots
        self._model = hypotheses("one_passage", pivots.reference, pivots.context_width)
        self._odds = (
            np.ones(len(pivots.scored))
            if pivots.boundary_odds is None
            else pivots.boundary_odds[:, 0]
        )
        self._total_odds = float(self._odds.sum(dtype=np.float64))

    def log_p(self, start: int, end: int) -> float:
        weight = (1 - _WEIGHT_OF_THE_OPENING) * float(self._odds[start]) / self._total_odds
        weight += _WEIGHT_OF_THE_OPENING * (start == 0)
        markable = self._pivots.ratios[start + self._pivots.context_width : end]
        return min(0.0, -math.log(weight) - log_peak(self._model, markable))

    def log_p_of_group(self, group: list[Stretch]) -> float:
        whole = self.log_p(group[0].start, group[-1].end) if len(group) > 1 else 0.0
        return min(whole, *(each.log_p for each in group))
