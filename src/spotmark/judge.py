"""From each profile's evidence to a result."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from spotmark.arrays import Floats32, Indices
from spotmark.keyring import Keyring
from spotmark.reading import Reading
from spotmark.result import Method, Passage, Result, Tokens, Verdict, to_log10
from spotmark.stats.detection.base import Evidence
from spotmark.stats.edit_model.posterior import Posterior, infer
from spotmark.stats.estimators import FractionEstimator
from spotmark.stats.fraction import Fraction, estimate_fraction
from spotmark.stats.localization.base import Localizer
from spotmark.stats.localization.edit import EditLocalizer
from spotmark.stats.passages import find_passages
from spotmark.stats.pivots import Pivots
from spotmark.text.boundaries import boundary_odds
from spotmark.version import __version__

MIN_SCORED_FOR_NOT_FOUND = 50

_shared_method = lru_cache(maxsize=256)(Method)  # Most results of a batch have the same one.


@dataclass(frozen=True, slots=True, eq=False)
class _View:
    """A document as one profile sees it."""

    name: str
    pivots: Pivots
    starts: Indices | None
    ends: Indices | None
    odds: Floats32
    posterior: Posterior


@dataclass(frozen=True, kw_only=True)
class Judge:
    keyring: Keyring
    alpha: float
    fdr: float
    test: str
    localizer: Localizer
    estimator: FractionEstimator | None
    assist: str | None

    def result(
        self, evidences: Mapping[int, Evidence], n_tokens: int, reading: Reading | None
    ) -> Result:
        """`evidences` is by the profile's number, best first. With no reading, only a verdict."""
        best, evidence = next(iter(evidences.items()))
        log_p = min(0.0, evidence.log_p + math.log(len(self.keyring)))
        p_value = math.exp(log_p)
        verdict: Verdict = "watermarked"
        if p_value > self.alpha:
            enough = evidence.n_scored >= MIN_SCORED_FOR_NOT_FOUND
            verdict = "not_found" if enough else "inconclusive"

        fraction, passages, tokens = None, None, None
        if reading is not None:
            view, found = self._view(reading, best), verdict == "watermarked"
            fraction, tokens = self._fraction_and_tokens(view, found)
            passages = self._passages(view, []) if found else []
            for other in list(evidences)[1:]:
                if evidences[other].log_p <= self._log_level:
                    passages += self._passages(self._view(reading, other), passages)
            passages.sort(key=_span)
        profile = self.keyring.profiles[best]
        return Result(
            verdict=verdict,
            p_value=p_value,
            log10_p=to_log10(log_p),
            profile=self.keyring.names[best],
            n_tokens=n_tokens,
            n_scored=evidence.n_scored,
            fraction=fraction,
            passages=passages,
            tokens=tokens,
            method=_shared_method(
                spotmark_version=__version__,
                format=profile.format,
                format_version=profile._keyed.version,
                context_width=profile.context_width,
                profiles_tried=len(self.keyring),
                alpha=self.alpha,
                test=self.test,
                calibration=evidence.calibration,
                reference=profile._calibration.name,
                assist=self.assist,
                localizer=reading and self.localizer.name,
                fraction=reading and getattr(self.estimator, "name", "edit"),
                fdr=reading and self.fdr,
            ),
        )

    @property
    def _log_level(self) -> float:
        return math.log(self.alpha / len(self.keyring))

    def _view(self, reading: Reading, index: int) -> _View:
        pivots, ends = reading.pivots(index), reading.tokens[index].ends
        starts = None if ends is None else np.concatenate([[0], ends])[:-1]
        odds = boundary_odds(len(pivots.scored), reading.text, ends)
        return _View(self.keyring.names[index], pivots, starts, ends, odds, infer(pivots, odds))

    def _passages(self, view: _View, earlier: list[Passage]) -> list[Passage]:
        """One profile's passages, clear of the `earlier` ones of profiles with more evidence."""
        starts, ends = view.starts, view.ends
        taken = np.zeros(len(view.odds), dtype=np.bool_)
        for first, last in map(_span, earlier):
            if starts is not None and ends is not None:
                first, last = int(ends.searchsorted(first, "right")), int(starts.searchsorted(last))
            taken[first:last] = True
        stretches = find_passages(
            view.pivots,
            view.posterior.inside,
            view.odds,
            self._log_level,
            taken if earlier else None,
        )
        return [
            Passage(
                start=None if starts is None else int(starts[stretch.start]),
                end=None if ends is None else int(ends[stretch.end - 1]),
                token_start=stretch.start,
                token_end=stretch.end,
                profile=view.name,
                log10_p=to_log10(stretch.log_p + math.log(len(self.keyring))),
            )
            for stretch in stretches
        ]

    def _fraction_and_tokens(self, view: _View, found: bool) -> tuple[Fraction, Tokens]:
        pivots = view.pivots
        fraction = estimate_fraction(view.posterior, int(np.count_nonzero(pivots.scored)))
        if self.estimator is not None:
            fraction = fraction.around(self.estimator.estimate(pivots))
        if not found:
            # Noise alone fits some share of weak marks. Only the upper end means anything here.
            fraction = replace(fraction, estimate=0.0, low=0.0)

        if isinstance(self.localizer, EditLocalizer):
            marks = self.localizer.decide(view.posterior, self.fdr)
        else:
            marks = self.localizer.localize(pivots, fdr=self.fdr, fraction=fraction.estimate)
        return fraction, Tokens(
            start=view.starts,
            end=view.ends,
            scored=pivots.scored,
            pivot=pivots.law.uniforms(pivots.values),
            score=marks.score,
            marked=marks.marked & found,
        )


def best_first(evidences: Mapping[int, Evidence]) -> dict[int, Evidence]:
    """Of equal p-values, the one that rests on more positions comes first."""
    return dict(sorted(evidences.items(), key=lambda item: (item[1].log_p, -item[1].n_scored)))


def _span(passage: Passage) -> tuple[int, int]:
    """In characters, or else in token ids, which every profile then shares."""
    if passage.start is None or passage.end is None:
        return passage.token_start, passage.token_end
    return passage.start, passage.end
