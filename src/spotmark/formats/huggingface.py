"""This module has the two formats that are read from transformers' `watermarking_config`."""

import json
import secrets
from collections.abc import Mapping
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from spotmark._base.arrays import Indices, Mask, TokenIds
from spotmark._base.secrets import Secret, quote_unless_secret
from spotmark.errors import ConfigError
from spotmark.formats.base import MAX_CONTEXT_WIDTH
from spotmark.formats.devices import device_of
from spotmark.formats.fields import Fields, transformers_fields
from spotmark.formats.prf import tournament
from spotmark.formats.prf.cuda import Gpu, Words
from spotmark.formats.schemes.green_list import GreenListFormat
from spotmark.formats.schemes.synthid import SYNTHID_FIELDS, SynthIdFormat

_GREEN_LIST_FIELDS = "greenlist_ratio", "bias", "hashing_key", "seeding_scheme", "context_width"
_TABLE_SIZE = 1_000_003  # Of the permutation through which `selfhash` passes each token.
_TABLE_FIELDS = "sampling_table_size", "sampling_table_seed", "sampling_table", "device"
_LARGEST_SAMPLING_TABLE = 2**24
_SHORTEST_HORIZON = 512


class HfGreenListFormat(GreenListFormat):
    """The `hf-greenlist` format is transformers' green list, seeded by lefthash or selfhash."""

    name = "hf-greenlist"

    def __init__(self, config: Mapping[str, Any], folder: Path) -> None:
        config = transformers_fields(config)
        if "ngram_len" in config:
            raise ConfigError("A config with 'ngram_len' is for SynthID. Its format is hf-synthid.")
        fields = Fields(config, self.name, (*_GREEN_LIST_FIELDS, "vocab_size", "device"))
        key = fields.integer("hashing_key", -(2**63), 2**64 - 1, default=15485863)
        self._selfhash = fields.choice("seeding_scheme", "lefthash", "selfhash") == "selfhash"
        self._span = fields.integer("context_width", 1, MAX_CONTEXT_WIDTH, default=1)
        self.context_width = max(1, self._span - 1) if self._selfhash else 1
        self._configure(fields, key, ("greenlist_ratio", 0.25), "bias")
        self.version = f"greenlist-{self._device.generator}-v1"

    @classmethod
    def fresh_config(cls, context_width: int, vocab_size: int | None) -> dict[str, Any]:
        """Make a config with a new random key. Only selfhash can use a width above 1."""
        scheme = "selfhash" if context_width > 1 else "lefthash"
        key = secrets.randbits(63) | 1
        return {"hashing_key": key, "seeding_scheme": scheme, "context_width": context_width}

    def seeds(self, tokens: TokenIds) -> Words:
        """Return the seed of each position's green list, as transformers computes it."""
        key = self._key.reveal()
        seeds = np.zeros(len(tokens), dtype=np.uint64)
        if not self._selfhash:
            distinct, places = np.unique(tokens[:-1], return_inverse=True)
            exact = [key * token % (2**64 - 1) for token in distinct.tolist()]
            seeds[1:] = np.array(exact, dtype=np.uint64)[places]
        elif len(tokens) >= self._span:
            entries = self._table.reveal()[tokens % _TABLE_SIZE].astype(np.uint64)
            columns = sliding_window_view(entries, self._span).T
            factors = columns[-1] * np.uint64(key % 2**64)
            least = reduce(np.minimum, ((factors * column).view(np.int64) for column in columns))
            # A negative number mod 2**64 - 1 is one below its unsigned form.
            seeds[self._span - 1 :] = np.where(least < 0, least - 1, least).view(np.uint64)
        return seeds

    def ignores_key(self, tokens: TokenIds) -> Mask:
        """Mark the positions after token 0, where lefthash gives the seed 0 under every key."""
        return np.zeros(len(tokens), np.bool_) if self._selfhash else np.roll(tokens, 1) == 0

    @cached_property
    def _table(self) -> Secret[TokenIds]:
        """Return the keyed permutation through which selfhash passes each token."""
        order = self._device.permutation(self._key.reveal(), _TABLE_SIZE)
        return Secret((order + 1).astype(np.uint32))


class HfSynthIdFormat(SynthIdFormat):
    """The `hf-synthid` format is SynthID as transformers embeds it."""

    name = "hf-synthid"
    version = "synthid-table-v1"
    draws_on_the_device = True

    def __init__(self, config: Mapping[str, Any], folder: Path) -> None:
        config = transformers_fields(config)
        if "hashing_key" in config:
            raise ConfigError("A config with 'hashing_key' has the format hf-greenlist.")
        fields = Fields(config, self.name, (*SYNTHID_FIELDS, *_TABLE_FIELDS, "debug_mode"))
        self.context_width = fields.integer("ngram_len", 2, MAX_CONTEXT_WIDTH + 1) - 1
        self._read_keys(fields, max_layers=256)
        size = fields.integer("sampling_table_size", 2, _LARGEST_SAMPLING_TABLE, default=2**16)
        seed = fields.integer("sampling_table_seed", -(2**63), 2**64 - 1, default=0)
        device = device_of(config)
        if config.get("sampling_table") is not None:  # As its device drew it, whichever that was.
            self._table = Secret(_read_sampling_table(config["sampling_table"], size, folder))
        else:
            self._table = Secret(device.bits(seed, size))
            self.assumes_cpu = config.get("device") is None
            if isinstance(device, Gpu):
                self.version = "synthid-philox-table-v1"
        self._first_state = Secret(1)
        if size.bit_count() == 1:  # A power of two.
            self._period = size
            # Only so many states differ, and a window should use few of them.
            self.horizon = min(self.horizon, max(size // 8, _SHORTEST_HORIZON))

    @classmethod
    def fresh_config(cls, context_width: int, vocab_size: int | None) -> dict[str, Any]:
        """Make a config with 30 new random keys, one for each layer."""
        return {"keys": [secrets.randbits(31) for _ in range(30)], "ngram_len": context_width + 1}

    def scores(self, states: Indices, weights: Indices) -> Indices:
        """Return the weighted sum of each state's bits, which come from the sampling table."""
        return tournament.table_scores(states, self._keys.reveal(), weights, self._table.reveal())


def _read_sampling_table(source: Any, size: int, folder: Path) -> NDArray[np.uint8]:
    """Read an exported sampling table, from a list of bits or a JSON file that holds one."""
    try:
        if isinstance(source, str | Path):
            with (folder / source).open("rb") as file:
                source = json.loads(file.read(24 * size + 100))  # Room for any indentation.
        table = np.array(source.tolist() if hasattr(source, "tolist") else source, dtype=float)
    except OSError as error:
        shown = quote_unless_secret(source)
        raise ConfigError(f"Cannot read the 'sampling_table' {shown}: {error.strerror}.") from None
    except (ValueError, TypeError, OverflowError, RecursionError):
        table = np.empty(0)
    if table.shape != (size,) or set(np.unique(table)) != {0, 1}:
        raise ConfigError(
            f"The 'sampling_table' must be a JSON list of {size:,} zeros and ones, as many as "
            "'sampling_table_size'. docs/engines.md shows how to export it."
        )
    return table.astype(np.uint8)
