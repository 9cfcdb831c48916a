"""Calibrating a profile on samples of an operator's traffic, and measuring it on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from spotmark.audit import measuring
from spotmark.audit.answers import Reply, distinct, of_purpose
from spotmark.audit.logs import LogColumns, answers_in
from spotmark.audit.measuring import MOST_MEASURED, checked, flags, tokenized
from spotmark.errors import InputError, errors_at
from spotmark.pipeline.pivots import read_pivots
from spotmark.profiles.file import save_calibration
from spotmark.profiles.loaded import LoadedProfile
from spotmark.stats.detection.sums import SumTest
from spotmark.stats.prior.boilerplate import frequent_phrases
from spotmark.stats.prior.fitting import fit_reference
from spotmark.stats.proportions import Rate

_FEWEST_TO_FIT, _MOST_TO_FIT = 200, 200_000  # Scored tokens.
_CLEAR_EVIDENCE = math.log(1e-4)
_BEYOND_LUCK = 1e-9


@dataclass(frozen=True, slots=True, kw_only=True)
class MarkedReport:
    """How often marked samples are found under the fitted prior."""

    samples: int
    left_out: int  # Of the fit, as they look unmarked. The rates are over them too.
    whole: Rate
    power: dict[int, Rate]  # By length in tokens.


@dataclass(frozen=True, slots=True, kw_only=True)
class UnmarkedReport:
    """How often unmarked samples are flagged, before and after their boilerplate is learned."""

    samples: int
    boilerplate_phrases: int
    phrases_replaced: int  # Of an earlier calibration.
    boilerplate_share: float  # Of the positions that would be scored.
    before: Rate
    after: Rate


class SampleSet(NamedTuple):
    """Answers to calibrate on, and where they came from."""

    answers: list[Reply]
    source: str  # Their files' names, for errors. Empty if the user gave no such samples.

    @classmethod
    def read(cls, names: Sequence[str], columns: LogColumns) -> Self:
        """Read the answers in some logs."""
        answers = [answer for name in names for answer in answers_in(name, columns)]
        return cls(answers, ", ".join(names))

    def distinct_texts(self) -> list[str]:
        """Return the texts that are traffic, each once."""
        return [answer.text for answer in distinct(of_purpose(self.answers, "answer"))]


@dataclass(frozen=True, slots=True)
class CalibrationReport:
    """Where a calibration was saved, and what was measured. `calibrate --json` prints it."""

    profile: str
    file: str
    alpha: float
    marked: MarkedReport | None
    unmarked: UnmarkedReport | None

    @property
    def announcement(self) -> str:
        """The sentence that tells the user that the calibration was saved."""
        return f"Calibrated profile {self.profile!r}. Later commands will use {self.file}."


def calibrate_and_save(
    config: Path, profile: LoadedProfile, marked: SampleSet, unmarked: SampleSet, alpha: float
) -> CalibrationReport:
    """Learn boilerplate from unmarked samples, fit the prior to marked ones, and save the result.

    A step that has no source is left out. If a step raises InputError, nothing is saved.
    """
    marked_report = unmarked_report = None
    if unmarked.source:
        with errors_at(unmarked.source):
            profile, unmarked_report = learn_boilerplate(profile, unmarked.distinct_texts(), alpha)
    if marked.source:
        with errors_at(marked.source):
            profile, marked_report = fit_prior(profile, marked.distinct_texts(), alpha)
    path = save_calibration(config, profile.name, profile.calibration)
    return CalibrationReport(profile.name, str(path), alpha, marked_report, unmarked_report)


def learn_boilerplate(
    profile: LoadedProfile, texts: Sequence[str], alpha: float
) -> tuple[LoadedProfile, UnmarkedReport]:
    """Return the profile with these unmarked texts' recurring phrases as its boilerplate.

    They replace any that it had. Raise InputError if there are too few texts, or if the phrases
    clearly carry the mark.
    """
    if len(samples := tokenized(profile, texts)) < 2:
        raise InputError("It needs at least two different texts. Some thousands are better.")
    phrases = frequent_phrases(samples, profile.keyed.context_width)
    calibrated = _recalibrated(profile, boilerplate=phrases)
    before = checked(_recalibrated(profile, boilerplate=phrases[:0]), samples, alpha)
    after = checked(calibrated, samples, alpha)
    # No unlucky key gives a p-value this small.
    hidden = sum(
        was.p_value * len(samples) < _BEYOND_LUCK and now.verdict != "watermarked"
        for was, now in zip(before, after, strict=True)
    )
    if hidden:
        raise InputError(
            f"{hidden:,} of these texts clearly carry the mark of profile {profile.name!r}, in "
            "phrases that recur. Taking those for boilerplate would hide real marks. Give only "
            "texts that cannot be marked."
        )
    all_scored = sum(result.n_scored for result in before)
    scored = sum(result.n_scored for result in after)
    return calibrated, UnmarkedReport(
        samples=len(samples),
        boilerplate_phrases=len(phrases),
        phrases_replaced=len(profile.calibration.boilerplate),
        boilerplate_share=1 - scored / all_scored if all_scored else 0.0,
        before=Rate.of(flags(before)),
        after=Rate.of(flags(after)),
    )


def fit_prior(
    profile: LoadedProfile, texts: Sequence[str], alpha: float
) -> tuple[LoadedProfile, MarkedReport]:
    """Return the profile with its prior fitted to these marked texts, and how often it finds them.

    Raise InputError if too few tokens can be scored, or most of the texts are not marked.
    """
    pivots = []
    n_scored = 0
    for text in texts:
        if n_scored < _MOST_TO_FIT:
            pivots.append(read_pivots(profile, tokenized(profile, [text])[0][:_MOST_TO_FIT]))
            n_scored += int(pivots[-1].scored.sum())
    if n_scored < _FEWEST_TO_FIT:
        raise InputError(
            f"Only {n_scored} tokens can be scored, and a fit needs {_FEWEST_TO_FIT}. "
            "Some tens of whole answers are better."
        )
    fit = fit_reference(pivots)
    values = np.concatenate([text.values[text.scored] for text in pivots])
    pooled = replace(pivots[0], values=values, scored=np.ones(n_scored, dtype=np.bool_))
    if SumTest().evidence(pooled).log_p > _CLEAR_EVIDENCE or fit.unmarked.mean() > 0.5:
        raise InputError(
            f"All or most of these samples are not marked under profile {profile.name!r}. "
            "`spotmark audit` on the same file looks for the cause."
        )
    calibrated = _recalibrated(profile, prior=(fit.weights, fit.odds))
    return calibrated, MarkedReport(
        samples=len(texts),
        left_out=int((fit.unmarked > 0.9).sum()),
        whole=measuring.share_found(calibrated, texts[:MOST_MEASURED], alpha),
        power=measuring.found_by_length(calibrated, texts[:MOST_MEASURED], alpha),
    )


def _recalibrated(profile: LoadedProfile, **changes: Any) -> LoadedProfile:
    """Return a copy of a profile with some fields of its calibration replaced."""
    changes["context_width"] = profile.keyed.context_width
    changes["tokenizer_fingerprint"] = profile.tokenizer.fingerprint
    return replace(profile, calibration=replace(profile.calibration, **changes))
