"""SGLang's keyed function, on MurmurHash3, as compiled kernels. See docs/formats.md."""

import numpy as np

from spotmark.arrays import Floats, TokenIds, inlined, kernel

Word = np.uint32


@inlined
def _absorb(state: Word, word: Word) -> Word:
    mixed = Word(word * Word(0xCC9E2D51))
    mixed = Word(state ^ Word(Word((mixed << Word(15)) | (mixed >> Word(17))) * Word(0x1B873593)))
    return Word(Word((mixed << Word(13)) | (mixed >> Word(19))) * Word(5) + Word(0xE6546B64))


@inlined
def _finish(state: Word, words: int) -> Word:
    mixed = Word(state ^ Word(4 * words))
    mixed = Word((mixed ^ (mixed >> Word(16))) * Word(0x85EBCA6B))
    mixed = Word((mixed ^ (mixed >> Word(13))) * Word(0xC2B2AE35))
    return Word(mixed ^ (mixed >> Word(16)))


@kernel
def context_hashes(tokens: TokenIds, width: int) -> TokenIds:
    """The hash of the up to `width` tokens before each position, and before the next one."""
    states = np.zeros(len(tokens) + 1, dtype=np.uint32)
    for back in range(min(width, len(tokens)), 0, -1):
        later = states[back:]
        for i in range(len(later)):
            later[i] = _absorb(later[i], tokens[i])
    for t in range(len(states)):
        states[t] = _finish(states[t], min(t, width))
    return states


@kernel
def uniforms(keys: TokenIds, threshold: int, hashes: TokenIds, tokens: TokenIds) -> Floats:
    """Each token's uniform after its context's hash, under the key that the hash routes it to.

    `keys` has the low and high words of key A, and of key B. With one key, `threshold` is 2**32.
    """
    first = _absorb(_absorb(Word(0), keys[0]), keys[1])
    second = _absorb(_absorb(Word(0), keys[2]), keys[3])
    both, values = _absorb(_absorb(first, keys[2]), keys[3]), np.empty(len(tokens))
    for t in range(len(tokens)):
        state = first if _finish(_absorb(both, hashes[t]), 5) < threshold else second
        values[t] = (_finish(_absorb(_absorb(state, hashes[t]), tokens[t]), 4) + 0.5) / 2**32
    return values
