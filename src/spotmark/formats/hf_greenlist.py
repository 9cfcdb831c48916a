"""`hf-greenlist`: transformers' green-list watermark, from its `watermarking_config`."""

import secrets
from collections.abc import Mapping
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from spotmark._base.arrays import Mask, TokenIds
from spotmark._base.secrets import Secret
from spotmark.errors import ConfigError
from spotmark.formats.base import MAX_CONTEXT_WIDTH
from spotmark.formats.fields import Fields, watermarking_config
from spotmark.formats.prf.cuda import Words
from spotmark.formats.schemes.green_list import GreenListFormat

_FIELDS = "greenlist_ratio", "bias", "hashing_key", "seeding_scheme", "context_width"
_TABLE_SIZE = 1_000_003


class HfGreenListFormat(GreenListFormat):
    name = "hf-greenlist"

    def __init__(self, config: Mapping[str, Any], folder: Path) -> None:
        config = watermarking_config(config)
        if "ngram_len" in config:
            raise ConfigError("A config with 'ngram_len' is for SynthID. Its format is hf-synthid.")
        fields = Fields(config, self.name, (*_FIELDS, "vocab_size", "device"))
        key = fields.integer("hashing_key", -(2**63), 2**64 - 1, default=15485863)
        self._selfhash = fields.choice("seeding_scheme", "lefthash", "selfhash") == "selfhash"
        self._span = fields.integer("context_width", 1, MAX_CONTEXT_WIDTH, default=1)
        self.context_width = max(1, self._span - 1) if self._selfhash else 1
        self._read_lists(config, fields, key, ("greenlist_ratio", 0.25), "bias")
        self.version = f"greenlist-{self._device.generator}-v1"

    @classmethod
    def fresh_config(cls, context_width: int, vocab_size: int | None) -> dict[str, Any]:
        scheme = "selfhash" if context_width > 1 else "lefthash"
        key = secrets.randbits(63) | 1
        return {"hashing_key": key, "seeding_scheme": scheme, "context_width": context_width}

    def seeds(self, tokens: TokenIds) -> Words:
        seeds, key = np.zeros(len(tokens), dtype=np.uint64), self._key.reveal()
        if not self._selfhash:
            distinct, places = np.unique(tokens[:-1], return_inverse=True)
            exact = [key * token % (2**64 - 1) for token in distinct.tolist()]
            seeds[1:] = np.array(exact, dtype=np.uint64)[places]
        elif len(tokens) >= self._span:
            entries = self._table.reveal()[tokens % _TABLE_SIZE].astype(np.uint64)
            columns = sliding_window_view(entries, self._span).T
            factors = columns[-1] * np.uint64(key % 2**64)
            least = reduce(np.minimum, ((factors * each).view(np.int64) for each in columns))
            seeds[self._span - 1 :] = (least - (least < 0)).view(np.uint64)
        return seeds

    def keyless(self, tokens: TokenIds) -> Mask | bool:
        return not self._selfhash and np.roll(tokens, 1) == 0

    @cached_property
    def _table(self) -> Secret[TokenIds]:
        order = self._device.permutation(self._key.reveal(), _TABLE_SIZE)
        return Secret((order + 1).astype(np.uint32))
