"""Hard wrapping and hyphenation: telling a page's line breaks from the model's own."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cache
from itertools import accumulate, pairwise
from typing import TypeAlias

from spotmark.text.repairs.layout import OPENER, SENTENCE_END
from spotmark.text.rewriting import Edit

CountTokens: TypeAlias = Callable[[str], int]

_NARROWEST, _WIDEST = 12, 200
_NEARBY = 4  # Broken sentences on each side, whose lines tell the width.
_SLACK = 0.8  # In a proportional font, full lines differ in length.
_UNSPACED = re.compile("[\u2e80-\u9fff\uff00-\uffef]")  # Chinese and Japanese.
_RUNS_ON = re.compile(r"\w(?:[-‐–—]|--)$")
_WORD = re.compile(r"[^\W\d_]+")


def wrapping(text: str, count_tokens: CountTokens) -> Iterator[Edit]:
    """Join the lines that were broken only because the next word did not fit."""
    if "\n" not in text:
        return
    lines = text.split("\n")
    soft = _soft_breaks([line.rstrip() for line in lines])
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    hyphenated = sum(lines[i].rstrip().endswith(("-", "‐")) for i in soft)
    usual = hyphenated >= max(3, len(soft) / 10)
    words = set(_WORD.findall(text.lower())) if hyphenated else set()
    count_tokens = cache(count_tokens)

    def is_one_word(left: str, right: str) -> bool:
        """A vocabulary is a dictionary of sorts: a word takes fewer tokens than its halves."""
        saved = count_tokens(f" {left}") + count_tokens(f" {right}")
        saved -= count_tokens(f" {left}{right}")
        return (left + right).lower() in words or saved > 0 or (saved == 0 and usual)

    for i in soft:
        line, following = lines[i].rstrip(), lines[i + 1].lstrip()
        start, end = starts[i] + len(line), starts[i + 2] - 1 - len(following)
        runs_on = _RUNS_ON.search(line[-3:]) or _UNSPACED.match(line[-1])
        if runs_on and line[-1] in "-‐" and following[0].islower():
            left, right = _WORD.match(line[-2::-1]), _WORD.match(following[:_WIDEST])
            start -= bool(left and right and is_one_word(left[0][::-1], right[0]))
        yield start, end, "" if runs_on else " "


def _soft_breaks(lines: list[str]) -> list[int]:
    """The numbers of the lines that go on in the next."""
    joinable, broken, in_code = [], [], False
    for i, (line, following) in enumerate(pairwise(lines)):
        in_code ^= line.startswith("```")
        if line and following and len(line) <= _WIDEST and not (in_code or OPENER.match(following)):
            joinable.append(i)
            if len(line) >= _NARROWEST and _in_mid_sentence(line, following):
                broken.append(i)
    soft = []
    for i in joinable if broken else ():
        line, following, near = lines[i], lines[i + 1], bisect_left(broken, i)
        width = max(len(lines[j]) for j in broken[max(0, near - _NEARBY) : near + _NEARBY])
        needed = len(line) + 1 + len(following.split(maxsplit=1)[0])
        full = needed > width * (1 if SENTENCE_END.search(line[-8:]) else _SLACK)
        if _in_mid_sentence(line, following) or (full and len(line) * _SLACK <= width):
            soft.append(i)
    return soft


def _in_mid_sentence(line: str, following: str) -> bool:
    first = following.lstrip()[0]
    return first.isalpha() and not first.isupper() and not SENTENCE_END.search(line[-8:])
