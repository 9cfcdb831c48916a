"""The Gumbel-max watermark, for any keyed function that gives each token a uniform."""

import math
from abc import abstractmethod

import numpy as np

from spotmark.arrays import Floats, Floats32, TokenIds, kernel
from spotmark.formats.base import GeneratingFormat, require_token
from spotmark.formats.contexts import first_contexts
from spotmark.stats.laws import GumbelLaw
from spotmark.stats.pivots import Pivots

_LAW = GumbelLaw()


class GumbelMaxFormat(GeneratingFormat):
    """Emits the token that maximizes ln(u) / p. The pivot is the emitted token's u."""

    joinable = True

    @abstractmethod
    def text_uniforms(self, tokens: TokenIds) -> Floats:
        """Each token's uniform, given the tokens before it."""

    @abstractmethod
    def vocabulary_uniforms(self, context: TokenIds, size: int) -> Floats:
        """The uniforms of tokens 0 to size - 1 after one context."""

    def pivots(self, tokens: TokenIds, prompt: TokenIds | None = None) -> Pivots:
        scored, origins = first_contexts(tokens, self.context_width)
        return Pivots(
            values=self.text_uniforms(tokens),
            scored=scored,
            context_width=self.context_width,
            law=_LAW,
            origins=origins,
        )

    def choose(self, context: TokenIds, logits: Floats32, chance: float = 0.5) -> int:
        return choose_by_uniforms(logits, self.vocabulary_uniforms(context, len(logits)))


def choose_by_uniforms(logits: Floats32, uniforms: Floats) -> int:
    return require_token(gumbel_argmax(logits, uniforms))


@kernel
def gumbel_argmax(logits: Floats32, uniforms: Floats) -> int:
    """The first index that maximizes logit - ln(-ln u), or -1 if all logits are -inf or NaN."""
    winner, best = -1, -np.inf
    for token in range(len(logits)):
        # The noise is under 4.61 for u < 0.99 and under 37 for any float64 below 1. That rules
        # out nearly every token with no logarithm.
        ceiling = 4.61 if uniforms[token] < 0.99 else 37.0
        if logits[token] + ceiling > best:
            score = logits[token] - math.log(-math.log(uniforms[token]))
            if score > best:
                winner, best = token, score
    return winner
