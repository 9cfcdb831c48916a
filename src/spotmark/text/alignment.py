"""Edits that turn a text into another version of it, so that places in one lead to the other."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from difflib import SequenceMatcher

from spotmark.text.rewriting import Edit

_WORD = re.compile(r"\w+")
_ANCHOR = 3  # Words. So many in a row, found once in each text, are taken to be the same place.
_LONGEST_INSERT = 120  # Characters. More would be words with no place in the old text.
_MOST_COMPARED = 250_000  # Pairs of words, between two anchors.


def edits_between(old: str, new: str) -> Iterator[Edit]:
    """
    >>> list(edits_between("a bold word", "a \\\\textbf{bold} word"))
    [(1, 2, ' \\\\textbf{'), (6, 7, '} ')]
    """
    olds, news = list(_WORD.finditer(old)), list(_WORD.finditer(new))
    done = written = 0
    pairs = _same_words([word[0] for word in olds], [word[0] for word in news])
    spans = ((olds[i].span(), news[j].span()) for i, j in pairs)
    for (start, end), (new_start, new_end) in (*spans, ((len(old),) * 2, (len(new),) * 2)):
        if old[done:start] != new[written:new_start] and new_start - written <= _LONGEST_INSERT:
            yield done, start, new[written:new_start]
        done, written = end, new_end


def _same_words(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
    i = j = 0
    for next_i, next_j in [*_anchors(old, new), (len(old), len(new))]:
        if 0 < (next_i - i) * (next_j - j) <= _MOST_COMPARED:
            matcher = SequenceMatcher(None, old[i:next_i], new[j:next_j])
            for a, b, size in matcher.get_matching_blocks():
                yield from ((i + a + k, j + b + k) for k in range(size))
        if next_i < len(old):
            yield next_i, next_j
        i, j = next_i + 1, next_j + 1


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """As many as are in the same order in both."""
    here, there = _unique_places(old), _unique_places(new)
    pairs = [(i, there[words]) for words, i in here.items() if min(i, there.get(words, -1)) >= 0]
    lasts, lengths = list[int](), []
    for _, j in pairs:
        lengths.append(bisect_left(lasts, j))
        lasts[lengths[-1] : lengths[-1] + 1] = [j]
    kept: list[tuple[int, int]] = []
    for pair, length in zip(pairs[::-1], lengths[::-1], strict=True):
        if length == len(lasts) - 1 - len(kept):
            kept.append(pair)
    return kept[::-1]


def _unique_places(words: list[str]) -> dict[int, int]:
    places: dict[int, int] = {}
    for i in range(len(words) - _ANCHOR + 1):
        key = hash(tuple(words[i : i + _ANCHOR]))
        places[key] = -1 if key in places else i
    return places
