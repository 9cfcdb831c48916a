"""`vllm`: vLLM's single-key Gumbel-max watermark, from its own `--watermark-config`."""

import re
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from spotmark.arrays import Floats, TokenIds
from spotmark.errors import ConfigError
from spotmark.formats import philox
from spotmark.formats.base import MAX_CONTEXT_WIDTH
from spotmark.formats.fields import Fields
from spotmark.formats.gumbel_max import GumbelMaxFormat
from spotmark.keys import PUBLISHED_KEYS, Secret, quote_unless_secret

_LARGEST_KEY = 2**64 - 1
_FIELDS = (
    "key",
    "key_file",
    "algorithm",
    "alpha",
    "context_width",
    "deduplicate_contexts",
    "deduplicate_contexts_max_history",
    "prf",
    "allow_target_only_watermarking",
    "enforce",
)


class VllmFormat(GumbelMaxFormat):
    name = "vllm"
    version = "philox4x32-10-v1"

    def __init__(self, config: Mapping[str, Any], folder: Path) -> None:
        fields = Fields(config, self.name, _FIELDS)
        if fields.choice("algorithm", "gumbel", "dual_key_gumbel") != "gumbel":
            raise ConfigError(
                "This vllm config's 'algorithm' is dual_key_gumbel, which spotmark cannot read. "
                "It reads the single-key 'gumbel'."
            )
        fields.choice("prf", "philox")
        self.context_width = fields.integer("context_width", 1, MAX_CONTEXT_WIDTH, default=4)
        # These change no pivot, but a config that vLLM would refuse is not the one it runs with.
        fields.share("alpha", default=0.1)
        fields.choice("deduplicate_contexts", "single_turn", "none", "all")
        if config.get("deduplicate_contexts_max_history") is not None:
            fields.integer("deduplicate_contexts_max_history", 1, 2**63 - 1)

        if (config.get("key") is None) == (config.get("key_file") is None):
            raise ConfigError("A vllm config needs exactly one of 'key' and 'key_file'.")
        if config.get("key") is None:
            self.key_file = folder / str(config["key_file"])
            self._key = _read_key_file(str(config["key_file"]), folder)
        else:
            self._key = Secret(np.uint64(fields.integer("key", 0, _LARGEST_KEY)))
        self.key_is_published = int(self._key.reveal()) in PUBLISHED_KEYS

    @classmethod
    def fresh_config(cls, context_width: int, vocab_size: int | None) -> dict[str, Any]:
        return {"key": secrets.randbits(64), "context_width": context_width}

    def text_uniforms(self, tokens: TokenIds) -> Floats:
        return philox.text_uniforms(self._key.reveal(), tokens, self.context_width)

    def vocabulary_uniforms(self, context: TokenIds, size: int) -> Floats:
        return philox.vocabulary_uniforms(self._key.reveal(), context, size)


def _read_key_file(name: str, folder: Path) -> Secret[np.uint64]:
    shown = quote_unless_secret(name)
    try:
        with (folder / name).open(encoding="utf-8-sig", errors="replace") as file:
            digits = file.read(4096).strip()
    except OSError as error:
        raise ConfigError(f"Cannot read the 'key_file' {shown}: {error.strerror}.") from None
    if not re.fullmatch(r"[0-9]{1,20}", digits) or int(digits) > _LARGEST_KEY:
        raise ConfigError(
            f"The 'key_file' {shown} must hold one decimal number below 2^64 and nothing else, "
            "saved as ASCII or UTF-8."
        )
    return Secret(np.uint64(int(digits)))
