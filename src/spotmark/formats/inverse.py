"""`inverse`: our own inverse-transform format, under a cryptographic keyed function."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from spotmark._base.arrays import Floats, Floats32, Indices, TokenIds
from spotmark._base.kernels import kernel
from spotmark.formats.base import Draws, require_token
from spotmark.formats.prf import siphash
from spotmark.formats.schemes.own import OwnFormat
from spotmark.stats.laws.continuous import InverseLaw

_LARGEST_VOCABULARY = 2**24


class InverseFormat(OwnFormat):
    """Lines the tokens up in a keyed order, and emits the one at a keyed point of their mass."""

    name = "inverse"
    version = "spotmark-inverse-v1"
    needs_vocab_size = True

    def __init__(self, config: Mapping[str, Any], folder: Path) -> None:
        super().__init__(config, folder)
        self._size = self._read(config).integer("vocab_size", 2, _LARGEST_VOCABULARY)
        self.law = InverseLaw(self._size)

    def draw(self, tokens: TokenIds) -> Draws:
        values = siphash.text_distances(*self._key.reveal(), tokens, self.context_width, self._size)
        return Draws(values, usable=tokens < self._size)

    def replay(self, contexts: TokenIds, candidates: TokenIds, weights: Floats) -> Floats:
        """The chance of a point as near to the middle of the token's mass as the keyed one is."""
        points, ranks = siphash.candidate_ranks(
            *self._key.reveal(), contexts, candidates, self._size
        )
        listed = (weights[:, :-1] * (ranks < ranks[:, :1])).sum(axis=1)
        middles = listed + weights[:, -1] * ranks[:, 0] / self._size + weights[:, 0] / 2
        gaps = np.abs(points - middles)
        return np.asarray(np.minimum(middles + gaps, 1) - np.maximum(middles - gaps, 0))

    def choose(self, context: TokenIds, logits: Floats32, chance: float = 0.5) -> int:
        uniform, ranks = siphash.vocabulary_ranks(*self._key.reveal(), context, self._size)
        return require_token(inverse_transform(logits, ranks, uniform))


@kernel
def inverse_transform(logits: Floats32, ranks: Indices, uniform: float) -> int:
    """The first token, by rank, at which the cumulative probability reaches `uniform`.

    Tokens that have no rank come last, in the order of their ids. -1 if no token is possible.
    """
    largest = -np.inf
    for logit in logits:
        largest = logit if logit > largest else largest
    size = max(len(logits), len(ranks))
    tokens, masses, total = np.full(size, -1), np.zeros(size), 0.0
    for token, logit in enumerate(logits):
        if logit > -np.inf:
            rank = ranks[token] if token < len(ranks) else token
            tokens[rank] = token
            masses[rank] = math.exp(np.float64(logit) - largest) if logit < largest else 1.0
            total += masses[rank]
    winner, remaining = -1, uniform * total
    for rank in range(size):
        if masses[rank] > 0:
            winner = tokens[rank]
            remaining -= masses[rank]
            if remaining <= 0:
                break
    return winner
