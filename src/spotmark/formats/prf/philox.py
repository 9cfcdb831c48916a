"""vLLM's keyed function, `philox4x32-10-v1`, as compiled kernels. See docs/formats.md.

32-bit words are held in uint64, where a product keeps both of its halves.
"""

from typing import TypeAlias

import numpy as np

from spotmark._base.arrays import Floats, TokenIds, Word
from spotmark._base.kernels import filling_kernel, inlined

Block: TypeAlias = tuple[Word, Word, Word, Word]

_LOW = Word(0xFFFFFFFF)
_HALF = Word(32)
_CONTEXT_DOMAIN = 0x574D4358
_TOKEN_DOMAIN = Word(0x574D544B)


@inlined
def philox(a: Word, b: Word, c: Word, d: Word, key_low: Word, key_high: Word) -> Block:
    """Encrypt a block of four words with Philox4x32-10.

    The source is Salmon et al., "Parallel random numbers: as easy as 1, 2, 3", SC 2011.
    """
    for _ in range(10):
        first, second = Word(0xD2511F53) * (a & _LOW), Word(0xCD9E8D57) * (c & _LOW)
        a, b, c, d = (second >> _HALF) ^ b ^ key_low, second, (first >> _HALF) ^ d ^ key_high, first
        key_low += Word(0x9E3779B9)
        key_high += Word(0xBB67AE85)
    return a & _LOW, b & _LOW, c & _LOW, d & _LOW


@inlined
def _token_block(key: Word, group: Word, state: Block) -> Block:
    """Return the words of tokens 4 * group to 4 * group + 3, from a context's state."""
    a, b, c, d = state
    return philox(group, a, b, c, key ^ d, (key >> _HALF) ^ _TOKEN_DOMAIN)


@inlined
def _uniform(word: Word) -> np.float32:
    """Turn a word's top 24 bits into a number strictly between 0 and 1, as vLLM does."""
    return np.float32((np.int32(word >> Word(8)) + 1) * (1 / (2**24 + 1)))


def text_uniforms(key: Word, tokens: TokenIds, width: int) -> Floats:
    """Return each token's uniform, given the `width` tokens before it. Missing ones count as -1."""
    padded = np.empty(width + len(tokens), dtype=np.uint32)
    padded[:width] = 0xFFFFFFFF
    padded[width:] = tokens
    states = np.zeros((4, len(tokens)), dtype=np.uint32)
    _absorb_contexts(key, padded, width, states)
    uniforms = np.empty(len(tokens))
    _fill_text_uniforms(key, tokens, states, uniforms)
    return uniforms


def vocabulary_uniforms(key: Word, context: TokenIds, size: int) -> Floats:
    """Return the uniform of every token of a vocabulary of this size, after one context."""
    state = np.zeros((4, 1), dtype=np.uint32)
    _absorb_contexts(key, context, len(context), state)
    uniforms = np.empty(size + -size % 4)
    _fill_vocabulary_uniforms(key, state, uniforms)
    return uniforms[:size]


@filling_kernel
def _absorb_contexts(key: Word, tokens: TokenIds, width: int, states: TokenIds) -> None:
    """Turn column i of `states` from zeros into the four state words of tokens[i : i + width]."""
    count = states.shape[1]
    for offset in range(0, width, 4):
        for word in range(4):
            constant = 0 if offset + word < width else 0xFFFFFFFF - word  # Pads the last block.
            if offset == 0 and word < 2:  # The first state is (domain, width, 0, 0).
                constant ^= _CONTEXT_DOMAIN if word == 0 else width
            for i in range(count):
                token = tokens[np.uint64(offset + word + i)] if offset + word < width else 0
                states[word, i] ^= token ^ constant
        for i in range(count):
            a, b, c, d = _state(states, i)
            block = philox(a, b, c, d, key ^ Word(offset), key >> _HALF)
            states[0, i], states[1, i], states[2, i], states[3, i] = block


@inlined
def _state(states: TokenIds, i: int) -> Block:
    """Return the state in column i."""
    return Word(states[0, i]), Word(states[1, i]), Word(states[2, i]), Word(states[3, i])


@filling_kernel
def _fill_text_uniforms(key: Word, tokens: TokenIds, states: TokenIds, uniforms: Floats) -> None:
    """Write each token's uniform, given the state of its context."""
    for i in range(len(tokens)):
        token = Word(tokens[i])
        w0, w1, w2, w3 = _token_block(key, token >> Word(2), _state(states, i))
        even, odd = (w2, w3) if token & Word(2) != 0 else (w0, w1)
        uniforms[i] = _uniform(odd if token & Word(1) != 0 else even)


@filling_kernel
def _fill_vocabulary_uniforms(key: Word, states: TokenIds, uniforms: Floats) -> None:
    """Write the uniforms of tokens 0, 1, 2, ..., four at a time, given one context's state."""
    state = _state(states, 0)
    for group in range(len(uniforms) // 4):
        w0, w1, w2, w3 = _token_block(key, Word(group), state)
        uniforms[4 * group] = _uniform(w0)
        uniforms[4 * group + 1] = _uniform(w1)
        uniforms[4 * group + 2] = _uniform(w2)
        uniforms[4 * group + 3] = _uniform(w3)
