"""This module writes the lines of an outline in one style of Markdown, as edits to their text."""

import re
from collections.abc import Iterator, Sequence
from heapq import merge
from itertools import groupby
from typing import Any, Literal, NamedTuple

from spotmark.text.formatting import InlineSpan
from spotmark.text.markdown.outline import Line
from spotmark.text.rewriting import Edit

_RUNS_IN = re.compile("[^:.!] [A-Z][a-z ]")  # A new sentence that follows without a stop.
_LONG_ITEM = 80  # Characters. Numbered items this long usually have blank lines between them.
_DEEPEST_LIST = 10  # No model goes deeper, and the indents would grow with the square of the depth.
# The order of edits at one offset: a line's opening, a span's delimiter, and a line's closing.
_OPENING, _INLINE, _CLOSING = range(3)


class Style(NamedTuple):
    """A style is one way to make the choices in which models differ when they write Markdown.

    Attributes:
        bullet: What opens an item of a list without numbers.
        indent: The indent of a list in a list. None lines it up with its parent's words.
        spacing: Whether blank lines part a list's items: where that is usual, never, or always.
        gap: Where a blank line parts headings, paragraphs and lists.
        title: What goes before and after a title that was guessed, with its colon.
        heading: What goes before and after a heading that was guessed.
        titled_lists: What opens the items of a guessed list whose items have titles.
    """

    bullet: str = "- "
    indent: str | None = None
    spacing: Literal["usual", "tight", "loose"] = "usual"
    gap: Literal["always", "not under headings", "not above lists"] = "always"
    title: tuple[str, str] = "**", "**:"
    heading: tuple[str, str] = "### ", ""
    titled_lists: Literal["numbers", "bullets", "none"] = "numbers"


# For each field, the chances of its other values. They weigh readings, and so only affect power.
CHANCES: dict[str, dict[Any, float]] = {
    "bullet": {"* ": 0.35, "*   ": 0.1},
    "indent": {"    ": 0.2, "": 0.1, "\t": 0.05},
    "spacing": {"tight": 0.15, "loose": 0.1},
    "gap": {"not under headings": 0.15, "not above lists": 0.1},
    "title": {("**", ":**"): 0.3, ("", ":"): 0.2},
    "heading": {("**", "**"): 0.3, ("## ", ""): 0.1},
    "titled_lists": {"bullets": 0.3, "none": 0.05},
}


class MarkdownWriter:
    """This gives the edits that turn one text into Markdown, in any style that is asked for."""

    def __init__(
        self, text: str, lines: list[Line], spans: Sequence[InlineSpan], keeps_blank_lines: bool
    ) -> None:
        """Prepare what all styles share. Blank lines between items are the model's if kept."""
        self._text = text
        self._lines = lines
        self._keeps_blank_lines = keeps_blank_lines
        self._has_blank_lines = any(line.after_blank for line in lines)
        self._in_loose_list: list[bool] = []
        for _, group in groupby(lines, lambda line: line.role.depth > 0):
            run = list(group)
            self._in_loose_list += [_is_loose(run)] * len(run)
        headings = {ln.text_start for ln in lines if ln.is_guess and ln.role.kind == "heading"}
        line_starts = {line.text_start for line in lines if line.role.kind != "cell"}
        delimiters: list[tuple[int, int, int, str]] = []
        breaks = []
        for start, end, opening, closing in spans:
            if start not in headings:
                delimiters += (start, _INLINE, start, opening), (end, _INLINE, end, closing)
            # A single line break after a title in bold is rendered as a space.
            if start in line_starts and opening == "**" and _RUNS_IN.match(text, end - 1):
                breaks.append((end, _INLINE, end + 1, "\n"))
        self._inline_edits = list(merge(delimiters, breaks, key=lambda edit: edit[0]))

    def edits(self, style: Style) -> list[Edit]:
        """Return the edits that write the text in this style, in order."""
        edits = merge(self._line_edits(style), self._inline_edits, key=lambda edit: edit[:2])
        return [(start, end, new) for start, _, end, new in edits if self._text[start:end] != new]

    def _line_edits(self, style: Style) -> Iterator[tuple[int, int, int, str]]:
        """Yield the edits before, after and between lines, each as (start, order, end, text)."""
        lines = self._lines
        indents = [""]  # For each depth of list.
        item_number = table_rows = 0
        for i, line in enumerate(lines):
            kind, level, depth, language, *_ = line.role
            depth = min(depth, _DEEPEST_LIST)
            kind_before = lines[i - 1].role.kind if i else None
            if i:
                gap = self._gap(lines[i - 1], line, style, self._in_loose_list[i])
                if kind == "cell" and level == 0 and table_rows == 1:  # The header has just ended.
                    gap += "|" + " --- |" * (lines[i - 1].role.level + 1) + "\n"
                yield lines[i - 1].end, _CLOSING, line.start, gap
            if depth == 0:
                indents = [""]
            indent = indents[min(depth - 1 if kind == "item" else depth, len(indents) - 1)]
            opening = indent if depth else self._text[line.start : line.text_start]
            closing = ""
            if depth == 0 or (depth == 1 and kind == "item"):
                item_number = item_number + 1 if line.number else 0
            table_rows = table_rows + (level == 0) if kind == "cell" else 0
            if kind == "item":
                marker = _list_marker(line, style, item_number)
                opening = indent + marker
                step = " " * len(marker) if style.indent is None else style.indent
                indents[depth:] = [indent + step]
            elif kind == "heading":
                opening, closing = style.heading if line.is_guess else ("#" * level + " ", "")
            elif kind == "quote":
                opening = indent + "> "
            elif kind == "cell":
                opening, closing = ("| ", " |") if level == 0 else ("", " |")
            elif kind == "code":
                if kind_before != "code":
                    opening = f"{indent}```{language}\n{indent}"
                if line is lines[-1] or lines[i + 1].role.kind != "code":
                    closing = f"\n{indent}```"
            yield line.start, _OPENING, line.text_start, opening
            if line.title_length:
                end = line.text_start + line.title_length
                colon = self._text[end : end + 1].strip("\n ")
                yield line.text_start, _OPENING, line.text_start, style.title[0]
                yield end, _CLOSING, end + len(colon), style.title[1].replace(":", colon)
            yield line.end, _CLOSING, line.end, closing

    def _gap(self, before: Line, line: Line, style: Style, in_loose_list: bool) -> str:
        """Return what goes between two lines: mostly a line break, or a blank line."""
        kinds = before.role.kind, line.role.kind
        is_item = line.role.kind == "item"
        if line.role.after_rule:
            return "\n\n---\n\n"
        if kinds == ("cell", "cell"):
            return " " if line.role.level else "\n"
        if line.continues or kinds == ("code", "code"):
            return "\n"
        if is_item and before.role.depth:
            is_usual = line.after_blank if self._keeps_blank_lines else in_loose_list
            # An inner list usually has a blank line after it.
            is_usual |= before.role.depth > 1 and (line.is_guess or not self._keeps_blank_lines)
            is_spaced = style.spacing == "loose" or (style.spacing == "usual" and is_usual)
            blank = is_spaced and line.role.depth == 1
        elif before.role.kind == "heading" or before.delimiter == "**":
            blank = style.gap == "always" or (style.gap == "not above lists" and not is_item)
            blank |= line.role.kind == "heading"
        elif kinds == ("text", "text") and self._has_blank_lines:
            return self._text[before.end : line.start]
        else:
            blank = not (is_item and style.gap == "not above lists")
        return "\n\n" if blank else "\n"


def _list_marker(line: Line, style: Style, item_number: int) -> str:
    """Return the bullet or number that opens a list item, with the spaces after it."""
    if not line.number or (line.is_guess and style.titled_lists == "bullets"):
        return style.bullet
    if line.is_guess and style.titled_lists == "none":
        return ""
    number = item_number if line.is_guess else line.number
    return f"{number}.  " if len(style.bullet) > 2 else f"{number}. "


def _is_loose(lines: list[Line]) -> bool:
    """Return whether a list usually has blank lines: it has inner lines, or long numbered items."""
    items = [line for line in lines if line.role.depth == 1 and line.role.kind == "item"]
    is_long = sum(line.end - line.text_start for line in items) > _LONG_ITEM * len(items)
    return len(items) < len(lines) or (is_long and any(line.number for line in items))
