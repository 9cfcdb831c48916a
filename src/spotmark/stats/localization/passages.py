"""Passages: the stretches of a text that a reader would call the model's.

A passage is a run of tokens that the edit model finds more likely inside one than not. Its
p-value is 1 / (w * R), where R is the peak of its likelihood ratio, and w is the
prior weight of its start. From a fixed start, the ratio is a martingale of mean 1 over unmarked
positions, so it ever exceeds x with probability at most 1 / x (Ville's inequality). The weights
sum to 1. So the chance that any wholly unmarked stretch has p <= alpha is at most alpha, however
it was searched for.
"""

import math
from dataclasses import dataclass

import numpy as np

from spotmark._base.arrays import Floats, Floats32, Indices, Mask, runs_of
from spotmark._base.kernels import kernel
from spotmark.stats.edit_model.hypotheses import hypotheses
from spotmark.stats.edit_model.running import log_peak
from spotmark.stats.pivots import Pivots

_DOUBT, _SLACK = (0.35, 0.85), 4  # An edge may lie between these chances, give or take some tokens.
_FAIRLY_SURE = 0.6
_LINE_ODDS = 20  # Against mid-sentence, a line's edge has higher odds and a sentence's lower.
_MOST_TRIMMED = 16  # Where a mark is weak, half of a passage can be in doubt.
_CAUTION = 0.4  # An inner edge wins if it is this likely: taking in a person's words is worse.
_EDITS_BRIDGED = 3  # Each edit erases its own mark and one context's worth after it.
_LONGEST_BORROWED_RUN = 16
_WEIGHT_OF_THE_OPENING = 0.25  # Many texts are a model's from their first token.


@dataclass(frozen=True, slots=True, kw_only=True)
class Stretch:
    """Half-open token positions, and the natural log of a p-value corrected for the search."""

    start: int
    end: int
    log_p: float


def passages_in(
    pivots: Pivots, inside: Floats, odds: Floats32, log_level: float, taken: Mask | None = None
) -> list[Stretch]:
    """The passages whose log p-value is at most `log_level`, in order.

    `inside` is each token's chance of lying in one. `odds` has a row a token: how readily a
    passage starts there, and stops just before it. The odds must not depend on the key. No
    passage includes a token that is `taken`.
    """
    model = hypotheses("passage", pivots.reference, pivots.context_width)
    total_odds, stretches = odds[:, 0].sum(dtype=np.float64), []
    if pivots.origins is not None:
        inside = _settle_repeats(inside, pivots.scored, pivots.origins)
    runs = _likely_runs(inside, odds, _EDITS_BRIDGED * max(pivots.context_width + 1, 5))
    if taken is not None:
        runs = [(a + c, a + d) for a, b in runs for c, d in runs_of(~taken[a:b]).tolist()]
    for start, end in runs:
        weight = (1 - _WEIGHT_OF_THE_OPENING) * float(odds[start, 0]) / total_odds
        weight += _WEIGHT_OF_THE_OPENING * (start == 0)
        markable = pivots.ratios[start + pivots.context_width : end]
        log_p = -math.log(weight) - log_peak(model, markable)
        if log_p <= log_level:
            stretches.append(Stretch(start=start, end=end, log_p=log_p))
    return stretches


@kernel
def _settle_repeats(inside: Floats, scored: Mask, origins: Indices) -> Floats:
    """A long repeat has no evidence of its own. It continues a passage if it copies from one.

    So a model's loop belongs to its passage, and a human paragraph quoted again does not.
    """
    inside, start, votes = inside.copy(), 0, 0.0
    for end in range(len(inside) + 1):
        if end < len(inside) and not scored[end]:
            votes += inside[origins[end]] - 0.5 if origins[end] < start else 0
            continue
        if end - start > _LONGEST_BORROWED_RUN and votes:
            inside[start:end] = inside[start - 1] > 0.5 and votes > 0
        start, votes = end + 1, 0.0
    return inside


@kernel
def _likely_runs(inside: Floats, odds: Floats32, longest_gap: int) -> list[tuple[int, int]]:
    """Runs that are more likely inside than not, with settled edges, joined over short gaps."""
    runs, first = [(0, 0)][:0], -1
    lines = [_LINE_ODDS * odds[:, column].min() if len(odds) else 0.0 for column in range(2)]
    for t in range(len(inside) + 1):
        if t < len(inside) and inside[t] > 0.5:
            first = t if first < 0 else first
        elif first >= 0:
            start = _settle_edge(inside, odds[:, 0], lines[0], first, t - 1, 1)
            end = _settle_edge(inside, odds[:, 1], lines[1], t - 1, first, -1) + 1
            if start < end:
                if runs and start - runs[-1][1] <= longest_gap:
                    start = runs.pop()[0]
                runs.append((start, end))
            first = -1
    return runs


@kernel
def _settle_edge(
    inside: Floats, odds: Floats32, line_odds: float, edge: int, other_edge: int, inward: int
) -> int:
    """A run's outermost token. If in doubt, the likeliest edge of a line or a sentence.

    Tokens that are not fairly sure are taken in only to complete a line.
    """
    n, outer, inner = len(inside), edge, edge
    while 0 <= outer - inward < n and _DOUBT[0] < inside[outer - inward] <= 0.5:
        outer -= inward
    best, steepest = edge, 0.0
    while inner != other_edge and inside[inner] < _DOUBT[1] and abs(inner - edge) < _MOST_TRIMMED:
        best += inward * (best == inner and inside[inner] < _FAIRLY_SURE)
        inner += inward
    sure = best
    for t in range(outer - inward * _SLACK, inner + inward * (_SLACK + 1), inward):
        gap = t if inward > 0 else t + 1  # A passage stops just before the token after it.
        needed = 1.0 if (t - sure) * inward >= -_SLACK else line_odds
        if 0 <= t < n and (gap == n or odds[gap] > needed):
            step = inside[t] - (inside[t - inward] if 0 <= t - inward < n else 0)
            if step >= _CAUTION * steepest:
                best, steepest = t, max(step, steepest)
    return best
