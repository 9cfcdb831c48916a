"""This module has the `vllm` format, which is read from vLLM's own `--watermark-config`."""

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
from spotmark.formats.base import MAX_CONTEXT_WIDTH, Draws, Format, choose_by_uniforms
from spotmark.formats.fields import Fields, server_fields
from spotmark.formats.prf import philox
from spotmark.stats.laws.pair import PairLaw

_LARGEST_KEY = 2**64 - 1
_PIVOT_FIELDS = "key", "key_file", "algorithm", "alpha", "context_width", "prf"
# These decide only which tokens and requests the server marks.
_REPEAT_FIELDS = "deduplicate_contexts", "deduplicate_contexts_max_history"
_SERVER_FIELDS = "allow_target_only_watermarking", "enforce"


class VllmFormat(Format):
    """The `vllm` format is vLLM's Gumbel-max watermark, with one key or two."""

    name = "vllm"
    version = "philox4x32-10-v1"

    def __init__(self, config: Mapping[str, Any], folder: Path) -> None:
        config = server_fields(config)
        if "allow_request_opt_out" in config or config.get("algorithm") == "gumbel_dual_key":
            raise ConfigError(
                "This config is TensorRT-LLM's, whose watermark spotmark cannot read."
            )
        fields = Fields(config, self.name, (*_PIVOT_FIELDS, *_REPEAT_FIELDS, *_SERVER_FIELDS))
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
            self._keys = [_derive_key(key, label) for label in (b"key_a", b"key_b")]
            # Speculative decoding uses both keys whatever alpha is, so neither is left out.
            self.law = PairLaw(min(max(self._alpha, 0.1), 0.9))

    @classmethod
    def fresh_config(cls, context_width: int, vocab_size: int | None) -> dict[str, Any]:
        """Make a config with one new random key. A single key is vLLM's own default."""
        return {"key": secrets.randbits(64), "context_width": context_width}

    @classmethod
    def second_key(cls) -> dict[str, Any]:
        """Return the field that makes vLLM derive two keys from the config's one."""
        return {"algorithm": "dual_key_gumbel"}

    def draw(self, tokens: TokenIds) -> Draws:
        """Return each token's keyed uniform. With a dual key, each row has one for each key."""
        by_key = [philox.text_uniforms(k.reveal(), tokens, self.context_width) for k in self._keys]
        return Draws(np.array(by_key).T if self.routes_by_chance else by_key[0])

    def choose(self, context: TokenIds, logits: Floats32, chance: float = 0.5) -> int:
        """Pick the next token by Gumbel-max sampling, under a second key if `chance` < alpha."""
        # With one key, the first is also the last.
        key = self._keys[-1 if chance < self._alpha else 0].reveal()
        return choose_by_uniforms(logits, philox.vocabulary_uniforms(key, context, len(logits)))


def _derive_key(key: Secret[np.uint64], label: bytes) -> Secret[np.uint64]:
    """Derive one of a dual key's two keys from the config's key, as vLLM does."""
    digest = hashlib.sha256(label + int(key.reveal()).to_bytes(8)).digest()
    return Secret(np.uint64(int.from_bytes(digest[:8])))


def _read_key_file(name: str, folder: Path) -> Secret[np.uint64]:
    """Read a decimal key from the file `name` in `folder`."""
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
