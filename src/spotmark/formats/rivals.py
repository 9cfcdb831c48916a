"""What the key gives the tokens that a model might have written in each token's place."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from spotmark._base.arrays import Floats, TokenIds
from spotmark.formats.base import Format
from spotmark.stats.laws.continuous import GumbelLaw
from spotmark.stats.laws.pair import PairLaw
from spotmark.stats.laws.rivals import RivalLaw, with_rivals
from spotmark.stats.pivots import Pivots

_WIDEST_CONTEXT = 64  # The work grows with its square.
_TOKENS_AT_ONCE = 500_000


def add_rivals(
    keyed: Format, pivots: Pivots, known: TokenIds, candidates: TokenIds, shares: Floats
) -> None:
    """Give a Gumbel-max format's pivots their rivals. Others are left as they are.

    `known` is the text after any tokens that its contexts run into. `candidates` has a row a token:
    itself, and then its distinct rivals, whose `shares` owe nothing to the key.
    """
    width, law = keyed.context_width, keyed.law
    if not isinstance(law, GumbelLaw | PairLaw) or width > _WIDEST_CONTEXT:
        return
    before = len(known) - len(candidates)
    pivots.scored[: max(width - before, 0)] = False  # A shortened context fits no window.
    at, inputs = np.flatnonzero(pivots.scored), list[list[Any]]()
    values = np.stack([pivots.values, np.ones_like(pivots.values)], axis=-1)
    step = _TOKENS_AT_ONCE // (candidates.shape[1] * (width + 1))
    for some in (at[start : start + step] for start in range(0, len(at), step)):
        # Each candidate after its context, end to end, so that any format can draw them.
        windows = np.empty((*candidates[some].shape, width + 1), dtype=np.uint32)
        windows[:, :, :-1] = sliding_window_view(known, width)[some + before - width, None]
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
    pivots.values = values
    pivots.law = PairLaw(law.second, RivalLaw()) if isinstance(law, PairLaw) else RivalLaw()
