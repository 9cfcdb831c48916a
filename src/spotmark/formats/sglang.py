"""This module has the two formats that are read from SGLang's own `--watermark-config`."""

import hashlib
import re
import secrets
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from spotmark._base.arrays import Floats32, Indices, TokenIds
from spotmark._base.secrets import PUBLISHED_KEYS, Secret
from spotmark.errors import ConfigError
from spotmark.formats.base import Draws, Format, choose_by_uniforms
from spotmark.formats.fields import Fields, server_fields
from spotmark.formats.prf import murmur, tournament
from spotmark.formats.schemes.synthid import SYNTHID_FIELDS, SynthIdFormat

_SWITCHES = "default_enabled", "enforce_all"  # Either one makes the server mark by default.
_GUMBEL_FIELDS = "key", "key_b", "context_window", "mixing_probability", "max_probability"
_RARELY_MARKS = (
    "SGLang marks a token only if no candidate is likelier than 'max_probability'. This config's "
    "is so low that few will be marked."
)


class SglangFormat(Format):
    """The `sglang` format is SGLang's Gumbel-max watermark, with one key or two."""

    name = "sglang"
    version = "sglang-murmur3-v1"
    reads_prompt = True
    shortens_context = True

    def __init__(self, config: Mapping[str, Any], folder: Path) -> None:
        config = _non_null_fields(config)
        if "keys" in config:
            raise ConfigError("A config with 'keys' is for SynthID. Its format is sglang-synthid.")
        fields = Fields(config, self.name, (*_GUMBEL_FIELDS, *_SWITCHES))
        self.context_width = fields.integer("context_window", 1, 64, default=4)
        dual_key = "key_b" in config
        key_a = _read_key(fields, "key")
        key_b = _read_key(fields, "key_b") if dual_key else key_a
        share = fields.share("mixing_probability", default=0.5)
        if not 0 < share < 1 or (share != 0.5 and not dual_key):
            raise fields.invalid("mixing_probability", "between 0 and 1, and needs a 'key_b'")
        max_probability = fields.share("max_probability", default=1)
        self._threshold = int(share * 2**32) if dual_key else 2**32
        self._keys = Secret(np.array([key_a, key_b], dtype="<u8").view("<u4"))
        self.key_is_published = key_a in PUBLISHED_KEYS or key_b in PUBLISHED_KEYS
        self.caveat = _caveat_if_off(config) or (_RARELY_MARKS if max_probability < 0.5 else None)

    @classmethod
    def fresh_config(cls, context_width: int, vocab_size: int | None) -> dict[str, Any]:
        """Make a config with a new random key, under which the server marks by default."""
        return {
            "key": secrets.token_hex(8),
            "context_window": context_width,
            "default_enabled": True,
        }

    @classmethod
    def second_key(cls) -> dict[str, Any]:
        """Return the field for a second random key."""
        return {"key_b": secrets.token_hex(8)}

    def draw(self, tokens: TokenIds) -> Draws:
        """Return each token's keyed uniform. The keyed input is the context's 32-bit hash."""
        hashes = murmur.context_hashes(tokens, self.context_width)[:-1]
        values = murmur.uniforms(self._keys.reveal(), self._threshold, hashes, tokens)
        return Draws(values, (hashes,))

    def choose(self, context: TokenIds, logits: Floats32, chance: float = 0.5) -> int:
        """Pick the next token by Gumbel-max sampling."""
        tokens = np.arange(len(logits), dtype=np.uint32)
        hashes = np.full_like(tokens, self.keyed_input(context))
        uniforms = murmur.uniforms(self._keys.reveal(), self._threshold, hashes, tokens)
        return choose_by_uniforms(logits, uniforms)

    def keyed_input(self, context: TokenIds) -> Hashable:
        """Return the context's hash, which is all that the keyed function sees of it."""
        return int(murmur.context_hashes(context, self.context_width)[-1])


class SglangSynthIdFormat(SynthIdFormat):
    """The `sglang-synthid` format is SynthID as SGLang embeds it."""

    name = "sglang-synthid"
    version = "synthid-sha256-v1"

    def __init__(self, config: Mapping[str, Any], folder: Path) -> None:
        config = _non_null_fields(config)
        if "key" in config:
            raise ConfigError("A config with 'key' is for Gumbel-max. Its format is sglang.")
        fields = Fields(config, self.name, (*SYNTHID_FIELDS, "num_candidates", *_SWITCHES))
        self.context_width = fields.integer("ngram_len", 2, 17, default=5) - 1
        fields.integer("context_history_size", 1, 2048, default=1024)
        keys = self._read_keys(fields, max_layers=64)
        if len(set(keys)) < len(keys):
            raise fields.invalid("keys", "all different")
        digest = hashlib.sha256(np.array(keys, dtype="<i8").tobytes()).digest()
        self._first_state = Secret(int.from_bytes(digest) % (2**63 - 1))
        self.caveat = _caveat_if_off(config)

    @classmethod
    def fresh_config(cls, context_width: int, vocab_size: int | None) -> dict[str, Any]:
        """Make a config with 30 new random keys, under which the server marks by default."""
        keys = [secrets.randbits(63) for _ in range(30)]
        return {"keys": keys, "ngram_len": context_width + 1, "default_enabled": True}

    def scores(self, states: Indices, weights: Indices) -> Indices:
        """Return the weighted sum of each state's bits, which come from hashing."""
        return tournament.hashed_scores(states, self._keys.reveal(), weights)


def _non_null_fields(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the watermark's fields that are not null, since SGLang takes null for unset."""
    return {name: value for name, value in server_fields(config).items() if value is not None}


def _caveat_if_off(config: Mapping[str, Any]) -> str | None:
    """Return a warning if the server would not mark by default. A key alone does not make it."""
    if any(config.get(name) is True for name in _SWITCHES):
        return None
    return (
        "If SGLang runs with this config, it marks only the requests that ask for it. To mark the "
        'rest, add "default_enabled": true, or "enforce_all": true to allow no opting out.'
    )


def _read_key(fields: Fields, name: str) -> int:
    """Read a key that is written as 1 to 16 hex digits."""
    digits = fields.config.get(name)
    if isinstance(digits, int):
        raise fields.invalid(name, "a string of hex digits. A key that is a number is vLLM's")
    if not (isinstance(digits, str) and re.fullmatch(r"(0[xX])?[0-9a-fA-F]{1,16}", digits)):
        raise fields.invalid(name, "a string of 1 to 16 hex digits, in quotes")
    return int(digits, 16)
