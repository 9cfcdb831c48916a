"""`sglang-synthid`: SynthID as SGLang embeds it."""

import hashlib
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from spotmark._base.arrays import Indices
from spotmark._base.secrets import Secret
from spotmark.errors import ConfigError
from spotmark.formats.fields import Fields
from spotmark.formats.prf import tournament
from spotmark.formats.schemes.synthid import SynthIdFormat
from spotmark.formats.sglang import MARKING, SERVER_FIELDS, own_fields, unless_it_marks

_FIELDS = "keys", "ngram_len", "context_history_size", "skip_first_ngram_calls", "num_candidates"


class SglangSynthIdFormat(SynthIdFormat):
    name = "sglang-synthid"
    version = "synthid-sha256-v1"

    def __init__(self, config: Mapping[str, Any], folder: Path) -> None:
        config = own_fields(config)
        if "key" in config:
            raise ConfigError("A config with 'key' is for Gumbel-max. Its format is sglang.")
        fields = Fields(config, self.name, (*_FIELDS, *SERVER_FIELDS))
        self.context_width = fields.integer("ngram_len", 2, 17, default=5) - 1
        fields.integer("context_history_size", 1, 2048, default=1024)
        keys = self._read_keys(fields, most=64)
        if len(set(keys)) < len(keys):
            raise fields.invalid("keys", "all different")
        digest = hashlib.sha256(np.array(keys, dtype="<i8").tobytes()).digest()
        self._first_state = Secret(int.from_bytes(digest) % (2**63 - 1))
        self.caveat = unless_it_marks(config)

    @classmethod
    def fresh_config(cls, context_width: int, vocab_size: int | None) -> dict[str, Any]:
        keys = [secrets.randbits(63) for _ in range(30)]
        return {"keys": keys, "ngram_len": context_width + 1, **MARKING}

    def scores(self, states: Indices, weights: Indices) -> Indices:
        return tournament.hashed_scores(states, self._keys.reveal(), weights)
