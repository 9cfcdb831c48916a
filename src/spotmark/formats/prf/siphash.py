"""This module has the keyed function of our own formats, SipHash-2-4. See docs/formats.md.

The message is each context token as 8 little-endian bytes, then the token as 4. The token thus
shares the last block with the length, and a context's state serves the whole vocabulary.
"""

import math
from typing import TypeAlias

import numpy as np

from spotmark._base.arrays import Floats, Indices, TokenIds, Word
from spotmark._base.kernels import inlined, kernel

State: TypeAlias = tuple[Word, Word, Word, Word]


@inlined
def _rotate(word: Word, bits: int) -> Word:
    """Rotate a 64-bit word to the left."""
    return (word << Word(bits)) | (word >> Word(64 - bits))


@inlined
def _two_rounds(a: Word, b: Word, c: Word, d: Word) -> State:
    """Apply two SipHash rounds to the state."""
    for _ in range(2):
        a, c = a + b, c + d
        b, d = _rotate(b, 13) ^ a, _rotate(d, 16) ^ c
        a, c = _rotate(a, 32) + d, c + b
        b, d = _rotate(b, 17) ^ c, _rotate(d, 21) ^ a
        c = _rotate(c, 32)
    return a, b, c, d


@inlined
def _initial_state(key_low: Word, key_high: Word) -> State:
    """Return SipHash's first state under a 128-bit key."""
    return (
        key_low ^ Word(0x736F6D6570736575),
        key_high ^ Word(0x646F72616E646F6D),
        key_low ^ Word(0x6C7967656E657261),
        key_high ^ Word(0x7465646279746573),
    )


@inlined
def _absorb(a: Word, b: Word, c: Word, d: Word, block: Word) -> State:
    """Mix one 8-byte block of the message into the state."""
    a, b, c, d = _two_rounds(a, b, c, d ^ block)
    return a ^ block, b, c, d


@inlined
def _digest(a: Word, b: Word, c: Word, d: Word, token: Word, width: int) -> Word:
    """Return the 64-bit hash of a token, from the state after its `width` tokens of context."""
    a, b, c, d = _absorb(a, b, c, d, Word(8 * width + 4) << Word(56) | token)
    a, b, c, d = _two_rounds(a, b, c ^ Word(0xFF), d)
    a, b, c, d = _two_rounds(a, b, c, d)
    return a ^ b ^ c ^ d


@inlined
def _uniform(a: Word, b: Word, c: Word, d: Word, token: Word, width: int) -> float:
    """Return the top 52 bits of `_digest` as a uniform strictly between 0 and 1."""
    return float((np.int64(_digest(a, b, c, d, token, width) >> Word(12)) + 0.5) * 2.0**-52)


@inlined
def _context_state(key_low: Word, key_high: Word, context: TokenIds) -> State:
    """Return the state after the key and a context."""
    a, b, c, d = _initial_state(key_low, key_high)
    for earlier in context:
        a, b, c, d = _absorb(a, b, c, d, Word(earlier))
    return a, b, c, d


@kernel
def text_uniforms(key_low: Word, key_high: Word, tokens: TokenIds, width: int) -> Floats:
    """Return the uniform of each token of a text, after its own context."""
    count = len(tokens)
    padded = np.full(width + count, 0xFFFFFFFF, dtype=np.uint32)
    for i in range(count):
        padded[width + i] = tokens[i]
    states = np.empty((4, count), dtype=np.uint64)
    a, b, c, d = states[0], states[1], states[2], states[3]
    a[:], b[:], c[:], d[:] = _initial_state(key_low, key_high)
    for offset in range(width):
        column = padded[offset:]
        for i in range(count):
            a[i], b[i], c[i], d[i] = _absorb(a[i], b[i], c[i], d[i], Word(column[i]))
    uniforms = np.empty(count)
    for i in range(count):
        uniforms[i] = _uniform(a[i], b[i], c[i], d[i], Word(tokens[i]), width)
    return uniforms


@kernel
def vocabulary_uniforms(key_low: Word, key_high: Word, context: TokenIds, size: int) -> Floats:
    """Return the uniform of every token id below `size`, after one context."""
    a, b, c, d = _context_state(key_low, key_high, context)
    uniforms = np.empty(size)
    for token in range(size):
        uniforms[token] = _uniform(a, b, c, d, Word(token), len(context))
    return uniforms


# The rest is for the inverse format, which ranks the vocabulary by a Feistel permutation.

_FEISTEL_ROUNDS = 8


@kernel
def _draw_below(state: State, label: int | np.int64, width: int, bound: int) -> int:
    """Return a keyed whole number below `bound`. Each `label` gives an independent one."""
    a, b, c, d = state
    return int(np.int64(_digest(a, b, c, d, Word(label), width) % Word(bound)))


@kernel
def _rank(state: State, token: int, width: int, size: int) -> int:
    """Return a token's place in the keyed order of the vocabulary, after a context's state.

    A Feistel network permutes a square grid of at least `size` cells. It is applied until the
    result is below `size`, and a keyed shift is then added.
    """
    side = math.ceil(math.sqrt(size))
    left, right = divmod(np.int64(token), side)
    while True:
        for step in range(1, _FEISTEL_ROUNDS + 1):
            mask = _draw_below(state, step << 16 | right, width, side)
            left, right = right, (left + mask) % side
        if left * side + right < size:
            return int(left * side + right + _draw_below(state, 1, width, size)) % size


@kernel
def candidate_ranks(
    key_low: Word, key_high: Word, contexts: TokenIds, candidates: TokenIds, size: int
) -> tuple[Floats, Indices]:
    """Return each row's uniform, and its candidates' ranks. An id too large has rank `size`."""
    uniforms = np.empty(len(contexts))
    ranks = np.full(candidates.shape, size)
    for row, context in enumerate(contexts):
        state = a, b, c, d = _context_state(key_low, key_high, context)
        uniforms[row] = _uniform(a, b, c, d, Word(0), len(context))
        for column, token in enumerate(candidates[row]):
            if token < size:
                ranks[row, column] = _rank(state, token, len(context), size)
    return uniforms, ranks


@kernel
def text_distances(
    key_low: Word, key_high: Word, tokens: TokenIds, width: int, size: int
) -> Floats:
    """Return |U - rank / (size - 1)| for each token, where U is its context's uniform.

    The result is 1 for a token that has no whole context, or whose id is too large.
    """
    distances = np.ones(len(tokens))
    for t in range(width, len(tokens)):
        if tokens[t] >= size:
            continue
        state = a, b, c, d = _context_state(key_low, key_high, tokens[t - width : t])
        rank = _rank(state, tokens[t], width, size)
        distances[t] = abs(_uniform(a, b, c, d, Word(0), width) - rank / (size - 1))
    return distances


@kernel
def vocabulary_ranks(
    key_low: Word, key_high: Word, context: TokenIds, size: int
) -> tuple[float, Indices]:
    """Return a context's uniform, and `_rank` of every token. Each round's masks are drawn once."""
    width = len(context)
    side = math.ceil(math.sqrt(size))
    state = a, b, c, d = _context_state(key_low, key_high, context)
    left, right = np.repeat(np.arange(side), side), np.arange(side * side)
    right -= left * side
    for step in range(1, _FEISTEL_ROUNDS + 1):
        masks = np.array([_draw_below(state, step << 16 | x, width, side) for x in range(side)])
        for i in range(len(left)):
            moved = left[i] + masks[right[i]]
            left[i] = moved - side if moved >= side else moved
        left, right = right, left
    images = left * side + right
    shift = _draw_below(state, 1, width, size)
    ranks = images[:size].copy()
    for token in range(size):
        rank = ranks[token]
        while rank >= size:
            rank = images[rank]
        ranks[token] = rank + shift - size if rank + shift >= size else rank + shift
    return _uniform(a, b, c, d, Word(0), width), ranks
