"""PyTorch's CUDA generator, without a GPU: Philox blocks shared out among a card's threads.

Every draw is the first after seeding. docs/formats.md has the layout, and says what confirms it.
"""

import math

import numpy as np
from numpy.typing import NDArray

from spotmark._base.arrays import Indices, Mask, TokenIds, Word
from spotmark._base.kernels import inlined, kernel
from spotmark.formats.prf.philox import Block, philox

Words = NDArray[np.uint64]

_HALF, _NARROW_RANGE = Word(32), Word(2**32 - 1)
_LOG_DOUBT = math.log(1e-18)  # The chance that a token is misplaced by its sort key alone.


@inlined
def _block(seed: Word, thread: int, step: int) -> Block:
    return philox(Word(step), Word(0), Word(thread), Word(0), seed, seed >> _HALF)


@inlined
def _wide(block: Block, second: bool) -> Word:
    return block[2] << _HALF | block[3] if second else block[0] << _HALF | block[1]


@kernel
def wide_values(seed: Word, count: int, threads: int) -> Words:
    """`count` values of 64 bits. A row of threads gives two rows of them at each step."""
    values = np.empty(count, dtype=np.uint64)
    for row in range((count + threads - 1) // threads):
        own, step, second = values[row * threads : (row + 1) * threads], row // 2, row % 2 == 1
        for thread in range(len(own)):
            own[thread] = _wide(_block(seed, thread, step), second)
    return values


@kernel
def wide_values_at(seeds: Words, indices: TokenIds, threads: int) -> Words:
    """For each seed, one of those."""
    values = np.empty(len(seeds), dtype=np.uint64)
    for i in range(len(seeds)):
        row, thread = divmod(int(indices[i]), threads)
        values[i] = _wide(_block(seeds[i], thread, row // 2), row % 2 == 1)
    return values


@kernel
def narrow_values(
    seed: Word, count: int, threads: int, first_thread: int, first_step: int
) -> Words:
    """`count` values of 32 bits, four rows of them at each step."""
    values = np.empty(count, dtype=np.uint64)
    for i in range(count):
        row, thread = divmod(i, threads)
        values[i] = _block(seed, first_thread + thread, first_step + row // 4)[row % 4]
    return values


def bits(seed: int, count: int, threads: int) -> NDArray[np.uint8]:
    """`torch.randint(0, 2, (count,))`."""
    return (narrow_values(Word(seed), count, threads, 0, 0) & Word(1)).astype(np.uint8)


def permutation(seed: int, size: int, threads: int) -> Indices:
    """`torch.randperm(size)`, which sorts by random keys, and then shuffles those that tie."""
    keys = _sort_keys(wide_values(Word(seed), size, threads), size)
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    for key in np.unique(keys[1:][keys[1:] == keys[:-1]]):
        start, end = int(keys.searchsorted(key)), int(keys.searchsorted(key, "right"))
        order[start:end] = _shuffled(order[start:end], start, seed, size, threads)
    return order


def among_first(seeds: Words, tokens: TokenIds, size: int, count: int, threads: int) -> Mask:
    """For each seed, whether its token is among the first `count` of that permutation.

    A token's rank is binomial given its own sort key, so only one near the boundary needs the rest.
    """
    keys = _sort_keys(wide_values_at(seeds, tokens, threads), size)
    beyond = keys / 2.0 ** _key_bits(size) * (size - 1) - (count - 0.5)
    among = beyond < 0
    sure = math.sqrt(-_LOG_DOUBT * size / 2) + 1  # By Hoeffding's inequality.
    for i in np.flatnonzero(abs(beyond) < sure):
        among[i] = _rank(int(seeds[i]), int(tokens[i]), size, threads) < count
    return np.asarray(among)


def _rank(seed: int, token: int, size: int, threads: int) -> int:
    keys = _sort_keys(wide_values(Word(seed), size, threads), size)
    before, tied = int(np.count_nonzero(keys < keys[token])), np.flatnonzero(keys == keys[token])
    return before + _shuffled(tied, before, seed, size, threads).index(token)


def _key_bits(size: int) -> int:
    """Enough that nine permutations in ten have no tie."""
    return math.ceil(math.log2(size - (6 * size**2 + 1) / (12 * math.log(0.9))))


def _sort_keys(values: Words, size: int) -> Words:
    """Keys that fit in 32 bits are drawn from a range that stops one short."""
    if (key_bits := _key_bits(size)) <= 32:
        values %= _NARROW_RANGE
    values &= Word(2**key_bits - 1)
    return values


def _shuffled(tied: Indices, start: int, seed: int, size: int, threads: int) -> list[int]:
    """By the thread whose number is their place, which goes on from where the keys left off."""
    order, steps_taken = tied.tolist(), math.ceil(size / (2 * threads))
    words = narrow_values(Word(seed), len(order) - 1, 1, start, steps_taken).tolist()
    for last, word in zip(range(len(order) - 1, 0, -1), words, strict=True):
        other = word % (last + 1)
        order[last], order[other] = order[other], order[last]
    return list(order)
