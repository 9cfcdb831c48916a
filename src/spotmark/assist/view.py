"""What a model expected at each token of a text."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from spotmark._base.arrays import Floats, Indices, TokenIds

CANDIDATES = 20  # The most that vLLM gives, unless it is told otherwise.
# Probabilities are read at this temperature. The reference mixes over the true one.
_TEMPERATURE = 0.8
_LEAST_LOG = -30.0
_LONGEST_SKIP = 16  # Characters that a token's spelling may fail to account for.


@dataclass(frozen=True, eq=False)
class View:
    """A row a token. Column 0 is the token itself, and the others are the model's likeliest.

    `log_probabilities` are as the model gave them, and -inf where a column is spare.
    """

    ids: TokenIds
    log_probabilities: Floats
    spellings: list[str]

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(
            np.concatenate([np.empty((0, CANDIDATES + 1), np.uint32), *(p.ids for p in parts)]),
            np.concatenate([np.empty((0, CANDIDATES + 1)), *(p.log_probabilities for p in parts)]),
            [spelling for part in parts for spelling in part.spellings],
        )

    @cached_property
    def weights(self) -> Floats:
        """Tempered, with each token counted once, and a last column for all that was not listed."""
        logs = np.nan_to_num(self.log_probabilities, nan=_LEAST_LOG).clip(_LEAST_LOG, 0)
        listed = np.exp(logs)
        order = self.ids.argsort(axis=1, kind="stable")
        rows, again = np.nonzero(np.diff(np.take_along_axis(self.ids, order, axis=1)) == 0)
        listed[rows, order[rows, again + 1]] = 0
        # The rest are taken to be a quarter as likely as the last that was listed.
        each = np.exp(np.where(logs > _LEAST_LOG, logs, 0)[:, 1:].min(axis=1, initial=0)) / 4
        rest = np.maximum(1 - listed.sum(axis=1), 0) * each ** (1 / _TEMPERATURE - 1)
        weights = np.column_stack([listed ** (1 / _TEMPERATURE), rest])
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    @property
    def surprisals(self) -> Floats:
        return np.asarray(-np.log(self.weights[:, 0]))

    @property
    def misfits(self) -> Floats:
        """How much less likely each token was than the model's tokens are. Its own average 0."""
        weights = self.weights
        return np.asarray((weights**2).sum(axis=1) - weights[:, 0])

    def shared_out(self, values: Floats, text: str, ends: Indices) -> Floats:
        """From one value a token of ours to one a token of another tokenizer, which has `ends`.

        Ours spread theirs evenly over their characters. Tokens that share one share its value.
        """
        places, at, unspelled = np.zeros(len(values) + 1, dtype=np.int64), 0, 0
        for token, spelling in enumerate(self.spellings, 1):
            # A part of a character has no spelling, so the next piece may be further on.
            piece = spelling.replace("\ufffd", "").strip(" ") or spelling
            found = text.find(piece, at, at + len(piece) + unspelled + _LONGEST_SKIP)
            at, unspelled = (found + len(piece), 0) if found >= 0 else (at, unspelled + 1)
            places[token] = at
        places[-1] = len(text)
        closing = np.diff(places, prepend=-1) > 0
        totals = np.append(0, values.cumsum())
        cuts, groups, sizes = np.unique(ends, return_inverse=True, return_counts=True)
        at_cuts = np.interp(cuts, places[closing], totals[closing])
        return np.asarray((np.diff(at_cuts, prepend=0) / sizes)[groups])
