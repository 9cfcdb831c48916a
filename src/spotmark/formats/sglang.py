"""`sglang`: SGLang's Gumbel-max watermark with one key or two, from its `--watermark-config`."""

import re
import secrets
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from spotmark._base.arrays import Floats32, TokenIds
from spotmark._base.secrets import PUBLISHED_KEYS, Secret
from spotmark.errors import ConfigError
from spotmark.formats.base import Draws, Format
from spotmark.formats.fields import Fields, watermark_config
from spotmark.formats.prf import murmur
from spotmark.formats.schemes.gumbel_max import choose_by_uniforms

SERVER_FIELDS = "default_enabled", "enforce_all"
_SELDOM = (
    "SGLang marks a token only if no candidate is likelier than 'max_probability'. This config's "
    "is so low that few will be marked."
)
MARKING = {"default_enabled": True}
_FIELDS = "key", "key_b", "context_window", "mixing_probability", "max_probability", *SERVER_FIELDS


def own_fields(config: Mapping[str, Any]) -> dict[str, Any]:
    """SGLang takes null for unset, also in the fields of its other algorithm."""
    return {name: value for name, value in watermark_config(config).items() if value is not None}


def unless_it_marks(config: Mapping[str, Any]) -> str | None:
    """A caveat, since a key alone does not turn the watermark on."""
    if any(config.get(name) is True for name in SERVER_FIELDS):
        return None
    return (
        "If SGLang runs with this config, it marks only the requests that ask for it. To mark the "
        'rest, add "default_enabled": true, or "enforce_all": true to allow no opting out.'
    )


class SglangFormat(Format):
    name = "sglang"
    version = "sglang-murmur3-v1"
    reads_prompt = True
    shortens_context = True

    def __init__(self, config: Mapping[str, Any], folder: Path) -> None:
        config = own_fields(config)
        if "keys" in config:
            raise ConfigError("A config with 'keys' is for SynthID. Its format is sglang-synthid.")
        fields = Fields(config, self.name, _FIELDS)
        self.context_width = fields.integer("context_window", 1, 64, default=4)
        dual_key = "key_b" in config
        keys = [_read_key(config, name, fields) for name in ("key", "key_b")[: 1 + dual_key]]
        share = fields.share("mixing_probability", default=0.5)
        if not 0 < share < 1 or (share != 0.5 and not dual_key):
            raise fields.invalid("mixing_probability", "between 0 and 1, and needs a 'key_b'")
        surest = fields.share("max_probability", default=1)
        self._threshold = int(share * 2**32) if dual_key else 2**32
        self._keys = Secret(np.array([keys[0], keys[-1]], dtype="<u8").view("<u4"))
        self.key_is_published = not PUBLISHED_KEYS.isdisjoint(keys)
        self.caveat = unless_it_marks(config) or (_SELDOM if surest < 0.5 else None)

    @classmethod
    def fresh_config(cls, context_width: int, vocab_size: int | None) -> dict[str, Any]:
        return {"key": secrets.token_hex(8), "context_window": context_width, **MARKING}

    @classmethod
    def second_key(cls) -> dict[str, Any]:
        return {"key_b": secrets.token_hex(8)}

    def draw(self, tokens: TokenIds) -> Draws:
        hashes = murmur.context_hashes(tokens, self.context_width)[:-1]
        values = murmur.uniforms(self._keys.reveal(), self._threshold, hashes, tokens)
        return Draws(values, (hashes,))

    def choose(self, context: TokenIds, logits: Floats32, chance: float = 0.5) -> int:
        tokens = np.arange(len(logits), dtype=np.uint32)
        hashes = np.full_like(tokens, self.keyed_input(context))
        uniforms = murmur.uniforms(self._keys.reveal(), self._threshold, hashes, tokens)
        return choose_by_uniforms(logits, uniforms)

    def keyed_input(self, context: TokenIds) -> Hashable:
        return int(murmur.context_hashes(context, self.context_width)[-1])


def _read_key(config: Mapping[str, Any], name: str, fields: Fields) -> int:
    digits = config.get(name)
    if isinstance(digits, int):
        raise fields.invalid(name, "a string of hex digits. A key that is a number is vLLM's")
    if not (isinstance(digits, str) and re.fullmatch(r"(0[xX])?[0-9a-fA-F]{1,16}", digits)):
        raise fields.invalid(name, "a string of 1 to 16 hex digits, in quotes")
    return int(digits, 16)
