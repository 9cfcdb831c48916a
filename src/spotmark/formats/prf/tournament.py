"""SynthID's two keyed functions, as compiled kernels. See docs/formats.md.

Each gives a position one bit a layer. A *score* is the weighted sum of a position's bits.
"""

import numpy as np
from numpy.typing import NDArray

from spotmark._base.arrays import Floats, Floats32, Indices, TokenIds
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


@kernel
def candidate_states(
    first: int, contexts: TokenIds, candidates: TokenIds, offsets: Indices
) -> Indices:
    """By row, candidate and offset: the state if the row's context had given one so much higher."""
    states = np.empty((*candidates.shape, offsets.shape[1]), dtype=np.int64)
    for row, context in enumerate(contexts):
        state = np.int64(first)
        for token in context:
            state = _step(state, np.int64(token))
        for column, token in enumerate(candidates[row]):
            for k, offset in enumerate(offsets[row]):
                states[row, column, k] = _step(
                    state, np.int64(np.uint64(offset) + np.uint64(token))
                )
    return states


@kernel
def final_odds(bits: Indices, weights: Floats, layers: int) -> Floats32:
    """The first candidate's log odds after each tournament. `bits` is shaped like the states.

    The last of a row's `weights` is for all other tokens, half of which have each bit.
    """
    rows, candidates, games = bits.shape
    odds, means = np.empty((rows, games), np.float32), np.empty(games, np.float32)
    masses = np.empty((candidates + 1, games), np.float32)
    for row in range(rows):
        for column in range(candidates + 1):
            masses[column] = weights[row, column]
        for layer in range(layers):
            means[:] = masses[-1] / 2
            for column in range(candidates):
                for k in range(games):
                    means[k] += masses[column, k] * np.float32(bits[row, column, k] >> layer & 1)
            for k in range(games):
                means[k] = min(means[k], np.float32(0.999))  # So that no mass ever reaches 0.
                masses[-1, k] *= np.float32(1.5) - means[k]
            for column in range(candidates):
                for k in range(games):
                    bit = np.float32(bits[row, column, k] >> layer & 1)
                    masses[column, k] = max(
                        masses[column, k] * (np.float32(1) + bit - means[k]), np.float32(1e-30)
                    )
        odds[row] = np.log(masses[0]) - np.log(masses[1:].sum(axis=0))
    return odds
