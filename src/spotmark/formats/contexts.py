"""Which positions count: the one rule for every format, alone, in bulk and in a stream.

A position is scored if its context is whole, the key has a say in its pivot, and no earlier
position of its text gave the keyed function the same input. A repeat would reuse its randomness.
"""

import secrets

import numpy as np

from spotmark._base.arrays import Indices, Mask, TokenIds
from spotmark._base.kernels import kernel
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
) -> Pivots:
    """The pivots of a text. The prompt matters only where it enters the context.

    With `starts`, the tokens are several texts end to end. With `seen`, they continue a text,
    whose inputs so far are there. Theirs are added.
    """
    width, before, known = keyed.context_width, 0, tokens
    if keyed.reads_prompt and prompt is not None:
        before, known = min(width, len(prompt)), np.concatenate([prompt[-width:], tokens])
    first = 0 if before and keyed.shortens_context else width - before

    values, inputs, usable = keyed.draw(known)
    scored = np.ones(len(tokens), np.bool_) if usable is None else usable[before:].astype(np.bool_)
    origins = np.arange(len(tokens))
    # Backwards, so that the origins are those of the first kind of input.
    for kind, each in enumerate(inputs[::-1] or (context_digests(known, width),)):
        own = each[before:].astype(np.int64, copy=False)
        strike_repeats(own, starts, first, _MULTIPLIER, scored, origins)
        if seen is not None:
            entries = [(kind, number) for number in own[first:].tolist()]
            scored[first:] &= np.array([entry not in seen for entry in entries], dtype=np.bool_)
            seen.update(entries)
    return Pivots(
        values=values[before:], scored=scored, context_width=width, law=keyed.law, origins=origins
    )


def fresh_contexts(tokens: TokenIds, width: int) -> Mask:
    """The same rule with no key, for a format whose input is the context.

    >>> fresh_contexts(np.array([7, 8, 7, 8], dtype=np.uint32), 1).tolist()
    [False, True, True, False]
    """
    fresh, origins = np.ones(len(tokens), np.bool_), np.arange(len(tokens))
    strike_repeats(context_digests(tokens, width), _ONE_TEXT, width, _MULTIPLIER, fresh, origins)
    return fresh


@kernel
def context_digests(tokens: TokenIds, width: int) -> Indices:
    """64 bits for each position's context. A collision could only leave a position unscored."""
    digests = np.zeros(len(tokens), dtype=np.uint64)
    for back in range(min(width, len(tokens)), 0, -1):
        later = digests[back:]
        for t in range(len(later)):
            mixed = later[t] ^ (later[t] >> np.uint64(29)) ^ np.uint64(tokens[t])
            later[t] = mixed * np.uint64(0x9E3779B97F4A7C15)
    return digests.view(np.int64)


@kernel
def strike_repeats(
    inputs: Indices,
    starts: Indices,
    first: int,
    multiplier: np.uint64,
    scored: Mask,
    origins: Indices,
) -> None:
    """Unscore repeats, and what is before `first` in each text. Note where each input began."""
    bits = 4
    while 1 << bits < 3 * len(inputs):
        bits += 1
    table = np.full(1 << bits, -1, dtype=np.int32)
    for text in range(len(starts)):
        start = starts[text] + first  # A slot of an earlier text is as good as free.
        end = starts[text + 1] if text + 1 < len(starts) else len(inputs)
        scored[starts[text] : min(start, end)] = False
        for position in range(start, end):
            number = inputs[position]
            slot = np.uint64(number) * multiplier >> np.uint64(64 - bits)
            while table[slot] >= start and inputs[table[slot]] != number:
                slot = (slot + np.uint64(1)) & np.uint64(len(table) - 1)
            if table[slot] < start:
                table[slot] = position
            else:
                scored[position] = False
            origins[position] = table[slot]
