"""This module has SynthID's two keyed functions: SGLang's and transformers'. See docs/formats.md.

Each gives a position one bit a layer. A *score* is the weighted sum of a position's bits.
"""

import numpy as np
from numpy.typing import NDArray

from spotmark._base.arrays import Floats, Floats32, Indices, TokenIds
from spotmark._base.kernels import inlined, kernel


@inlined
def _step(state: np.int64, word: np.int64) -> np.int64:
    """Mix one word into a state, by a step of SynthID's linear congruential generator."""
    # Through uint64, whose overflow is defined.
    total = np.uint64(state) + np.uint64(word)
    return np.int64(total * np.uint64(6364136223846793005) + np.uint64(1))


@kernel
def text_states(first: int, tokens: TokenIds, width: int) -> Indices:
    """Return the state after each position's context and token. Slots before the text hold 0."""
    states = np.full(len(tokens), first)
    padded = np.zeros(width + len(tokens), dtype=np.int64)
    padded[width:] = tokens
    for offset in range(width + 1):
        for t in range(len(tokens)):
            states[t] = _step(states[t], padded[t + offset])
    return states


@kernel
def hashed_scores(states: Indices, keys: Indices, weights: Indices) -> Indices:
    """Return each state's score under SGLang's function, which hashes the state with each key.

    The states go in blocks of 512 that take each step together, so that the loops are vectorized.
    """
    scores = np.zeros(len(states), dtype=np.int64)
    words = np.empty(512, dtype=np.int64)
    for start in range(0, len(states), len(words)):
        block, totals = states[start : start + len(words)], scores[start : start + len(words)]
        for layer, key in enumerate(keys):
            for t in range(len(block)):
                words[t] = _step(block[t], key)
            for _ in range(4):  # Twelve steps, three at a time.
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
    """Return each state's score under transformers' function, which looks bits up in `table`."""
    scores = np.zeros(len(states), dtype=np.int64)
    size = len(table)
    for layer, key in enumerate(keys):
        for t, state in enumerate(states):
            word = _step(state, key)
            # For a power of two, a mask is quicker than a division.
            entry = word % size if size & (size - 1) else word & (size - 1)
            scores[t] += weights[layer] * table[np.uint64(entry)]
    return scores


@kernel
def candidate_states(
    first: int, contexts: TokenIds, candidates: TokenIds, offsets: Indices
) -> Indices:
    """Return the state of each row, candidate and offset, which is added to the context's state."""
    states = np.empty((*candidates.shape, offsets.shape[1]), dtype=np.int64)
    for row, context in enumerate(contexts):
        state = np.int64(first)
        for token in context:
            state = _step(state, np.int64(token))
        for column, token in enumerate(candidates[row]):
            for k, offset in enumerate(offsets[row]):
                word = np.int64(np.uint64(offset) + np.uint64(token))
                states[row, column, k] = _step(state, word)
    return states


@kernel
def final_odds(bits: Indices, weights: Floats, layers: int) -> Floats32:
    """Return the first candidate's log odds of winning, for each row and each of its tournaments.

    `bits` is indexed by row, candidate and tournament, and holds one bit a layer. The last of a
    row's `weights` is for all other tokens, half of which are taken to have each bit.
    """
    rows, candidates, games = bits.shape
    odds = np.empty((rows, games), np.float32)
    means = np.empty(games, np.float32)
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
                    mass = masses[column, k] * (np.float32(1) + bit - means[k])
                    masses[column, k] = max(mass, np.float32(1e-30))
        odds[row] = np.log(masses[0]) - np.log(masses[1:].sum(axis=0))
    return odds
