"""From evidence to places: how much of the mark survives, at which tokens, in which passages."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import astuple, replace
from typing import Any, NamedTuple

import numpy as np

from spotmark._base.arrays import Indices, Mask, runs_of
from spotmark.errors import ConfigError
from spotmark.pipeline.pivots import PivotReader
from spotmark.pipeline.scoring import ScoredCandidate
from spotmark.pipeline.setup import Setup
from spotmark.pipeline.tokens import Candidate
from spotmark.pipeline.verdict import Localization
from spotmark.pipeline.windows import Window, windows_of
from spotmark.result import Passage, Repeat, Tokens, to_log10
from spotmark.stats.fraction.interval import Fraction, estimate_fraction
from spotmark.stats.localization.passages import Stretch, passages_in, repeats_of
from spotmark.stats.pivots import Pivots
from spotmark.text.boundaries import TextOutline, boundary_odds

_MAPPED_AT_ONCE = 2**18


class _Part(NamedTuple):
    """One window of a document, as one profile sees it."""

    window: Window
    pivots: Pivots
    outline: TextOutline | None


class _Perspective:
    """A document as one profile sees it, with each token's place in the caller's text."""

    def __init__(self, setup: Setup, trial: ScoredCandidate, reader: PivotReader) -> None:
        self.trial, self._profile, self._reader = trial, setup.keyring.profiles[trial.name], reader
        self.length = len(trial.candidate.tokens.ids)
        self.windows = windows_of(self.length, self._profile.keyed)
        edges = _edges(trial.candidate)
        self.starts = None if edges is None else edges[:-1]
        self.ends = None if edges is None else edges[1:]
        self._latest: _Part | None = None

    def part(self, window: Window) -> _Part:
        if self._latest is None or self._latest.window != window:
            self._latest, candidate = None, self.trial.candidate
            pivots = self._reader.pivots(self._profile, candidate, window)
            seen = _as_seen(candidate, window)
            pivots = pivots.with_boundary_odds(boundary_odds(len(pivots.scored), *seen or ()))
            self._latest = _Part(window, pivots, seen and TextOutline(*seen))
        return self._latest

    def place(self, start: int, end: int) -> dict[str, Any]:
        return {
            "start": None if self.starts is None else int(self.starts[start]),
            "end": None if self.ends is None else int(self.ends[end - 1]),
            "token_start": start,
            "token_end": end,
        }

    def covered(self, passages: list[Passage]) -> Mask:
        """The tokens that these overlap, whichever profile's they are."""
        mask = np.zeros(self.length, dtype=np.bool_)
        for first, last in map(_span, passages):
            if self.starts is not None and self.ends is not None:
                first = int(self.ends.searchsorted(first, "right"))
                last = int(self.starts.searchsorted(last))
            mask[first:last] = True
        return mask


def locate(setup: Setup, trials: Sequence[ScoredCandidate], reader: PivotReader) -> Localization:
    view = _Perspective(setup, trials[0], reader)
    fraction, tokens = _marks(setup, view)
    passages: list[Passage] = []
    other_tokens = {}
    for trial in trials:
        if trial.finds_mark(setup):
            own = view if trial is trials[0] else _Perspective(setup, trial, reader)
            passages += _passages(setup, own, passages)
            if own is not view:
                other_tokens[trial.name] = _marks(setup, own)[1]
    return Localization(
        fraction, sorted(passages, key=_span), _repeats(view, passages), tokens, other_tokens
    )


def _edges(candidate: Candidate) -> Indices | None:
    """Where the first token starts in the caller's text, and where each ends."""
    if (ends := candidate.tokens.ends) is None or candidate.reading is None:
        return None
    edges = np.zeros(len(ends) + 1, dtype=np.int64)
    for at in range(0, len(ends), _MAPPED_AT_ONCE):
        some = slice(at, at + _MAPPED_AT_ONCE)
        edges[1:][some] = candidate.reading.rewritten.original_ends(ends[some])
    return edges


def _as_seen(candidate: Candidate, window: Window) -> tuple[str, Indices] | None:
    """A window's text, less any markup that was put back, and where its tokens end there."""
    if (ends := candidate.tokens.ends) is None or (reading := candidate.reading) is None:
        return None
    before = min(window.start, 1)
    ends = reading.rewritten.original_ends(
        ends[window.start - before : window.end], reading.without_markup
    )
    first, is_last = ends[0] if before else 0, window.end == len(candidate.tokens.ids)
    return reading.without_markup.text[first : None if is_last else ends[-1]], ends[before:] - first


def _marks(setup: Setup, view: _Perspective) -> tuple[Fraction, Tokens]:
    found, fractions, counts = view.trial.finds_mark(setup), [], []
    arrays: dict[str, Any] = {"pivot": None}
    for window, pivots, _ in map(view.part, view.windows):
        fraction = estimate_fraction(pivots).around(setup.estimator.estimate(pivots))
        if not (has_mark := found and _has_mark(setup, view, pivots)):
            # Noise alone fits some share of weak marks. Only the upper end means anything here.
            fraction = replace(fraction, estimate=0.0, low=0.0)
        marks = setup.localizer.localize(pivots, fdr=setup.fdr, fraction=fraction.estimate)
        if not np.shape(marks.score) == np.shape(marks.marked) == pivots.scored.shape:
            raise ConfigError("A localizer's marks must have one entry a token: see Pivots.spread.")
        own: dict[str, Any] = {
            "scored": pivots.scored,
            "pivot": pivots.law.uniforms(pivots.values),
            "score": np.asarray(marks.score),
            "marked": np.logical_and(marks.marked, has_mark),
            "surprisal": pivots.spread(pivots.scored_surprisals()),
        }
        if len(view.windows) == 1:
            return fraction, Tokens(start=view.starts, end=view.ends, **own)
        for name, values in own.items():
            if values is not None:
                if arrays.get(name) is None:
                    arrays[name] = np.empty(view.length, values.dtype)
                arrays[name][window.own_start : window.own_end] = values[window.own]
        fractions.append(astuple(fraction))
        counts.append(pivots.scored[window.own].sum() + 1e-9)
    estimate, low, high = np.average(fractions, axis=0, weights=counts).clip(0, 1).tolist()
    tokens = Tokens(start=view.starts, end=view.ends, **arrays)
    return Fraction(estimate=estimate, low=low, high=high), tokens


def _has_mark(setup: Setup, view: _Perspective, pivots: Pivots) -> bool:
    """For a window of a text that is known to be marked."""
    if len(view.windows) == 1:
        return True
    log_p = setup.test.evidence(pivots).log_p + _log_correction(setup, view)
    return math.exp(min(log_p, 0)) <= setup.alpha


def _log_correction(setup: Setup, view: _Perspective) -> float:
    return view.trial.log_correction(setup) + math.log(len(view.windows))


def _passages(setup: Setup, view: _Perspective, earlier: list[Passage]) -> list[Passage]:
    """One profile's passages, clear of the `earlier` ones of profiles with more evidence."""
    log_correction, taken = _log_correction(setup, view), view.covered(earlier)
    log_level, stretches = math.log(setup.alpha) - log_correction, list[Stretch]()
    for (start, end, _, _), pivots, outline in map(view.part, view.windows):
        if _has_mark(setup, view, pivots):
            found = passages_in(pivots, log_level, outline, taken[start:end])
            stretches += (replace(s, start=s.start + start, end=s.end + start) for s in found)
    passages = (
        Passage(
            **view.place(stretch.start, stretch.end),
            profile=view.trial.name,
            log10_p=to_log10(min(0.0, stretch.log_p + log_correction)),
        )
        for stretch in _united(stretches)
    )
    # One that lies wholly in markup that was put back has no words to show.
    return [each for each in passages if each.start is None or each.start != each.end]


def _united(stretches: list[Stretch]) -> Iterator[Stretch]:
    """Where windows overlap, both may find a passage."""
    ordered = sorted(stretches, key=lambda stretch: -stretch.start)
    while ordered:
        one = ordered.pop()
        while ordered and ordered[-1].start < one.end:
            other = ordered.pop()
            one = replace(one, end=max(one.end, other.end), log_p=min(one.log_p, other.log_p))
        yield one


def _repeats(view: _Perspective, passages: list[Passage]) -> list[Repeat]:
    covered, repeated = view.covered(passages), np.zeros(view.length, dtype=np.bool_)
    for window in view.windows:
        if (own := covered[window.start : window.end]).any():
            _, pivots, outline = view.part(window)
            for start, end in repeats_of(pivots, own, outline):
                repeated[window.start + start : window.start + end] = True
    return [Repeat(**view.place(*span)) for span in runs_of(repeated).tolist()]


def _span(passage: Passage) -> tuple[int, int]:
    """In characters, or else in token ids, which every profile then shares."""
    if passage.start is None or passage.end is None:
        return passage.token_start, passage.token_end
    return passage.start, passage.end
