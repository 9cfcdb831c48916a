"""This module reproduces PyTorch's CUDA generator without a GPU.

The generator shares Philox blocks out among a card's threads. Its values are laid out in *rows* of
one value a thread. Every draw here is the first after seeding. docs/formats.md has the layout, and
says what confirms it.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spotmark._base.arrays import Indices, Mask, TokenIds, Word
from spotmark._base.kernels import inlined, kernel
from spotmark.formats.prf.philox import Block, philox

Words = NDArray[np.uint64]

_HALF = Word(32)
_NARROW_RANGE = Word(2**32 - 1)
_LOG_ERROR_CHANCE = math.log(1e-18)  # That a token is misplaced by its sort key alone.


@inlined
def _block(seed: Word, thread: int, step: int) -> Block:
    """Return the four 32-bit words that one thread draws at one step."""
    return philox(Word(step), Word(0), Word(thread), Word(0), seed, seed >> _HALF)


@inlined
def _wide_value(seed: Word, row: int, thread: int) -> Word:
    """Return one thread's 64-bit value in one row. Each step gives two rows."""
    block = _block(seed, thread, row // 2)
    return block[2] << _HALF | block[3] if row % 2 else block[0] << _HALF | block[1]


@kernel
def wide_values(seed: Word, count: int, threads: int) -> Words:
    """Return the first `count` 64-bit values under a seed."""
    values = np.empty(count, dtype=np.uint64)
    for row in range((count + threads - 1) // threads):
        row_values = values[row * threads : (row + 1) * threads]
        for thread in range(len(row_values)):
            row_values[thread] = _wide_value(seed, row, thread)
    return values


@kernel
def wide_values_at(seeds: Words, indices: TokenIds, threads: int) -> Words:
    """Return for each seed only the 64-bit value at the matching index."""
    values = np.empty(len(seeds), dtype=np.uint64)
    for i in range(len(seeds)):
        row, thread = divmod(int(indices[i]), threads)
        values[i] = _wide_value(seeds[i], row, thread)
    return values


@kernel
def narrow_values(
    seed: Word, count: int, threads: int, first_thread: int, first_step: int
) -> Words:
    """Return `count` 32-bit values, from a given thread and step on. Each step gives four rows."""
    values = np.empty(count, dtype=np.uint64)
    for i in range(count):
        row, thread = divmod(i, threads)
        values[i] = _block(seed, first_thread + thread, first_step + row // 4)[row % 4]
    return values


@dataclass(frozen=True)
class Gpu:
    """A `Gpu` is PyTorch's generator on an NVIDIA card that holds this many threads."""

    threads: int
    generator = "philox"
    seed_mask = 2**64 - 1  # The bits of a seed that it uses.

    def bits(self, seed: int, count: int) -> NDArray[np.uint8]:
        """Return what `torch.randint(0, 2, (count,))` gives after seeding."""
        values = narrow_values(Word(seed & self.seed_mask), count, self.threads, 0, 0)
        return (values & Word(1)).astype(np.uint8)

    def permutation(self, seed: int, size: int) -> Indices:
        """Return what `torch.randperm(size)` gives after seeding.

        PyTorch sorts by random keys, and then shuffles the values whose keys tie.
        """
        seed &= self.seed_mask
        keys = _sort_keys(wide_values(Word(seed), size, self.threads), size)
        order = np.argsort(keys, kind="stable")
        keys = keys[order]
        for key in np.unique(keys[1:][keys[1:] == keys[:-1]]):
            start, end = int(keys.searchsorted(key)), int(keys.searchsorted(key, "right"))
            order[start:end] = _shuffle_ties(order[start:end], start, seed, size, self.threads)
        return order

    def among_first(self, seeds: Words, tokens: TokenIds, size: int, count: int) -> Mask:
        """Return for each seed whether its token is among the first `count` of its permutation.

        A token's rank is binomial given its own sort key. So the other tokens' keys are drawn only
        for a token near the boundary.
        """
        keys = _sort_keys(wide_values_at(seeds, tokens, self.threads), size)
        rank_excess = keys / 2.0 ** _key_bits(size) * (size - 1) - (count - 0.5)
        among = rank_excess < 0
        margin = math.sqrt(-_LOG_ERROR_CHANCE * size / 2) + 1  # By Hoeffding's inequality.
        for i in np.flatnonzero(abs(rank_excess) < margin):
            among[i] = _rank(int(seeds[i]), int(tokens[i]), size, self.threads) < count
        return np.asarray(among)


def _rank(seed: int, token: int, size: int, threads: int) -> int:
    """Return the exact place of one token in the seed's permutation."""
    keys = _sort_keys(wide_values(Word(seed), size, threads), size)
    before = int(np.count_nonzero(keys < keys[token]))
    tied = np.flatnonzero(keys == keys[token])
    return before + _shuffle_ties(tied, before, seed, size, threads).index(token)


def _key_bits(size: int) -> int:
    """Return PyTorch's length for sort keys: enough that nine permutations in ten have no tie."""
    return math.ceil(math.log2(size - (6 * size**2 + 1) / (12 * math.log(0.9))))


def _sort_keys(values: Words, size: int) -> Words:
    """Reduce random values, in place, to sort keys for a permutation of `size` values.

    Keys that fit in 32 bits are drawn from a range that stops one short of 2**32.
    """
    if (key_bits := _key_bits(size)) <= 32:
        values %= _NARROW_RANGE
    values &= Word(2**key_bits - 1)
    return values


def _shuffle_ties(tied: Indices, start: int, seed: int, size: int, threads: int) -> list[int]:
    """Shuffle values whose sort keys tie, and which begin at place `start`, as PyTorch does.

    The thread with the number `start` draws the swaps, going on from where the keys left off.
    """
    order = tied.tolist()
    steps_taken = math.ceil(size / (2 * threads))
    words = narrow_values(Word(seed), len(order) - 1, 1, start, steps_taken).tolist()
    for last, word in zip(range(len(order) - 1, 0, -1), words, strict=True):
        other = word % (last + 1)
        order[last], order[other] = order[other], order[last]
    return list(order)
