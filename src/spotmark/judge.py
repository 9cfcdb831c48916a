"""From each profile's evidence to a result."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from spotmark.arrays import Floats32, Indices
from spotmark.keyring import Keyring
from spotmark.result import Method, Passage, Result, Tokens, Verdict, to_log10
from spotmark.scoring import Candidate, Scorer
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


class Trial(NamedTuple):
    """What one profile, by its number, found in one candidate."""

    number: int
    candidate: Candidate
    evidence: Evidence

    @property
    def log_p(self) -> float:
        """Corrected for the readings, but not yet for the profiles."""
        return min(0.0, self.evidence.log_p - self.candidate.log_weight)


@dataclass(frozen=True, slots=True, eq=False)
class _View:
    """A document as one profile sees it."""

    name: str
    log_correction: float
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

    def result(self, trials: Sequence[Trial], n_tokens: int, scorer: Scorer | None) -> Result:
        """`trials` has one a profile at most, best first. With no scorer, only a verdict."""
        best, evidence = trials[0], trials[0].evidence
        log_p = min(0.0, evidence.log_p + self._log_correction(best))
        p_value = math.exp(log_p)
        verdict: Verdict = "watermarked"
        if p_value > self.alpha:
            enough = evidence.n_scored >= MIN_SCORED_FOR_NOT_FOUND
            verdict = "not_found" if enough else "inconclusive"

        fraction, passages, tokens = None, None, None
        if scorer is not None:
            view, found = self._view(scorer, best), verdict == "watermarked"
            fraction, tokens = self._fraction_and_tokens(view, found)
            passages = self._passages(view, []) if found else []
            for other in trials[1:]:
                if other.evidence.log_p + self._log_correction(other) <= math.log(self.alpha):
                    passages += self._passages(self._view(scorer, other), passages)
            passages.sort(key=_span)
        profile = self.keyring.profiles[best.number]
        reading, among = best.candidate.reading, best.candidate.among
        return Result(
            verdict=verdict,
            p_value=p_value,
            log10_p=to_log10(log_p),
            profile=self.keyring.names[best.number],
            n_tokens=n_tokens,
            n_scored=evidence.n_scored,
            fraction=fraction,
            passages=passages,
            tokens=tokens,
            reading=reading.name if reading else None,
            hidden_characters=among.hidden_characters if among else None,
            _score_sum=evidence._score_sum,
            method=_shared_method(
                spotmark_version=__version__,
                format=profile.format,
                format_version=profile._keyed.version,
                context_width=profile.context_width,
                profiles_tried=len(self.keyring),
                readings_tried=len(among.each) if among else 1,
                alpha=self.alpha,
                test=self.test,
                calibration=evidence.calibration,
                reference=profile._calibration.name,
                assist=self.assist,
                localizer=scorer and self.localizer.name,
                fraction=scorer and getattr(self.estimator, "name", "edit"),
                fdr=scorer and self.fdr,
            ),
        )

    def _log_correction(self, trial: Trial) -> float:
        return math.log(len(self.keyring)) - trial.candidate.log_weight

    def _view(self, scorer: Scorer, trial: Trial) -> _View:
        candidate = trial.candidate
        pivots = scorer.pivots(self.keyring.profiles[trial.number], candidate)
        starts, ends = None, candidate.tokens.ends
        odds = boundary_odds(len(pivots.scored), candidate.text, ends)
        if ends is not None and candidate.reading is not None:
            ends = candidate.reading.rewritten.original_ends(ends)
            starts = np.concatenate([[0], ends])[:-1]
        name, log_correction = self.keyring.names[trial.number], self._log_correction(trial)
        return _View(name, log_correction, pivots, starts, ends, odds, infer(pivots, odds))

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
            math.log(self.alpha) - view.log_correction,
            taken if earlier else None,
        )
        return [
            Passage(
                start=None if starts is None else int(starts[stretch.start]),
                end=None if ends is None else int(ends[stretch.end - 1]),
                token_start=stretch.start,
                token_end=stretch.end,
                profile=view.name,
                log10_p=to_log10(stretch.log_p + view.log_correction),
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
            _surprisals=pivots.spread(pivots.scored_surprisals()),
        )


def best_first(trials: Iterable[Trial]) -> list[Trial]:
    """Each profile's best trial. Of equal p-values, the one on more positions comes first."""
    best: dict[int, Trial] = {}
    for trial in trials:
        if trial.number not in best or trial.log_p < best[trial.number].log_p:
            best[trial.number] = trial
    return sorted(best.values(), key=lambda trial: (trial.log_p, -trial.evidence.n_scored))


def _span(passage: Passage) -> tuple[int, int]:
    """In characters, or else in token ids, which every profile then shares."""
    if passage.start is None or passage.end is None:
        return passage.token_start, passage.token_end
    return passage.start, passage.end
