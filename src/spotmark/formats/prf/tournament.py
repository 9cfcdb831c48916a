"""SynthID's two keyed functions, as compiled kernels. See docs/formats.md.

Each gives a position one bit a layer. A *score* is the weighted sum of a position's bits.
"""

import numpy as np
from numpy.typing import NDArray

from spotmark._base.arrays import Indices, TokenIds
from spotmark._base.kernels import inlined, kernel


@inlined
def _step(state: np.int64, word: np.int64) -> np.int64:
    # Through uint64, whose overflow is defined.
    total = np.uint64(state) + np.uint64(word)
    return np.int64(total * np.uint64(6364136223846793005) + np.uint64(1))


@kernel
def states_of(first: int, tokens: TokenIds, width: int) -> Indices:
    """The state after each position's context and token. Slots before the text hold 0."""
    states, padded = np.full(len(tokens), first), np.zeros(width + len(tokens), dtype=np.int64)
    padded[width:] = tokens
    for offset in range(width + 1):
        for t in range(len(tokens)):
            states[t] = _step(states[t], padded[t + offset])
    return states


@kernel
def hashed_scores(states: Indices, keys: Indices, weights: Indices) -> Indices:
    """SGLang's bits. A few hundred states at a time take each step together, as vectors."""
    scores, words = np.zeros(len(states), dtype=np.int64), np.empty(512, dtype=np.int64)
    for start in range(0, len(states), len(words)):
        block, totals = states[start : start + len(words)], scores[start : start + len(words)]
        for layer, key in enumerate(keys):
            for t in range(len(block)):
                words[t] = _step(block[t], key)
            for _ in range(4):
                for t in range(len(block)):
                    word = _step(words[t], np.int64(1)) >> 5
                    words[t] = _step(_step(word, np.int64(1)) >> 5, np.int64(1)) >> 5
            for t in range(len(block)):
                totals[t] += weights[layer] * (words[t] >> 30 & 1)
    return scores


@kernel
def table_scores(
    states: Indices, keys: Indices, weights: Indices, table: NDArray[np.uint8]
) -> Indices:
    """transformers' bits."""
    scores, size = np.zeros(len(states), dtype=np.int64), len(table)
    for layer, key in enumerate(keys):
        for t, state in enumerate(states):
            word = _step(state, key)
            entry = word % size if size & (size - 1) else word & (size - 1)
            scores[t] += weights[layer] * table[np.uint64(entry)]
    return scores
