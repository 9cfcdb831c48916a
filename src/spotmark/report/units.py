"""What a reader would count to find a place in a file: its lines, pages or paragraphs."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spotmark.text.formatting import formatting_of
from spotmark.text.readers import Source

_PLAIN_PARAGRAPH = re.compile(r"\S.*(?:\n[^\S\n]*+\S.*)*+")


class Unit(NamedTuple):
    noun: str
    number: int


class Units:
    """A paragraph may hold line breaks. Empty ones do not count, and tables count apart."""

    def __init__(self, source: Source) -> None:
        self.noun = {"text": "line", "pdf": "page"}.get(source.kind, "paragraph")
        self.starts: Sequence[int] = source.page_starts or [0]
        self._units: list[Unit] = []
        if self.noun == "line":
            self.starts = [0, *(each.end() for each in re.finditer(r"\r\n?|\n", source.text))]
        elif self.noun == "paragraph" and (found := list(_paragraphs(source.text))):
            self.starts, self._units = [at for at, _ in found], [unit for _, unit in found]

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
            return f"{first.noun} {first.number:,}"
        if first.noun == last.noun == self.noun:
            return f"{first.noun}s {first.number:,}–{last.number:,}"
        return f"{first.noun} {first.number:,} to {last.noun} {last.number:,}"

    def label(self, index: int) -> str:
        """For the margin."""
        noun, number = self[index]
        return {"line": "", "paragraph": "¶", "page": "p. ", "table": "Tab. "}[noun] + str(number)


def _paragraphs(text: str) -> Iterator[tuple[int, Unit]]:
    """Where the file does not tell, as in a plain mail, blank lines part them."""
    counts, done, in_table = {"paragraph": 0, "table": 0}, 0, False
    for block in [*formatting_of(text).blocks, None]:
        until = len(text) if block is None else block.start
        found = [(m.start(), "paragraph") for m in _PLAIN_PARAGRAPH.finditer(text, done, until)]
        if block is not None:
            is_cell = block.role.kind == "cell"
            if found or not (is_cell and in_table):
                found.append((block.start, "table" if is_cell else "paragraph"))
            done, in_table = block.end, is_cell
        for start, noun in found:
            counts[noun] += 1
            yield start, Unit(noun, counts[noun])
