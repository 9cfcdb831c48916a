"""This module has the base class of green-list watermarks that PyTorch's generator draws.

The key and the context seed a permutation of the vocabulary. Its first tokens are the *green list*,
and the engine adds a bias to their logits.
"""

import math
from abc import abstractmethod
from functools import lru_cache, partial

import numpy as np

from spotmark._base.arrays import Floats, Mask, TokenIds
from spotmark._base.secrets import PUBLISHED_KEYS, Secret
from spotmark.formats.base import Draws, Format, horizon_for
from spotmark.formats.devices import device_of
from spotmark.formats.fields import Fields
from spotmark.formats.prf.cuda import Words
from spotmark.formats.prf.ties import salt_from, tie_breakers
from spotmark.stats.laws.count import CountLaw

LARGEST_VOCABULARY = 2**20


class GreenListFormat(Format):
    """In a green-list format, a token's pivot is whether it is on its position's green list."""

    needs_vocab_size = True
    draws_on_the_device = True
    reads_prompt = True
    horizon = horizon_for(2)  # A seed has about as many values as one token.

    def _configure(self, fields: Fields, key: int, share: tuple[str, float], bias: str) -> None:
        """Store the key, and read the settings that all green lists have.

        `share` has the name and the default of the field for the green share of the vocabulary.
        `bias` is the name of the field for the bias.
        """
        self._key = Secret(key)
        self._salt = salt_from(key)
        self.key_is_published = key in PUBLISHED_KEYS
        self._device = device_of(fields.config)
        self.assumes_cpu = fields.config.get("device") is None
        if fields.config.get("vocab_size") is None:
            raise fields.invalid("vocab_size", "added: it is the one in the model's config.json")
        self._size = fields.integer("vocab_size", 2, LARGEST_VOCABULARY)
        share_name, default_share = share
        self._list_size = int(self._size * fields.share(share_name, default_share))
        if not 0 < self._list_size < self._size:
            raise fields.invalid(share_name, "such that some tokens are green and some not")
        # The bias only shapes the prior, so an odd one is brought into a useful range.
        useful_bias = min(max(fields.number(bias, 2), 0.5), 10)
        self.law = _law(self._list_size / self._size, useful_bias)

    @abstractmethod
    def seeds(self, tokens: TokenIds) -> Words:
        """Return the seed of each position's green list. Any seed will do with no context."""

    def ignores_key(self, tokens: TokenIds) -> Mask:
        """Mark the positions at which every key gives the same seed."""
        return np.zeros(len(tokens), np.bool_)

    def draw(self, tokens: TokenIds) -> Draws:
        """Return a row for each token: 1 if it is green or else 0, and a uniform for ties."""
        seeds = self.seeds(tokens) & np.uint64(self._device.seed_mask)
        drawn = tokens < self._size
        green = np.zeros(len(tokens), dtype=np.int64)
        green[drawn] = self._device.among_first(
            seeds[drawn], tokens[drawn], self._size, self._list_size
        )
        # Different contexts can share a seed, so it is the pair (seed, token) that counts once.
        # A seed can have 64 bits, so its high half is scattered over the word that holds the pair.
        high = (seeds >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
        pairs = ((seeds << np.uint64(32) | tokens) + high).view(np.int64)
        usable = drawn & ~self.ignores_key(tokens)
        return Draws(tie_breakers(green, pairs, self._salt.reveal()), (pairs,), usable)


@lru_cache(maxsize=64)
def _law(share: float, bias: float) -> CountLaw:
    """Return the law of a green list that holds this share of the vocabulary, with this bias."""
    return CountLaw(np.array([1 - share, share]), partial(_tilt, share, bias), exact=True)


def _tilt(share: float, bias: float, probabilities: Floats) -> Floats:
    """Return the log of how much likelier a token of each probability is to be drawn if green.

    It assumes that the rest of the probability is spread over many tokens, `share` of them green.
    """
    rivals = (1 - probabilities) * (1 + share * math.expm1(bias))
    return np.asarray(
        bias + np.log((probabilities + rivals) / (probabilities * math.exp(bias) + rivals))
    )
