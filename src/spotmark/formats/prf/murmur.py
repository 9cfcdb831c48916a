"""This module has SGLang's keyed function, which is built on MurmurHash3. See docs/formats.md."""

import numpy as np

from spotmark._base.arrays import Floats, TokenIds
from spotmark._base.kernels import inlined, kernel

U32 = np.uint32


@inlined
def _absorb(state: U32, word: U32) -> U32:
    """Mix one 32-bit word into a MurmurHash3 state."""
    mixed = U32(word * U32(0xCC9E2D51))
    mixed = U32(state ^ U32(U32((mixed << U32(15)) | (mixed >> U32(17))) * U32(0x1B873593)))
    return U32(U32((mixed << U32(13)) | (mixed >> U32(19))) * U32(5) + U32(0xE6546B64))


@inlined
def _finish(state: U32, words: int) -> U32:
    """Return the hash of a state that has absorbed this many words."""
    mixed = U32(state ^ U32(4 * words))
    mixed = U32((mixed ^ (mixed >> U32(16))) * U32(0x85EBCA6B))
    mixed = U32((mixed ^ (mixed >> U32(13))) * U32(0xC2B2AE35))
    return U32(mixed ^ (mixed >> U32(16)))


@kernel
def context_hashes(tokens: TokenIds, width: int) -> TokenIds:
    """Hash the up to `width` tokens before each position, and before one more at the end."""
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
    """Return each token's uniform after its context's hash, under the key that the hash selects.

    `keys` has the low and high words of key A, and then of key B. Key A is selected with chance
    `threshold` / 2**32, so with one key `threshold` is 2**32.
    """
    first = _absorb(_absorb(U32(0), keys[0]), keys[1])
    second = _absorb(_absorb(U32(0), keys[2]), keys[3])
    both = _absorb(_absorb(first, keys[2]), keys[3])
    values = np.empty(len(tokens))
    for t in range(len(tokens)):
        state = first if _finish(_absorb(both, hashes[t]), 5) < threshold else second
        values[t] = (_finish(_absorb(_absorb(state, hashes[t]), tokens[t]), 4) + 0.5) / 2**32
    return values
