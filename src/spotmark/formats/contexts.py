"""Which positions count: the one rule for every format, alone, in bulk and in a stream.

A position is scored if its context is whole, the key has a say in its pivot, and no earlier
position of its text gave the keyed function the same input. A repeat would reuse its randomness.
"""

import secrets
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spotmark._base.arrays import Indices, Mask, TokenIds, Word
from spotmark._base.kernels import filling_kernel
from spotmark.formats.base import Format
from spotmark.stats.pivots import Pivots

# Drawn afresh in each process, so that no input can be built to crowd one part of the table.
_MULTIPLIER = np.uint64(secrets.randbits(64) | 1)
_ONE_TEXT = np.zeros(1, dtype=np.int64)


def keyed_pivots(
    keyed: Format,
    tokens: TokenIds,
    prompt: TokenIds | None = None,
    *,
    starts: Indices = _ONE_TEXT,
    seen: set[tuple[int, int]] | None = None,
    **fields: Any,
) -> Pivots:
    """Return the pivots of a text. The prompt matters only where it enters the context.

    With `starts`, the tokens are several texts end to end. With `seen`, they continue a text whose
    inputs to the keyed function are in that set, and their own inputs are added to it. Any other
    `fields` are those of `Pivots`.
    """
    width = keyed.context_width
    known = tokens
    if keyed.reads_prompt and prompt is not None:
        known = np.concatenate([prompt[-width:], tokens])
    before = len(known) - len(tokens)
    first = 0 if before and keyed.shortens_context else width - before  # With a whole context.

    values, inputs, usable = keyed.draw(known)
    scored = np.ones(len(tokens), np.bool_) if usable is None else usable[before:].astype(np.bool_)
    origins = np.arange(len(tokens))
    inputs = inputs or (context_digests(known, width),)
    own_inputs = tuple(numbers[before:].astype(np.int64, copy=False) for numbers in inputs)
    # Backwards, so that the origins are those of the first kind of input.
    for input_kind, own in enumerate(own_inputs[::-1]):
        strike_repeats(own, starts, first, _MULTIPLIER, scored, origins)
        if seen is not None:
            entries = [(input_kind, number) for number in own[first:].tolist()]
            scored[first:] &= np.array([entry not in seen for entry in entries], dtype=np.bool_)
            seen.update(entries)
    fields.update(context_width=width, law=keyed.law, inputs=own_inputs)
    return Pivots(values=values[before:], scored=scored, origins=origins, **fields)


def fresh_contexts(tokens: TokenIds, width: int) -> Mask:
    """Return which positions a format would score if its input were the context alone.

    >>> fresh_contexts(np.array([7, 8, 7, 8], dtype=np.uint32), 1).tolist()
    [False, True, True, False]
    """
    fresh = np.ones(len(tokens), np.bool_)
    origins = np.arange(len(tokens))
    strike_repeats(context_digests(tokens, width), _ONE_TEXT, width, _MULTIPLIER, fresh, origins)
    return fresh


def first_uses(inputs: NDArray[np.int64], starts: Indices) -> Mask:
    """Return which positions are the first of their group to have each of their inputs.

    `inputs` has a row for each position, and the groups begin at `starts`.

    >>> first_uses(np.array([[7], [8], [7], [7]]), np.array([0, 3])).tolist()
    [True, True, False, True]
    """
    is_first = np.ones(len(inputs), np.bool_)
    origins = np.empty(len(inputs), np.int64)
    for numbers in inputs.T:
        strike_repeats(numbers.copy(), starts, 0, _MULTIPLIER, is_first, origins)
    return is_first


def context_digests(tokens: TokenIds, width: int) -> Indices:
    """Hash each position's context to 64 bits. A collision could only leave a position unscored."""
    digests = np.zeros(len(tokens), dtype=np.uint64)
    _hash_contexts(tokens, width, digests)
    return digests.view(np.int64)


@filling_kernel
def _hash_contexts(tokens: TokenIds, width: int, digests: NDArray[np.uint64]) -> None:
    """Mix into each position's digest the `width` tokens before it, the earliest first."""
    for done in range(width):
        back = width - done
        for t in range(len(tokens) - back):
            at = np.uint64(t + back)  # Numba checks a signed index, which stops vector code.
            mixed = digests[at] ^ (digests[at] >> np.uint64(29)) ^ np.uint64(tokens[t])
            digests[at] = mixed * np.uint64(0x9E3779B97F4A7C15)


def strike_repeats(
    inputs: Indices, starts: Indices, first: int, multiplier: Word, scored: Mask, origins: Indices
) -> None:
    """Set `scored` to false at each text's first `first` positions, and where an input repeats.

    `inputs` has one number a position, for what the keyed function saw there. The texts lie end to
    end and begin at `starts`, and only a repeat within one text counts. Past those first positions,
    `origins` is filled with the position where the same input first stood. `multiplier` is an odd
    number that spreads the inputs over a hash table, and does not affect the result.
    """
    bits = max(4, (3 * len(inputs)).bit_length())
    table = np.zeros(1 << bits, dtype=np.int32)
    _strike_repeats(inputs, starts, first, multiplier, 64 - bits, table, scored, origins)


@filling_kernel
def _strike_repeats(
    inputs: Indices,
    starts: Indices,
    first: int,
    multiplier: Word,
    shift: int,
    table: NDArray[np.int32],
    scored: Mask,
    origins: Indices,
) -> None:
    """Do the work of `strike_repeats` with a hash table, whose slots hold a position plus 1."""
    for text in range(len(starts)):
        start = starts[text] + first  # A slot of an earlier text is as good as free.
        end = starts[text + 1] if text + 1 < len(starts) else len(inputs)
        for position in range(starts[text], end):
            if position < start:
                scored[position] = False
                continue
            number = inputs[position]
            slot = Word(number) * multiplier >> Word(shift)
            while table[slot] > start and inputs[Word(table[slot] - 1)] != number:
                slot = (slot + Word(1)) & Word(len(table) - 1)
            if table[slot] > start:
                scored[position] = False
            else:
                table[slot] = position + 1
            origins[position] = table[slot] - 1
