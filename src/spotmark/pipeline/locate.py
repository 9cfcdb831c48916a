"""From evidence to places: how much of the mark survives, at which tokens, in which passages."""

import math
from collections.abc import Sequence
from dataclasses import astuple, replace
from typing import Any, NamedTuple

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
from spotmark.stats.localization.passages import Stretch, passages_in, repeats_of
from spotmark.stats.pivots import Pivots
from spotmark.text.boundaries import TextOutline, boundary_odds

_MAPPED_AT_ONCE = 2**18


class _WindowView(NamedTuple):
    """One window of a document, as one profile sees it."""

    window: Window
    pivots: Pivots
    outline: TextOutline | None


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
            self._latest = _WindowView(window, pivots, TextOutline(*visible) if visible else None)
        return self._latest

    def place(self, start: int, end: int) -> dict[str, Any]:
        """Return the fields that say where a range of tokens is, in characters and in tokens."""
        return {
            "start": None if self.starts is None else int(self.starts[start]),
            "end": None if self.ends is None else int(self.ends[end - 1]),
            "token_start": start,
            "token_end": end,
        }

    def covered(self, passages: list[Passage]) -> Mask:
        """Return which tokens these passages overlap, whichever profile found them."""
        mask = np.zeros(self.length, dtype=np.bool_)
        for first, last in map(_span, passages):
            if self.starts is not None and self.ends is not None:
                first = int(self.ends.searchsorted(first, "right"))
                last = int(self.starts.searchsorted(last))
            mask[first:last] = True
        return mask


def locate(setup: Setup, ranked: Sequence[ScoredCandidate], reader: PivotReader) -> Localization:
    """Find the best profile's fraction and token marks, and every profile's passages."""
    best = _ProfileView(setup, ranked[0], reader)
    fraction, tokens = _marks(setup, best)
    passages = _passages(setup, best, []) if best.finds_mark else []
    other_tokens = {}
    for scored in ranked[1:]:
        if scored.finds_mark(setup):
            view = _ProfileView(setup, scored, reader)
            passages += _passages(setup, view, passages)
            other_tokens[scored.name] = _marks(setup, view)[1]
    passages.sort(key=_span)
    undecided, extent = [], UNKNOWN_EXTENT
    if best.finds_mark:
        covered = best.covered(passages)
        possible = np.ones_like(covered)
        if passages:
            where = np.flatnonzero(covered)
            possible[: max(where[0] - 60, 0)] = False
            possible[where[-1] + 60 :] = False
        undecided = [Undecided(**best.place(*span)) for span in spans_of(possible & ~covered)]
        sizes = np.ones(best.length) if best.ends is None else np.diff(best.ends, prepend=0)
        extent = Extent(
            low=float(sizes[covered].sum() / sizes.sum()),
            high=float(sizes[possible].sum() / sizes.sum()),
        )
    repeats = _repeats(best, passages)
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
    for window, pivots, _ in map(view.read, view.windows):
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


def _passages(setup: Setup, view: _ProfileView, earlier: list[Passage]) -> list[Passage]:
    """Find one profile's passages, clear of the `earlier` ones of profiles with more evidence."""
    taken = view.covered(earlier)
    log_level = math.log(setup.alpha) - view.log_correction
    stretches = []
    for (start, end, _, _), pivots, outline in map(view.read, view.windows):
        if _has_mark(setup, view, pivots):
            for found in passages_in(pivots, log_level, outline, taken[start:end]):
                stretches.append(Stretch(found.start + start, found.end + start, found.log_p))
    passages = []
    for start, end, log_p in _merge_overlaps(stretches):
        log10_p = to_log10(min(0.0, log_p + view.log_correction))
        passage = Passage(**view.place(start, end), profile=view.name, log10_p=log10_p)
        # One that lies wholly in markup that was put back has no words to show.
        if passage.start is None or passage.start != passage.end:
            passages.append(passage)
    return passages


def _merge_overlaps(stretches: list[Stretch]) -> list[Stretch]:
    """Sort stretches, and merge those that overlap, as when two windows find one passage."""
    merged: list[Stretch] = []
    for stretch in sorted(stretches):
        if merged and stretch.start < merged[-1].end:
            start, end, log_p = merged.pop()
            stretch = Stretch(start, max(end, stretch.end), min(log_p, stretch.log_p))
        merged.append(stretch)
    return merged


def _repeats(view: _ProfileView, passages: list[Passage]) -> list[Repeat]:
    """Find the stretches that are in no passage, but copy from one."""
    covered = view.covered(passages)
    repeated = np.zeros(view.length, dtype=np.bool_)
    for window in view.windows:
        if spans_of(in_passage := covered[window.start : window.end]):
            _, pivots, outline = view.read(window)
            for start, end in repeats_of(pivots, in_passage, outline):
                repeated[window.start + start : window.start + end] = True
    return [Repeat(**view.place(*span)) for span in spans_of(repeated)]


def _span(passage: Passage) -> tuple[int, int]:
    """Return a passage's range in characters, or else in token ids, which every profile shares."""
    if passage.start is None or passage.end is None:
        return passage.token_start, passage.token_end
    return passage.start, passage.end
