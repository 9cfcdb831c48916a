"""This module adds to each pivot what the key gives the token's *rivals*.

The rivals are the other tokens that an assist model finds likely in the same place. Under the mark,
the token that was written has beaten them, which is further evidence.
"""

from dataclasses import replace
from typing import Protocol, runtime_checkable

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
_TOKENS_PER_BATCH = 500_000
_REPLAYS_PER_BATCH = 500


@runtime_checkable
class Replayable(Protocol):
    """A replayable format can repeat its choice of token on an assist model's probabilities."""

    def replay(self, contexts: TokenIds, candidates: TokenIds, weights: Floats) -> Floats:
        """Return each row's chance that other keyed numbers would suit its token as well.

        That is the level that `ReplayLaw` defines. A row has one position's context, and its
        candidates and weights as `add_rivals` describes them.
        """


def add_rivals(
    fmt: Format,
    pivots: Pivots,
    known: TokenIds,
    candidates: TokenIds,
    weights: Floats,
    *,
    by_writer: bool,
) -> Pivots:
    """Return a copy of the pivots with their rivals' evidence, if the format can use it.

    Args:
        fmt: The format that gave the pivots.
        pivots: The pivots of the text.
        known: The text's token ids, after any earlier ones that its contexts run into.
        candidates: A row for each token: the token itself, and then its rivals.
        weights: The candidates' probabilities, with a last column for all other tokens. They
            must not depend on the key, and are 0 for a repeated candidate.
        by_writer: Whether the assist model wrote the text. A replay takes the pivot's place, so
            it is used only then.
    """
    width = fmt.context_width
    is_gumbel = isinstance(fmt.law, GumbelLaw | PairLaw)
    if width > _WIDEST_CONTEXT or not (is_gumbel or (by_writer and isinstance(fmt, Replayable))):
        return pivots
    before = len(known) - len(candidates)
    pivots = replace(pivots, scored=pivots.scored.copy())
    pivots.scored[: max(width - before, 0)] = False  # A shortened context fits no window.
    contexts = sliding_window_view(np.pad(known, (width, 0)), width)[before:-1]
    if isinstance(fmt, Replayable):
        return _add_replays(fmt, pivots, contexts, candidates, weights)
    return _add_gumbel_rivals(fmt, pivots, contexts, candidates, weights[:, 1:-1])


def _add_replays(
    fmt: Replayable, pivots: Pivots, contexts: TokenIds, candidates: TokenIds, weights: Floats
) -> Pivots:
    """Replay each scored position, and return pivots that hold the outcome too."""
    levels = np.ones(len(contexts))
    positions = np.flatnonzero(pivots.scored)
    for start in range(0, len(positions), _REPLAYS_PER_BATCH):
        batch = positions[start : start + _REPLAYS_PER_BATCH]
        levels[batch] = fmt.replay(contexts[batch], candidates[batch], weights[batch])
    values = np.column_stack([1 - levels, pivots.values])
    return replace(pivots, values=values, law=ReplayLaw(pivots.law))


def _add_gumbel_rivals(
    fmt: Format, pivots: Pivots, contexts: TokenIds, candidates: TokenIds, shares: Floats
) -> Pivots:
    """Return Gumbel-max pivots that also hold each position's best rival, as `RivalLaw` has it.

    `shares` are the rivals' probabilities. A position with no usable rival is left unscored.
    """
    width = fmt.context_width
    positions = np.flatnonzero(pivots.scored)
    values = np.stack([pivots.values, np.ones_like(pivots.values)], axis=-1)
    inputs_by_batch = []
    batch_size = _TOKENS_PER_BATCH // (candidates.shape[1] * (width + 1))
    for start in range(0, len(positions), batch_size):
        batch = positions[start : start + batch_size]
        # Each candidate after its context, end to end, so that any format can draw them.
        windows = np.empty((*candidates[batch].shape, width + 1), dtype=np.uint32)
        windows[:, :, :-1] = contexts[batch, None]
        windows[:, :, -1] = candidates[batch]
        draws = fmt.draw(windows.ravel())
        candidates_at = np.arange(width, windows.size, width + 1).reshape(len(batch), -1)
        rivals_at = candidates_at[:, 1:]
        weights = shares[batch] if draws.usable is None else shares[batch] * draws.usable[rivals_at]
        totals = weights.sum(axis=1, keepdims=True)
        pivots.scored[batch] = totals[:, 0] > 0
        weights = weights / totals.clip(min=1e-300)
        values[batch] = with_rivals(pivots.values[batch], draws.values[rivals_at], weights)
        inputs_by_batch.append([inputs[candidates_at] for inputs in draws.inputs])
    for inputs in map(np.concatenate, zip(*inputs_by_batch, strict=True)):
        # Where contexts can share a seed, one position's rival may be another's token. A position
        # stays scored only if no earlier one has used any of its candidates' inputs.
        _, first, inverse = np.unique(inputs, return_index=True, return_inverse=True)
        first_rows = (first // inputs.shape[1])[inverse].reshape(inputs.shape)
        pivots.scored[positions] &= first_rows.min(axis=1) == np.arange(len(positions))
    law = PairLaw(fmt.law.second_share, RivalLaw()) if isinstance(fmt.law, PairLaw) else RivalLaw()
    return replace(pivots, values=values, law=law)
