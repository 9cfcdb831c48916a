"""This module has spotmark's own formats, `gumbel` and `inverse`, which are keyed by SipHash."""

import hmac
import math
import re
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from spotmark._base.arrays import Floats, Floats32, Indices, TokenIds
from spotmark._base.kernels import kernel
from spotmark._base.secrets import PUBLISHED_KEYS, Secret
from spotmark.errors import ConfigError
from spotmark.formats.base import (
    MAX_CONTEXT_WIDTH,
    Draws,
    Format,
    choose_by_uniforms,
    require_token,
)
from spotmark.formats.fields import Fields
from spotmark.formats.prf import siphash
from spotmark.stats.laws.continuous import InverseLaw

_LARGEST_VOCABULARY = 2**24


class _NativeFormat(Format):
    """This base class reads a hex key, and derives a separate SipHash key for each format."""

    _known_fields: tuple[str, ...] = "key", "context_width", "prf"

    def __init__(self, config: Mapping[str, Any], folder: Path) -> None:
        fields = Fields(config, self.name, self._known_fields)
        fields.choice("prf", self.version)
        self.context_width = fields.integer("context_width", 1, MAX_CONTEXT_WIDTH, default=4)
        digits = config.get("key")
        if not (isinstance(digits, str) and re.fullmatch(r"([0-9a-fA-F]{2}){16,64}", digits)):
            raise ConfigError(
                "The config's 'key' must be a string of 32 to 128 hex digits, an even number of "
                "them. There is no default key: `spotmark init` makes one."
            )
        self.key_is_published = int(digits, 16) in PUBLISHED_KEYS
        digest = hmac.digest(bytes.fromhex(digits), self.version.encode("ascii"), "sha256")
        low, high = np.frombuffer(digest[:16], dtype="<u8")
        self._key = Secret((low, high))

    @classmethod
    def fresh_config(cls, context_width: int, vocab_size: int | None) -> dict[str, Any]:
        """Make a config with a new random key of 256 bits."""
        config = {"key": secrets.token_hex(32), "context_width": context_width, "prf": cls.version}
        return config | ({"vocab_size": vocab_size} if cls.needs_vocab_size else {})


class GumbelFormat(_NativeFormat):
    """The `gumbel` format is Gumbel-max sampling under a cryptographic keyed function."""

    name = "gumbel"
    version = "spotmark-gumbel-v1"

    def draw(self, tokens: TokenIds) -> Draws:
        """Return each token's keyed uniform."""
        return Draws(siphash.text_uniforms(*self._key.reveal(), tokens, self.context_width))

    def choose(self, context: TokenIds, logits: Floats32, chance: float = 0.5) -> int:
        """Pick the next token by Gumbel-max sampling."""
        uniforms = siphash.vocabulary_uniforms(*self._key.reveal(), context, len(logits))
        return choose_by_uniforms(logits, uniforms)


class InverseFormat(_NativeFormat):
    """The `inverse` format is inverse-transform sampling under a cryptographic keyed function.

    The key and the context give an order of the vocabulary, and a uniform. With the tokens'
    probabilities laid end to end in that order, the token on which the uniform falls is emitted.
    """

    name = "inverse"
    version = "spotmark-inverse-v1"
    needs_vocab_size = True
    _known_fields = "key", "context_width", "prf", "vocab_size"

    def __init__(self, config: Mapping[str, Any], folder: Path) -> None:
        super().__init__(config, folder)
        fields = Fields(config, self.name, self._known_fields)
        self._size = fields.integer("vocab_size", 2, _LARGEST_VOCABULARY)
        self.law = InverseLaw(self._size)

    def draw(self, tokens: TokenIds) -> Draws:
        """Return the distance from each token's rank, scaled to 0 to 1, to the keyed uniform."""
        values = siphash.text_distances(*self._key.reveal(), tokens, self.context_width, self._size)
        return Draws(values, usable=tokens < self._size)

    def replay(self, contexts: TokenIds, candidates: TokenIds, weights: Floats) -> Floats:
        """Return each row's chance that a random uniform fits its token as well as the keyed one.

        The fit is the distance from the middle of the token's stretch of cumulative probability.
        See `Replayable` for the arguments.
        """
        points, ranks = siphash.candidate_ranks(
            *self._key.reveal(), contexts, candidates, self._size
        )
        mass_before = (weights[:, :-1] * (ranks < ranks[:, :1])).sum(axis=1)
        middles = mass_before + weights[:, -1] * ranks[:, 0] / self._size + weights[:, 0] / 2
        distances = np.abs(points - middles)
        return np.asarray(np.minimum(middles + distances, 1) - np.maximum(middles - distances, 0))

    def choose(self, context: TokenIds, logits: Floats32, chance: float = 0.5) -> int:
        """Pick the next token by inverse-transform sampling."""
        uniform, ranks = siphash.vocabulary_ranks(*self._key.reveal(), context, self._size)
        return require_token(inverse_transform(logits, ranks, uniform))


@kernel
def inverse_transform(logits: Floats32, ranks: Indices, uniform: float) -> int:
    """Return the first token, by rank, at which the cumulative probability reaches `uniform`.

    Tokens that have no rank come last, in the order of their ids. The result is -1 if no token is
    possible.
    """
    largest = -np.inf
    for logit in logits:
        largest = logit if logit > largest else largest
    size = max(len(logits), len(ranks))
    tokens, masses = np.full(size, -1), np.zeros(size)  # Both are indexed by rank.
    total = 0.0
    for token, logit in enumerate(logits):
        if logit > -np.inf:
            rank = ranks[token] if token < len(ranks) else token
            tokens[rank] = token
            masses[rank] = math.exp(np.float64(logit) - largest) if logit < largest else 1.0
            total += masses[rank]
    winner = -1
    remaining = uniform * total
    for rank in range(size):
        if masses[rank] > 0:
            winner = tokens[rank]
            remaining -= masses[rank]
            if remaining <= 0:
                break
    return winner
