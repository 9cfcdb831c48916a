"""vLLM's keyed function, `philox4x32-10-v1`, as compiled kernels. See docs/formats.md.

32-bit words are held in uint64, where a product keeps both of its halves.
"""

from typing import TypeAlias

import numpy as np

from spotmark._base.arrays import Floats, TokenIds, Word
from spotmark._base.kernels import inlined, kernel

Block: TypeAlias = tuple[Word, Word, Word, Word]

_LOW = Word(0xFFFFFFFF)
_HALF = Word(32)
_CONTEXT_DOMAIN = Word(0x574D4358)
_TOKEN_DOMAIN = Word(0x574D544B)


@inlined
def philox(a: Word, b: Word, c: Word, d: Word, key_low: Word, key_high: Word) -> Block:
    for _ in range(10):
        first, second = Word(0xD2511F53) * (a & _LOW), Word(0xCD9E8D57) * (c & _LOW)
        a, b, c, d = (second >> _HALF) ^ b ^ key_low, second, (first >> _HALF) ^ d ^ key_high, first
        key_low += Word(0x9E3779B9)
        key_high += Word(0xBB67AE85)
    return a & _LOW, b & _LOW, c & _LOW, d & _LOW


@inlined
def _token_block(key: Word, group: Word, a: Word, b: Word, c: Word, d: Word) -> Block:
    """The words of tokens 4 * group to 4 * group + 3, from a context's state."""
    return philox(group, a, b, c, key ^ d, (key >> _HALF) ^ _TOKEN_DOMAIN)


@inlined
def _uniform(word: Word) -> np.float32:
    return np.float32((np.int32(word >> Word(8)) + 1) * (1 / (2**24 + 1)))


@kernel
def _context_states(key: Word, tokens: TokenIds, width: int, count: int) -> TokenIds:
    """The four state words of the contexts tokens[i : i + width], for i below `count`."""
    states = np.zeros((4, count), dtype=np.uint32)
    states[0], states[1] = _CONTEXT_DOMAIN, width
    for offset in range(0, width, 4):
        for lane in range(4):
            if offset + lane < width:
                column = tokens[offset + lane :]
                for i in range(count):
                    states[lane, i] ^= column[i]
            else:
                for i in range(count):
                    states[lane, i] ^= np.uint32(0xFFFFFFFF - lane)
        a, b, c, d = states[0], states[1], states[2], states[3]
        for i in range(count):
            a[i], b[i], c[i], d[i] = philox(
                Word(a[i]), Word(b[i]), Word(c[i]), Word(d[i]), key ^ Word(offset), key >> _HALF
            )
    return states


@kernel
def text_uniforms(key: Word, tokens: TokenIds, width: int) -> Floats:
    padded = np.full(width + len(tokens), 0xFFFFFFFF, dtype=np.uint32)
    for i in range(len(tokens)):
        padded[width + i] = tokens[i]
    states = _context_states(key, padded, width, len(tokens))
    a, b, c, d = states[0], states[1], states[2], states[3]
    uniforms = np.empty(len(tokens))
    for i in range(len(tokens)):
        token = Word(tokens[i])
        w0, w1, w2, w3 = _token_block(
            key, token >> Word(2), Word(a[i]), Word(b[i]), Word(c[i]), Word(d[i])
        )
        even, odd = (w2, w3) if token & Word(2) else (w0, w1)
        uniforms[i] = _uniform(odd if token & Word(1) else even)
    return uniforms


@kernel
def vocabulary_uniforms(key: Word, context: TokenIds, size: int) -> Floats:
    state = _context_states(key, context, len(context), 1)
    a, b, c, d = Word(state[0, 0]), Word(state[1, 0]), Word(state[2, 0]), Word(state[3, 0])
    groups = (size + 3) // 4
    uniforms = np.empty(4 * groups)
    for group in range(groups):
        w0, w1, w2, w3 = _token_block(key, Word(group), a, b, c, d)
        uniforms[4 * group] = _uniform(w0)
        uniforms[4 * group + 1] = _uniform(w1)
        uniforms[4 * group + 2] = _uniform(w2)
        uniforms[4 * group + 3] = _uniform(w3)
    return uniforms[:size]
