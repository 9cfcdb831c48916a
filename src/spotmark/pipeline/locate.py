"""From evidence to places: how much of the mark survives, at which tokens, in which passages."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spotmark._base.arrays import Indices
from spotmark.errors import ConfigError
from spotmark.pipeline.pivots import PivotReader
from spotmark.pipeline.setup import Setup
from spotmark.pipeline.verdict import Places, Trial
from spotmark.result import Passage, Tokens, to_log10
from spotmark.stats.edit_model.posterior import posterior_of
from spotmark.stats.fraction.interval import estimate_fraction
from spotmark.stats.localization.passages import passages_in
from spotmark.stats.pivots import Pivots
from spotmark.text.boundaries import boundary_odds


class _View(NamedTuple):
    """A document as one profile sees it, with each token's place in the caller's text."""

    trial: Trial
    pivots: Pivots
    starts: Indices | None
    ends: Indices | None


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
    passages = _passages(setup, view, []) if found else []
    for other in trials[1:]:
        if other.finds_mark(setup):
            passages += _passages(setup, _view(setup, other, reader), passages)
    return Places(fraction, sorted(passages, key=_span), tokens)


def _view(setup: Setup, trial: Trial, reader: PivotReader) -> _View:
    candidate = trial.candidate
    pivots = reader.pivots(setup.keyring.profiles[trial.name], candidate)
    starts, ends = None, candidate.tokens.ends
    pivots.edges = boundary_odds(len(pivots.scored), candidate.text, ends)
    if ends is not None and candidate.reading is not None:
        ends = candidate.reading.rewritten.original_ends(ends)
        starts = np.concatenate([[0], ends])[:-1]
    return _View(trial, pivots, starts, ends)


def _passages(setup: Setup, view: _View, earlier: list[Passage]) -> list[Passage]:
    """One profile's passages, clear of the `earlier` ones of profiles with more evidence."""
    trial, pivots, starts, ends = view
    taken, log_correction = np.zeros_like(pivots.scored), trial.log_correction(setup)
    for first, last in map(_span, earlier):
        if starts is not None and ends is not None:
            first, last = int(ends.searchsorted(first, "right")), int(starts.searchsorted(last))
        taken[first:last] = True
    assert pivots.edges is not None
    log_level, inside = math.log(setup.alpha) - log_correction, posterior_of(pivots).inside
    return [
        Passage(
            start=None if starts is None else int(starts[stretch.start]),
            end=None if ends is None else int(ends[stretch.end - 1]),
            token_start=stretch.start,
            token_end=stretch.end,
            profile=trial.name,
            log10_p=to_log10(stretch.log_p + log_correction),
        )
        for stretch in passages_in(
            pivots, inside, pivots.edges, log_level, taken if earlier else None
        )
    ]


def _span(passage: Passage) -> tuple[int, int]:
    """In characters, or else in token ids, which every profile then shares."""
    if passage.start is None or passage.end is None:
        return passage.token_start, passage.token_end
    return passage.start, passage.end
