"""From the best evidence to a verdict, and the result that holds it."""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from spotmark.assist.prompts import has_request, has_system_message, split_reasoning
from spotmark.pipeline.inputs import Prompt
from spotmark.pipeline.pivots import PivotReader
from spotmark.pipeline.scoring import ScoredCandidate
from spotmark.pipeline.setup import Setup
from spotmark.profiles.loaded import LoadedProfile
from spotmark.result import (
    Extent,
    Method,
    Passage,
    Repeat,
    Result,
    Tokens,
    Undecided,
    to_log10,
    verdict_for,
)
from spotmark.stats.detection.combined import CombinedTest, chance_of_finding
from spotmark.stats.detection.ratio import RatioTest
from spotmark.stats.fraction.interval import Fraction
from spotmark.stats.localization.passages import PLACER
from spotmark.version import __version__

_shared_method = lru_cache(maxsize=256)(Method)  # Most results of a batch have the same one.


class Localization(NamedTuple):
    """How much of the mark survives, and where. Each field is None in a bare verdict."""

    fraction: Fraction | None = None
    passages: list[Passage] | None = None
    undecided: list[Undecided] | None = None
    extent: Extent | None = None
    repeats: list[Repeat] | None = None
    tokens: Tokens | None = None
    other_tokens: Mapping[str, Tokens] | None = None


class AssistSummary(NamedTuple):
    """Which assist model a result had, what it gave, and the power if nothing was found."""

    name: str | None = None
    gave: str | None = None
    power: float | None = None


_NOT_LOCALIZED = Localization()
_NO_ASSIST = AssistSummary()


def summarize_assist(setup: Setup, best: ScoredCandidate, reader: PivotReader) -> AssistSummary:
    """Name what the assist gave. If no mark was found, estimate the chance of finding one."""
    if not setup.uses_assist:
        return _NO_ASSIST
    profile = setup.keyring.profiles[best.name]
    if (assist := reader.assist_for(profile)) is None:
        return _NO_ASSIST
    _, pivots = next(reader.by_window(profile, best.candidate))
    gave = ["probabilities"]
    if pivots.law != profile.keyed.law:
        gave.append("rivals")
    gave += _context_given(profile, reader.prompt)
    summary = AssistSummary(assist.name, "+".join(gave))
    # One profile's power says nothing of another that had no assist.
    if best.finds_mark(setup) or not all(map(setup.has_assist, setup.keyring.profiles.values())):
        return summary
    if not isinstance(setup.test, CombinedTest | RatioTest):  # Any other test's may be far lower.
        return summary
    log_level = math.log(setup.alpha) - best.log_correction(setup)
    return summary._replace(power=chance_of_finding(pivots, log_level, profile.decoding))


def _context_given(profile: LoadedProfile, prompt: Prompt) -> list[str]:
    """Name what the assist read before the text, or before any turn of it."""
    prompts = [prompt.messages, *(turn.messages for turn in prompt.later_turns)]
    given = []
    if profile.system_prompt is not None and not all(map(has_system_message, prompts)):
        given.append("system_prompt")
    if any(map(has_request, prompts)) or any(map(has_system_message, prompts)):
        given.append("prompt")
    if any(split_reasoning(messages)[1] for messages in prompts):
        given.append("reasoning")
    return given


def build_result(
    setup: Setup,
    best: ScoredCandidate,
    localization: Localization | None = None,
    assist: AssistSummary = _NO_ASSIST,
    *,
    was_hidden: bool = False,
) -> Result:
    """Give the verdict on the best candidate, corrected for all that was tried, as a result."""
    name, candidate, evidence = best
    profile = setup.keyring.profiles[name]
    log_p = best.log_p(setup)
    places = localization or _NOT_LOCALIZED
    readings = candidate.all_readings
    return Result(
        verdict=verdict_for(math.exp(log_p), setup.alpha, evidence.n_scored),
        p_value=math.exp(log_p),
        log10_p=to_log10(log_p),
        profile=name,
        n_tokens=len(candidate.tokens.ids),
        n_scored=evidence.n_scored,
        power=assist.power,
        fraction=places.fraction,
        passages=places.passages,
        undecided=places.undecided,
        extent=places.extent,
        repeats=places.repeats,
        tokens=places.tokens,
        other_tokens=places.other_tokens,
        reading=candidate.reading.name if candidate.reading else None,
        hidden_characters=readings.hidden_characters if readings else None,
        was_hidden=was_hidden,
        not_checked=candidate.not_checked,
        ocr_language=candidate.ocr_language,
        method=_shared_method(
            spotmark_version=__version__,
            format=profile.keyed.name,
            format_version=profile.keyed.version,
            context_width=profile.keyed.context_width,
            profiles_tried=len(setup.keyring.profiles),
            readings_tried=len(readings.alternatives) if readings else 1,
            alpha=setup.alpha,
            test=setup.test.name,
            calibration=evidence.calibration,
            reference=profile.calibration.name,
            assist=assist.name,
            assist_gave=assist.gave,
            localizer=setup.localizer.name if localization else None,
            passages=PLACER if localization else None,
            fraction=setup.estimator.name if localization else None,
            fdr=setup.fdr if localization else None,
        ),
    )
