"""`hf-greenlist`: transformers' green-list watermark, from its `watermarking_config`."""

import math
import secrets
from collections.abc import Mapping
from functools import cached_property, lru_cache, partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from spotmark._base.arrays import Floats, Indices, TokenIds
from spotmark._base.secrets import PUBLISHED_KEYS, Secret
from spotmark.errors import ConfigError
from spotmark.formats.base import MAX_CONTEXT_WIDTH, Draws, Format, horizon_for
from spotmark.formats.fields import Fields, watermarking_config
from spotmark.formats.prf import mersenne
from spotmark.formats.prf.ties import salt_from, tie_breakers
from spotmark.stats.laws.count import CountLaw

_FIELDS = "greenlist_ratio", "bias", "hashing_key", "seeding_scheme", "context_width", "vocab_size"
_TABLE_SIZE, _LARGEST_VOCABULARY = 1_000_003, 2**20
_LISTS_KEPT = 4096  # Of one bit a token: 26 MB for GPT-2's vocabulary.


class HfGreenListFormat(Format):
    """The pivot is whether the token is on the list that its seed draws."""

    name = "hf-greenlist"
    version = "greenlist-mt19937-v1"
    needs_vocab_size = True
    reads_prompt = True
    horizon = horizon_for(2)  # A seed comes from one token of the context.
    caveat = (
        "transformers draws green lists on the model's device. Only text generated on a CPU can "
        "be read: in text from a GPU this profile will find nothing."
    )

    def __init__(self, config: Mapping[str, Any], folder: Path) -> None:
        config = watermarking_config(config)
        if "ngram_len" in config:
            raise ConfigError("A config with 'ngram_len' is for SynthID. Its format is hf-synthid.")
        fields = Fields(config, self.name, _FIELDS)
        key = fields.integer("hashing_key", -(2**63), 2**64 - 1, default=15485863)
        self._key, self._salt = Secret(key), salt_from(key)
        self.key_is_published = key in PUBLISHED_KEYS
        self._selfhash = fields.choice("seeding_scheme", "lefthash", "selfhash") == "selfhash"
        self._span = fields.integer("context_width", 1, MAX_CONTEXT_WIDTH, default=1)
        self.context_width = max(1, self._span - 1) if self._selfhash else 1
        if config.get("vocab_size") is None:
            raise fields.invalid("vocab_size", "added: it is the one in the model's config.json")
        self._size = fields.integer("vocab_size", 2, _LARGEST_VOCABULARY)
        self._greens = int(self._size * fields.share("greenlist_ratio", default=0.25))
        if not 0 < self._greens < self._size:
            raise fields.invalid("greenlist_ratio", "such that some tokens are green and some not")
        # The bias only shapes the prior, so an odd one is brought into a useful range.
        self.law = _law(self._greens / self._size, min(max(fields.number("bias", 2), 0.5), 10))

    @classmethod
    def fresh_config(cls, context_width: int, vocab_size: int | None) -> dict[str, Any]:
        scheme = "selfhash" if context_width > 1 else "lefthash"
        key = secrets.randbits(63) | 1
        return {"hashing_key": key, "seeding_scheme": scheme, "context_width": context_width}

    def draw(self, tokens: TokenIds) -> Draws:
        # Different contexts can share a seed, so it is the pair (seed, token) that counts once.
        pairs, green = self.seeds(tokens) << 32 | tokens, np.zeros(len(tokens), dtype=np.int64)
        drawn = tokens < self._size
        # In order of seed, so that each list is drawn at most once however few are kept.
        distinct, places = np.unique(pairs[drawn], return_inverse=True)
        green[drawn] = np.array(list(map(self._is_green, distinct.tolist())), np.int64)[places]
        # Token 0 gives the seed 0 under every key, so what follows it is no evidence.
        usable = drawn if self._selfhash else drawn & (np.roll(tokens, 1) != 0)
        return Draws(tie_breakers(green, pairs, self._salt.reveal()), (pairs,), usable)

    def seeds(self, tokens: TokenIds) -> Indices:
        """The 32 bits of each position's seed that the generator uses. With no context, 0."""
        seeds, key = np.zeros(len(tokens), dtype=np.int64), self._key.reveal()
        if not self._selfhash:
            distinct, places = np.unique(tokens[:-1], return_inverse=True)
            exact = [key * token % (2**64 - 1) % 2**32 for token in distinct.tolist()]
            seeds[1:] = np.array(exact, dtype=np.int64)[places]
        elif len(tokens) >= self._span:
            entries = self._table.reveal()[tokens % _TABLE_SIZE].astype(np.uint64)
            columns = sliding_window_view(entries, self._span).T
            factors = columns[-1] * np.uint64(key % 2**64)
            least = reduce(np.minimum, ((factors * each).view(np.int64) for each in columns))
            seeds[self._span - 1 :] = (least - (least < 0)) & 0xFFFFFFFF
        return seeds

    def _is_green(self, pair: int) -> int:
        seed, token = divmod(pair % 2**64, 2**32)
        return green_list(seed, self._size, self._greens)[token >> 3] >> (token & 7) & 1

    @cached_property
    def _table(self) -> Secret[TokenIds]:
        order = mersenne.permutation(self._key.reveal() % 2**32, _TABLE_SIZE)
        return Secret((order + 1).astype(np.uint32))


@lru_cache(maxsize=_LISTS_KEPT)
def green_list(seed: int, size: int, count: int) -> bytes:
    return mersenne.first_of_permutation(seed, size, count).tobytes()


@lru_cache(maxsize=64)
def _law(share: float, bias: float) -> CountLaw:
    return CountLaw(np.array([1 - share, share]), partial(_tilt, share, bias), exact=True)


def _tilt(share: float, bias: float, probabilities: Floats) -> Floats:
    """The log of how much likelier a token is to be drawn when green, among many small rivals."""
    rivals = (1 - probabilities) * (1 + share * math.expm1(bias))
    return np.asarray(
        bias + np.log((probabilities + rivals) / (probabilities * math.exp(bias) + rivals))
    )
