"""What a report says of how much of a text the mark covers, and where.

A *place* is a run of neighbouring passages. It is *firm* if one of them would be a finding by
itself, and otherwise *tentative*. All of this goes by offsets and bands, which the level `passages`
has too, so that no level can say more than another.
"""

import math
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from spotmark.report.document import CheckedDocument
from spotmark.report.formatting import format_p, listed, percent
from spotmark.result import Extent
from spotmark.text.display import visible, visible_line

PASSAGE_LEGEND = "passages, whose sentences each passed a test for the mark"
UNDECIDED_LEGEND = "undecided text, which may or may not carry the mark"
PLAIN_LEGEND = "The evidence is against this mark in the rest, which does not show who wrote it."
_MOST_PLACES = 20
_SLACK = 1e-9  # So that 0.29, which a float holds as a little less, is not rounded down to 28%.


class PlaceRow(NamedTuple):
    """The cells of one row in the table of places."""

    number: str
    where: str
    characters: str
    passages: str
    evidence: str
    opening: str
    profile: str


def rounded_outwards(extent: Extent) -> Extent:
    """Round an extent to whole percentages: the low end down, and the high end up.

    A low end of under 1% keeps one digit. It is never 100%, which a test of sentences cannot show.

    >>> rounded_outwards(Extent(low=0.359, high=0.601))
    Extent(low=0.35, high=0.61)
    >>> rounded_outwards(Extent(low=0.0047, high=1))
    Extent(low=0.004, high=1.0)
    """
    steps = 100
    while extent.low > 0 and extent.low * steps + _SLACK < 1:
        steps *= 10
    low = math.floor(extent.low * steps + _SLACK) / steps
    return Extent(low=min(low, 0.99), high=math.ceil(extent.high * 100 - _SLACK) / 100)


def describe_extent(extent: Extent) -> str:
    """Say in one phrase how much of a text the mark covers.

    >>> describe_extent(Extent(low=0.359, high=0.995))
    'at least 35%, and the evidence fits all of it'
    >>> describe_extent(Extent(low=0.12, high=0.291))
    'at least 12%, and at most about 30%'
    >>> describe_extent(Extent(low=0, high=0.5))
    'an unknown share, and at most about 50%'
    """
    extent = rounded_outwards(extent)
    least = f"at least {percent(extent.low)}" if extent.low else "an unknown share"
    if extent.high == 1:
        return f"{least}, and the evidence fits all of it"
    return f"{least}, and at most about {percent(extent.high)}"


def how_much(document: CheckedDocument) -> str:
    """Say how much of a document the mark covers, or return "" if that is not known."""
    if document.extent is None:
        return ""
    words = describe_extent(document.extent)
    return f"if the match is not chance, {words}" if document.is_in_doubt else words


def describe_places(document: CheckedDocument, most: int) -> str:
    """List up to `most` firm places, and apart from them as many tentative ones."""
    firm = [(place.start, place.end) for place in document.places if document.is_firm(place)]
    others = [(place.start, place.end) for place in document.places if not document.is_firm(place)]
    numbering = document.numbering
    parts = []
    if firm:
        parts.append(numbering.places(firm, most))
    if numbering.units_of(firm) & numbering.units_of(others):
        parts.append(f"tentatively other text in {numbering.places(others, most)}")
    elif others:
        parts.append(f"tentatively {numbering.places(others, most)}")
    return "; ".join(parts)


def findings(document: CheckedDocument) -> dict[str, str]:
    """Return the lines on how much and where, by label. With no text, there is only the first."""
    if document.extent is None:
        return {}
    lines = {"How much": how_much(document)}
    if not document.text:
        return lines
    numbering = document.numbering
    lines["Where"] = describe_places(document, _MOST_PLACES) or (
        "no sentence shows the mark clearly enough to be singled out"
    )
    if document.undecided_spans:
        where = numbering.places(document.undecided_spans, _MOST_PLACES)
        lines["Undecided"] = f"text in {where}, which may or may not carry the mark"
    if document.result.repeats:
        spans = [document.trimmed(repeat.start, repeat.end) for repeat in document.result.repeats]
        lines["Repeated"] = (
            "some text repeats a passage, and is undecided because a copy has no evidence of its "
            f"own ({numbering.places(spans)})"
        )
    return lines


def conclusions(document: CheckedDocument) -> list[str]:
    """Return a sentence that names the firm places, if there are any."""
    firm = [str(n) for n, place in enumerate(document.places, 1) if document.is_firm(place)]
    if not firm:
        return []
    names = f"Place {firm[0]} is" if len(firm) == 1 else f"Places {listed(firm, _MOST_PLACES)} are"
    return [f"{names} firm: some of the wording there would be a finding by itself."]


def caveats(document: CheckedDocument) -> list[str]:
    """Return the sentences on what a finding's extent and places do not show."""
    if document.extent is None:
        return ["It does not show which part of the text carries the mark, or how much."]
    lines = []
    if document.places:
        each = " for each profile" if document.several_profiles else ""
        lines.append(
            "No single sentence is proof. A whole sentence that was written without the key gets "
            f"into a passage up to 1 time in 25{each}."
        )
        lines.append(
            "That limit is only for whole sentences. A person's words inside a model's sentence, "
            "or run on to it with no full stop between, can be in a passage with it. So can words "
            "that were changed later."
        )
    if not all(map(document.is_firm, document.places)):
        lines.append(
            "A tentative place is only where the mark shows best. None of its passages can be "
            "relied on alone."
        )
    lines.append(
        "It does not show who wrote the text outside the passages. A model leaves little or no "
        "mark where it has few words to choose from, and editing erases it."
    )
    return lines


def label_of(document: CheckedDocument, place_number: int) -> str:
    """Return what stands at the start of a place in the text: its number, and maybe its profile."""
    if document.several_profiles:
        return f"{place_number}, {visible_line(document.profile_of(place_number))}:"
    return str(place_number)


def rows(document: CheckedDocument) -> Iterator[PlaceRow]:
    """Yield the rows of the table of places."""
    for number, place in enumerate(document.places, 1):
        first_words = " ".join(document.text[place.start : place.end][:200].split()[:6])
        evidence = "tentative"
        if document.is_firm(place):
            evidence = f"firm, p {'≤' if document.coarse else '='} {format_p(place.log10_p)}"
        yield PlaceRow(
            number=str(number),
            where=document.numbering.place(place.start, place.end),
            characters=f"{place.start:,}–{place.end:,}",
            passages=f"{place.passages:,}",
            evidence=evidence,
            opening=visible(textwrap.wrap(first_words, 36)[0]) + "…",
            profile=visible_line(place.profile),
        )
