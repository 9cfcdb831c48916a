"""What a reader would count to find a place in a file: its lines, pages or paragraphs."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spotmark.documents.document import Document

_NOTES = "the notes"
_LAYOUT = 0.8  # Tables that hold this share of a text only lay it out.
_PLAIN_PARAGRAPH = re.compile(r"\S.*(?:\n[^\S\n]*+\S.*)*+")


class Unit(NamedTuple):
    noun: str
    number: int

    def __str__(self) -> str:
        return self.noun if self.noun == _NOTES else f"{self.noun} {self.number:,}"


class Units:
    """A paragraph may hold line breaks. Empty ones do not count, nor do tables and notes."""

    def __init__(self, source: Document) -> None:
        self.noun = {"text": "line", "pdf": "page"}.get(source.kind, "paragraph")
        self.starts: Sequence[int] = source.page_starts or [0]
        self._units: list[Unit] = []
        if self.noun == "line":
            self.starts = [0, *(each.end() for each in re.finditer(r"\r\n?|\n", source.text))]
        elif self.noun == "paragraph" and (found := list(_paragraphs(source))):
            self.starts, self._units = [at for at, _ in found], [unit for _, unit in found]

    @property
    def has_others(self) -> bool:
        return any(unit.noun != self.noun for unit in self._units)

    def __getitem__(self, index: int) -> Unit:
        return self._units[index] if self._units else Unit(self.noun, index + 1)

    def indices(self, start: int, end: int) -> tuple[int, int]:
        """Of the first and the last that a range of characters touches."""
        first, last = (bisect_right(self.starts, at) - 1 for at in (start, max(start, end - 1)))
        return max(first, 0), max(last, 0)

    def place(self, start: int, end: int) -> str:
        """Like "line 3", "paragraphs 3–6" or "paragraph 3 to table 1"."""
        first, last = map(self.__getitem__, self.indices(start, end))
        if first == last:
            return str(first)
        if first.noun == last.noun == self.noun:
            return f"{first.noun}s {first.number:,}–{last.number:,}"
        return f"{first} to {last}"

    def label(self, index: int) -> str:
        """For the margin."""
        noun, number = self[index]
        if noun == _NOTES:
            return "Notes"
        return {"line": "", "paragraph": "¶", "page": "p. ", "table": "Tab. "}[noun] + str(number)


def _paragraphs(source: Document) -> Iterator[tuple[int, Unit]]:
    """Where the file does not tell, as in a plain mail, blank lines part them."""
    text = source.text
    blocks = source.formatting.blocks
    counts, done, before = Counter[str](), 0, "paragraph"
    tabled = sum(block.end - block.start for block in blocks if block.role.zone == "table")
    nouns = {"notes": _NOTES, "table": "table" if tabled < _LAYOUT * len(text) else "paragraph"}
    for block in [*blocks, None]:
        until = len(text) if block is None else block.start
        found = [(m.start(), "paragraph") for m in _PLAIN_PARAGRAPH.finditer(text, done, until)]
        if block is not None:
            noun = nouns.get(block.role.zone, "paragraph")
            if found or noun == "paragraph" or noun != before:
                found.append((block.start, noun))
            done, before = block.end, noun
        for start, noun in found:
            counts[noun] += 1
            yield start, Unit(noun, counts[noun])
