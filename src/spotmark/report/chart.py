"""The strip chart: how well each stretch of a document matches the key."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from spotmark.report.document import CheckedDocument
from spotmark.result import Tokens

HIGHEST = 8
CHANCE = 3  # Unmarked stretches mostly stay below this level.
_BARS = 48
# Shorter stretches, or finer levels, would show which words to change to remove the mark.
_FEWEST_TOKENS = 40


@dataclass(frozen=True, slots=True)
class Bar:
    start: int
    end: int
    level: int  # Standard deviations above chance, from 0 to HIGHEST.
    passage: int | None


def bars(document: CheckedDocument) -> list[Bar]:
    """They cover the text, and each lies inside a passage or outside all.

    A passage's are under its own profile, and the others under the best there of those found.
    """
    own = ((name, document.tokens_under(name)) for name in document.profiles)
    matches = {name: _Matches(t) for name, t in own if t and t.end is not None and t.scored.any()}
    if len(matches) < len(document.profiles):
        return []
    found = []
    for start, end, passage in document.sections():
        profile = document.profile_of(passage)
        keys = [matches[profile]] if passage else matches.values()
        for span in pairwise(matches[profile].edges(start, end)):
            level = max(each.level(*span, 1 if passage else _FEWEST_TOKENS / 2) for each in keys)
            found += [Bar(*span, level, passage)] * (span[0] < span[1])
    return found


class _Matches:
    def __init__(self, tokens: Tokens) -> None:
        assert tokens.end is not None
        assert tokens.surprisal is not None
        self._ends, self._size = tokens.end, max(_FEWEST_TOKENS, len(tokens) / _BARS)
        self._totals = np.append(0, tokens.surprisal.cumsum())
        self._counts = np.append(0, tokens.scored.cumsum())

    def edges(self, start: int, end: int) -> list[int]:
        first, last = self._ends.searchsorted([start, end], "right").tolist()
        cuts = np.linspace(first, last, max(1, int((last - first) / self._size)) + 1).astype(int)
        return [start, *(int(self._ends[token - 1]) for token in cuts[1:-1]), end]

    def level(self, start: int, end: int, fewest: float) -> int:
        left, right = self._ends.searchsorted([start, end], "right").tolist()
        if not (count := self._counts[right] - self._counts[left]) or right - left < fewest:
            return 0
        deviations = (self._totals[right] - self._totals[left] - count) / math.sqrt(count)
        return min(max(round(float(deviations)), 0), HIGHEST)
