"""Where a pasted passage is likely to start or end: people paste paragraphs and sentences."""

import re

import numpy as np

from spotmark._base.arrays import Floats32, Indices

# The white space between sentences and between lines, with its odds against mid-sentence.
_LINE_ODDS = 30.0
_GAPS = (
    (re.compile(r"[.!?。！？](?:(?<=[。！？])()|[\"'”’)]?(\s+))"), 10.0),
    (re.compile(r"([\r\n]+)"), _LINE_ODDS),
)


def boundary_odds(n_tokens: int, text: str | None = None, ends: Indices | None = None) -> Floats32:
    """For each token, the odds that a passage starts at it, and that one stops just before it.

    Each column has a mean of about 1. `ends` is where in `text` each token ends. Without them,
    only the first token stands out.
    """
    both = np.ones((n_tokens + 2, 2), dtype=np.float32)
    start_odds, stop_odds = both.T
    if text is not None and ends is not None:
        for pattern, odds in _GAPS:
            spans = (gap.span(gap.lastindex or 0) for gap in pattern.finditer(text))
            gaps = np.fromiter(spans, (np.int64, 2))
            stop_odds[np.searchsorted(ends, gaps[:, 0], side="left") + 1] = odds
            start_odds[np.searchsorted(ends, gaps[:, 1], side="right")] = odds
        stop_odds /= stop_odds.mean()
    start_odds[0] = _LINE_ODDS
    start_odds *= len(both) / start_odds.sum()
    return both[:n_tokens]
