"""SPOT's phase transitions.

The simulation is that of Blanchet et al., "Optimal Watermark Localization in Mixed-Source Large
Language Model Texts", arXiv 2608.14906.

A share 0.5 * n**-p of the marks survives. The dominant token has probability 1 - delta, where delta
is n**-q times a factor that switches slowly. One core token has half of delta, and floor(n**alpha)
light tokens share the other half. SPOT is given the true share, and its target is C / ln n.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from spotmark._base.arrays import Floats, Indices
from spotmark._base.kernels import kernel
from spotmark.lab.study import Row, Table, Tracker, silently
from spotmark.stats.laws.continuous import GumbelLaw
from spotmark.stats.localization.spot import Spot
from spotmark.stats.theory import phase_region

ALPHAS = 0.0, 0.25, 0.5, 0.75
FIXED_Q = 0.4  # While p varies.
FIXED_P = 0.6  # While q varies.
_SPOT = Spot(u_min=0.005, u_max=0.98, points=100)
_FACTORS = 1.0, 0.8
_STAY = 0.95  # The chance that the factor is the same at the next position.
_MIXING = 0.6  # Survival turns on with chance 0.6 * share, and off with 0.6 * (1 - share).
# The paper's values of C for its slices, and for its heat maps.
_NARROW_C = np.arange(1, 41) / 20
_WIDE_C = np.geomspace(0.01, 10, 60)


@dataclass(frozen=True)
class Setting:
    """One point of the simulation: a text's length, and the three exponents defined above."""

    n: int
    alpha: float
    p: float
    q: float

    @property
    def light_tokens(self) -> int:
        """The number of light tokens."""
        return math.floor(math.pow(self.n, self.alpha) + 1e-9)


def phase_slices(
    lengths: Sequence[int], trials: int, *, seed: int = 0, progress: Tracker = silently
) -> Table:
    """Return SPOT's error as p varies at q = 0.4, and as q varies at p = 0.6."""
    grid = (np.arange(1, 20) / 20).tolist()
    rng = np.random.default_rng(seed)
    table = []
    for n, p in progress(list(product(lengths, grid)), "Simulating"):
        marks = count_marks(n, surviving_share(n, p), trials, rng)
        points = [("p", FIXED_Q)]
        if p == FIXED_P:
            points += [("q", q) for q in grid]
        for alpha, (varies, q) in product(ALPHAS, points):
            table.append({"varies": varies} | _error_row(Setting(n, alpha, p, q), marks, rng))
    return table


def phase_maps(n: int, points: int, trials: int, *, seed: int, progress: Tracker) -> Table:
    """Return SPOT's error on a grid of (p, q). Below the first q, no token could be dominant."""
    rng = np.random.default_rng(seed)
    table = []
    for p in progress(np.linspace(0.01, 1, points).tolist(), "Simulating"):
        marks = count_marks(n, surviving_share(n, p), trials, rng)
        for alpha in ALPHAS:
            vocabulary = Setting(n, alpha, p, 0).light_tokens + 2
            for q in np.linspace(math.log(vocabulary / (vocabulary - 1), n), 1, points).tolist():
                table.append(_error_row(Setting(n, alpha, p, q), marks, rng))
    return table


def surviving_share(n: int, p: float) -> float:
    """Return the share of a text's n positions that are marked."""
    return float(0.5 * n**-p)


def _error_row(setting: Setting, marks: Indices, rng: np.random.Generator) -> Row:
    """Return a setting's row of the table, with SPOT's error at the best C.

    The error is the marginal false discovery rate plus the chance of marking nothing.
    """
    constants = np.concatenate([_NARROW_C, _WIDE_C])
    true, false = counts_above_cutoffs(setting, marks, rng)
    targets = _SPOT.targets(setting.n, true + false, surviving_share(setting.n, setting.p))
    # By trial and C, the number of the first cut-off that passes.
    chosen = (targets[:, :, None] > constants / math.log(setting.n)).sum(axis=1)
    # One more cut-off, which nothing is above, stands for no cut-off passing.
    hits = np.take_along_axis(np.pad(true, [(0, 0), (0, 1)]), chosen, axis=1)
    wrong = np.take_along_axis(np.pad(false, [(0, 0), (0, 1)]), chosen, axis=1)
    mfdr = wrong.sum(axis=0) / np.maximum((hits + wrong).sum(axis=0), 1)
    errors = mfdr + (hits + wrong == 0).mean(axis=0)
    return vars(setting) | {
        "region": phase_region(setting.p, setting.q, setting.alpha),
        "error": float(errors.min()),
        "mfdr": float(mfdr[errors.argmin()]),
        "best_c": float(constants[errors.argmin()]),
        "error_with_c_up_to_2": float(errors[: len(_NARROW_C)].min()),
    }


def counts_above_cutoffs(
    setting: Setting, marks: Indices, rng: np.random.Generator
) -> tuple[Indices, Indices]:
    """Draw how many marked, and how many unmarked, positions of each trial pass each cut-off.

    `marks` is from `count_marks`. SPOT sees nothing else, so pivots need not be drawn one by one.
    """
    levels = np.exp(-_SPOT.cutoffs(setting.n))

    def draw(positions: Indices, passing: Floats) -> Indices:
        """Draw how many of each trial's positions pass each cut-off, given the chances of that."""
        masses = np.maximum(-np.diff(passing, prepend=1, append=0), 0)
        # Draw the counts between cut-offs, and add them up from the strictest down.
        return rng.multinomial(positions, masses)[:, :0:-1].cumsum(axis=1)[:, ::-1]

    true = np.zeros((len(marks), len(levels)), dtype=np.int64)
    for factor, positions in zip(_FACTORS, marks.T, strict=True):
        delta = factor * setting.n**-setting.q
        chances = np.array([1 - delta, delta / 2, delta / 2])
        probabilities = chances / [1, 1, setting.light_tokens]
        true += draw(positions, chances @ GumbelLaw().power(levels, probabilities[:, None]))
    return true, draw(setting.n - marks.sum(axis=1), levels)


@kernel
def count_marks(n: int, share: float, trials: int, rng: np.random.Generator) -> Indices:
    """Draw the number of surviving marks in each trial (a row) under each factor (a column).

    It steps from one mark straight to the next, so the time goes with their number and not with n.
    """
    counts = np.zeros((trials, 2), dtype=np.int64)
    for trial in range(trials):
        factor = int(rng.random() < 0.5)
        position = 0 if rng.random() < share else rng.geometric(_MIXING * share)
        while position < n:
            counts[trial, factor] += 1
            step = 1
            if rng.random() < _MIXING * (1 - share):
                step += rng.geometric(_MIXING * share)
            # The chance that the factor has switched an odd number of times in this step.
            if rng.random() < (1 - (2 * _STAY - 1) ** step) / 2:
                factor = 1 - factor
            position += step
    return counts
