"""What a caller of each level is told.

Below the level full, exact values are removed from a result before any output is made from it.
"""

import math
from dataclasses import replace
from typing import Any

from spotmark.report.document import CheckedDocument
from spotmark.result import UNKNOWN_EXTENT, Passage, Result, round_fraction, round_log10_p
from spotmark.service.tokens import Level

_BANDS = 1e-9, 1e-6
_STEPS = 10  # A fraction and a power are given in tenths.
# The fields of an answer at the level verdict, and those that the level passages adds.
_VERDICT = "schema_version", "level", "verdict", "p_at_most", "alpha", "profile", "not_checked"
_PASSAGES = "fraction", "passages", "undecided", "extent", "repeats", "reading", "hidden_characters"
# These qualify a verdict, so every level has those that apply. That shared text was set aside says
# that it matches the key, but no more than a band does. Hidden characters say nothing of the key.
_CAUTIONS = "power", "shared_with", "hidden_characters", "ocr_language", "among"


def band(log10_p: float, alpha: float) -> float:
    """Round a p-value up to the next of 1e-9, 1e-6, alpha and 1, so that it is still valid.

    >>> band(-3.2, 0.001), band(-8.9, 0.001), band(-400, 0.001), band(-7.5, 1e-7)
    (0.001, 1e-06, 1e-09, 1e-07)
    >>> band(-2.9, 0.001)
    1.0
    """
    return min(edge for edge in (*_BANDS, alpha, 1.0) if log10_p <= math.log10(edge) + 1e-12)


def disclosed(document: CheckedDocument, level: Level) -> CheckedDocument:
    """Return a document with only what a level may see. Its `among` must already be set.

    A band seldom shows whether a finding stands among many files, so the level passages is told.
    By varying `among`, its holder can narrow down a finding's p-value, though no further than a
    rounded report gives it. That is too much for the level verdict, which anyone may have.
    """
    if level == "full":
        return document
    return replace(
        document,
        result=coarsened(document.result, level),
        coarse=True,
        told_to_stand=document.stands if level == "passages" else None,
    )


def coarsened(result: Result, level: Level) -> Result:
    """Return a result with only what a level below full may see, and with its p-values in bands.

    If no mark is found, even which profile or reading came closest would say something about the
    key, so those are left out too.
    """
    found = result.verdict == "watermarked"
    alpha = result.method.alpha
    p_value = band(result.log10_p, alpha) if found else 1.0
    verdict = Result(
        verdict=result.verdict,
        p_value=p_value,
        log10_p=math.log10(p_value),
        profile=result.profile if found else "",
        n_tokens=0,
        n_scored=0,
        power=None if result.power is None else math.floor(result.power * _STEPS) / _STEPS,
        fraction=None,
        passages=None,
        tokens=None,
        hidden_characters=result.hidden_characters,
        not_checked=result.not_checked,
        ocr_language=result.ocr_language,
        method=result.method,
    )
    if level == "verdict":
        return verdict
    if not found:
        return replace(
            verdict, passages=[], undecided=[], extent=UNKNOWN_EXTENT, repeats=result.repeats
        )
    with_reading = replace(verdict, reading=result.reading, was_hidden=result.was_hidden)
    if result.fraction is None or result.passages is None:
        return with_reading
    return replace(
        with_reading,
        fraction=round_fraction(result.fraction, _STEPS),
        passages=[_banded(passage, alpha) for passage in result.passages],
        undecided=result.undecided,
        extent=result.extent,
        repeats=result.repeats,
    )


def _banded(passage: Passage, alpha: float) -> Passage:
    """Put a passage's p-value in its band.

    It is first rounded as in a full report, so that it is not firm here and tentative there.
    """
    return replace(passage, log10_p=math.log10(band(round_log10_p(passage.log10_p), alpha)))


def answer_of(document: CheckedDocument, level: Level) -> dict[str, Any]:
    """Return a document's answer, with the fields that the level allows.

    Below the level full, it must already have been through `disclosed`.
    """
    result = document.result
    alpha = result.method.alpha
    record: dict[str, Any] = document.to_dict() | {
        "level": level,
        "p_at_most": band(result.log10_p, alpha) if result.verdict == "watermarked" else 1.0,
        "alpha": alpha,
        "profile": result.profile or None,
        "not_checked": list(document.source.not_checked),
    }
    for passage in record["passages"] or []:
        passage["p_at_most"] = band(passage["log10_p"], alpha)
        if level != "full":
            del passage["log10_p"]
    if level == "full":
        return record
    cautions = [name for name in _CAUTIONS if record.get(name) not in (None, {})]
    if "among" in cautions:
        cautions.append("stands_among_files")  # It is null if the band does not settle it.
    shown = _VERDICT if level == "verdict" else _VERDICT + _PASSAGES
    return {name: record[name] for name in (*shown, *cautions)}
