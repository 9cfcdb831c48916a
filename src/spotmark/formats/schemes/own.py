"""What our own formats share: a hex key, and a SipHash key derived from it for each format."""

import hmac
import re
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from spotmark._base.secrets import PUBLISHED_KEYS, Secret
from spotmark.errors import ConfigError
from spotmark.formats.base import MAX_CONTEXT_WIDTH, Format
from spotmark.formats.fields import Fields


class OwnFormat(Format):
    def __init__(self, config: Mapping[str, Any], folder: Path) -> None:
        fields = self._read(config)
        fields.choice("prf", self.version)
        self.context_width = fields.integer("context_width", 1, MAX_CONTEXT_WIDTH, default=4)
        digits = config.get("key")
        if not (isinstance(digits, str) and re.fullmatch(r"([0-9a-fA-F]{2}){16,64}", digits)):
            raise ConfigError(
                "The config's 'key' must be a string of 32 to 128 hex digits, an even number of "
                "them. There is no default key: `spotmark init` makes one."
            )
        self.key_is_published = int(digits, 16) in PUBLISHED_KEYS
        digest = hmac.digest(bytes.fromhex(digits), self.version.encode("ascii"), "sha256")
        low, high = np.frombuffer(digest[:16], dtype="<u8")
        self._key = Secret((low, high))

    @classmethod
    def fresh_config(cls, context_width: int, vocab_size: int | None) -> dict[str, Any]:
        config = {"key": secrets.token_hex(32), "context_width": context_width, "prf": cls.version}
        return config | ({"vocab_size": vocab_size} if cls.needs_vocab_size else {})

    def _read(self, config: Mapping[str, Any]) -> Fields:
        known = ["key", "context_width", "prf"] + ["vocab_size"] * self.needs_vocab_size
        return Fields(config, self.name, known)
