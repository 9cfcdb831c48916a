"""This module has two of MarkLLM 0.1.5's watermarks, which are read from its JSON configs."""

import math
import secrets
from collections.abc import Callable, Mapping
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import numpy as np

from spotmark._base.arrays import Indices, TokenIds
from spotmark._base.secrets import PUBLISHED_KEYS
from spotmark.formats import Draws, Fields, Format, Secret
from spotmark.formats.base import horizon_for
from spotmark.formats.prf import mersenne
from spotmark.formats.prf.cuda import Words
from spotmark.formats.schemes.green_list import LARGEST_VOCABULARY, GreenListFormat

_COMMON_FIELDS = "algorithm_name", "hash_key", "prefix_length", "vocab_size"
_LONGEST_PREFIX = 64


class ExpFormat(Format):
    """The `markllm-exp` format is Gumbel-max. It uses the CPU's generator on every device."""

    name = "markllm-exp"
    version = "markllm-exp-0.1.5-v1"
    needs_vocab_size = True
    counts_the_tokenizer = True
    reads_prompt = True

    def __init__(self, config: Mapping[str, Any], folder: Path) -> None:
        _require_algorithm(config, self.name, "EXP")
        exp_fields = "threshold", "sequence_length", "top_k"
        fields = Fields(config, self.name, (*_COMMON_FIELDS, *exp_fields))
        key = fields.integer("hash_key", -(2**63), 2**64 - 1)
        self._key = Secret(key % 2**32)
        self.key_is_published = key in PUBLISHED_KEYS
        self.context_width = fields.integer("prefix_length", 1, _LONGEST_PREFIX, default=4)
        self._size = fields.integer("vocab_size", 2, LARGEST_VOCABULARY)
        self.horizon = horizon_for(self.context_width + 1)

    @classmethod
    def fresh_config(cls, context_width: int, vocab_size: int | None) -> dict[str, Any]:
        """Make a config with a new random key."""
        # Odd, so that no two products share a seed, and small enough for PyTorch to take the seed.
        return {
            "algorithm_name": "EXP",
            "hash_key": secrets.randbits(42) | 1,
            "prefix_length": context_width,
            "threshold": 1e-4,
            "sequence_length": 200,
            "top_k": 0,
        }

    def draw(self, tokens: TokenIds) -> Draws:
        """Return each token's uniform, seeded by the key times the product of its context."""
        size = self._size
        products = _reduce_contexts(tokens, self.context_width, lambda a, b: a * b % size) % size
        seeds = (products * self._key.reveal()).astype(np.uint32)
        drawn = tokens < size
        values = mersenne.uniforms_at(seeds, np.where(drawn, tokens, 0).astype(np.uint32))
        # A product of 0 gives the seed 0 under every key.
        return Draws(values, (seeds.astype(np.int64) << 32 | tokens,), drawn & (products != 0))


class KgwFormat(GreenListFormat):
    """The `markllm-kgw` format is MarkLLM's green list."""

    name = "markllm-kgw"
    counts_the_tokenizer = True

    def __init__(self, config: Mapping[str, Any], folder: Path) -> None:
        _require_algorithm(config, self.name, "KGW")
        kgw_fields = "gamma", "delta", "z_threshold", "f_scheme", "window_scheme", "device"
        fields = Fields(config, self.name, (*_COMMON_FIELDS, *kgw_fields))
        key = fields.integer("hash_key", -(2**63), 2**64 - 1)
        self._configure(fields, key, ("gamma", 0.5), "delta")
        self.version = f"markllm-kgw-0.1.5-{self._device.generator}-v1"
        self.context_width = fields.integer("prefix_length", 1, _LONGEST_PREFIX, default=1)
        self._scheme = fields.choice("f_scheme", "time", "additive", "skip", "min")
        self._by_token = fields.choice("window_scheme", "left", "self") == "self"

    @classmethod
    def fresh_config(cls, context_width: int, vocab_size: int | None) -> dict[str, Any]:
        """Make a config with a new random key."""
        # A factor in common with the vocabulary's size would leave few distinct lists.
        key = 0
        while math.gcd(key, vocab_size or 2) != 1:
            key = secrets.randbits(63)
        defaults = {"gamma": 0.5, "delta": 2.0, "z_threshold": 4.0}
        schemes = {"prefix_length": context_width, "f_scheme": "time", "window_scheme": "left"}
        return {"algorithm_name": "KGW", "hash_key": key, **defaults, **schemes}

    def seeds(self, tokens: TokenIds) -> Words:
        """Return the seed of each position's green list, by `f_scheme` and `window_scheme`."""
        size = self._size
        width = self.context_width
        table = self._table.reveal()
        entries = table[tokens % size]
        if self._scheme in ("time", "additive"):
            fold = np.multiply if self._scheme == "time" else np.add
            contexts = table[_reduce_contexts(tokens, width, lambda a, b: fold(a, b) % size) % size]
        elif self._scheme == "min":
            contexts = _reduce_contexts(entries, width, np.minimum)
        else:
            contexts = _reduce_contexts(entries, width, lambda oldest, _: oldest)
        factors = entries if self._by_token else self._key.reveal() % size
        return np.asarray(contexts * factors % size, dtype=np.uint64)

    @cached_property
    def _table(self) -> Secret[Indices]:
        """Return the keyed permutation of the vocabulary that seeds are looked up in."""
        return Secret(self._device.permutation(self._key.reveal(), self._size))


def _require_algorithm(config: Mapping[str, Any], name: str, algorithm: str) -> None:
    """Refuse another algorithm's config. The errors of its other fields would hide that cause."""
    Fields(config, name, known=config).choice("algorithm_name", algorithm)


def _reduce_contexts(values: Any, width: int, fold: Callable[[Any, Any], Any]) -> Indices:
    """Fold the `width` values before each position into one, oldest first, padding with 0."""
    padded = np.concatenate([np.zeros(width, np.int64), values])
    return np.asarray(reduce(fold, (padded[i : i + len(values)] for i in range(width))))
