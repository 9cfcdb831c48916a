"""`gumbel`: our own Gumbel-max format, under a cryptographic keyed function."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from spotmark.arrays import Floats, TokenIds
from spotmark.formats import siphash
from spotmark.formats.base import MAX_CONTEXT_WIDTH
from spotmark.formats.fields import Fields
from spotmark.formats.gumbel_max import GumbelMaxFormat
from spotmark.formats.own_keys import OwnKey


class GumbelFormat(GumbelMaxFormat):
    name = "gumbel"
    version = "spotmark-gumbel-v1"

    def __init__(self, config: Mapping[str, Any], folder: Path) -> None:
        fields = Fields(config, self.name, ("key", "context_width", "prf"))
        fields.choice("prf", self.version)
        self.context_width = fields.integer("context_width", 1, MAX_CONTEXT_WIDTH, default=4)
        key = OwnKey(config)
        self.key_is_published = key.is_published
        self._key = key.derive(self.version)

    @classmethod
    def fresh_config(cls) -> dict[str, Any]:
        return {"key": OwnKey.fresh(), "context_width": 4, "prf": cls.version}

    def text_uniforms(self, tokens: TokenIds) -> Floats:
        return siphash.text_uniforms(*self._key.reveal(), tokens, self.context_width)

    def vocabulary_uniforms(self, context: TokenIds, size: int) -> Floats:
        return siphash.vocabulary_uniforms(*self._key.reveal(), context, size)
