"""`inverse`: our own inverse-transform format, under a cryptographic keyed function."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from spotmark.arrays import Floats32, Indices, TokenIds, kernel
from spotmark.formats import siphash
from spotmark.formats.base import require_token
from spotmark.formats.contexts import first_contexts
from spotmark.formats.own import OwnFormat
from spotmark.stats.laws import InverseLaw
from spotmark.stats.pivots import Pivots

_LARGEST_VOCABULARY = 2**24


class InverseFormat(OwnFormat):
    """Lines the tokens up in a keyed order, and emits the one at a keyed point of their mass."""

    name = "inverse"
    version = "spotmark-inverse-v1"
    needs_vocab_size = True

    def __init__(self, config: Mapping[str, Any], folder: Path) -> None:
        super().__init__(config, folder)
        self._size = self._read(config).integer("vocab_size", 2, _LARGEST_VOCABULARY)
        self._law = InverseLaw(self._size)

    def pivots(self, tokens: TokenIds, prompt: TokenIds | None = None) -> Pivots:
        width = self.context_width
        fresh, origins = first_contexts(tokens, width)
        return Pivots(
            values=siphash.text_distances(*self._key.reveal(), tokens, width, self._size),
            scored=fresh & (tokens < self._size),
            context_width=width,
            law=self._law,
            origins=origins,
        )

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
