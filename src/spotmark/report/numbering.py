"""The numbers by which a reader finds a place in a file: of its lines, pages or paragraphs."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from spotmark.documents.document import Document
from spotmark.report.formatting import listed

Span: TypeAlias = tuple[int, int]  # A half-open range of characters.

PAGE_NOUNS = {"slides": "slide", "spreadsheet": "sheet"}  # For kinds whose pages are not so called.

_NOTES = "the notes"
_LABEL_PREFIXES = {
    "line": "",
    "paragraph": "¶",
    "page": "p. ",
    "slide": "Sl. ",
    "sheet": "Sh. ",
    "table": "Tab. ",
    "text box": "Box ",
}
_ZONE_NOUNS = {"table": "table", "box": "text box"}
_LAYOUT_SHARE = 0.8  # Tables, or text boxes, that hold this share of a text only lay it out.
_PLAIN_PARAGRAPH = re.compile(r"\S.*(?:\n[^\S\n]*+\S.*)*+")


class Numbering:
    """A text cut into numbered units: lines in plain text, pages in a PDF, and else paragraphs.

    A paragraph may hold line breaks. Empty ones do not count. Tables, text boxes and notes are
    units too, but are counted apart from the paragraphs.

    Attributes:
        noun: "line", "page", "slide", "sheet" or "paragraph".
        starts: Where each unit starts in the text.
        has_tables_or_notes: Whether some units are not of the type that `noun` names.
    """

    def __init__(self, source: Document) -> None:
        nouns = {"text": "line", "pdf": "page"} | PAGE_NOUNS
        self.noun = nouns.get(source.kind, "paragraph")
        self.starts: Sequence[int] = source.page_starts or [0]
        self._units: list[tuple[str, int]] = []  # Nouns and numbers, only for paragraphs.
        if self.noun == "line":
            self.starts = [0, *(match.end() for match in re.finditer(r"\r\n?|\n", source.text))]
        elif self.noun == "paragraph" and (found := list(_find_units(source))):
            self.starts = [start for start, _, _ in found]
            numbers: defaultdict[str, dict[int, int]] = defaultdict(dict)  # By noun and identity.
            for _, noun, identity in found:
                number = numbers[noun].setdefault(identity, len(numbers[noun]) + 1)
                self._units.append((noun, number))
        self.has_tables_or_notes = any(noun != self.noun for noun, _ in self._units)

    def indices(self, start: int, end: int) -> tuple[int, int]:
        """Return the indices of the first and the last unit that a range of characters touches."""
        first = bisect_right(self.starts, start) - 1
        last = bisect_right(self.starts, max(start, end - 1)) - 1
        return max(first, 0), max(last, 0)

    def units_of(self, spans: Sequence[Span]) -> set[tuple[str, int]]:
        """Return the noun and the number of every unit that some ranges of characters touch."""
        ranges = (self.indices(*span) for span in spans)
        return {self._unit(index) for first, last in ranges for index in range(first, last + 1)}

    def place(self, start: int, end: int) -> str:
        """Name a range of characters, like "line 3", "pages 3–6" or "paragraph 3 to table 1"."""
        first, last = map(self._unit, self.indices(start, end))
        if first == last:
            return _unit_name(*first)
        if first[0] == last[0] == self.noun:
            return f"{self.noun}s {first[1]:,}–{last[1]:,}"
        return f"{_unit_name(*first)} to {_unit_name(*last)}"

    def places(self, spans: Sequence[Span], most: int = 8) -> str:
        """List up to `most` places of sorted spans, like "paragraphs 3–6 and 9".

        Spans in the same or in neighbouring units count as one place.
        """
        joined: list[Span] = []
        for start, end in spans:
            if joined and self.indices(start, end)[0] <= self.indices(*joined[-1])[1] + 1:
                start = joined.pop()[0]
            joined.append((start, end))
        places = [self.place(*span) for span in joined]
        numbers = re.findall(f"^{self.noun}s? (\\S+)$", "\n".join(places), re.MULTILINE)
        if len(places) > 1 and len(numbers) == len(places):  # Then the noun is said only once.
            return f"{self.noun}s {listed(numbers, most)}"
        return listed(places, most)

    def label(self, index: int) -> str:
        """Return the short name that the margin gives a unit, like "¶3" or "p. 7"."""
        noun, number = self._unit(index)
        return "Notes" if noun == _NOTES else f"{_LABEL_PREFIXES[noun]}{number}"

    def _unit(self, index: int) -> tuple[str, int]:
        """Return the noun and the number of the unit at an index."""
        return self._units[index] if self._units else (self.noun, index + 1)


def _unit_name(noun: str, number: int) -> str:
    """Return what a sentence calls a unit, like "table 2". The notes have no number."""
    return noun if noun == _NOTES else f"{noun} {number:,}"


def _find_units(source: Document) -> Iterator[tuple[int, str, int]]:
    """Yield the start, the noun and an identity of each paragraph, table, box and run of notes.

    A table that goes on after a text box comes again, with the same identity. Where the file does
    not mark its paragraphs, as in a plain mail, blank lines part them.
    """
    blocks = source.formatting.blocks
    nouns = {"notes": _NOTES}
    for zone, noun in _ZONE_NOUNS.items():
        characters = sum(block.end - block.start for block in blocks if block.role.zone == zone)
        if characters < _LAYOUT_SHARE * len(source.text):
            nouns[zone] = noun
    position = 0
    previous = None
    for block in blocks:
        between = list(_PLAIN_PARAGRAPH.finditer(source.text, position, block.start))
        yield from ((match.start(), "paragraph", match.start()) for match in between)
        noun = nouns.get(block.role.zone, "paragraph")
        # The blocks of one table, of one text box, or of the notes, are one unit together.
        identity = block.start if noun == "paragraph" else block.role.zone_id
        if between or (noun, identity) != previous:
            yield block.start, noun, identity
        position = block.end
        previous = noun, identity
    for match in _PLAIN_PARAGRAPH.finditer(source.text, position):
        yield match.start(), "paragraph", match.start()
