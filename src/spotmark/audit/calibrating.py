"""Calibrating a profile on samples of an operator's traffic, and measuring it on them."""

import math
import zlib
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spotmark._base.arrays import TokenIds
from spotmark.errors import InputError
from spotmark.pipeline.batch import check_many
from spotmark.pipeline.pivots import read_pivots
from spotmark.pipeline.setup import Setup
from spotmark.pipeline.tokens import BATCH_CHARACTERS, batches
from spotmark.profiles.keyring import Keyring
from spotmark.profiles.loaded import LoadedProfile
from spotmark.result import Result
from spotmark.stats.detection.sums import SumTest
from spotmark.stats.laws.tails import log_binomial_tail
from spotmark.stats.prior.boilerplate import frequent_phrases
from spotmark.stats.prior.fitting import fit_reference

_LENGTHS = 25, 50, 100, 200, 400, 800
_FEWEST_TO_FIT, _MOST_TO_FIT = 200, 200_000  # Scored tokens.
_MOST_FOR_POWER = 2000
_CLEAR_EVIDENCE = math.log(1e-4)
_BEYOND_LUCK = 1e-9


@dataclass(frozen=True, slots=True, kw_only=True)
class Rate:
    """How many texts were flagged, with a 95% Clopper-Pearson interval for the rate."""

    flagged: int
    texts: int
    rate: float
    low: float
    high: float


@dataclass(frozen=True, slots=True, kw_only=True)
class MarkedReport:
    samples: int
    left_out: int  # Those that look unmarked.
    power: dict[int, Rate]  # By length in tokens.


@dataclass(frozen=True, slots=True, kw_only=True)
class UnmarkedReport:
    samples: int
    boilerplate_phrases: int
    phrases_replaced: int  # Of an earlier calibration.
    boilerplate_share: float  # Of the positions that would be scored.
    before: Rate
    after: Rate


def tokenize_distinct(profile: LoadedProfile, texts: Sequence[str]) -> list[TokenIds]:
    """A copy is no new sample, and an empty text is none."""
    tokenize, parts = profile.tokenizer.tokenize, batches(texts, BATCH_CHARACTERS)
    found = {each.ids.tobytes() for part in parts for each in tokenize(part, offsets=False)}
    # In an order that owes nothing to the file's, so that any first part is a fair sample.
    ordered = sorted(found - {b""}, key=zlib.crc32)
    return [np.frombuffer(ids, dtype=np.uint32).copy() for ids in ordered]


def learn_boilerplate(
    profile: LoadedProfile, samples: Sequence[TokenIds], alpha: float
) -> tuple[LoadedProfile, UnmarkedReport]:
    """The profile with these unmarked samples' boilerplate in place of any that it had."""
    if len(samples) < 2:
        raise InputError("It needs at least two different texts. Some thousands are better.")
    phrases = frequent_phrases(samples, profile.keyed.context_width)
    bare, calibrated = (_with(profile, boilerplate=each) for each in (phrases[:0], phrases))
    before, after = (_check(each, samples, alpha) for each in (bare, calibrated))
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
        before=_rate(before),
        after=_rate(after),
    )


def fit_prior(
    profile: LoadedProfile, samples: Sequence[TokenIds], alpha: float
) -> tuple[LoadedProfile, MarkedReport]:
    """The profile with its prior fitted to these marked samples."""
    read, n_scored = [], 0
    for ids in samples:
        if n_scored < _MOST_TO_FIT:
            read.append(read_pivots(profile, ids[:_MOST_TO_FIT]))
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
            f"All or most of these samples are not marked under profile {profile.name!r}. Its key, "
            "format, context width or tokenizer may not be the one that they were generated with, "
            "or the engine did not mark them, as with greedy decoding."
        )
    calibrated = _with(profile, prior=(fit.weights, fit.odds))
    left_out = set(np.flatnonzero(fit.unmarked > 0.9).tolist())
    kept, power = [ids for i, ids in enumerate(samples[: len(read)]) if i not in left_out], {}
    for length in _LENGTHS:
        if openings := [ids[:length] for ids in kept if len(ids) >= length][:_MOST_FOR_POWER]:
            power[length] = _rate(_check(calibrated, openings, alpha))
    return calibrated, MarkedReport(samples=len(read), left_out=len(left_out), power=power)


def _with(profile: LoadedProfile, **changes: Any) -> LoadedProfile:
    width, fingerprint = profile.keyed.context_width, profile.tokenizer.fingerprint
    changes |= {"context_width": width, "tokenizer_fingerprint": fingerprint}
    return replace(profile, calibration=replace(profile.calibration, **changes))


def _check(profile: LoadedProfile, samples: Sequence[TokenIds], alpha: float) -> list[Result]:
    setup = Setup.of(Keyring({profile.name: profile}), alpha)
    return list(check_many(setup, samples, localize=False))


def _rate(results: Sequence[Result]) -> Rate:
    flagged, texts = sum(each.verdict == "watermarked" for each in results), len(results)
    low, high = _lower_bound(flagged, texts), 1 - _lower_bound(texts - flagged, texts)
    return Rate(flagged=flagged, texts=texts, rate=flagged / texts, low=low, high=high)


def _lower_bound(count: int, trials: int) -> float:
    """The rate at which so high a count has a chance of 2.5%.

    >>> round(_lower_bound(5, 100), 4), _lower_bound(0, 100)
    (0.0164, 0.0)
    """
    steps = 10**9

    def plausible(step: int) -> bool:
        return log_binomial_tail(trials, step / steps, count) >= math.log(0.025)

    return bisect_left(range(1, steps), True, key=plausible) / steps
