"""This module has the `li` format, for checking the texts of Li et al.'s research code."""

import secrets
from collections.abc import Hashable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from spotmark._base.arrays import Floats32, Indices, TokenIds
from spotmark._base.secrets import PUBLISHED_KEYS, Secret
from spotmark.errors import ConfigError
from spotmark.formats.base import MAX_CONTEXT_WIDTH, Draws, Format, choose_by_uniforms
from spotmark.formats.fields import Fields
from spotmark.formats.prf import mersenne

_TABLE_SEED = 2971215073
_TABLE_SIZE = 1_000_003
_LARGEST_VOCABULARY = 2**20  # A pivot costs as many generator words as its token's id.


@cache
def _table() -> Indices:
    """Return the fixed permutation that the authors' code uses as a hash function."""
    return mersenne.permutation(_TABLE_SEED, _TABLE_SIZE) + 1


class LiFormat(Format):
    """The `li` format is Gumbel-max sampling with uniforms from PyTorch's CPU generator."""

    name = "li"
    version = "li-mt19937-v1"
    reads_prompt = True

    def __init__(self, config: Mapping[str, Any], folder: Path) -> None:
        fields = Fields(config, self.name, ("method", "seed", "c", "seed_way", "vocab_size"))
        method = fields.choice("method", "gumbel", "Gumbel", "transform", "Inverse")
        if method.lower() != "gumbel":
            raise ConfigError("In the li config, only the Gumbel-max 'method' can be read.")
        # The authors' two repositories spell the method differently and differ in this default.
        ways = ["skipgram_prf", "noncomm_prf"]
        way = fields.choice("seed_way", *(ways if method == "gumbel" else ways[::-1]))
        self._oldest_only = way == "skipgram_prf"
        largest = 2**64 - 1 if self._oldest_only else 2**63 - 1
        self._key = Secret(np.uint64(fields.integer("seed", 0, largest, default=15485863)))
        self.key_is_published = int(self._key.reveal()) in PUBLISHED_KEYS
        self.context_width = fields.integer("c", 1, MAX_CONTEXT_WIDTH, default=4)
        self._vocab_size = fields.integer("vocab_size", 2, _LARGEST_VOCABULARY, _LARGEST_VOCABULARY)
        if self.context_width > 16 and not self._oldest_only:
            self.caveat = "With so wide a context, noncomm_prf often forgets its key."

    @classmethod
    def fresh_config(cls, context_width: int, vocab_size: int | None) -> dict[str, Any]:
        """Make a config with a new random key, which the authors call the seed."""
        return {"seed": secrets.randbits(63) | 1, "c": context_width, "seed_way": "noncomm_prf"}

    def draw(self, tokens: TokenIds) -> Draws:
        """Return each token's uniform, from the generator that its context seeds."""
        width = self.context_width
        seeds = np.zeros(len(tokens), dtype=np.int64)
        seeds[width:] = self._seeds(tokens[:-1])
        drawn = (tokens < self._vocab_size) & (np.arange(len(tokens)) >= width)
        # Different contexts can share a seed, so it is the pair (seed, token) that counts once.
        pairs = seeds << 32 | tokens
        distinct, inverse = np.unique(pairs[drawn], return_inverse=True)
        halves = (distinct >> 32).astype(np.uint32), distinct.astype(np.uint32)
        values = np.zeros(len(tokens))
        values[drawn] = mersenne.uniforms_at(*halves)[inverse]
        # In skipgram_prf, an oldest token of 0 cancels the key. In noncomm_prf, each step shifts
        # in zeros, until after a wide context most keys give one of the same few seeds.
        bits = min(max(40 - 2 * width, 24), 32)
        zero_if_keyless = np.roll(tokens, width) if self._oldest_only else seeds % 2**bits
        return Draws(values, (pairs,), drawn & (zero_if_keyless != 0))

    def choose(self, context: TokenIds, logits: Floats32, chance: float = 0.5) -> int:
        """Pick the next token by Gumbel-max sampling."""
        return choose_by_uniforms(logits, mersenne.uniforms(self._seeds(context)[0], len(logits)))

    def keyed_input(self, context: TokenIds) -> Hashable:
        """Return the context's seed, which is all that the generator sees of it."""
        return int(self._seeds(context)[0])

    def _seeds(self, tokens: TokenIds) -> TokenIds:
        """Return the generator's seed after each whole context in `tokens`."""
        count = max(0, len(tokens) - self.context_width + 1)
        seeds = np.full(count, self._key.reveal())
        for offset in range(1 if self._oldest_only else self.context_width):
            products = (seeds * tokens[offset : offset + count]).view(np.int64)
            entries = _table()[products % _TABLE_SIZE].astype(np.uint64)
            seeds = entries if self._oldest_only else seeds * entries % 2**32
        return seeds.astype(np.uint32)
