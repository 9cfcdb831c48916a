"""Keys of our own formats: hex in the config, and one derived SipHash key for each use."""

import hmac
import re
import secrets
from collections.abc import Mapping
from typing import Any

import numpy as np

from spotmark.errors import ConfigError
from spotmark.keys import PUBLISHED_KEYS, Secret


class OwnKey:
    """A key of 128 to 512 bits."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        digits = config.get("key")
        if not (isinstance(digits, str) and re.fullmatch(r"([0-9a-fA-F]{2}){16,64}", digits)):
            raise ConfigError(
                "The config's 'key' must be a string of 32 to 128 hex digits, an even number of "
                "them. There is no default key: `spotmark init` makes one."
            )
        self._key = Secret(bytes.fromhex(digits))
        self.is_published = int(digits, 16) in PUBLISHED_KEYS

    @staticmethod
    def fresh() -> str:
        return secrets.token_hex(32)

    def derive(self, label: str) -> Secret[tuple[np.uint64, np.uint64]]:
        """The two words of a SipHash key. Different labels give unrelated keys."""
        digest = hmac.digest(self._key.reveal(), label.encode("ascii"), "sha256")
        low, high = np.frombuffer(digest[:16], dtype="<u8")
        return Secret((low, high))
