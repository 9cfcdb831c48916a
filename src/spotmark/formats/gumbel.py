"""`gumbel`: our own Gumbel-max format, under a cryptographic keyed function."""

from spotmark._base.arrays import Floats32, TokenIds
from spotmark.formats.base import Draws
from spotmark.formats.prf import siphash
from spotmark.formats.schemes.gumbel_max import choose_by_uniforms
from spotmark.formats.schemes.own import OwnFormat


class GumbelFormat(OwnFormat):
    name = "gumbel"
    version = "spotmark-gumbel-v1"

    def draw(self, tokens: TokenIds) -> Draws:
        return Draws(siphash.text_uniforms(*self._key.reveal(), tokens, self.context_width))

    def choose(self, context: TokenIds, logits: Floats32, chance: float = 0.5) -> int:
        uniforms = siphash.vocabulary_uniforms(*self._key.reveal(), context, len(logits))
        return choose_by_uniforms(logits, uniforms)
