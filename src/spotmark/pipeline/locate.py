"""From evidence to places: how much of the mark survives, at which tokens, in which passages."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import astuple, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from spotmark._base.arrays import Indices, Mask, spans_of
from spotmark.errors import ConfigError
from spotmark.pipeline.pivots import PivotReader
from spotmark.pipeline.scoring import ScoredCandidate
from spotmark.pipeline.setup import Setup
from spotmark.pipeline.tokens import Candidate
from spotmark.pipeline.verdict import Localization
from spotmark.pipeline.windows import Window, windows_of
from spotmark.result import UNKNOWN_EXTENT, Extent, Passage, Repeat, Tokens, Undecided, to_log10
from spotmark.stats.fraction.interval import EditEstimator, Fraction, estimate_fraction
from spotmark.stats.localization.passages import Placer, Stretch
from spotmark.stats.pivots import Pivots
from spotmark.text.boundaries import TextOutline, boundary_odds

_MAPPED_AT_ONCE = 2**18

_Place: TypeAlias = Passage | Undecided | Repeat


class _WindowView(NamedTuple):
    """One window of a document, as one profile sees it."""

    window: Window
    pivots: Pivots
    outline: TextOutline | None
    placer: Placer


class _ProfileView:
    """A document as one profile sees it, with each token's place in the caller's text."""

    def __init__(self, setup: Setup, scored: ScoredCandidate, reader: PivotReader) -> None:
        self.name, self._candidate, _ = scored
        self._profile = setup.keyring.profiles[self.name]
        self._reader = reader
        self._latest: _WindowView | None = None
        self.length = len(self._candidate.tokens.ids)
        self.windows = windows_of(self.length, self._profile.keyed)
        self.finds_mark = scored.finds_mark(setup)
        # What a window's log p-value gains for the profiles, readings and windows that were tried.
        self.log_correction = scored.log_correction(setup) + math.log(len(self.windows))
        offsets = _token_offsets(self._candidate)
        self.starts = None if offsets is None else offsets[:-1]
        self.ends = None if offsets is None else offsets[1:]

    def read(self, window: Window) -> _WindowView:
        """Return a window's pivots and outline. Only the latest are kept, to bound memory."""
        if self._latest is None or self._latest.window != window:
            self._latest = None
            pivots = self._reader.pivots(self._profile, self._candidate, window)
            visible = _visible_text(self._candidate, window)
            pivots = pivots.with_boundary_odds(boundary_odds(len(pivots.scored), *visible or ()))
            outline = TextOutline(*visible) if visible else None
            self._latest = _WindowView(window, pivots, outline, Placer(pivots, outline))
        return self._latest

    def place(self, start: int, end: int) -> dict[str, Any]:
        """Return the fields that say where a range of tokens is, in characters and in tokens."""
        return {
            "start": None if self.starts is None else int(self.starts[start]),
            "end": None if self.ends is None else int(self.ends[end - 1]),
            "token_start": start,
            "token_end": end,
        }

    def covered(self, places: Iterable[_Place]) -> Mask:
        """Return which tokens these places overlap, whichever profile found them."""
        mask = np.zeros(self.length, dtype=np.bool_)
        for first, last in map(_span, places):
            if self.starts is not None and self.ends is not None:
                first = int(self.ends.searchsorted(first, "right"))
                last = int(self.starts.searchsorted(last))
            mask[first:last] = True
        return mask


def locate(setup: Setup, ranked: Sequence[ScoredCandidate], reader: PivotReader) -> Localization:
    """Find the best profile's fraction and token marks, and where any profile's mark is."""
    best = _ProfileView(setup, ranked[0], reader)
    fraction, tokens = _marks(setup, best)
    if not best.finds_mark:
        return Localization(fraction, [], [], UNKNOWN_EXTENT, [], tokens, {})
    passages, possible = _places(setup, best, [])
    other_tokens = {}
    for scored in ranked[1:]:
        if scored.finds_mark(setup):
            view = _ProfileView(setup, scored, reader)
            own_passages, own_possible = _places(setup, view, passages)
            passages += own_passages
            possible |= best.covered(Undecided(**view.place(*s)) for s in spans_of(own_possible))
            other_tokens[scored.name] = _marks(setup, view)[1]
    passages.sort(key=_span)
    in_passage = best.covered(passages)
    possible |= in_passage
    if not possible.any():  # The mark was found, so it cannot be ruled out everywhere.
        possible.fill(True)
    undecided, repeats = _outside_passages(best, in_passage, possible)
    extent = _extent(best, passages, possible | best.covered(repeats))
    return Localization(fraction, passages, undecided, extent, repeats, tokens, other_tokens)


def _token_offsets(candidate: Candidate) -> Indices | None:
    """Return 0, and then where each token ends in the caller's text. Bare ids have no offsets."""
    if (ends := candidate.tokens.ends) is None or candidate.reading is None:
        return None
    offsets = np.zeros(len(ends) + 1, dtype=np.int64)
    for at in range(0, len(ends), _MAPPED_AT_ONCE):
        some = slice(at, at + _MAPPED_AT_ONCE)
        offsets[1:][some] = candidate.reading.rewritten.original_ends(ends[some])
    return offsets


def _visible_text(candidate: Candidate, window: Window) -> tuple[str, Indices] | None:
    """Return a window's text, less any markup that was put back, and where its tokens end there."""
    if (ends := candidate.tokens.ends) is None or (reading := candidate.reading) is None:
        return None
    before = min(window.start, 1)  # The token before the window says where its text starts.
    ends = ends[window.start - before : window.end]
    ends = reading.rewritten.original_ends(ends, reading.without_markup)
    first = ends[0] if before else 0
    last = None if window.end == len(candidate.tokens.ids) else ends[-1]
    return reading.without_markup.text[first:last], ends[before:] - first


def _marks(setup: Setup, view: _ProfileView) -> tuple[Fraction, Tokens]:
    """Return the share of marked positions, and each token's values, over all the windows."""
    arrays: dict[str, Any] = {"pivot": None}
    fractions, counts = [], []
    for window, pivots, _, _ in map(view.read, view.windows):
        fraction, own = _window_marks(setup, pivots, _has_mark(setup, view, pivots))
        if len(view.windows) == 1:
            return fraction, Tokens(start=view.starts, end=view.ends, **own)
        for name, values in own.items():
            if values is not None:
                if arrays.get(name) is None:
                    arrays[name] = np.empty(view.length, values.dtype)
                arrays[name][window.own_start : window.own_end] = values[window.own]
        fractions.append(astuple(fraction))
        counts.append(pivots.scored[window.own].sum() + 1e-9)  # The weights must not all be 0.
    estimate, low, high = np.average(fractions, axis=0, weights=counts).clip(0, 1).tolist()
    tokens = Tokens(start=view.starts, end=view.ends, **arrays)
    return Fraction(estimate=estimate, low=low, high=high), tokens


def _window_marks(setup: Setup, pivots: Pivots, has_mark: bool) -> tuple[Fraction, dict[str, Any]]:
    """Return one window's share of marked positions, and its arrays for `Tokens`."""
    fraction = estimate_fraction(pivots)
    if type(setup.estimator) is not EditEstimator:  # That one would give the same again.
        fraction = fraction.around(setup.estimator.estimate(pivots))
    if not has_mark:
        # Noise alone fits some share of weak marks. Only the upper end means anything here.
        fraction = replace(fraction, estimate=0.0, low=0.0)
    marks = setup.localizer.localize(pivots, fdr=setup.fdr, fraction=fraction.estimate)
    score, marked = np.asarray(marks.score), np.asarray(marks.marked, np.bool_)
    if not score.shape == marked.shape == pivots.scored.shape:
        raise ConfigError("A localizer's marks must have one entry a token: see Pivots.spread.")
    return fraction, {
        "scored": pivots.scored,
        "pivot": pivots.law.uniforms(pivots.values),
        "score": score,
        "marked": marked.copy() if has_mark else np.zeros_like(marked),
        "surprisal": pivots.spread(pivots.scored_surprisals()),
    }


def _has_mark(setup: Setup, view: _ProfileView, pivots: Pivots) -> bool:
    """Return whether the document is marked, and this window of it shows that by itself."""
    if not view.finds_mark or len(view.windows) == 1:
        return view.finds_mark
    log_p = setup.test.evidence(pivots).log_p + view.log_correction
    return math.exp(min(log_p, 0)) <= setup.alpha


def _places(setup: Setup, view: _ProfileView, earlier: list[Passage]) -> tuple[list[Passage], Mask]:
    """Find one profile's passages, and the tokens at which its mark is not ruled out.

    The passages keep clear of the `earlier` ones, which profiles with more evidence found.
    """
    taken = view.covered(earlier)
    log_level = math.log(setup.alpha) - view.log_correction
    stretches = []
    possible = np.zeros(view.length, dtype=np.bool_)
    for window, pivots, _, placer in map(view.read, view.windows):
        start = window.start
        possible[window.own_start : window.own_end] = placer.possible[window.own]
        if _has_mark(setup, view, pivots):
            for found in placer.passages(log_level, taken[start : window.end]):
                stretches.append(Stretch(found.start + start, found.end + start, found.log_p))
    passages = []
    for start, end, log_p in _merge_overlaps(stretches):
        log10_p = to_log10(min(0.0, log_p + view.log_correction))
        passage = Passage(**view.place(start, end), profile=view.name, log10_p=log10_p)
        if _has_words(passage):
            passages.append(passage)
    return passages, possible


def _merge_overlaps(stretches: list[Stretch]) -> list[Stretch]:
    """Sort stretches, and merge those that overlap, as when two windows find one passage."""
    merged: list[Stretch] = []
    for stretch in sorted(stretches):
        if merged and stretch.start < merged[-1].end:
            start, end, log_p = merged.pop()
            stretch = Stretch(start, max(end, stretch.end), min(log_p, stretch.log_p))
        merged.append(stretch)
    return merged


def _outside_passages(
    view: _ProfileView, in_passage: Mask, possible: Mask
) -> tuple[list[Undecided], list[Repeat]]:
    """Return the undecided stretches, and the parts of them that copy a passage.

    A token outside the passages is undecided if it is `possible`, or belongs to such a copy.
    """
    undecided = np.zeros(view.length, dtype=np.bool_)
    repeated = np.zeros(view.length, dtype=np.bool_)
    for window in view.windows:
        here = slice(window.start, window.end)
        if not possible[here].any():
            continue
        _, _, outline, placer = view.read(window)
        for start, end in placer.repeats(in_passage[here]):
            repeated[here][start:end] = True
        for span in spans_of((possible[here] | repeated[here]) & ~in_passage[here]):
            start, end = outline.without_blanks(*span) if outline else span
            undecided[here][start:end] = True
    stretches = (Undecided(**view.place(*span)) for span in spans_of(undecided))
    repeats = [Repeat(**view.place(*span)) for span in spans_of(repeated)]
    return list(filter(_has_words, stretches)), repeats


def _extent(view: _ProfileView, passages: list[Passage], possible: Mask) -> Extent:
    """Measure the passages and the `possible` tokens, in characters if the text has them."""
    least = sum(end - start for start, end in map(_span, passages))
    if view.starts is None or view.ends is None:
        most, whole = int(np.count_nonzero(possible)), view.length
    else:
        most, whole = int((view.ends - view.starts)[possible].sum()), int(view.ends[-1])
    return Extent(low=least / whole, high=most / whole)


def _has_words(place: _Place) -> bool:
    """Return False for a place that lies wholly in markup that was put back, and so is empty."""
    start, end = _span(place)
    return start < end


def _span(place: _Place) -> tuple[int, int]:
    """Return a place's range in characters, or else in token ids, which every profile shares."""
    if place.start is None or place.end is None:
        return place.token_start, place.token_end
    return place.start, place.end
