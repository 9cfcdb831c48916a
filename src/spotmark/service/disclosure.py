"""What a caller of each level is told.

Below the level full, exact values are removed from a result before any output is made from it.
"""

import math
from dataclasses import replace
from typing import Any

from spotmark.report.document import CheckedDocument
from spotmark.result import Result, round_fraction
from spotmark.service.tokens import Level

_BANDS = 1e-9, 1e-6
_STEPS = 10  # A fraction and a power are given in tenths.
# The fields of an answer at the level verdict, and those that the level passages adds.
_VERDICT = "schema_version", "level", "verdict", "p_at_most", "alpha", "profile", "not_checked"
_PASSAGES = "fraction", "passages", "repeats", "reading", "hidden_characters"


def band(log10_p: float, alpha: float) -> float:
    """Round a p-value up to the next of 1e-9, 1e-6, alpha and 1, so that it is still valid.

    >>> band(-3.2, 0.001), band(-8.9, 0.001), band(-400, 0.001), band(-7.5, 1e-7)
    (0.001, 1e-06, 1e-09, 1e-07)
    >>> band(-2.9, 0.001)
    1.0
    """
    return min(edge for edge in (*_BANDS, alpha, 1.0) if log10_p <= math.log10(edge) + 1e-12)


def coarsened(result: Result, level: Level) -> Result:
    """Return a result with only what a level below full may see, and with its p-values in bands.

    If no mark is found, even which profile or reading came closest would say something about the
    key, so those are left out too.
    """
    found = result.verdict == "watermarked"
    alpha = result.method.alpha
    p_value = band(result.log10_p, alpha) if found else 1.0
    fraction = passages = None
    if level == "passages" and not found:
        passages = []
    elif level == "passages" and result.fraction and result.passages is not None:
        fraction = round_fraction(result.fraction, _STEPS)
        passages = [replace(p, log10_p=math.log10(band(p.log10_p, alpha))) for p in result.passages]
    return Result(
        verdict=result.verdict,
        p_value=p_value,
        log10_p=math.log10(p_value),
        profile=result.profile if found else "",
        n_tokens=0,
        n_scored=0,
        power=None if result.power is None else math.floor(result.power * _STEPS) / _STEPS,
        fraction=fraction,
        passages=passages,
        repeats=result.repeats if level == "passages" else None,
        tokens=None,
        reading=result.reading if found and level == "passages" else None,
        hidden_characters=result.hidden_characters if level == "passages" else None,
        was_hidden=result.was_hidden and level == "passages",
        method=result.method,
    )


def answer_of(document: CheckedDocument, level: Level) -> dict[str, Any]:
    """Return a document's answer, with the fields that the level allows.

    Below the level full, its result must already have been through `coarsened`.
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
    # That shared text was set aside says that it matches the key, but no more than a band does.
    optional = [name for name in ("power", "shared_with") if record.get(name) is not None]
    shown = _VERDICT if level == "verdict" else _VERDICT + _PASSAGES
    return {name: record[name] for name in (*shown, *optional)}
