"""Calibrating a profile on samples of an operator's traffic, and measuring it on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from spotmark.audit.answers import Reply, distinct, of_purpose
from spotmark.audit.logs import LogColumns, answers_in
from spotmark.audit.measuring import (
    MOST_MEASURED,
    checked,
    flags,
    found_by_length,
    share_found,
    tokenized,
)
from spotmark.errors import InputError
from spotmark.pipeline.pivots import read_pivots
from spotmark.profiles.file import save_calibration
from spotmark.profiles.loaded import LoadedProfile
from spotmark.records.samples import errors_at
from spotmark.stats.detection.sums import SumTest
from spotmark.stats.prior.boilerplate import frequent_phrases
from spotmark.stats.prior.fitting import fit_reference
from spotmark.stats.proportions import Rate

_FEWEST_TO_FIT, _MOST_TO_FIT = 200, 200_000  # Scored tokens.
_CLEAR_EVIDENCE = math.log(1e-4)
_BEYOND_LUCK = 1e-9


@dataclass(frozen=True, slots=True, kw_only=True)
class MarkedReport:
    samples: int
    left_out: int  # Of the fit, as they look unmarked. The rates are over them too.
    whole: Rate
    power: dict[int, Rate]  # By length in tokens.


@dataclass(frozen=True, slots=True, kw_only=True)
class UnmarkedReport:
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


class CalibrationReport(NamedTuple):
    """Where a calibration was saved, and what was measured on each kind of sample given."""

    path: Path
    announcement: str  # A sentence that tells the user so.
    marked: MarkedReport | None
    unmarked: UnmarkedReport | None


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
    announcement = f"Calibrated profile {profile.name!r}. Later commands will use {path}."
    return CalibrationReport(path, announcement, marked_report, unmarked_report)


def learn_boilerplate(
    profile: LoadedProfile, texts: Sequence[str], alpha: float
) -> tuple[LoadedProfile, UnmarkedReport]:
    """The profile with these unmarked samples' boilerplate in place of any that it had."""
    if len(samples := tokenized(profile, texts)) < 2:
        raise InputError("It needs at least two different texts. Some thousands are better.")
    phrases = frequent_phrases(samples, profile.keyed.context_width)
    bare, calibrated = (_with(profile, boilerplate=each) for each in (phrases[:0], phrases))
    before, after = (checked(each, samples, alpha) for each in (bare, calibrated))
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
    all_scored, scored = (sum(each.n_scored for each in results) for results in (before, after))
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
    """The profile with its prior fitted to these marked samples."""
    read, n_scored = [], 0
    for text in texts:
        if n_scored < _MOST_TO_FIT:
            read.append(read_pivots(profile, tokenized(profile, [text])[0][:_MOST_TO_FIT]))
            n_scored += int(read[-1].scored.sum())
    if n_scored < _FEWEST_TO_FIT:
        raise InputError(
            f"Only {n_scored} tokens can be scored, and a fit needs {_FEWEST_TO_FIT}. "
            "Some tens of whole answers are better."
        )
    fit = fit_reference(read)
    values = np.concatenate([each.values[each.scored] for each in read])
    pooled = replace(read[0], values=values, scored=np.ones(n_scored, dtype=np.bool_))
    if SumTest().evidence(pooled).log_p > _CLEAR_EVIDENCE or fit.unmarked.mean() > 0.5:
        raise InputError(
            f"All or most of these samples are not marked under profile {profile.name!r}. "
            "`spotmark audit` on the same file looks for the cause."
        )
    calibrated = _with(profile, prior=(fit.weights, fit.odds))
    power = found_by_length(calibrated, texts[:MOST_MEASURED], alpha)
    return calibrated, MarkedReport(
        samples=len(texts),
        left_out=int((fit.unmarked > 0.9).sum()),
        whole=share_found(calibrated, texts[:MOST_MEASURED], alpha),
        power=power,
    )


def _with(profile: LoadedProfile, **changes: Any) -> LoadedProfile:
    width, fingerprint = profile.keyed.context_width, profile.tokenizer.fingerprint
    changes |= {"context_width": width, "tokenizer_fingerprint": fingerprint}
    return replace(profile, calibration=replace(profile.calibration, **changes))
