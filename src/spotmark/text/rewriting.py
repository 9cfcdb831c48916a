"""This module edits a text while keeping the way back to the original's offsets."""

import re
from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from io import StringIO
from itertools import chain
from typing import TypeAlias

import numpy as np

from spotmark._base.arrays import Indices

Edit: TypeAlias = tuple[int, int, str]  # A range, and what takes its place.

_BOM_OR_CR = re.compile("\r\n?|^\ufeff+")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_WORD = re.compile(r"\w+")
_LONGEST_INSERT = 120  # Characters. More would be words with no place in the old text.
_MOST_COMPARED = 250_000  # Pairs of words, between two anchors.


@dataclass(frozen=True, slots=True, eq=False)
class Rewritten:
    """This is an edited text, which can map offsets to and from the text that it was made from.

    Attributes:
        text: The text as it is now.
        edits: The number of edits since the original.
        passes: An array for each call of `edited`, with a row for each edit that changed the
            length: where its replacement starts and ends, and where it ended before. The first
            row is a sentinel, and the last has the lengths after and before.
    """

    text: str
    edits: int = 0
    passes: tuple[Indices, ...] = ()

    def edited(self, edits: Iterable[Edit]) -> "Rewritten":
        """Apply edits that are in order and do not overlap. With none, return this same object."""
        edits = iter(edits)
        if (first := next(edits, None)) is None:  # As for most repairs of most texts.
            return self
        out = StringIO(newline="")
        rows = array("q", (-1, 0, 0))
        copied_to = count = 0
        for start, end, replacement in chain([first], edits):
            out.write(self.text[copied_to:start] + replacement)
            if len(replacement) != end - start:
                rows.extend((out.tell() - len(replacement), out.tell(), end))
            copied_to = end
            count += 1
        out.write(self.text[copied_to:])
        rows.extend((out.tell(), out.tell(), len(self.text)))
        passes = *self.passes, np.frombuffer(rows, dtype=np.int64).reshape(-1, 3)
        return Rewritten(out.getvalue(), self.edits + count, passes)

    def original_ends(self, ends: Indices, since: "Rewritten | None" = None) -> Indices:
        """Map the ends of ranges back to the original, or to a text that this was made from.

        A dropped character goes with the one that follows it, or else with the last. One that
        became several goes with the first of them.

        >>> text = Rewritten("a\\r\\nﬁ\\r").edited([(1, 2, ""), (3, 4, "fi"), (4, 5, "")])
        >>> text.text, text.original_ends(np.array([1, 2, 3, 4])).tolist()
        ('a\\nfi', [1, 3, 4, 5])
        """
        for rows in reversed(self.passes[len(since.passes) if since else 0 :]):
            _, new_ends, old_ends = rows[rows[:, 0].searchsorted(ends) - 1].T
            moved = old_ends + np.maximum(ends - new_ends, 0)
            ends = np.where(ends == rows[-1, 0], rows[-1, 2], moved)
        return ends

    def map_offsets(self, original: Indices) -> Indices:
        """Map an array of offsets in the original, of any shape, to offsets in this text."""
        for rows in self.passes:
            following = rows[:, 2].searchsorted(original, "right")
            _, new_ends, old_ends = rows.T[:, following - 1]
            limits = rows[following.clip(max=len(rows) - 1), 0]
            original = np.minimum(new_ends + original - old_ends, limits)
        return original


@dataclass(frozen=True, slots=True)
class Substitution:
    """This repair replaces each match of a regex, with a string or with its entry in a mapping.

    A text is searched only if it has one of the `triggers`, which are far quicker to find.
    """

    regex: re.Pattern[str]
    new: str | Mapping[str, str]
    triggers: Iterable[str] = ("",)

    def __call__(self, text: str) -> Iterator[Edit]:
        """Yield an edit for each match in a text."""
        if any(map(text.__contains__, self.triggers)):
            for match in self.regex.finditer(text):
                yield *match.span(), self.new if isinstance(self.new, str) else self.new[match[0]]


def clean(text: str) -> Rewritten:
    """Undo what saving a file does to any text: drop a byte order mark, and end lines with LF.

    Lone surrogates are replaced too. No key has a say in this, so p-values need no correction.

    >>> clean("\\ufeffa\\r\\nb\\r").text
    'a\\nb\\n'
    """
    try:
        text.encode()
    except UnicodeEncodeError:  # It holds half of a surrogate pair, which no tokenizer accepts.
        text = _LONE_SURROGATE.sub("\ufffd", text)
    if "\r" not in text and text[:1] != "\ufeff":
        return Rewritten(text)
    matches = _BOM_OR_CR.finditer(text)
    return Rewritten(text).edited((*m.span(), "\n" if "\r" in m[0] else "") for m in matches)


def edits_between(old: str, new: str) -> Iterator[Edit]:
    """Yield the edits that turn `old` into `new`, except for any that would insert much text.

    The two are aligned by their words, so that offsets in one lead to the same word in the other.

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
