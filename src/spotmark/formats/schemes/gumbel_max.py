"""Gumbel-max: emit the token that maximizes ln(u) / p. The pivot is the emitted token's u."""

import math

import numpy as np

from spotmark._base.arrays import Floats, Floats32
from spotmark._base.kernels import kernel
from spotmark.formats.base import require_token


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
