"""Results that are put together by hand, so that tests of outputs do not depend on statistics."""

from dataclasses import replace

from support import profile_of

import spotmark
from spotmark.documents import typed_document
from spotmark.report.document import CheckedDocument
from spotmark.result import UNKNOWN_EXTENT, Extent, Passage, Undecided
from spotmark.stats.fraction.interval import Fraction

UNDECIDED = "undecided"
PLAIN = "plain"


def constructed(lines, log10_p=-12.0, *, alpha=0.001, not_checked=(), among=1, **fields):
    """Return a checked document with one sentence on each line.

    Each of `lines` is PLAIN, UNDECIDED, or the log10 p of a passage. `fields` are the result's.
    """
    text = ""
    passages = []
    undecided = []
    for number, line in enumerate(lines, 1):
        start = len(text)
        text += f"Sentence {number} tells of the {number * 37} boats that lay at anchor there.\n"
        place = {"start": start, "end": len(text) - 1}
        place |= {"token_start": 14 * (number - 1), "token_end": 14 * number}
        if line == UNDECIDED:
            undecided.append(Undecided(**place))
        elif line != PLAIN:
            passages.append(Passage(**place, profile="vllm", log10_p=line))
    is_found = 10**log10_p <= alpha
    extent = Extent(
        low=sum(each.end - each.start for each in passages) / len(text),
        high=1 - lines.count(PLAIN) / len(lines),
    )
    result = replace(
        spotmark.Verifier(profile_of("vllm"), alpha).check(text),
        verdict="watermarked" if is_found else "not_found",
        p_value=10**log10_p,
        log10_p=log10_p,
        n_scored=14 * len(lines),
        fraction=Fraction(estimate=0.3, low=0.1, high=0.5),
        passages=passages,
        undecided=undecided,
        extent=extent if is_found else UNKNOWN_EXTENT,
        repeats=[],
        not_checked=not_checked,
    )
    source = replace(typed_document(text), not_checked=not_checked)
    return CheckedDocument("a.txt", source, replace(result, **fields), among=among)
