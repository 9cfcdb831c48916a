"""Passages: the stretches of a text whose own evidence says that they are the model's.

The edit model proposes them, and each rule after that can only leave words out, or add a copy of
words that were kept. docs/methods.md has the guarantees.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from spotmark._base.arrays import Indices, Mask, spans_of
from spotmark.stats.detection.combined import CombinedTest
from spotmark.stats.edit_model.hypotheses import hypotheses
from spotmark.stats.edit_model.posterior import chances_inside
from spotmark.stats.edit_model.running import log_peak
from spotmark.stats.pivots import Pivots

PLACER = "own-evidence"
PARAGRAPH_LEVEL = 0.04  # The most often that any of a person's paragraph is in a passage.
_SURE = 0.75  # A token with a lower chance of being inside a passage is doubtful.
_LONG_RUN = 17  # Fewer unscored or doubtful tokens in a row go with their neighbours.
_LONG_PARAGRAPH = 120  # Tokens. Of a chat model's paragraphs, 99% are shorter.
_ERASED = 0.4  # The share of its marks that a line may have lost to edits.
_NEARBY = 100  # Passages at most this many tokens apart are found together.
_WEIGHT_OF_THE_OPENING = 0.25  # Many texts are a model's from their first token.


class Stretch(NamedTuple):
    """A half-open range of tokens, and the natural log of a p-value corrected for the search."""

    start: int
    end: int
    log_p: float


class Outline(Protocol):
    """How a text is laid out, in tokens. It must not depend on the key."""

    def paragraphs(self) -> Indices:
        """Return where each paragraph begins, and where the last ends."""

    def lines(self) -> Indices:
        """Return where each line begins, and where the last ends."""

    def whole_words(self, start: int, end: int) -> tuple[int, int]:
        """Trim any white space and parts of words from the ends of a range."""


def passages_in(
    pivots: Pivots, log_level: float, outline: Outline | None = None, taken: Mask | None = None
) -> list[Stretch]:
    """Return the passages of a text that is known to be marked, in order, clear of `taken` tokens.

    Besides the strongest group of nearby passages, a group must have a p-value within the level.
    """
    search = _Search(pivots)
    groups: list[list[Stretch]] = []
    for start, end in _word_spans(_propose(pivots, outline, taken), outline):
        if end - start <= pivots.context_width:  # Not one of its contexts is its own.
            continue
        if not groups or start - groups[-1][-1].end > _NEARBY:
            groups.append([])
        groups[-1].append(Stretch(start, end, search.log_p(start, end)))
    if len(groups) > 1:
        log_ps = [search.log_p_of_group(group) for group in groups]
        strongest = log_ps.index(min(log_ps))
        groups = [g for i, g in enumerate(groups) if i == strongest or log_ps[i] <= log_level]
    return [stretch for group in groups for stretch in group]


def repeats_of(
    pivots: Pivots, in_passage: Mask, outline: Outline | None = None
) -> list[tuple[int, int]]:
    """Return the ranges of tokens that are in no passage, but mostly copy from one."""
    n = len(in_passage)
    repeats = np.zeros(n, dtype=np.bool_)
    for start, end, copied in _long_unscored_runs(pivots):
        if 2 * in_passage[copied].sum() > len(copied) and not in_passage[start:end].all():
            # A context repeats one step after its tokens do.
            repeats[max(start - pivots.context_width, 0) : end - 1 if end < n else n] = True
    return _word_spans(repeats & ~in_passage, outline)


def _propose(pivots: Pivots, outline: Outline | None, taken: Mask | None) -> Mask:
    """Return the tokens that the edit model puts in a passage, less any that may be a person's."""
    chances = chances_inside(pivots)
    inside = chances > 0.5
    allowed = np.ones_like(inside) if taken is None else ~taken
    doubtful = inside & (chances < _SURE)
    if outline is not None:
        # A paragraph's own test protects its author, unless it is so long that it may have two.
        sizes = np.diff(outline.paragraphs())
        doubtful &= np.repeat(sizes > _LONG_PARAGRAPH, sizes)
    for start, end in spans_of(doubtful, _LONG_RUN):
        allowed[start:end] = False
    if outline is not None:
        for start, end in _unsupported_paragraphs(pivots, inside, outline.paragraphs()):
            allowed[start:end] = False
        allowed &= ~_in_unmarked_lines(pivots, inside & allowed, outline)
    inside &= allowed
    # A long run with no evidence stays only as a loop: it follows a passage, and copies from one.
    for start, end, copied in _long_unscored_runs(pivots):
        is_loop = len(copied) > 0 and inside[start - 1] and inside[copied].all()
        inside[start:end] = allowed[start:end] & is_loop
    return inside


def _unsupported_paragraphs(
    pivots: Pivots, inside: Mask, bounds: Indices
) -> Iterator[tuple[int, int]]:
    """Yield the ranges of the proposed paragraphs that fail a test on their own positions.

    Paragraphs are cut without the key, so the test has its level however they were proposed. The
    level is lower where words recur: a scored position counts once, shared among all its copies.
    """
    origins = _origins(pivots)
    copies = np.bincount(origins, minlength=len(origins))
    shares = pivots.scored[origins] / copies[origins]
    for at in np.flatnonzero(np.logical_or.reduceat(inside, bounds[:-1])):
        start, end = bounds[at : at + 2]
        level = PARAGRAPH_LEVEL * shares[start:end].mean()
        if CombinedTest().evidence(pivots.part(start, end)).p_value > level:
            yield start, end


def _in_unmarked_lines(pivots: Pivots, inside: Mask, outline: Outline) -> Mask:
    """Return the tokens of short lines that passed with their neighbours, but look unmarked.

    Such a line has a likelihood ratio below 1, at the strength that best fits the `inside` tokens.
    """
    lines, paragraphs = outline.lines(), outline.paragraphs()
    is_paragraph = np.isin(lines[:-1], paragraphs) & np.isin(lines[1:], paragraphs)
    strength = np.log(_ERASED + (1 - _ERASED) * pivots.ratios[inside]).sum(axis=0).argmax()
    terms = np.log(_ERASED + (1 - _ERASED) * pivots.ratios[:, strength])
    looks_unmarked = np.add.reduceat(terms, lines[:-1]) < 0
    return np.repeat(looks_unmarked & ~is_paragraph, np.diff(lines))


def _origins(pivots: Pivots) -> Indices:
    """Return where each position's context first stood. If unknown, none is taken to repeat."""
    return np.arange(len(pivots.scored)) if pivots.origins is None else pivots.origins


def _long_unscored_runs(pivots: Pivots) -> Iterator[tuple[int, int, Indices]]:
    """Yield the start and end of each long unscored run, and the earlier positions it copies."""
    for start, end in spans_of(~pivots.scored, _LONG_RUN):
        origins = _origins(pivots)[start:end]
        yield start, end, origins[origins < start]


def _word_spans(mask: Mask, outline: Outline | None) -> list[tuple[int, int]]:
    """Return the runs of a mask, trimmed to whole words if there is an outline."""
    if outline is None:
        return spans_of(mask)
    trimmed = (outline.whole_words(start, end) for start, end in spans_of(mask))
    return [(start, end) for start, end in trimmed if start < end]


class _Search:
    """Gives p-values for "nothing here is marked" that hold however the stretch was looked for.

    Each is 1 / (w * R), where R is the peak of the stretch's likelihood ratio, and w is the prior
    weight of its start. From a fixed start, the ratio is a martingale of mean 1 over unmarked
    positions, so it ever exceeds x with probability at most 1 / x (Ville's inequality). The weights
    sum to 1. So the chance that any wholly unmarked stretch has p <= alpha is at most alpha.
    """

    def __init__(self, pivots: Pivots) -> None:
        self._pivots = pivots
        self._model = hypotheses("one_passage", pivots.reference, pivots.context_width)
        odds = pivots.boundary_odds
        self._odds = np.ones(len(pivots.scored)) if odds is None else odds[:, 0].astype(np.float64)
        self._total_odds = float(self._odds.sum())

    def log_p(self, start: int, end: int) -> float:
        """Return the log p-value of one stretch."""
        weight = (1 - _WEIGHT_OF_THE_OPENING) * float(self._odds[start]) / self._total_odds
        if start == 0:
            weight += _WEIGHT_OF_THE_OPENING
        markable = self._pivots.ratios[start + self._pivots.context_width : end]
        return min(0.0, -math.log(weight) - log_peak(self._model, markable))

    def log_p_of_group(self, group: list[Stretch]) -> float:
        """Return the smallest log p-value of a group's stretches, and of the range they span."""
        whole = self.log_p(group[0].start, group[-1].end) if len(group) > 1 else 0.0
        return min(whole, *(stretch.log_p for stretch in group))
