"""Where a file does not say, guess from what is left which lines were headings and lists."""

import re
from itertools import groupby, pairwise

from spotmark.text.formatting import Formatting, Role
from spotmark.text.markdown.outline import Line

_TITLE = re.compile(r"[^\W_a-z][^:：.!?,\n]{1,60}(?=:(?: |$)|：)")
_OPENING = re.compile(r"[^\W_a-z]")
_STOPS = tuple(".!?,;。！？…\"”'’{}")
_CODE = re.compile(r"[={}\t]|\w\(|^\s")
_LONGEST_TITLE, _LONGEST_HEADING, _LONGEST_ITEM = 7, 10, 50  # In words.
_FEWEST_TITLES = 2


def guess(text: str, lines: list[Line], formatting: Formatting) -> None:
    """Each kind is guessed only in a file that has none of it."""
    known = {block.role.kind for block in formatting.blocks}
    bold = {span.start for span in formatting.spans if span.opening.startswith("**")}
    words = [text[line.words : line.end] for line in lines]
    titles = [_title(each) for each in words]
    names = [each[:length] for each, length in zip(words, titles, strict=True) if length]
    if 3 * len(set(names)) <= 2 * len(names):  # Speakers' names recur, and titles seldom do.
        titles = [length * (line.role.kind == "item") for length, line in zip(titles, lines, strict=True)]
    if "item" not in known and not any(line.role.kind == "item" and not line.number for line in lines):
        _lost_lists(lines, words, titles, is_page=not formatting.blocks and bool(bold))
    if "heading" not in known and not (bold and formatting.blocks):
        _headings(lines, words, by_look=bool(bold))
    if not bold and "item" not in known:
        for line, length in zip(lines, titles, strict=True):
            line.colon = (line.words + length) * bool(length and line.role.kind == "item")


def _title(words: str) -> int:
    """The length of what opens a line like "Title: text"."""
    found = _TITLE.match(words)
    longest = _LONGEST_TITLE if found and found.end() + 1 < len(words) else _LONGEST_TITLE - 2
    return found.end() if found and found[0].count(" ") < longest else 0


def _is_free(line: Line) -> bool:
    return line.role.kind == "text" and not line.continues and not line.role.depth


def _could_head(words: str) -> bool:
    return (
        bool(_OPENING.match(words))
        and words.count(" ") < _LONGEST_HEADING
        and len(words) < 8 * _LONGEST_HEADING
        and not (words.endswith(_STOPS) or _CODE.search(words))
    )


def _is_capitalized(words: str) -> bool:
    return all(not word[0].islower() for word in words.split() if len(word) > 4)


def _headings(lines: list[Line], words: list[str], *, by_look: bool) -> None:
    for line, own in zip(lines[:-1], words, strict=False):
        looks_so = line.look == "**" if by_look else _is_capitalized(own)
        if _is_free(line) and looks_so and _could_head(own):
            line.role, line.is_guess = Role("heading"), True


def _lost_lists(lines: list[Line], words: list[str], titles: list[int], *, is_page: bool) -> None:
    """A browser copies a list without its bullets and numbers."""
    could = [
        _is_free(line) and not (_CODE.search(own) or (is_page and line.look == "**"))
        for line, own in zip(lines, words, strict=True)
    ]
    has_blank_lines = any(line.apart for line in lines)
    packed = [False] * len(lines)  # Lines in a row, in a text whose paragraphs stand apart.
    for i, (before, line) in enumerate(pairwise(words), 1):
        short = max(before.count(" "), line.count(" ")) < _LONGEST_ITEM
        if has_blank_lines and short and could[i - 1] and could[i] and not lines[i].apart:
            packed[i - 1] = packed[i] = True
    kinds = []
    for i, (own, length) in enumerate(zip(words, titles, strict=True)):
        is_last = i + 1 == len(lines)
        leads = length + 1 == len(own) and not is_last
        if not could[i]:
            kinds.append("")
        elif length and (not leads or (lines[i + 1].apart and packed[i + 1])):
            kinds.append("titled")
        else:
            heads = _could_head(own) and _is_capitalized(own) and not is_last
            heads = heads and (" " in own or not _could_head(words[i + 1]) or lines[i].apart)
            kinds.append("plain" * (packed[i] and not (heads or own.endswith(":"))))
    for is_list, group in groupby(zip(lines, kinds, words, strict=True), lambda each: bool(each[1])):
        items, depth = list(group), 1
        for line, kind, own in items if is_list and len(items) >= _FEWEST_TITLES else ():
            opens = kind == "titled" and own.endswith(":")
            line.role, line.is_guess = Role("item", depth=1 if opens else depth), True
            line.number = "0" * (kind == "titled" and line.role.depth == 1)
            depth = 2 if opens else depth
    for before, line in pairwise(lines):
        if line.is_guess and before.role.kind == "item" and not line.number:
            under = before.number and not before.is_guess
            line.role = line.role._replace(depth=max(line.role.depth, before.role.depth + bool(under)))
