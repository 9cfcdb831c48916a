"""These repairs mend the spaces and line breaks that an editor, a mail or a page changed."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cache
from itertools import accumulate, pairwise

from spotmark.text.rewriting import Edit, Substitution

# How a list item, a heading, a table row or a block of code opens.
_OPENER = re.compile(r"[ \t]*(?:(?:[-*+•◦▪]|\d{1,2}[.)]|#{1,6})[ \t]|\||```)")
_SENTENCE_END = re.compile(r"[.!?:。！？؟][\"'”’»)*]*$")
# Models pad a list's number themselves.
_DOUBLED = r"(?m)  (?<=\S  )(?<!^\d\.  )(?<!^[-*]  ) *(?=\S)"
# Only a paragraph of prose matches. Code and nested lists keep their indents.
_INDENT = re.compile(r"^(?:\t+| {4,})(?=[\"“]?[A-Z][\w'’,]* \w+,? \w.{60})", re.MULTILINE)
_TABBED_ROWS = re.compile(r"(?:^[^\t\n]++\t.*(?:\n|\Z)){3,}", re.MULTILINE)
_TABBED_ITEM = re.compile(r"(?:\W|o|\d+[.)])\t")  # As Word copies a list.
_ODD_BREAKS = "\v\f\x85\u2028\u2029"
_CJK = re.compile("[\u2e80-\u9fff\uff00-\uffef]")  # Chinese and Japanese, which have no spaces.
_ENDS_IN_DASH = re.compile(r"\w(?:[-‐–—]|--)$")
_WORD = re.compile(r"[^\W\d_]+")
_SHORTEST_PARAGRAPH = 120
_NARROWEST, _WIDEST = 12, 200  # The range of widths to which a text may be wrapped.
_NEARBY = 4  # Broken sentences on each side, whose lines tell the width.
_SLACK = 0.8  # In a proportional font, full lines differ in length.
_SLACK_AFTER_SENTENCE = 0.9  # Less, since the line may have been meant to end there.

remove_indents = Substitution(_INDENT, "", triggers=("    ", "\t"))
# The > before each line of a quoted mail.
remove_reply_quoting = Substitution(re.compile(r"(?m)^>(?: ?>)* ?"), "", triggers=("\n>",))
replace_odd_breaks = Substitution(re.compile(f"[{_ODD_BREAKS}]"), "\n", triggers=_ODD_BREAKS)
_collapse_spaces = Substitution(re.compile(_DOUBLED), " ", triggers=("  ",))
_collapse_spaces_and_tabs = Substitution(re.compile(rf"{_DOUBLED}|\t(?<=\S\t)(?=\S)"), " ")


def collapse_spaces(text: str) -> Iterator[Edit]:
    """Replace several spaces, or a tab, between two words with one space."""
    # The search without tabs is much the quicker.
    return _collapse_spaces_and_tabs(text) if "\t" in text else _collapse_spaces(text)


def separate_paragraphs(text: str) -> Iterator[Edit]:
    """Put a blank line between paragraphs, as models do, in a text that has no blank line."""
    if "\n" not in text or "\n\n" in text.strip():
        return
    offset = 0
    for line, following in pairwise(text.rstrip().split("\n")):
        offset += len(line) + 1
        in_a_list = _OPENER.match(line) and _OPENER.match(following)
        is_long = max(len(line), len(following)) >= _SHORTEST_PARAGRAPH
        if is_long and not in_a_list and _SENTENCE_END.search(line[-8:].rstrip()):
            yield offset - 1, offset, "\n\n"


def restore_tables(text: str) -> Iterator[Edit]:
    """Turn a table with tabs between its cells, as a browser copies it, back into Markdown."""
    for table in _TABBED_ROWS.finditer(text) if "\t" in text else ():
        rows = table[0].removesuffix("\n").split("\n")
        if len({row.count("\t") for row in rows}) > 1 or all(map(_TABBED_ITEM.match, rows)):
            continue
        header_rule = "\n|" + " --- |" * (rows[0].count("\t") + 1)
        start = table.start()
        for number, row in enumerate(rows):
            end = start + len(row)
            yield start, start, "| "
            yield from ((i, i + 1, " | ") for i in range(start, end) if text[i] == "\t")
            yield end, end, " |" + (header_rule if number == 0 else "")
            start = end + 1


def unwrap_lines(text: str, count_tokens: Callable[[str], int]) -> Iterator[Edit]:
    """Join the lines that were broken only because the next word did not fit.

    A hyphen at the break is dropped if the halves seem to be one word.
    """
    if "\n" not in text:
        return
    lines = text.split("\n")
    wrapped = _find_wrapped_lines([line.rstrip() for line in lines])
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    hyphenated = sum(lines[i].rstrip().endswith(("-", "‐")) for i in wrapped)
    is_often_hyphenated = hyphenated >= max(3, len(wrapped) / 10)
    words = set(_WORD.findall(text.lower())) if hyphenated else set()
    count = cache(count_tokens)

    def is_one_word(left: str, right: str) -> bool:
        """Return whether the text has the joined word, or it takes fewer tokens than its halves."""
        saved = count(f" {left}") + count(f" {right}") - count(f" {left}{right}")
        return (left + right).lower() in words or saved > 0 or (saved == 0 and is_often_hyphenated)

    for i in wrapped:
        line, following = lines[i].rstrip(), lines[i + 1].lstrip()
        start, end = starts[i] + len(line), starts[i + 2] - 1 - len(following)
        needs_no_space = _ENDS_IN_DASH.search(line[-3:]) or _CJK.match(line[-1])
        if needs_no_space and line[-1] in "-‐" and following[0].islower():
            # The word before the hyphen is matched backwards.
            left, right = _WORD.match(line[-2::-1]), _WORD.match(following[:_WIDEST])
            if left and right and is_one_word(left[0][::-1], right[0]):
                start -= 1
        yield start, end, "" if needs_no_space else " "


def _find_wrapped_lines(lines: list[str]) -> list[int]:
    """Return the indices of the lines that go on in the next.

    Those stop in mid-sentence, or are too full for the next word at the width of nearby ones.
    """
    joinable = []
    in_code = False
    for i, (line, following) in enumerate(pairwise(lines)):
        in_code ^= line.startswith("```")
        if 0 < len(line) <= _WIDEST and following and not (in_code or _OPENER.match(following)):
            joinable.append(i)
    broken = [i for i in joinable if len(lines[i]) >= _NARROWEST and _in_mid_sentence(lines, i)]
    has_blank_lines = "" in lines[1:-1]
    wrapped: list[int] = []
    for i in joinable if broken else ():
        nearest = bisect_left(broken, i)
        width = max(len(lines[j]) for j in broken[max(0, nearest - _NEARBY) : nearest + _NEARBY])
        needed = len(lines[i]) + 1 + len(lines[i + 1].split(maxsplit=1)[0])
        if not _SENTENCE_END.search(lines[i][-8:]):
            slack = _SLACK
        elif has_blank_lines and wrapped[-1:] == [i - 1]:
            slack = _SLACK_AFTER_SENTENCE  # A blank line would end this wrapped paragraph.
        else:
            slack = 1
        is_full = needed > width * slack
        if _in_mid_sentence(lines, i) or (is_full and len(lines[i]) * _SLACK <= width):
            wrapped.append(i)
    return wrapped


def _in_mid_sentence(lines: list[str], i: int) -> bool:
    """Return whether line `i` ends no sentence, and the next starts with a letter in lower case."""
    first = lines[i + 1].lstrip()[0]
    return first.isalpha() and not first.isupper() and not _SENTENCE_END.search(lines[i][-8:])
