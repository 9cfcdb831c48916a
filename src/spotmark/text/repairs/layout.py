"""Spaces and line breaks that an editor, a mail program or a page put in or took out."""

import re
from collections.abc import Iterator
from itertools import pairwise

from spotmark.text.rewriting import Edit, replacing

# How a list item, a heading, a table row or a block of code opens.
OPENER = re.compile(r"[ \t]*(?:(?:[-*+•◦▪]|\d{1,2}[.)]|#{1,6})[ \t]|\||```)")
SENTENCE_END = re.compile(r"[.!?:。！？؟][\"'”’»)*]*$")

# Models pad a list's number themselves.
_DOUBLED = re.compile(r"  (?<=\S  )(?<!^\d\.  )(?<!^[-*]  ) *(?=\S)", re.MULTILINE)
_DOUBLED_OR_TAB = re.compile(rf"{_DOUBLED.pattern}|\t(?<=\S\t)(?=\S)", re.MULTILINE)
_INDENT = re.compile(r"^(?:\t+| {4,})(?=[\"“]?[A-Z][\w'’,]* \w+,? \w.{60})", re.MULTILINE)
_REPLY_MARK = re.compile(r"^>(?: ?>)* ?", re.MULTILINE)
_TABBED_ROWS = re.compile(r"(?:^[^\t\n]++\t.*(?:\n|\Z)){3,}", re.MULTILINE)
_TABBED_ITEM = re.compile(r"(?:\W|o|\d+[.)])\t")  # As Word copies a list.
_ODD_BREAKS = "\v\f\x85\u2028\u2029"
_ODD_BREAK = re.compile(f"[{_ODD_BREAKS}]")
_SHORTEST_PARAGRAPH = 120


def doubled_spaces(text: str) -> Iterator[Edit]:
    if "  " in text or "\t" in text:
        yield from replacing(_DOUBLED_OR_TAB if "\t" in text else _DOUBLED, text, " ")


def indents(text: str) -> Iterator[Edit]:
    """Before a paragraph of prose. Code and nested lists keep theirs."""
    if "    " in text or "\t" in text:
        yield from replacing(_INDENT, text, "")


def reply_marks(text: str) -> Iterator[Edit]:
    """The > before each line of a quoted mail."""
    if "\n>" in text:
        yield from replacing(_REPLY_MARK, text, "")


def odd_breaks(text: str) -> Iterator[Edit]:
    if any(map(text.__contains__, _ODD_BREAKS)):
        yield from replacing(_ODD_BREAK, text, "\n")


def paragraphs(text: str) -> Iterator[Edit]:
    """Models put a blank line between paragraphs. Text copied from a word processor has none."""
    if "\n" not in text or "\n\n" in text.strip():
        return
    lines, at = text.rstrip().split("\n"), 0
    for line, following in pairwise(lines):
        at += len(line) + 1
        in_a_list = OPENER.match(line) and OPENER.match(following)
        long = max(len(line), len(following)) >= _SHORTEST_PARAGRAPH
        if long and not in_a_list and SENTENCE_END.search(line[-8:].rstrip()):
            yield at - 1, at, "\n\n"


def tables(text: str) -> Iterator[Edit]:
    """A browser copies a table with tabs between its cells, where a model wrote Markdown's bars."""
    for table in _TABBED_ROWS.finditer(text) if "\t" in text else ():
        at, rows = table.start(), table[0].removesuffix("\n").split("\n")
        if len({row.count("\t") for row in rows}) > 1 or all(map(_TABBED_ITEM.match, rows)):
            continue
        rule = "\n|" + " --- |" * (rows[0].count("\t") + 1)
        for row in rows:
            end = at + len(row)
            yield at, at, "| "
            yield from ((at + i, at + i + 1, " | ") for i, c in enumerate(row) if c == "\t")
            yield end, end, " |" + rule
            at, rule = end + 1, ""
