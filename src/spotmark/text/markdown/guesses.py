"""Where a file does not say, guess from what is left which lines were headings and lists."""

import re
from itertools import groupby, pairwise
from typing import Literal, TypeAlias

from spotmark.text.formatting import Formatting, Role
from spotmark.text.markdown.outline import Line

_TITLE = re.compile(r"[^\W_a-z][^:：.!?,，。、！？\n]{1,60}(?=:(?: |$)|：)")
_OPENING = re.compile(r"[^\W_a-z]")
_STOPS = tuple(".!?,;。！？…\"”'’{}")
_CODE = re.compile(r"[={}\t]|\w\(|^\s")
_LONGEST_TITLE, _LONGEST_HEADING, _LONGEST_ITEM = 7, 10, 50  # In words.
_FEWEST_ITEMS = 2

_Item: TypeAlias = Literal["plain", "titled", "opening"]  # The last has a list within it.


def guess(text: str, lines: list[Line], formatting: Formatting) -> None:
    """Each kind is guessed only in a file that has none of it."""
    known = {block.role.kind for block in formatting.blocks}
    has_bold = any(span.opening.startswith("**") for span in formatting.spans)
    words = [text[line.words : line.end] for line in lines]
    titles, is_other = _titles(lines, words)
    if not known & {"item", "heading"}:
        _numbered_headings(lines, words, titles)
    has_bullets = any(line.role.kind == "item" and not line.number for line in lines)
    if "item" not in known and not has_bullets:
        _lost_lists(lines, _kinds_of_item(lines, words, titles, is_other))
    if "heading" not in known and not (has_bold and formatting.blocks):
        for line, own, other in zip(lines[:-1], words, is_other, strict=False):
            looks_so = line.look == "**" if has_bold else _is_capitalized(own) and not other
            if _is_free(line) and looks_so and _could_head(own):
                line.role, line.is_guess = Role("heading"), True
    if "item" not in known and not has_bold:
        for line, length in zip(lines, titles, strict=True):
            line.title_end = line.words + length if length and line.role.kind == "item" else 0


def _numbered_headings(lines: list[Line], words: list[str], titles: list[int]) -> None:
    """A short numbered line above other text is a title. With none of it indented, it heads it."""
    for i, (line, following) in enumerate(pairwise(lines)):
        is_short = _could_head(words[i]) and _is_capitalized(words[i]) and not titles[i]
        if line.number and is_short and not following.number:
            if line.words - line.start == len(f"{line.number}. "):
                line.role, line.words, line.is_guess = Role("heading"), line.start, True
                line.number = ""
            else:
                titles[i] = len(words[i])


def _titles(lines: list[Line], words: list[str]) -> tuple[list[int], list[bool]]:
    """The length of each line's title, and whether it only seems to have one.

    Speakers' names recur, and a line that is the only one to end at its colon announces the next.
    """
    lengths = list(map(_title, words))
    names = [own[:n].rstrip("0123456789") for own, n in zip(words, lengths, strict=True) if n]
    recur = 3 * len(set(names)) <= 2 * len(names)
    bare = [n + 1 == len(own) > 1 for n, own in zip(lengths, words, strict=True)]
    announces = sum(bare) == 1
    is_other = [
        n > 0 and line.role.kind != "item" and (announces if is_bare else recur)
        for line, n, is_bare in zip(lines, lengths, bare, strict=True)
    ]
    return [n * (not other) for n, other in zip(lengths, is_other, strict=True)], is_other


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
        and not (words.endswith(_STOPS) or "，" in words or _CODE.search(words))
    )


def _is_capitalized(words: str) -> bool:
    long = [word for word in words.split() if len(word) > 3]
    return 4 * sum(word[0].islower() for word in long) <= len(long)


def _kinds_of_item(
    lines: list[Line], words: list[str], titles: list[int], is_other: list[bool]
) -> list[_Item | None]:
    """A browser copies a list without its bullets and numbers, and prints bullets as shapes."""
    could = [
        _is_free(line) and line.look != "**" and not (other or _CODE.search(own))
        for line, own, other in zip(lines, words, is_other, strict=True)
    ]
    packed = [False] * (len(lines) + 1)  # Lines in a row, in a text whose paragraphs stand apart.
    for i in range(1, len(lines)) if any(line.apart for line in lines) else ():
        short = max(words[i - 1].count(" "), words[i].count(" ")) < _LONGEST_ITEM
        if short and could[i - 1] and could[i] and not lines[i].apart:
            packed[i - 1] = packed[i] = True

    def kind(i: int) -> _Item | None:
        own = words[i]
        if own.endswith(":"):
            return "opening" if titles[i] and packed[i + 1] and lines[i + 1].apart else None
        if titles[i]:
            return "titled"
        beside = [j for j in (i - 1, i + 1) if packed[j] and _is_capitalized(words[j])]
        stands_out = not any(_could_head(words[j]) and not titles[j] for j in beside)
        is_announced = i > 0 and words[i - 1].endswith(":")
        heads = packed[i + 1] and stands_out and _could_head(own) and _is_capitalized(own)
        return "plain" if packed[i] and (is_announced or not heads) else None

    return [kind(i) if could[i] else None for i in range(len(lines))]


def _lost_lists(lines: list[Line], kinds: list[_Item | None]) -> None:
    for is_list, group in groupby(range(len(lines)), lambda i: kinds[i] is not None):
        if not is_list or len(own := list(group)) < _FEWEST_ITEMS:
            continue
        opened = next((i for i in own if kinds[i] == "opening"), len(lines))
        outer = {i for i in own if i < opened or kinds[i] == "opening"}
        above = lines[own[0] - 1].role.depth if own[0] else 0
        for i in own:
            lines[i].role, lines[i].is_guess = (
                Role("item", depth=above + 1 + (i not in outer)),
                True,
            )
        for is_titled, alike in groupby(sorted(outer), lambda i: kinds[i] != "plain"):
            if len(items := list(alike)) >= _FEWEST_ITEMS and is_titled and not above:
                for i in items:
                    lines[i].number = "1"
