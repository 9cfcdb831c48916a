"""The keyed function of our own formats, SipHash-2-4, as compiled kernels. See docs/formats.md.

The message is each context token as 8 little-endian bytes, then the token as 4. The token thus
shares the last block with the length, and a context's state serves the whole vocabulary.
"""

from typing import TypeAlias

import numpy as np

from spotmark.arrays import Floats, TokenIds, inlined, kernel

Word: TypeAlias = np.uint64
State: TypeAlias = tuple[Word, Word, Word, Word]


@inlined
def _rotate(word: Word, bits: int) -> Word:
    return (word << Word(bits)) | (word >> Word(64 - bits))


@inlined
def _two_rounds(a: Word, b: Word, c: Word, d: Word) -> State:
    for _ in range(2):
        a, c = a + b, c + d
        b, d = _rotate(b, 13) ^ a, _rotate(d, 16) ^ c
        a, c = _rotate(a, 32) + d, c + b
        b, d = _rotate(b, 17) ^ c, _rotate(d, 21) ^ a
        c = _rotate(c, 32)
    return a, b, c, d


@inlined
def _start(key_low: Word, key_high: Word) -> State:
    return (
        key_low ^ Word(0x736F6D6570736575),
        key_high ^ Word(0x646F72616E646F6D),
        key_low ^ Word(0x6C7967656E657261),
        key_high ^ Word(0x7465646279746573),
    )


@inlined
def _absorb(a: Word, b: Word, c: Word, d: Word, block: Word) -> State:
    a, b, c, d = _two_rounds(a, b, c, d ^ block)
    return a ^ block, b, c, d


@inlined
def _finish(a: Word, b: Word, c: Word, d: Word, token: Word, width: int) -> float:
    a, b, c, d = _absorb(a, b, c, d, Word(8 * width + 4) << Word(56) | token)
    a, b, c, d = _two_rounds(a, b, c ^ Word(0xFF), d)
    a, b, c, d = _two_rounds(a, b, c, d)
    return float((np.int64((a ^ b ^ c ^ d) >> Word(12)) + 0.5) * 2.0**-52)


@kernel
def text_uniforms(key_low: Word, key_high: Word, tokens: TokenIds, width: int) -> Floats:
    count = len(tokens)
    padded = np.full(width + count, 0xFFFFFFFF, dtype=np.uint32)
    for i in range(count):
        padded[width + i] = tokens[i]
    states = np.empty((4, count), dtype=np.uint64)
    a, b, c, d = states[0], states[1], states[2], states[3]
    a[:], b[:], c[:], d[:] = _start(key_low, key_high)
    for offset in range(width):
        column = padded[offset:]
        for i in range(count):
            a[i], b[i], c[i], d[i] = _absorb(a[i], b[i], c[i], d[i], Word(column[i]))
    uniforms = np.empty(count)
    for i in range(count):
        uniforms[i] = _finish(a[i], b[i], c[i], d[i], Word(tokens[i]), width)
    return uniforms


@kernel
def vocabulary_uniforms(key_low: Word, key_high: Word, context: TokenIds, size: int) -> Floats:
    a, b, c, d = _start(key_low, key_high)
    for earlier in context:
        a, b, c, d = _absorb(a, b, c, d, Word(earlier))
    uniforms = np.empty(size)
    for token in range(size):
        uniforms[token] = _finish(a, b, c, d, Word(token), len(context))
    return uniforms
