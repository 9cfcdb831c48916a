"""Green lists that PyTorch draws: the first tokens of a permutation that the context seeds."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

import numpy as np

from spotmark._base.arrays import Floats, Mask, TokenIds
from spotmark._base.secrets import PUBLISHED_KEYS, Secret
from spotmark.formats.base import Draws, Format, horizon_for
from spotmark.formats.devices import UNSTATED, device_of
from spotmark.formats.fields import Fields
from spotmark.formats.prf.cuda import Words
from spotmark.formats.prf.ties import salt_from, tie_breakers
from spotmark.stats.laws.count import CountLaw

LARGEST_VOCABULARY = 2**20


class GreenListFormat(Format):
    """The pivot is whether the token is on the list that its seed draws."""

    needs_vocab_size = True
    draws_on_the_device = True
    reads_prompt = True
    horizon = horizon_for(2)  # A seed has about as many values as one token.

    def _read_lists(
        self,
        config: Mapping[str, Any],
        fields: Fields,
        key: int,
        share: tuple[str, float],
        bias: str,
    ) -> None:
        """`share` is a field's name with its default, and `bias` is a field's name."""
        self._key, self._salt = Secret(key), salt_from(key)
        self.key_is_published = key in PUBLISHED_KEYS
        self._device = device_of(config)
        self.caveat = UNSTATED if config.get("device") is None else None
        if config.get("vocab_size") is None:
            raise fields.invalid("vocab_size", "added: it is the one in the model's config.json")
        self._size = fields.integer("vocab_size", 2, LARGEST_VOCABULARY)
        self._greens = int(self._size * fields.share(*share))
        if not 0 < self._greens < self._size:
            raise fields.invalid(share[0], "such that some tokens are green and some not")
        # The bias only shapes the prior, so an odd one is brought into a useful range.
        self.law = _law(self._greens / self._size, min(max(fields.number(bias, 2), 0.5), 10))

    @abstractmethod
    def seeds(self, tokens: TokenIds) -> Words:
        """Each position's. With no context, any will do."""

    def keyless(self, tokens: TokenIds) -> Mask | bool:
        """Where every key gives the same seed."""
        return False

    def draw(self, tokens: TokenIds) -> Draws:
        seeds, drawn = self.seeds(tokens) & np.uint64(self._device.seed_mask), tokens < self._size
        green = np.zeros(len(tokens), dtype=np.int64)
        green[drawn] = self._device.among_first(
            seeds[drawn], tokens[drawn], self._size, self._greens
        )
        # Different contexts can share a seed, so it is the pair (seed, token) that counts once.
        high = (seeds >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)
        pairs = ((seeds << np.uint64(32) | tokens) + high).view(np.int64)
        usable = drawn & np.logical_not(self.keyless(tokens))
        return Draws(tie_breakers(green, pairs, self._salt.reveal()), (pairs,), usable)


@lru_cache(maxsize=64)
def _law(share: float, bias: float) -> CountLaw:
    return CountLaw(np.array([1 - share, share]), partial(_tilt, share, bias), exact=True)


def _tilt(share: float, bias: float, probabilities: Floats) -> Floats:
    """The log of how much likelier a token is to be drawn when green, among many small rivals."""
    rivals = (1 - probabilities) * (1 + share * math.expm1(bias))
    return np.asarray(
        bias + np.log((probabilities + rivals) / (probabilities * math.exp(bias) + rivals))
    )
