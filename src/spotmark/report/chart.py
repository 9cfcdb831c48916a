"""The strip chart, which shows how well each stretch of a document matches the key.

It only adds up values that the result already holds, and has no bearing on the verdict.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from spotmark.report.document import CheckedDocument
from spotmark.result import Tokens

HIGHEST = 8
CHANCE = 3  # Unmarked stretches mostly stay below this level.
_BARS = 48
# Shorter stretches, or finer levels, would show which words to change to remove the mark.
_FEWEST_TOKENS = 40


class Bar(NamedTuple):
    """One bar of the chart, over a range of characters."""

    start: int
    end: int
    level: int  # Standard deviations above chance, from 0 to HIGHEST.
    place: int | None  # The number of the place that it lies in.
    is_solid: bool  # Whether it lies in a place and holds no undecided text.


def bars(document: CheckedDocument) -> list[Bar]:
    """Return bars that cover the text, or none if the result lacks the values at each token.

    A bar lies wholly inside a place or outside all. Inside, it is measured under the place's
    profile. Outside, it has the highest level under any profile that is found.
    """
    usable = [own for own in document.tokens.values() if own.end is not None and own.scored.any()]
    if len(usable) < len(document.profiles):
        return []
    chart = []
    for start, end, place in document.sections():
        own = document.tokens[document.profile_of(place)]
        for left, right in pairwise(_bar_boundaries(own, start, end)):
            if place:
                level = _level(own, left, right)
            else:
                level = max(_level(tokens, left, right, _FEWEST_TOKENS // 2) for tokens in usable)
            if left < right:
                kinds = {stretch.kind for stretch in document.stretches(left, right)}
                is_solid = place is not None and "undecided" not in kinds
                chart.append(Bar(left, right, level, place, is_solid))
    return chart


def _bar_boundaries(tokens: Tokens, start: int, end: int) -> list[int]:
    """Cut a range of characters into bars with equal numbers of tokens, and return the cuts."""
    assert tokens.end is not None
    first, last = tokens.end.searchsorted([start, end], "right").tolist()
    tokens_a_bar = max(_FEWEST_TOKENS, len(tokens) / _BARS)
    count = max(1, int((last - first) / tokens_a_bar))
    cuts = np.linspace(first, last, count + 1).astype(int)
    return [start, *tokens.end[cuts[1:-1] - 1].tolist(), end]


def _level(tokens: Tokens, start: int, end: int, fewest_tokens: int = 1) -> int:
    """Return the height of a bar over a range of characters, or 0 if it has too few tokens.

    In unmarked text each scored token's surprisal has mean 1 and variance 1. So with n scored
    tokens, the height is (sum of surprisals - n) / sqrt(n), rounded and kept within the scale.
    """
    assert tokens.end is not None
    assert tokens.surprisal is not None
    first, last = tokens.end.searchsorted([start, end], "right").tolist()
    scored = int(tokens.scored[first:last].sum())
    if not scored or last - first < fewest_tokens:
        return 0
    deviations = (float(tokens.surprisal[first:last].sum()) - scored) / math.sqrt(scored)
    return min(max(round(deviations), 0), HIGHEST)
