"""`gumbel`: our own Gumbel-max format, under a cryptographic keyed function."""

from spotmark.arrays import Floats, TokenIds
from spotmark.formats import siphash
from spotmark.formats.gumbel_max import GumbelMaxFormat
from spotmark.formats.own import OwnFormat


class GumbelFormat(OwnFormat, GumbelMaxFormat):
    name = "gumbel"
    version = "spotmark-gumbel-v1"

    def text_uniforms(self, tokens: TokenIds) -> Floats:
        return siphash.text_uniforms(*self._key.reveal(), tokens, self.context_width)

    def vocabulary_uniforms(self, context: TokenIds, size: int) -> Floats:
        return siphash.vocabulary_uniforms(*self._key.reveal(), context, size)
