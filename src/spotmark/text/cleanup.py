"""Undo what saving a file does to a text, and keep the way back to the original's offsets."""

import re
from dataclasses import dataclass

import numpy as np

from spotmark.arrays import Indices

_ADDED_BY_SAVING = re.compile("\r(?=\n)|^\ufeff")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, slots=True, eq=False)
class Cleaned:
    """A text with LF line ends and no byte order mark. No key had a say, so nothing is tried."""

    text: str
    removed_at: Indices  # Where in `text` a character of the original was dropped.

    def original_ends(self, ends: Indices) -> Indices:
        """Map ends of ranges back. A dropped character goes with the one that follows it."""
        return ends + np.searchsorted(self.removed_at, ends, side="left")


def clean(text: str) -> Cleaned:
    """
    >>> cleaned = clean("a\\r\\nb")
    >>> cleaned.text, cleaned.original_ends(np.array([1, 2, 3])).tolist()
    ('a\\nb', [1, 3, 4])
    """
    removed = np.array([match.start() for match in _ADDED_BY_SAVING.finditer(text)], dtype=np.int64)
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    # A Python string can hold half of a surrogate pair, which no tokenizer accepts.
    return Cleaned(_LONE_SURROGATE.sub("\ufffd", text), removed - np.arange(len(removed)))


def has_disguised_spaces(text: str) -> bool:
    """Whether no-break and zero-width spaces are frequent enough to erase much of a mark."""
    return 10 * sum(map(text.count, "\u00a0\u202f\u200b\u2060")) > text.count(" ") + 20
