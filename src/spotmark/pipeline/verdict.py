"""From pivots to each profile's evidence, and from that to a verdict."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from spotmark.pipeline.pivots import PivotReader, Prompt, bare_pivots
from spotmark.pipeline.setup import Setup
from spotmark.pipeline.tokens import Candidate, Candidates
from spotmark.pipeline.windows import Window, windows_of
from spotmark.profiles.loaded import LoadedProfile
from spotmark.result import (
    MIN_SCORED_FOR_NOT_FOUND,
    Method,
    Passage,
    Repeat,
    Result,
    Tokens,
    Verdict,
    to_log10,
)
from spotmark.stats.detection import screening
from spotmark.stats.detection.base import BulkTest, Evidence
from spotmark.stats.detection.combined import chance_of_finding
from spotmark.stats.fraction.interval import Fraction
from spotmark.stats.localization.passages import PLACER
from spotmark.stats.pivots import Pivots
from spotmark.version import __version__

_shared_method = lru_cache(maxsize=256)(Method)  # Most results of a batch have the same one.


class Trial(NamedTuple):
    """What one profile, by its name, found in one candidate."""

    name: str
    candidate: Candidate
    evidence: Evidence

    def log_correction(self, setup: Setup) -> float:
        """For the profiles and the readings that were tried."""
        return math.log(len(setup.keyring.profiles)) - self.candidate.log_weight

    def log_p(self, setup: Setup) -> float:
        return min(0.0, self.evidence.log_p + self.log_correction(setup))

    def finds_mark(self, setup: Setup) -> bool:
        return math.exp(self.log_p(setup)) <= setup.alpha


class Places(NamedTuple):
    fraction: Fraction | None = None
    passages: list[Passage] | None = None
    repeats: list[Repeat] | None = None
    tokens: Tokens | None = None


class Aid(NamedTuple):
    used: str
    power: float | None


def weigh(setup: Setup, candidates: Candidates, reader: PivotReader) -> list[Trial]:
    """Each profile's best trial, best first. One that is left out can only raise the p-value."""
    profiles = setup.keyring.profiles
    pairs = [(name, each) for name, own in candidates.items() for each in own]

    def tried(reader: PivotReader) -> list[Trial]:
        return best_first(
            Trial(name, each, _evidence(setup, reader.each(profiles[name], each)))
            for name, each in pairs
        )

    if screens(setup) and (test := setup.bulk_test):
        promises = [_promise(test, profiles[name], c, reader.prompt) for name, c in pairs]
        pairs = [pairs[i] for i in screening.worth_testing(promises)]
    if reader.assist is not None and any(len(own) > 1 for own in candidates.values()):
        # The model is too slow for every reading. It gets the first, and the best without it.
        best = {trial.name: trial.candidate for trial in tried(PivotReader(reader.prompt))}
        pairs = [(name, each) for name, each in pairs if each in (candidates[name][0], best[name])]
    return tried(reader)


def _evidence(setup: Setup, parts: Iterable[tuple[Window, Pivots]]) -> Evidence:
    """The best window's, corrected for their number."""
    each, n_scored = [], 0
    for window, pivots in parts:
        each.append(setup.test.evidence(pivots))
        n_scored += int(np.count_nonzero(pivots.scored[window.own]))
    if len(each) == 1:
        return each[0]
    best = min(each, key=lambda evidence: evidence.log_p)
    log_p = min(0.0, best.log_p + math.log(len(each)))
    calibration = "conservative" if best.calibration == "exact" else best.calibration
    return replace(best, log_p=log_p, n_scored=n_scored, calibration=calibration)


def _promise(test: BulkTest, profile: LoadedProfile, candidate: Candidate, prompt: Prompt) -> float:
    ids = candidate.tokens.ids
    return max(
        test.promise(bare_pivots(profile, ids[start:end], None if start else prompt.ids))
        for start, end, _, _ in windows_of(len(ids), profile.keyed)
    )


def assess(setup: Setup, best: Trial, reader: PivotReader) -> Aid | None:
    """What the assist gave, and where nothing was found, how much that means."""
    if reader.assist is None:
        return None
    profile = setup.keyring.profiles[best.name]
    (_, pivots), power = next(reader.each(profile, best.candidate)), None
    if not best.finds_mark(setup):
        log_level = math.log(setup.alpha) - best.log_correction(setup)
        power = chance_of_finding(pivots, log_level, profile.decoding)
    used = {"probabilities": True, "rivals": pivots.law != profile.keyed.law}
    used["prompt"] = bool(reader.prompt.messages)
    return Aid("+".join(name for name in used if used[name]), power)


def screens(setup: Setup) -> bool:
    """Whether there are so many profiles that a quick look should choose among them.

    A mark that only an assist can find would not show in that look.
    """
    return setup.assist is None and len(setup.keyring.profiles) > 2 * screening.ALWAYS_TESTED


def best_first(trials: Iterable[Trial]) -> list[Trial]:
    """Each profile's best trial. Of equal p-values, the one on more positions comes first."""
    if len(trials := list(trials)) == 1:
        return trials
    best: dict[str, tuple[float, Trial]] = {}
    for trial in trials:
        log_p = min(0.0, trial.evidence.log_p - trial.candidate.log_weight)
        if trial.name not in best or log_p < best[trial.name][0]:
            best[trial.name] = log_p, trial
    ranked = sorted(best.values(), key=lambda each: (each[0], -each[1].evidence.n_scored))
    return [trial for _, trial in ranked]


def conclude(
    setup: Setup, best: Trial, places: Places | None = None, aid: Aid | None = None
) -> Result:
    (name, candidate, evidence), log_p = best, best.log_p(setup)
    fraction, passages, repeats, tokens = places or Places()
    verdict: Verdict = "watermarked"
    if not best.finds_mark(setup):
        enough = evidence.n_scored >= MIN_SCORED_FOR_NOT_FOUND
        verdict = "not_found" if enough else "inconclusive"
    profile, reading, among = setup.keyring.profiles[name], candidate.reading, candidate.among
    return Result(
        verdict=verdict,
        p_value=math.exp(log_p),
        log10_p=to_log10(log_p),
        profile=name,
        n_tokens=len(candidate.tokens.ids),
        n_scored=evidence.n_scored,
        power=aid and aid.power,
        fraction=fraction,
        passages=passages,
        repeats=repeats,
        tokens=tokens,
        reading=reading.name if reading else None,
        hidden_characters=among.hidden_characters if among else None,
        not_checked=among.not_checked if among else (),
        method=_shared_method(
            spotmark_version=__version__,
            format=profile.keyed.name,
            format_version=profile.keyed.version,
            context_width=profile.keyed.context_width,
            profiles_tried=len(setup.keyring.profiles),
            readings_tried=len(among.each) if among else 1,
            alpha=setup.alpha,
            test=setup.test.name,
            calibration=evidence.calibration,
            reference=profile.calibration.name,
            assist=setup.assist.name if setup.assist else None,
            assist_gave=aid and aid.used,
            localizer=places and setup.localizer.name,
            passages=places and PLACER,
            fraction=places and setup.estimator.name,
            fdr=places and setup.fdr,
        ),
    )
