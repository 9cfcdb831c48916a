"""Published methods that report whole windows of the scored positions: WinMax and WISER."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from spotmark._base.arrays import Floats, runs_of
from spotmark.errors import require_between, require_whole
from spotmark.stats.laws.tails import log_gamma_tails
from spotmark.stats.localization.base import Marks
from spotmark.stats.options import name_property
from spotmark.stats.pivots import Pivots

_Window = tuple[int, int]


class _Corner(NamedTuple):
    """A window, as a point of the convex hull of (length, sum of surprisals)."""

    length: int
    total: float
    window: _Window


@dataclass(frozen=True, kw_only=True)
class WinMax:
    """Mark the one window whose sum of surprisals has the smallest Gamma tail.

    That tail must be at most `alpha` over the number of windows, so unmarked text gets a mark with
    probability at most `alpha`. A `threshold` on the tail, as found by simulation, replaces that.
    """

    alpha: float = 0.001
    threshold: float | None = None

    def __post_init__(self) -> None:
        require_between("alpha", self.alpha, 0, 1)
        if self.threshold is not None:
            require_between("threshold", self.threshold, 0, 1)

    name = name_property("winmax")

    def localize(self, pivots: Pivots, *, fdr: float, fraction: float) -> Marks:
        """Mark the best window if its tail is small enough. `fdr` and `fraction` are not used."""
        surprisals = pivots.scored_surprisals()
        n = len(surprisals)
        log_tail, window = best_window(surprisals)
        threshold = self.threshold or self.alpha / max(n * (n + 1) / 2, 1)
        return _marks(pivots, surprisals, [window] if log_tail <= math.log(threshold) else [])


def best_window(surprisals: Floats) -> tuple[float, _Window]:
    """Find the smallest log tail, and its window, without trying every one.

    A far quantile of the Gamma law is concave in the length. So the best window is a corner of the
    convex hull of (length, sum), and each corner is the largest sum less some slope times length.
    """
    sums = np.append(0, surprisals.cumsum())

    def corner(slope: float) -> _Corner:
        """Find the window with the largest sum less `slope` times its length."""
        heights = sums - slope * np.arange(len(sums))
        end = int((heights - np.minimum.accumulate(heights)).argmax())
        start = int(heights[: end + 1].argmin())
        return _Corner(end - start, sums[end] - sums[start], (start, end))

    corners = [_Corner(0, 0.0, (0, 0)), corner(1)]  # A window whose mean is below 1 is no finding.
    sides = [corners.copy()]
    while sides:
        short, long = sides.pop()
        if long.length - short.length > 1:
            found = corner((long.total - short.total) / (long.length - short.length))
            if short.length < found.length < long.length:
                corners.append(found)
                sides += [short, found], [found, long]
    return min((log_gamma_tails(length, total)[1], at) for length, total, at in corners)


@dataclass(frozen=True, kw_only=True)
class Wiser:
    """A localizer that marks whole windows, by the method WISER.

    The source is Bonnerjee, Karmakar and Roy, "WISER: Segmenting watermarked region - an epidemic
    change-point perspective", arXiv 2509.21160v1.

    Find runs of at least `run` blocks whose sums of surprisals are each above the 1 - `alpha`
    quantile of the largest unmarked one. Then place each run's ends where the surprisals rise and
    fall by `rho` times their mean excess. A block has `block` positions, by default the square
    root of their number.
    """

    block: int | None = None
    run: int = 2
    alpha: float = 0.05
    rho: float = 0.5

    def __post_init__(self) -> None:
        if self.block is not None:
            require_whole("block", self.block, 1, 10**9)
        require_whole("run", self.run, 1, 10**9)
        require_between("alpha", self.alpha, 0, 1)
        require_between("rho", self.rho, 0, 1)

    name = name_property("wiser")

    def localize(self, pivots: Pivots, *, fdr: float, fraction: float) -> Marks:
        """Mark the windows that WISER finds. `fdr` and `fraction` are not used."""
        surprisals = pivots.scored_surprisals()
        return _marks(pivots, surprisals, self._windows(surprisals) if len(surprisals) else [])

    def _windows(self, surprisals: Floats) -> Iterable[_Window]:
        """Yield the range of each run of high blocks, after placing its ends."""
        n = len(surprisals)
        block = min(self.block or math.ceil(math.sqrt(n)), n)
        sums = np.add.reduceat(surprisals, np.arange(0, n, block))
        runs = runs_of(sums > _quantile_of_largest(block, len(sums), self.alpha))
        runs = np.minimum(runs[runs[:, 1] - runs[:, 0] >= self.run] * block, n)
        widened = np.clip(runs + np.array([-1, 1]) * int(block + 0.1 * n**0.6), 0, n)
        if not len(runs):
            return
        near_runs = np.unique(np.concatenate([np.arange(*window) for window in widened]))
        excess = surprisals[near_runs].mean() - 1
        heights = np.append(0, (surprisals - 1 - self.rho * excess).cumsum())
        for (start, end), (first, last) in zip(runs, widened, strict=True):
            middle = (start + end) // 2
            earliest_end = max(end - block, middle)
            rise = heights[first : min(start + block, middle) + 1].argmin()
            yield first + rise, earliest_end + heights[earliest_end : last + 1].argmax()


@lru_cache(maxsize=256)
def _quantile_of_largest(shape: int, count: int, alpha: float) -> float:
    """Find the 1 - `alpha` quantile of the largest of `count` Gamma(shape) sums, by bisection."""
    low, high = 0.0, 2.0 * shape + 200
    while high - low > 1e-12 * high:
        middle = (low + high) / 2
        below = count * log_gamma_tails(shape, middle)[0] < math.log1p(-alpha)
        low, high = (middle, high) if below else (low, middle)
    return high


def _marks(pivots: Pivots, surprisals: Floats, windows: Iterable[_Window]) -> Marks:
    """Mark these windows. The score is a window's mean surprisal, and 0 outside any."""
    score = np.zeros(len(surprisals))
    for start, end in windows:
        score[start:end] = surprisals[start:end].sum() / max(end - start, 1)
    return Marks(score=pivots.spread(score), marked=pivots.spread(score > 0))
