"""The strip chart: how well each stretch of a document matches the key."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from spotmark.report.document import Document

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


def bars(document: Document) -> list[Bar]:
    """They cover the text, and each lies inside a passage or outside all."""
    tokens = document.result.tokens
    if tokens is None or tokens.end is None or tokens.surprisal is None or not tokens.scored.any():
        return []
    ends, size = tokens.end, max(_FEWEST_TOKENS, len(tokens) / _BARS)
    totals, counts = (np.append(0, each.cumsum()) for each in (tokens.surprisal, tokens.scored))

    def cut(start: int, end: int, passage: int | None) -> Iterator[Bar]:
        first, last = ends.searchsorted([start, end], "right").tolist()
        cuts = np.linspace(first, last, max(1, int((last - first) / size)) + 1).astype(int)
        edges = [start, *(int(ends[token - 1]) for token in cuts[1:-1]), end]
        for (left, right), span in zip(pairwise(cuts), pairwise(edges), strict=True):
            count, level = counts[right] - counts[left], 0
            if count and (passage or right - left >= _FEWEST_TOKENS / 2):
                level = round((totals[right] - totals[left] - count) / math.sqrt(count))
            if span[0] < span[1]:
                yield Bar(*span, min(max(level, 0), HIGHEST), passage)

    return [bar for start, end, passage in document.sections() for bar in cut(start, end, passage)]
