"""What the key gives the tokens that a model might have written in each token's place."""

from dataclasses import replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from spotmark._base.arrays import Floats, TokenIds
from spotmark.formats.base import Format
from spotmark.stats.laws.continuous import GumbelLaw
from spotmark.stats.laws.pair import PairLaw
from spotmark.stats.laws.replay import ReplayLaw
from spotmark.stats.laws.rivals import RivalLaw, with_rivals
from spotmark.stats.pivots import Pivots

_WIDEST_CONTEXT = 64  # The work grows with its square.
_TOKENS_AT_ONCE, _REPLAYS_AT_ONCE = 500_000, 500


@runtime_checkable
class Replayable(Protocol):
    def replay(self, contexts: TokenIds, candidates: TokenIds, weights: Floats) -> Floats:
        """Each row's level, as `ReplayLaw` defines it."""


def add_rivals(
    keyed: Format,
    pivots: Pivots,
    known: TokenIds,
    candidates: TokenIds,
    weights: Floats,
    *,
    by_writer: bool,
) -> Pivots:
    """Return a copy of the pivots with their rivals, in formats that have any.

    `known` is the text after any tokens that its contexts run into. `candidates` has a row a token:
    itself, and then its rivals. Their `weights` owe nothing to the key, are 0 for a repeat, and end
    with one for all other tokens. A replay takes the pivot's place, so it needs the writer's view.
    """
    width, law = keyed.context_width, keyed.law
    races = isinstance(law, GumbelLaw | PairLaw)
    if width > _WIDEST_CONTEXT or not (races or (by_writer and isinstance(keyed, Replayable))):
        return pivots
    before = len(known) - len(candidates)
    pivots = replace(pivots, scored=pivots.scored.copy())
    pivots.scored[: max(width - before, 0)] = False  # A shortened context fits no window.
    contexts = sliding_window_view(np.pad(known, (width, 0)), width)[before:-1]
    if isinstance(keyed, Replayable):
        return _add_replays(keyed, pivots, contexts, candidates, weights)
    return _add_races(keyed, pivots, contexts, candidates, weights[:, 1:-1])


def _add_replays(
    keyed: Replayable, pivots: Pivots, contexts: TokenIds, candidates: TokenIds, weights: Floats
) -> Pivots:
    levels, at = np.ones(len(contexts)), np.flatnonzero(pivots.scored)
    for some in (
        at[start : start + _REPLAYS_AT_ONCE] for start in range(0, len(at), _REPLAYS_AT_ONCE)
    ):
        levels[some] = keyed.replay(contexts[some], candidates[some], weights[some])
    values = np.column_stack([1 - levels, pivots.values])
    return replace(pivots, values=values, law=ReplayLaw(pivots.law))


def _add_races(
    keyed: Format, pivots: Pivots, contexts: TokenIds, candidates: TokenIds, shares: Floats
) -> Pivots:
    width, law = keyed.context_width, keyed.law
    at, inputs = np.flatnonzero(pivots.scored), list[list[Any]]()
    values = np.stack([pivots.values, np.ones_like(pivots.values)], axis=-1)
    step = _TOKENS_AT_ONCE // (candidates.shape[1] * (width + 1))
    for some in (at[start : start + step] for start in range(0, len(at), step)):
        # Each candidate after its context, end to end, so that any format can draw them.
        windows = np.empty((*candidates[some].shape, width + 1), dtype=np.uint32)
        windows[:, :, :-1] = contexts[some, None]
        windows[:, :, -1] = candidates[some]
        drawn, seen, usable = keyed.draw(windows.ravel())
        last = np.arange(width, windows.size, width + 1).reshape(len(some), -1)
        weights = shares[some] if usable is None else shares[some] * usable[last[:, 1:]]
        totals = weights.sum(axis=1, keepdims=True)
        pivots.scored[some] = totals[:, 0] > 0
        values[some] = with_rivals(
            pivots.values[some], drawn[last[:, 1:]], weights / totals.clip(min=1e-300)
        )
        inputs.append([each[last] for each in seen])
    for kind in map(np.concatenate, zip(*inputs, strict=True)):
        # Where contexts can share a seed, one position's rival may be another's token.
        _, first, places = np.unique(kind, return_index=True, return_inverse=True)
        owners = (first // kind.shape[1])[places].reshape(kind.shape)
        pivots.scored[at] &= owners.min(axis=1) == np.arange(len(at))
    rival_law = PairLaw(law.second_share, RivalLaw()) if isinstance(law, PairLaw) else RivalLaw()
    return replace(pivots, values=values, law=rival_law)
