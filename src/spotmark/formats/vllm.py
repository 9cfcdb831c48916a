"""`vllm`: vLLM's Gumbel-max watermark with one key or two, from its own `--watermark-config`."""

import hashlib
import re
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from spotmark.arrays import Floats, Floats32, TokenIds
from spotmark.errors import ConfigError
from spotmark.formats import philox
from spotmark.formats.base import MAX_CONTEXT_WIDTH
from spotmark.formats.fields import Fields
from spotmark.formats.gumbel_max import GumbelMaxFormat, choose_by_uniforms
from spotmark.keys import PUBLISHED_KEYS, Secret, quote_unless_secret
from spotmark.stats.pair_law import PairLaw
from spotmark.stats.pivots import Pivots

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
            self._key = _read_key_file(str(config["key_file"]), folder)
        else:
            self._key = Secret(np.uint64(fields.integer("key", 0, _LARGEST_KEY)))
        self.key_is_published = int(self._key.reveal()) in PUBLISHED_KEYS
        if self.routes_by_chance:
            self._key, self._key_b = (_derive(self._key, label) for label in (b"key_a", b"key_b"))
            # Speculative decoding uses both keys whatever alpha is, so neither is left out.
            self._pair_law = PairLaw(min(max(self._alpha, 0.1), 0.9))

    @classmethod
    def fresh_config(cls, context_width: int, vocab_size: int | None) -> dict[str, Any]:
        return {"key": secrets.randbits(64), "context_width": context_width}

    @classmethod
    def second_key(cls) -> dict[str, Any]:
        return {"algorithm": "dual_key_gumbel"}

    def pivots(self, tokens: TokenIds, prompt: TokenIds | None = None) -> Pivots:
        pivots = super().pivots(tokens)
        if self.routes_by_chance:
            second = philox.text_uniforms(self._key_b.reveal(), tokens, self.context_width)
            pivots.values, pivots.law = np.array([pivots.values, second]).T, self._pair_law
        return pivots

    def choose(self, context: TokenIds, logits: Floats32, chance: float = 0.5) -> int:
        if self.routes_by_chance and chance < self._alpha:
            uniforms = philox.vocabulary_uniforms(self._key_b.reveal(), context, len(logits))
            return choose_by_uniforms(logits, uniforms)
        return super().choose(context, logits)

    def text_uniforms(self, tokens: TokenIds) -> Floats:
        return philox.text_uniforms(self._key.reveal(), tokens, self.context_width)

    def vocabulary_uniforms(self, context: TokenIds, size: int) -> Floats:
        return philox.vocabulary_uniforms(self._key.reveal(), context, size)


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
