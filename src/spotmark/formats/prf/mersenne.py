"""This module reproduces PyTorch's CPU generator, MT19937 seeded with one integer, without it."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from spotmark._base.arrays import Floats, Indices, Mask, TokenIds
from spotmark._base.kernels import inlined, kernel
from spotmark.formats.prf.cuda import Words

_SIZE, _LAG = 624, 397  # The n and m of MT19937.
_FLOAT_BITS = 0xFFFFFF  # The bits of an output that make a float32.
_CACHED_LISTS = 4096  # Of one bit a token: 26 MB for GPT-2's vocabulary.


@kernel
def _fill(seed: int, states: TokenIds) -> None:
    """Fill `states` with the seeded state and its successors. Output i is from states[624 + i]."""
    word = np.uint32(seed)
    for i in range(_SIZE):
        states[i] = word
        word = np.uint32(1812433253 * (word ^ (word >> 30)) + i + 1)
    # Within a run of 624 - 397 words, none depends on another, so each run can be vectorized.
    for start in range(0, len(states) - _SIZE, _SIZE - _LAG):
        old, lagged = states[start:], states[start + _LAG :]
        new = states[start + _SIZE : start + 2 * _SIZE - _LAG]
        for i in range(len(new)):
            mixed = np.uint32((old[i] & 0x80000000) | (old[i + 1] & 0x7FFFFFFF))
            new[i] = lagged[i] ^ (mixed >> 1) ^ (0x9908B0DF if mixed & 1 else 0)


@inlined
def _temper(state: np.uint32) -> int:
    """Turn a word of state into an output, by MT19937's tempering step."""
    word = np.int64(state)
    word ^= word >> 11
    word ^= (word << 7) & 0x9D2C5680
    word ^= (word << 15) & 0xEFC60000
    return int(word ^ (word >> 18))


@kernel
def _outputs(seed: int, count: int) -> TokenIds:
    """Return the first `count` 32-bit outputs under a seed."""
    words = np.empty(_SIZE + count, dtype=np.uint32)
    _fill(seed, words)
    outputs = words[_SIZE:]
    for i in range(count):
        outputs[i] = _temper(outputs[i])
    return outputs


def uniforms(seed: int, count: int) -> Floats:
    """Return what `torch.rand(count)` gives after seeding."""
    return (_outputs(seed, count) & _FLOAT_BITS) / 2**24


@kernel
def uniforms_at(seeds: TokenIds, indices: TokenIds) -> Floats:
    """Return for each seed only the uniform at the matching index, in time linear in that index."""
    picked = np.empty(len(seeds))
    states = np.empty(_SIZE + 1 + (indices.max() if len(indices) else 0), dtype=np.uint32)
    for i in range(len(seeds)):
        _fill(seeds[i], states[: _SIZE + 1 + indices[i]])
        picked[i] = (_temper(states[_SIZE + indices[i]]) & _FLOAT_BITS) / 2**24
    return picked


@kernel
def permutation(seed: int, size: int) -> Indices:
    """Return what `torch.randperm(size)` gives after seeding."""
    words = _outputs(seed, size)
    order = np.arange(size)
    for i in range(size - 1):
        other = i + np.int64(words[i]) % (size - i)
        order[i], order[other] = order[other], order[i]
    return order


@kernel
def first_of_permutation(seed: int, size: int, count: int) -> NDArray[np.uint8]:
    """Return packed bits that say which values are among the first `count` of `permutation`."""
    words = _outputs(seed, count)
    others = np.empty(count, dtype=np.uint32)
    for i in range(count):
        # A remainder by way of floats, which can be vectorized and are exact at this size.
        word = np.float64(words[i])
        remaining = np.float64(size - i)
        others[i] = np.int32(i + word - np.floor(word / remaining) * remaining)
    order = np.arange(size, dtype=np.uint32)
    members = np.zeros((size + 7) // 8, dtype=np.uint8)
    for i in range(count):
        value = order[others[i]]
        order[others[i]] = order[i]  # Half a swap: place i is never read again.
        members[value >> 3] |= 1 << (value & 7)
    return members


@lru_cache(maxsize=_CACHED_LISTS)
def green_list(seed: int, size: int, count: int) -> bytes:
    """Return `first_of_permutation` as bytes, from a cache of recent lists."""
    return first_of_permutation(seed, size, count).tobytes()


class Cpu:
    """A `Cpu` is PyTorch's generator on the CPU."""

    generator = "mt19937"
    seed_mask = 2**32 - 1  # The bits of a seed that it uses.

    def bits(self, seed: int, count: int) -> NDArray[np.uint8]:
        """Return what `torch.randint(0, 2, (count,))` gives after seeding."""
        return (_outputs(seed & self.seed_mask, count) & 1).astype(np.uint8)

    def permutation(self, seed: int, size: int) -> Indices:
        """Return what `torch.randperm(size)` gives after seeding."""
        return permutation(seed & self.seed_mask, size)

    def among_first(self, seeds: Words, tokens: TokenIds, size: int, count: int) -> Mask:
        """Return for each seed whether its token is among the first `count` of its permutation."""
        # In order of seed, so that each list is drawn at most once however few are kept.
        pairs, inverse = np.unique(seeds << np.uint64(32) | tokens, return_inverse=True)
        split = (divmod(pair, 2**32) for pair in pairs.tolist())
        found = [green_list(seed, size, count)[t >> 3] >> (t & 7) & 1 for seed, t in split]
        return np.array(found, dtype=np.bool_)[inverse]
