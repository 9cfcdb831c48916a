"""PyTorch's CPU generator, without PyTorch: MT19937 under its single-integer initialization."""

import numpy as np
from numpy.typing import NDArray

from spotmark._base.arrays import Floats, Indices, TokenIds
from spotmark._base.kernels import inlined, kernel

_SIZE, _LAG = 624, 397


@kernel
def _fill(seed: int, states: TokenIds) -> None:
    """Write the seeded state and then its successors. Output i tempers states[624 + i]."""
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
    word = np.int64(state)
    word ^= word >> 11
    word ^= (word << 7) & 0x9D2C5680
    word ^= (word << 15) & 0xEFC60000
    return int(word ^ (word >> 18))


@inlined
def _uniform(state: np.uint32) -> float:
    return (_temper(state) & 0xFFFFFF) / 2**24


@kernel
def uniforms(seed: int, count: int) -> Floats:
    """`torch.rand(count)` after seeding."""
    states = np.empty(_SIZE + count, dtype=np.uint32)
    _fill(seed, states)
    return np.array([_uniform(state) for state in states[_SIZE:]], dtype=np.float64)


@kernel
def uniforms_at(seeds: TokenIds, indices: TokenIds) -> Floats:
    """For each seed, the uniform at one index of its stream. It costs that many words."""
    picked = np.empty(len(seeds))
    states = np.empty(_SIZE + 1 + (indices.max() if len(indices) else 0), dtype=np.uint32)
    for i in range(len(seeds)):
        _fill(seeds[i], states[: _SIZE + 1 + indices[i]])
        picked[i] = _uniform(states[_SIZE + indices[i]])
    return picked


@kernel
def permutation(seed: int, size: int) -> Indices:
    """`torch.randperm(size)` after seeding."""
    states = np.empty(_SIZE + size, dtype=np.uint32)
    _fill(seed, states)
    order = np.arange(size)
    for i in range(size - 1):
        other = i + _temper(states[_SIZE + i]) % (size - i)
        order[i], order[other] = order[other], order[i]
    return order


@kernel
def first_of_permutation(seed: int, size: int, count: int) -> NDArray[np.uint8]:
    """Which values are among the first `count` of `torch.randperm(size)`, as packed bits."""
    states = np.empty(_SIZE + count, dtype=np.uint32)
    _fill(seed, states)
    others = np.empty(count, dtype=np.uint32)
    for i in range(count):
        # A remainder by way of floats, which can be vectorized and are exact at this size.
        word, left = np.float64(_temper(states[_SIZE + i])), np.float64(size - i)
        others[i] = np.int32(i + word - np.floor(word / left) * left)
    order, members = np.arange(size, dtype=np.uint32), np.zeros((size + 7) // 8, dtype=np.uint8)
    for i in range(count):
        value, order[others[i]] = order[others[i]], order[i]
        members[value >> 3] |= 1 << (value & 7)
    return members


@kernel
def bits(seed: int, count: int) -> NDArray[np.uint8]:
    """`torch.randint(0, 2, (count,))` after seeding."""
    states = np.empty(_SIZE + count, dtype=np.uint32)
    _fill(seed, states)
    drawn = np.empty(count, dtype=np.uint8)
    for i in range(count):
        drawn[i] = _temper(states[_SIZE + i]) & 1
    return drawn
