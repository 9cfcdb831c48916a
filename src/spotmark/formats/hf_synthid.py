"""`hf-synthid`: SynthID as transformers embeds it, from its `watermarking_config`."""

import json
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spotmark._base.arrays import Indices
from spotmark._base.secrets import Secret, quote_unless_secret
from spotmark.errors import ConfigError
from spotmark.formats.base import MAX_CONTEXT_WIDTH
from spotmark.formats.devices import UNSTATED, Gpu, device_of
from spotmark.formats.fields import Fields, watermarking_config
from spotmark.formats.prf import tournament
from spotmark.formats.schemes.synthid import SynthIdFormat

_FIELDS = (
    "keys",
    "ngram_len",
    "context_history_size",
    "skip_first_ngram_calls",
    "sampling_table_size",
    "sampling_table_seed",
    "sampling_table",
    "debug_mode",
    "device",
)
_LARGEST_TABLE, _LEAST_HORIZON = 2**24, 512


class HfSynthIdFormat(SynthIdFormat):
    name = "hf-synthid"
    version = "synthid-table-v1"
    draws_on_the_device = True

    def __init__(self, config: Mapping[str, Any], folder: Path) -> None:
        config = watermarking_config(config)
        if "hashing_key" in config:
            raise ConfigError("A config with 'hashing_key' has the format hf-greenlist.")
        fields = Fields(config, self.name, _FIELDS)
        self.context_width = fields.integer("ngram_len", 2, MAX_CONTEXT_WIDTH + 1) - 1
        self._read_keys(fields, most=256)
        size = fields.integer("sampling_table_size", 2, _LARGEST_TABLE, default=2**16)
        seed = fields.integer("sampling_table_seed", -(2**63), 2**64 - 1, default=0)
        device = device_of(config)
        if config.get("sampling_table") is not None:  # As its device drew it, whichever that was.
            self._table = Secret(_read_table(config["sampling_table"], size, folder))
        else:
            self._table = Secret(device.bits(seed, size))
            self.caveat = UNSTATED if config.get("device") is None else None
            self.version = "synthid-philox-table-v1" if isinstance(device, Gpu) else self.version
        self._first_state = Secret(1)
        self._period = None if size & (size - 1) else size
        if self._period:  # Only so many states differ, and a window should use few of them.
            self.horizon = min(self.horizon, max(self._period // 8, _LEAST_HORIZON))

    @classmethod
    def fresh_config(cls, context_width: int, vocab_size: int | None) -> dict[str, Any]:
        return {"keys": [secrets.randbits(31) for _ in range(30)], "ngram_len": context_width + 1}

    def scores(self, states: Indices, weights: Indices) -> Indices:
        return tournament.table_scores(states, self._keys.reveal(), weights, self._table.reveal())


def _read_table(source: Any, size: int, folder: Path) -> NDArray[np.uint8]:
    """From a list of bits, or the name of a JSON file that holds one."""
    try:
        if isinstance(source, str | Path):
            with (folder / source).open("rb") as file:
                source = json.loads(file.read(24 * size + 100))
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
