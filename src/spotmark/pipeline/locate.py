"""From evidence to places: how much of the mark survives, at which tokens, in which passages."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from spotmark._base.arrays import Indices, Mask
from spotmark.errors import ConfigError
from spotmark.pipeline.pivots import PivotReader
from spotmark.pipeline.setup import Setup
from spotmark.pipeline.verdict import Places, Trial
from spotmark.result import Passage, Repeat, Tokens, to_log10
from spotmark.stats.fraction.interval import estimate_fraction
from spotmark.stats.localization.passages import passages_in, repeats_of
from spotmark.stats.pivots import Pivots
from spotmark.text.boundaries import TextOutline, boundary_odds


class _Perspective(NamedTuple):
    """A document as one profile sees it, with each token's place in the caller's text."""

    trial: Trial
    pivots: Pivots
    outline: TextOutline | None
    starts: Indices | None
    ends: Indices | None

    def place(self, start: int, end: int) -> dict[str, Any]:
        return {
            "start": None if self.starts is None else int(self.starts[start]),
            "end": None if self.ends is None else int(self.ends[end - 1]),
            "token_start": start,
            "token_end": end,
        }

    def covered(self, passages: list[Passage]) -> Mask:
        """The tokens that these overlap, whichever profile's they are."""
        mask = np.zeros_like(self.pivots.scored)
        for first, last in map(_span, passages):
            if self.starts is not None and self.ends is not None:
                first = int(self.ends.searchsorted(first, "right"))
                last = int(self.starts.searchsorted(last))
            mask[first:last] = True
        return mask


def locate(setup: Setup, trials: Sequence[Trial], reader: PivotReader) -> Places:
    view, found = _view(setup, trials[0], reader), trials[0].finds_mark(setup)
    pivots = view.pivots
    fraction = estimate_fraction(pivots).around(setup.estimator.estimate(pivots))
    if not found:
        # Noise alone fits some share of weak marks. Only the upper end means anything here.
        fraction = replace(fraction, estimate=0.0, low=0.0)
    marks = setup.localizer.localize(pivots, fdr=setup.fdr, fraction=fraction.estimate)
    if not np.shape(marks.score) == np.shape(marks.marked) == pivots.scored.shape:
        raise ConfigError("A localizer's marks must have one entry a token: see Pivots.spread.")
    tokens = Tokens(
        start=view.starts,
        end=view.ends,
        scored=pivots.scored,
        pivot=pivots.law.uniforms(pivots.values),
        score=marks.score,
        marked=np.logical_and(marks.marked, found),
        surprisal=pivots.spread(pivots.scored_surprisals()),
    )
    passages: list[Passage] = []
    for trial in trials:
        if trial.finds_mark(setup):
            own = view if trial is trials[0] else _view(setup, trial, reader)
            passages += _passages(setup, own, passages)
    spans = repeats_of(pivots, view.covered(passages), view.outline) if passages else []
    repeats = [Repeat(**view.place(*span)) for span in spans]
    return Places(fraction, sorted(passages, key=_span), repeats, tokens)


def _view(setup: Setup, trial: Trial, reader: PivotReader) -> _Perspective:
    pivots = reader.pivots(setup.keyring.profiles[trial.name], trial.candidate)
    reading, ends = trial.candidate.reading, trial.candidate.tokens.ends
    pivots.edges = boundary_odds(len(pivots.scored), trial.candidate.text, ends)
    if ends is None or reading is None:
        return _Perspective(trial, pivots, None, None, None)
    outline, ends = TextOutline(reading.rewritten.text, ends), reading.rewritten.original_ends(ends)
    return _Perspective(trial, pivots, outline, np.concatenate([[0], ends])[:-1], ends)


def _passages(setup: Setup, view: _Perspective, earlier: list[Passage]) -> list[Passage]:
    """One profile's passages, clear of the `earlier` ones of profiles with more evidence."""
    log_correction = view.trial.log_correction(setup)
    log_level = math.log(setup.alpha) - log_correction
    return [
        Passage(
            **view.place(stretch.start, stretch.end),
            profile=view.trial.name,
            log10_p=to_log10(min(0.0, stretch.log_p + log_correction)),
        )
        for stretch in passages_in(view.pivots, log_level, view.outline, view.covered(earlier))
    ]


def _span(passage: Passage) -> tuple[int, int]:
    """In characters, or else in token ids, which every profile then shares."""
    if passage.start is None or passage.end is None:
        return passage.token_start, passage.token_end
    return passage.start, passage.end
