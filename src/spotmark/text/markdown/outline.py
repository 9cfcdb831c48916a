"""What each line of a text is, by its file's formatting and by the bullets that it still has."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from spotmark.text.formatting import Formatting, InlineSpan, Role, TextBlock

_LINE = re.compile(r"[^\n]*\S")
_MARKER = re.compile(r"([ \t]*)(?:(?:([-*+•◦▪■●○‣–·]|[o§](?=\t))|(\d{1,3})[.)])[ \t]+(?=\S))?")


@dataclass(slots=True)
class Line:
    """Its indent and any bullet lie between `start` and `words`. A block of code is one line."""

    start: int
    words: int
    end: int
    role: Role
    apart: bool  # Whether a blank line comes before it.
    number: str = ""  # Of an item.
    continues: bool = False  # Whether it is in the paragraph of the line before.
    look: str = ""  # The marks that are around all of it.
    is_guess: bool = False  # Whether nothing shows its bullet or number, or its heading's level.
    title_end: int = 0  # Of an opening title that may have been bold, before any colon.


def outline(text: str, formatting: Formatting) -> tuple[list[Line], list[InlineSpan]]:
    """With the spans that are within lines."""
    lines, spans = list(_lines(text, formatting)), _rejoined(text, formatting)
    if 5 * sum(s.end - s.start for s in spans if s.opening == "`") > 4 * len(text):
        spans = [span for span in spans if span.opening != "`"]  # It is set in such a font.
    looks = {(span.start, span.end): span.opening for span in spans}
    for line in lines:
        line.look = looks.get((line.words, line.end), "")
        if line.look == "`" and line.role.kind == "text":
            line.role = line.role._replace(kind="code")
    code = {line.words for line in lines if line.role.kind == "code"}
    return lines, [span for span in spans if span.start not in code]


def _lines(text: str, formatting: Formatting) -> Iterator[Line]:
    blocks, done, nesting = iter(formatting.blocks), 0, _Nesting()
    beyond = len(text) + 1
    block, no_more = TextBlock(0, 0, 0), TextBlock(beyond, beyond, beyond)
    for found in _LINE.finditer(text):
        start, end = found.span()
        if end <= done:
            continue
        while block.end <= start:
            block = next(blocks, no_more)
        role = block.role if block.start < end else Role()
        apart = text.count("\n", done, start) > 1
        marker = _MARKER.match(text, start, end)
        assert marker is not None
        line = Line(start, marker.end(), end, role, apart, marker[3] or "")
        if role.kind == "code":
            line.words, line.end = start, block.end
        elif block.start < done and role.kind != "text":
            line.words, line.continues = start, True
            line.role = Role(depth=role.depth)
        elif role.kind == "text" and (marker[2] or marker[3]):
            depth = nesting.depth(len(marker[1].expandtabs(4)), marker[2] or "1")
            line.role = role._replace(kind="item", depth=depth)
        elif role.kind != "item":
            line.words = start if role.kind == "text" and not role.depth else marker.end(1)
            nesting.close()
        done = line.end
        yield line


class _Nesting:
    """A list is within the one before if it is indented, or if it has bullets of a new shape."""

    def __init__(self) -> None:
        self._open: list[tuple[int, str]] = []

    def depth(self, indent: int, shape: str) -> int:
        if (indent, shape) in self._open:
            del self._open[self._open.index((indent, shape)) :]
        while self._open and self._open[-1][0] > indent - (shape == "1"):
            self._open.pop()
        self._open.append((indent, shape))
        return len(self._open)

    def close(self) -> None:
        self._open = []


def _rejoined(text: str, formatting: Formatting) -> list[InlineSpan]:
    """A page breaks a bold phrase at the end of its line."""
    spans: list[InlineSpan] = []
    for span in formatting.spans:
        if spans and spans[-1][2:] == span[2:] and text[spans[-1].end : span.start] in ("", " "):
            span = span._replace(start=spans.pop().start)
        spans.append(span)
    return spans
