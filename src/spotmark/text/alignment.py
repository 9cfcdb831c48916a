"""This module aligns two versions of a text by their words, so that offsets carry over."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from difflib import SequenceMatcher

from spotmark.text.rewriting import Edit

_WORD = re.compile(r"\w+")
_LONGEST_INSERT = 120  # Characters. More would be words with no place in the old text.
_MOST_COMPARED = 250_000  # Pairs of words, between two anchors.


def edits_between(old: str, new: str) -> Iterator[Edit]:
    """Yield the edits that turn `old` into `new`, except for any that would insert much text.

    >>> list(edits_between("a bold word", "a \\\\textbf{bold} word"))
    [(1, 2, ' \\\\textbf{'), (6, 7, '} ')]
    """
    old_spans, new_spans = ([word.span() for word in _WORD.finditer(text)] for text in (old, new))
    pairs = _match_words(_WORD.findall(old), _WORD.findall(new))
    matched = [(*old_spans[i], *new_spans[j]) for i, j in pairs]
    old_done = new_done = 0
    for old_start, old_end, new_start, new_end in [*matched, (len(old), 0, len(new), 0)]:
        replacement = new[new_done:new_start]
        if replacement != old[old_done:old_start] and len(replacement) <= _LONGEST_INSERT:
            yield old_done, old_start, replacement
        old_done, new_done = old_end, new_end


def _match_words(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
    """Yield the indices of the words that correspond: the anchors, and difflib's between them."""
    i = j = 0
    for next_i, next_j in [*_find_anchors(old, new), (len(old), len(new))]:
        if 0 < (next_i - i) * (next_j - j) <= _MOST_COMPARED:
            matcher = SequenceMatcher(None, old[i:next_i], new[j:next_j])
            for a, b, size in matcher.get_matching_blocks():
                yield from ((i + a + k, j + b + k) for k in range(size))
        if next_i < len(old):
            yield next_i, next_j
        i, j = next_i + 1, next_j + 1


def _find_anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """Return the indices of as many unique trigrams as come in the same order in both texts.

    They are a longest increasing subsequence, which patience sorting finds.
    """
    in_new = _unique_trigrams(new)
    pairs = [(i, in_new[key]) for key, i in _unique_trigrams(old).items() if key in in_new]
    pile_tops: list[int] = []
    piles = []  # The pile on which each pair was put.
    for _, j in pairs:
        piles.append(bisect_left(pile_tops, j))
        pile_tops[piles[-1] : piles[-1] + 1] = [j]
    kept: list[tuple[int, int]] = []
    for pair, pile in zip(pairs[::-1], piles[::-1], strict=True):
        if pile == len(pile_tops) - 1 - len(kept):
            kept.append(pair)
    return kept[::-1]


def _unique_trigrams(words: list[str]) -> dict[int, int]:
    """Return the index of each run of three words that occurs only once, by the run's hash."""
    hashes = [hash(trigram) for trigram in zip(words, words[1:], words[2:], strict=False)]
    counts = Counter(hashes)
    return {key: i for i, key in enumerate(hashes) if counts[key] == 1}
