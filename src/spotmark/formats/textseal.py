"""This module has the `textseal` format, which is read from the fields of a `WatermarkConfig`."""

import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from spotmark._base.arrays import TokenIds
from spotmark._base.secrets import PUBLISHED_KEYS
from spotmark.formats import Draws, Fields, Format, Secret
from spotmark.formats.base import horizon_for

_GUMBEL_FIELDS = "secret_key", "ngram", "watermark_type", "method"
# Of its other watermarks, its training and its detector. They change no pivot.
_IGNORED_FIELDS = (
    *("gamma", "delta", "alpha", "depth", "after_topp", "k_morphmark", "p_0", "chunk_size"),
    *("num_drafts", "base_watermark", "attenuation", "attenuation_weight", "backprop_on_nonzero"),
    "scoring_method",
)
_CONTEXT_FACTORS = [10**7 + n for n in (19, 247, 439, 643, 747, 867, 993, 1213, 1357, 1501)]
_TOKEN_FACTOR = 100_000_007
_KEY_FACTOR = 500_001_713
_MIXER = 15_485_863 * 40_499
_LEVELS = 8191  # A uniform takes one of this many values.


class TextSealFormat(Format):
    """The `textseal` format is TextSeal 0.0.5's Gumbel-max watermark."""

    name = "textseal"
    version = "textseal-0.0.5-v1"
    reads_prompt = True

    def __init__(self, config: Mapping[str, Any], folder: Path) -> None:
        if isinstance(inner := config.get("watermark"), Mapping):  # As its own YAML files have it.
            config = inner
        fields = Fields(config, self.name, (*_GUMBEL_FIELDS, *_IGNORED_FIELDS))
        fields.choice("watermark_type", "gumbelmax")
        fields.choice("method", "uniform")
        key = fields.integer("secret_key", -(2**63), 2**63 - 1, default=42)
        self._offset = Secret(np.uint64(key * _KEY_FACTOR % 2**64))
        self.key_is_published = key in PUBLISHED_KEYS
        self.context_width = fields.integer("ngram", 1, len(_CONTEXT_FACTORS), default=1)
        self.horizon = horizon_for(self.context_width + 1)

    @classmethod
    def fresh_config(cls, context_width: int, vocab_size: int | None) -> dict[str, Any]:
        """Make a config with a new random key."""
        config = {"secret_key": secrets.randbits(63), "ngram": context_width}
        return config | {"watermark_type": "gumbelmax", "method": "uniform"}

    def draw(self, tokens: TokenIds) -> Draws:
        """Return each token's uniform: a keyed hash of a weighted sum of it and its context."""
        width = self.context_width
        padded = np.concatenate([np.zeros(width, np.uint64), tokens])
        factors = *_CONTEXT_FACTORS[:width], _TOKEN_FACTOR
        # The keyed function sees only this sum, so it is what counts once.
        sums = np.sum([f * padded[i : i + len(tokens)] for i, f in enumerate(factors)], axis=0)
        words = ((sums + self._offset.reveal()) * np.uint64(_MIXER)).view(np.int64)
        levels = ((words ^ words >> 13) % _LEVELS).astype(np.float32)
        return Draws((levels / np.float32(_LEVELS)).astype(np.float64), (sums.view(np.int64),))
