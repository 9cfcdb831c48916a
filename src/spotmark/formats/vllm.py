"""`vllm`: vLLM's Gumbel-max watermark with one key or two, from its own `--watermark-config`."""

import hashlib
import re
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from spotmark._base.arrays import Floats32, TokenIds
from spotmark._base.secrets import PUBLISHED_KEYS, Secret, quote_unless_secret
from spotmark.errors import ConfigError
from spotmark.formats.base import MAX_CONTEXT_WIDTH, Draws, Format
from spotmark.formats.fields import Fields, watermark_config
from spotmark.formats.prf import philox
from spotmark.formats.schemes.gumbel_max import choose_by_uniforms
from spotmark.stats.laws.pair import PairLaw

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


class VllmFormat(Format):
    name = "vllm"
    version = "philox4x32-10-v1"

    def __init__(self, config: Mapping[str, Any], folder: Path) -> None:
        config = watermark_config(config)
        if "allow_request_opt_out" in config or config.get("algorithm") == "gumbel_dual_key":
            raise ConfigError(
                "This config is TensorRT-LLM's, whose watermark spotmark cannot read."
            )
        fields = Fields(config, self.name, _FIELDS)
        algorithm = fields.choice("algorithm", "gumbel", "dual_key_gumbel")
        self.routes_by_chance = algorithm == "dual_key_gumbel"
        self._alpha = fields.share("alpha", default=0.1)
        fields.choice("prf", "philox")
        self.context_width = fields.integer("context_width", 1, MAX_CONTEXT_WIDTH, default=4)
        # These change no pivot, but a config that vLLM would refuse is not the one it runs with.
        fields.choice("deduplicate_contexts", "single_turn", "none", "all")
        if config.get("deduplicate_contexts_max_history") is not None:
            fields.integer("deduplicate_contexts_max_history", 1, 2**63 - 1)

        if (config.get("key") is None) == (config.get("key_file") is None):
            raise ConfigError("A vllm config needs exactly one of 'key' and 'key_file'.")
        if config.get("key") is None:
            self.key_file = folder / str(config["key_file"])
            key = _read_key_file(str(config["key_file"]), folder)
        else:
            key = Secret(np.uint64(fields.integer("key", 0, _LARGEST_KEY)))
        self.key_is_published = int(key.reveal()) in PUBLISHED_KEYS
        self._keys = [key]
        if self.routes_by_chance:
            self._keys = [_derive(key, label) for label in (b"key_a", b"key_b")]
            # Speculative decoding uses both keys whatever alpha is, so neither is left out.
            self.law = PairLaw(min(max(self._alpha, 0.1), 0.9))

    @classmethod
    def fresh_config(cls, context_width: int, vocab_size: int | None) -> dict[str, Any]:
        return {"key": secrets.randbits(64), "context_width": context_width}

    @classmethod
    def second_key(cls) -> dict[str, Any]:
        return {"algorithm": "dual_key_gumbel"}

    def draw(self, tokens: TokenIds) -> Draws:
        each = [philox.text_uniforms(k.reveal(), tokens, self.context_width) for k in self._keys]
        return Draws(np.array(each).T if self.routes_by_chance else each[0])

    def choose(self, context: TokenIds, logits: Floats32, chance: float = 0.5) -> int:
        key = self._keys[-1 if chance < self._alpha else 0].reveal()
        return choose_by_uniforms(logits, philox.vocabulary_uniforms(key, context, len(logits)))


def _derive(key: Secret[np.uint64], label: bytes) -> Secret[np.uint64]:
    digest = hashlib.sha256(label + int(key.reveal()).to_bytes(8)).digest()
    return Secret(np.uint64(int.from_bytes(digest[:8])))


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
