"""From an outline and a style to the edits that put the Markdown back."""

import re
from collections.abc import Iterator, Sequence
from heapq import merge
from itertools import groupby

from spotmark.text.formatting import InlineSpan
from spotmark.text.markdown.outline import Line
from spotmark.text.markdown.styles import Style
from spotmark.text.rewriting import Edit

_RUNS_IN = re.compile("[^:.!] [A-Z][a-z ]")
_LONG_ITEM = 80  # Characters. Numbered items this long usually have blank lines between them.


class MarkdownWriter:
    def __init__(
        self, text: str, lines: list[Line], spans: Sequence[InlineSpan], *, spaced: bool
    ) -> None:
        """If the text is `spaced`, its blank lines between items are probably the model's."""
        self._text, self._lines, self._spaced = text, lines, spaced
        self._has_blank_lines = any(line.apart for line in lines)
        self._loose = [
            loose for group in _lists(lines) for loose in [_is_loose(group)] * len(group)
        ]
        headings = {line.words for line in lines if line.is_guess and line.role.kind == "heading"}
        self._inline = [
            edit
            for start, end, opening, closing in spans
            if start not in headings
            for edit in ((start, start, opening), (end, end, closing))
        ]
        # A single line break after a title in bold is rendered as a space.
        starts = {line.words for line in lines if line.role.kind != "cell"}
        run_in = (span.end for span in spans if span.start in starts and span.opening == "**")
        breaks = [(at, at + 1, "\n") for at in run_in if _RUNS_IN.match(text, at - 1)]
        self._inline = list(merge(self._inline, breaks, key=lambda edit: edit[0]))

    def edits(self, style: Style) -> list[Edit]:
        # At one place, a line's opening comes before a span's, and its closing after.
        around = ((a, 2 * closes, b, new) for (a, b, new), closes in self._around_lines(style))
        inline = ((a, 1, b, new) for a, b, new in self._inline)
        ordered = merge(around, inline, key=lambda edit: edit[:2])
        return [(a, b, new) for a, _, b, new in ordered if self._text[a:b] != new]

    def _around_lines(self, style: Style) -> Iterator[tuple[Edit, bool]]:
        indents, count, columns, rows = [""], 0, 0, 0
        for i, line in enumerate(self._lines):
            before = self._lines[i - 1] if i else None
            kind, level, depth, language, *_ = line.role
            following = self._lines[i + 1].role if i + 1 < len(self._lines) else None
            if before is not None:
                gap = self._gap(before, line, style, self._loose[i])
                if kind == "cell" and before.role.kind == "cell" and not level and rows == 1:
                    gap += "|" + " --- |" * columns + "\n"
                yield (before.end, line.start, gap), True
            indents = [""] if not depth else indents
            indent = indents[min(depth - (kind == "item"), len(indents) - 1)]
            opening, closing = self._text[line.start : line.words] if not depth else indent, ""
            if depth == 0 or (depth == 1 and kind == "item"):
                count = count + 1 if line.number else 0
            rows = rows + (level == 0) if kind == "cell" else 0
            if kind == "item":
                marker = _marker(line, style, count)
                step = " " * len(marker) if style.indent is None else style.indent
                opening, indents[depth:] = indent + marker, [indent + step]
            elif kind == "heading":
                opening, closing = style.heading if line.is_guess else ("#" * level + " ", "")
            elif kind == "quote":
                opening = indent + "> "
            elif kind == "cell":
                opening, closing, columns = "| " * (level == 0), " |", level + 1
            elif kind == "code":
                if before is None or before.role.kind != "code":
                    opening = f"{indent}```{language}\n{indent}"
                closing = f"\n{indent}```" * (following is None or following.kind != "code")
            yield (line.start, line.words, opening), False
            if line.title_end:
                colon = self._text[line.title_end : line.title_end + 1].strip("\n ")
                yield (line.words, line.words, style.title[0]), False
                after = style.title[1].replace(":", colon)
                yield (line.title_end, line.title_end + len(colon), after), True
            yield (line.end, line.end, closing), True

    def _gap(self, before: Line, line: Line, style: Style, loose: bool) -> str:
        """What goes between two lines."""
        kinds, is_item = (before.role.kind, line.role.kind), line.role.kind == "item"
        if line.role.after_rule:
            return "\n\n---\n\n"
        if kinds == ("cell", "cell"):
            return " " if line.role.level else "\n"
        if line.continues or kinds == ("code", "code"):
            apart = False
        elif is_item and before.role.depth:
            usual = line.apart if self._spaced else loose
            usual |= (
                line.role.depth == 1
                and before.role.depth > 1
                and (line.is_guess or not self._spaced)
            )
            apart = style.spacing == "loose" or (style.spacing == "usual" and usual)
            apart &= line.role.depth == 1
        elif kinds[0] == "heading" or before.look == "**":
            apart = style.gap == "always" or (style.gap == "not above lists" and not is_item)
            apart |= kinds[1] == "heading"
        elif is_item:
            apart = style.gap != "not above lists"
        elif kinds == ("text", "text") and self._has_blank_lines:
            return self._text[before.end : line.start]
        else:
            apart = True
        return "\n\n" if apart else "\n"


def _marker(line: Line, style: Style, count: int) -> str:
    number = line.number
    if line.is_guess and number:
        if style.titled_lists == "none":
            return ""
        number = str(count) * (style.titled_lists == "numbers")
    return f"{number}.{' ' * (1 + (len(style.bullet) > 2))}" if number else style.bullet


def _lists(lines: list[Line]) -> Iterator[list[Line]]:
    return (list(group) for _, group in groupby(lines, lambda line: bool(line.role.depth)))


def _is_loose(lines: list[Line]) -> bool:
    outer = [line for line in lines if line.role.depth == 1 and line.role.kind == "item"]
    long = sum(line.end - line.words for line in outer) > _LONG_ITEM * len(outer)
    return len(outer) < len(lines) or (long and any(line.number for line in outer))
