"""This module works out which lines of a text are headings, list items, code and so on.

It goes by the file's formatting and by the bullets that the text still has. Where those say
nothing, it guesses from how the lines look. A title here is what opens a line like "Title: text".
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Literal, TypeAlias

from spotmark.text.formatting import Formatting, InlineSpan, Role, TextBlock

# An item that is "opening" has a title and nothing more, and a list within it.
_ItemType: TypeAlias = Literal["plain", "titled", "opening"]

_LINE = re.compile(r"^[^\n]*\S", re.MULTILINE)
# Its groups are the indent, a bullet, and a number.
_MARKER = re.compile(r"([ \t]*)(?:(?:([-*+•◦▪■●○‣–·]|[o§](?=\t))|(\d{1,3})[.)])[ \t]+(?=\S))?")
_TITLE = re.compile(r"[^\W_a-z][^:：.!?,，。、！？\n]{1,60}(?=:(?: |$)|：)")
_CAPITAL = re.compile(r"[^\W_a-z]")  # Or a digit, or a letter of another script.
_SENTENCE_ENDS = tuple(".!?,;。！？…\"”'’{}")
_CODE = re.compile(r"[={}\t]|\w\(|^\s")
_MOST_TITLE_WORDS = 7
_MOST_HEADING_WORDS = 10
_MOST_ITEM_WORDS = 50


@dataclass(slots=True)
class Line:
    """This is a line that is not blank, or a whole block of code, with what is known of it."""

    start: int
    text_start: int  # After the indent and any bullet or number.
    end: int
    role: Role
    after_blank: bool  # Whether a blank line comes before it.
    number: str = ""  # Of a list item.
    continues: bool = False  # Whether it is in the paragraph of the line before.
    content: str = ""  # Its text from `text_start`.
    delimiter: str = ""  # The Markdown that is around all of it, such as ** for bold.
    is_guess: bool = False  # Whether nothing shows its bullet or number, or its heading's level.
    title_length: int = 0  # Of a title that may have been bold, without its colon.
    has_false_title: bool = False  # Such as a speaker's name.


def parse_outline(text: str, formatting: Formatting) -> tuple[list[Line], list[InlineSpan]]:
    """Return the lines of a text with their roles, and the styled spans that are not in code."""
    spans: list[InlineSpan] = []
    for span in formatting.spans:
        # A page breaks a bold phrase at the end of its line, so join its halves again.
        if spans and spans[-1][2:] == span[2:] and text[spans[-1].end : span.start] in ("", " "):
            span = span._replace(start=spans.pop().start)
        spans.append(span)
    if 5 * sum(span.end - span.start for span in spans if span.opening == "`") > 4 * len(text):
        spans = [span for span in spans if span.opening != "`"]  # It is all in a fixed-width font.
    delimiters = {(span.start, span.end): span.opening for span in spans}
    lines = list(_split_lines(text, formatting))
    for line in lines:
        line.content = text[line.text_start : line.end]
        line.delimiter = delimiters.get((line.text_start, line.end), "")
        if line.delimiter == "`" and line.role.kind == "text":
            line.role = line.role._replace(kind="code")
    code_starts = {line.text_start for line in lines if line.role.kind == "code"}
    _guess_roles(lines, formatting)
    return lines, [span for span in spans if span.start not in code_starts]


def _split_lines(text: str, formatting: Formatting) -> Iterator[Line]:
    """Yield each line with the role that its paragraph, or its own bullet or number, gives it."""
    beyond = len(text) + 1
    blocks = iter([*formatting.blocks, TextBlock(beyond, beyond, beyond)])
    block = next(blocks)
    open_lists: list[tuple[int, str]] = []
    previous_end = 0
    for start, end in (match.span() for match in _LINE.finditer(text)):
        if end <= previous_end:  # It is within a block of code.
            continue
        while block.end <= start:
            block = next(blocks)
        role = block.role if block.start < end else Role()
        marker = _MARKER.match(text, start, end)
        assert marker is not None
        indent, bullet, number = marker.groups("")
        after_blank = text.count("\n", previous_end, start) > 1
        line = Line(start, marker.end(), end, role, after_blank, number)
        if role.kind == "code":
            line.text_start, line.end = start, block.end
        elif block.start < previous_end and role.kind != "text":
            line.text_start = start
            line.continues = True
            line.role = Role(depth=role.depth)
        elif role.kind == "text" and (bullet or number):
            _enter_list(open_lists, len(indent.expandtabs(4)), bullet)
            line.role = role._replace(kind="item", depth=len(open_lists))
        elif role.kind != "item":
            line.text_start = start if role.kind == "text" and not role.depth else marker.end(1)
            open_lists.clear()
        previous_end = line.end
        yield line


def _enter_list(open_lists: list[tuple[int, str]], indent: int, bullet: str) -> None:
    """Update the stack of open lists for an item. `bullet` is empty if the item has a number.

    A list is within the one before if it is indented more, or has bullets of a new shape.
    """
    if (indent, bullet) in open_lists:
        del open_lists[open_lists.index((indent, bullet)) :]
    while open_lists and open_lists[-1][0] > (indent if bullet else indent - 1):
        open_lists.pop()
    open_lists.append((indent, bullet))


def _guess_roles(lines: list[Line], formatting: Formatting) -> None:
    """Guess at headings, lists and bold titles. Each is guessed only in a file that has none."""
    known = {block.role.kind for block in formatting.blocks}
    has_bold = any(span.opening.startswith("**") for span in formatting.spans)
    _find_titles(lines)
    if not known & {"item", "heading"}:
        _guess_numbered_headings(lines)
    has_bullets = any(line.role.kind == "item" and not line.number for line in lines)
    if "item" not in known and not has_bullets:
        _guess_lists(lines)
    if "heading" not in known and not (has_bold and formatting.blocks):
        for line in lines[:-1]:
            if _is_unassigned(line) and _could_be_heading(line):
                is_title_case = not has_bold and _is_title_case(line) and not line.has_false_title
                if is_title_case or (has_bold and line.delimiter == "**"):
                    _assign_guess(line, Role("heading"))
    for line in lines:
        if "item" in known or has_bold or line.role.kind != "item":
            line.title_length = 0


def _find_titles(lines: list[Line]) -> None:
    """Set the length of each line's title, or note that the line only seems to have one.

    Speakers' names recur, and a line that is the only one to end at its colon announces the next.
    """
    for line in lines:
        if title := _TITLE.match(line.content):
            has_more = title.end() + 1 < len(line.content)
            if title[0].count(" ") < (_MOST_TITLE_WORDS if has_more else _MOST_TITLE_WORDS - 2):
                line.title_length = title.end()
    titled = [line for line in lines if line.title_length]
    names = {line.content[: line.title_length].rstrip("0123456789") for line in titled}
    names_recur = 3 * len(names) <= 2 * len(titled)
    ends_at_colon = [line.title_length + 1 == len(line.content) for line in titled]
    one_announces = sum(ends_at_colon) == 1
    for line, is_bare in zip(titled, ends_at_colon, strict=True):
        if line.role.kind != "item" and (one_announces if is_bare else names_recur):
            line.has_false_title = True
            line.title_length = 0


def _guess_numbered_headings(lines: list[Line]) -> None:
    """Make each short numbered line above other text a heading, or a title if it is indented."""
    for line, following in pairwise(lines):
        is_alone = line.number and not following.number and not line.title_length
        if is_alone and _could_be_heading(line) and _is_title_case(line):
            if line.text_start - line.start == len(f"{line.number}. "):
                _assign_guess(line, Role("heading"))
                line.text_start = line.start
                line.number = ""
            else:
                line.title_length = len(line.content)


def _guess_lists(lines: list[Line]) -> None:
    """Make a list of each run of two or more lines that look like items without their bullets.

    A browser copies a list without its bullets and numbers, and prints bullets as shapes.
    """
    types = _classify_items(lines)
    for is_list, group in groupby(range(len(lines)), lambda i: types[i] is not None):
        items = list(group)
        if not is_list or len(items) < 2:
            continue
        first_opening = next((i for i in items if types[i] == "opening"), len(lines))
        depth_above = lines[items[0] - 1].role.depth if items[0] else 0
        outer = []
        for i in items:
            is_inner = i > first_opening and types[i] != "opening"
            _assign_guess(lines[i], Role("item", depth=depth_above + (2 if is_inner else 1)))
            if not is_inner and not depth_above:
                outer.append(i)
        for i, j in pairwise(outer):
            if "plain" not in (types[i], types[j]):  # Titled items in a row usually had numbers.
                lines[i].number = lines[j].number = "1"


def _classify_items(lines: list[Line]) -> list[_ItemType | None]:
    """Return the type of list item that each line would be, or None if it looks like none."""
    eligible = [_could_be_item(line) for line in lines]
    packed: set[int] = set()  # Short lines in a row, in a text whose paragraphs stand apart.
    if any(line.after_blank for line in lines):
        for i, (line, following) in enumerate(pairwise(lines)):
            is_short = max(line.content.count(" "), following.content.count(" ")) < _MOST_ITEM_WORDS
            if is_short and eligible[i] and eligible[i + 1] and not following.after_blank:
                packed.update((i, i + 1))

    def classify(i: int) -> _ItemType | None:
        """Return the type of line `i`. One that stands out from its neighbours is their heading."""
        line = lines[i]
        if line.content.endswith(":"):
            opens_list = line.title_length and i + 1 in packed and lines[i + 1].after_blank
            return "opening" if opens_list else None
        if line.title_length:
            return "titled"
        similar = (lines[j] for j in packed & {i - 1, i + 1} if _is_title_case(lines[j]))
        stands_out = not any(_could_be_heading(ln) and not ln.title_length for ln in similar)
        heads = i + 1 in packed and stands_out and _could_be_heading(line) and _is_title_case(line)
        is_announced = i > 0 and lines[i - 1].content.endswith(":")
        return "plain" if i in packed and (is_announced or not heads) else None

    return [classify(i) if eligible[i] else None for i in range(len(lines))]


def _assign_guess(line: Line, role: Role) -> None:
    """Give a line a role, and note that it is a guess."""
    line.role = role
    line.is_guess = True


def _is_unassigned(line: Line) -> bool:
    """Return whether a line is ordinary text that starts a paragraph outside any list."""
    return line.role.kind == "text" and not line.continues and not line.role.depth


def _could_be_item(line: Line) -> bool:
    """Return whether a line has no role yet, and is not bold, code, or a speaker's turn."""
    is_other = line.delimiter == "**" or line.has_false_title or _CODE.search(line.content)
    return _is_unassigned(line) and not is_other


def _could_be_heading(line: Line) -> bool:
    """Return whether a line is short, starts with a capital, and is neither a sentence nor code."""
    text = line.content
    is_short = text.count(" ") < _MOST_HEADING_WORDS and len(text) < 8 * _MOST_HEADING_WORDS
    is_sentence = text.endswith(_SENTENCE_ENDS) or "，" in text
    return is_short and not is_sentence and bool(_CAPITAL.match(text)) and not _CODE.search(text)


def _is_title_case(line: Line) -> bool:
    """Return whether at most a quarter of a line's longer words start in lower case."""
    words = [word for word in line.content.split() if len(word) > 3]
    return 4 * sum(word[0].islower() for word in words) <= len(words)
