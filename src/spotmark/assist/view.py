"""What a model expected at each token of a text."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from spotmark._base.arrays import Floats, Indices, TokenIds

CANDIDATES = 20  # The most that vLLM gives, unless it is told otherwise.
# Probabilities are read at this temperature. The calibration averages over the true one.
_TEMPERATURE = 0.8
_LEAST_LOG = -30.0
_LONGEST_SKIP = 16  # Characters that a token's spelling may fail to account for.


@dataclass(frozen=True, eq=False)
class View:
    """A model's predictions for a text, with one row for each token.

    Column 0 is the token that the text has, and the others are the model's likeliest candidates.
    `log_probabilities` are as the model gave them, and -inf in unused columns. `spellings` has each
    token's text.
    """

    ids: TokenIds
    log_probabilities: Floats
    spellings: list[str]

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """Concatenate the predictions for consecutive parts of a text."""
        return cls(
            np.concatenate([np.empty((0, CANDIDATES + 1), np.uint32), *(p.ids for p in parts)]),
            np.concatenate([np.empty((0, CANDIDATES + 1)), *(p.log_probabilities for p in parts)]),
            [spelling for part in parts for spelling in part.spellings],
        )

    @cached_property
    def weights(self) -> Floats:
        """The probabilities at temperature 0.8, with a last column for all unlisted tokens.

        Each row sums to 1. A token that is listed twice has its weight in its first column.
        """
        logs = np.nan_to_num(self.log_probabilities, nan=_LEAST_LOG).clip(_LEAST_LOG, 0)
        listed = np.exp(logs)
        # The actual token is usually among the candidates too, and must count once.
        order = self.ids.argsort(axis=1, kind="stable")
        rows, columns = np.nonzero(np.diff(np.take_along_axis(self.ids, order, axis=1)) == 0)
        listed[rows, order[rows, columns + 1]] = 0
        # The rest are taken to be a quarter as likely as the last that was listed.
        last = np.exp(np.where(logs > _LEAST_LOG, logs, 0)[:, 1:].min(axis=1, initial=0))
        rest = np.maximum(1 - listed.sum(axis=1), 0) * (last / 4) ** (1 / _TEMPERATURE - 1)
        weights = np.column_stack([listed ** (1 / _TEMPERATURE), rest])
        return np.asarray(weights / weights.sum(axis=1, keepdims=True))

    @property
    def surprisals(self) -> Floats:
        """Each token's surprisal in nats, -ln w_0, where w is its row of `weights`."""
        return np.asarray(-np.log(self.weights[:, 0]))

    @property
    def entropies(self) -> Floats:
        """The surprisal that the model expected at each token, -sum_j w_j ln w_j."""
        weights = self.weights
        return np.asarray(-(weights * np.log(np.where(weights > 0, weights, 1))).sum(axis=1))

    def shared_out(self, values: Floats, text: str, ends: Indices) -> Floats:
        """Convert one value for each of our tokens into one for each token of another tokenizer.

        `ends` says where the other's tokens end in `text`. Each of our values is spread evenly over
        its token's characters, and tokens that end at the same character share their sum equally.
        """
        places = np.zeros(len(values) + 1, dtype=np.int64)  # Where our tokens end in the text.
        at = unspelled = 0
        for token, spelling in enumerate(self.spellings, 1):
            # A part of a character has no spelling, so the next piece may be further on.
            piece = spelling.replace("\ufffd", "").strip(" ") or spelling
            found = text.find(piece, at, at + len(piece) + unspelled + _LONGEST_SKIP)
            if found >= 0:
                at = found + len(piece)
            unspelled = 0 if found >= 0 else unspelled + 1
            places[token] = at
        places[-1] = len(text)
        advances = np.diff(places, prepend=-1) > 0
        totals = np.append(0, values.cumsum())
        cuts, groups, sizes = np.unique(ends, return_inverse=True, return_counts=True)
        at_cuts = np.interp(cuts, places[advances], totals[advances])
        return np.asarray((np.diff(at_cuts, prepend=0) / sizes)[groups])
