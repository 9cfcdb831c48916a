"""Repeated contexts. A repeat reuses its keyed numbers, so only the first may be scored."""

import secrets

import numpy as np

from spotmark.arrays import Indices, Mask, TokenIds, kernel

# Drawn afresh in each process, so that no input can be built to collide in the table. Equal
# hashes are compared token by token, so results do not depend on it.
_MULTIPLIER = np.uint64(secrets.randbits(64) | 1)


def first_contexts(tokens: TokenIds, width: int) -> tuple[Mask, Indices]:
    """Which positions have a whole context that is new, and where each context first stood.

    >>> fresh, origins = first_contexts(np.array([7, 8, 7, 8], dtype=np.uint32), 1)
    >>> fresh.tolist(), origins.tolist()
    ([False, True, True, False], [0, 1, 2, 1])
    """
    fresh = np.zeros(len(tokens), dtype=np.bool_)
    origins = np.arange(len(tokens))
    _find_first_contexts(tokens, width, _MULTIPLIER, fresh, origins)
    return fresh, origins


@kernel
def _find_first_contexts(
    tokens: TokenIds, width: int, multiplier: np.uint64, fresh: Mask, origins: Indices
) -> None:
    bits = 4
    while 1 << bits < 3 * len(tokens):
        bits += 1
    table = np.zeros(1 << bits, dtype=np.int32)  # 0 is free: position 0 has no context.
    for position in range(width, len(tokens)):
        digest = np.uint64(0)
        for token in tokens[position - width : position]:
            digest = (digest ^ (digest >> np.uint64(29)) ^ np.uint64(token)) * multiplier
        slot = np.int64(digest >> np.uint64(64 - bits))
        while table[slot]:
            earlier = table[slot]
            back = width
            while back and tokens[earlier - back] == tokens[position - back]:
                back -= 1
            if not back:
                origins[position] = earlier
                break
            slot = (slot + 1) & (len(table) - 1)
        else:
            table[slot] = position
            fresh[position] = True


def first_inputs(inputs: Indices | TokenIds, start: int) -> tuple[Mask, Indices]:
    """The same for one number a position, from position `start` on.

    >>> fresh, origins = first_inputs(np.array([7, 8, 7, 8]), 1)
    >>> fresh.tolist(), origins.tolist()
    ([False, True, True, False], [0, 1, 2, 1])
    """
    fresh, origins = np.zeros(len(inputs), dtype=np.bool_), np.arange(len(inputs))
    _find_first_inputs(inputs.astype(np.int64, copy=False), start, _MULTIPLIER, fresh, origins)
    return fresh, origins


@kernel
def _find_first_inputs(
    inputs: Indices, start: int, multiplier: np.uint64, fresh: Mask, origins: Indices
) -> None:
    bits = 4
    while 1 << bits < 3 * len(inputs):
        bits += 1
    table = np.full(1 << bits, -1, dtype=np.int32)
    for position in range(start, len(inputs)):
        slot = np.int64(np.uint64(inputs[position]) * multiplier >> np.uint64(64 - bits))
        while table[slot] >= 0 and inputs[table[slot]] != inputs[position]:
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot], fresh[position] = position, True
        origins[position] = table[slot]


@kernel
def first_in_each(origins: Indices, bounds: Indices, width: int) -> Mask:
    """For texts joined end to end: which contexts are whole, and new in their own text.

    >>> first_in_each(np.array([0, 1, 1, 3, 1]), np.array([0, 3, 5]), 1).tolist()
    [False, True, False, False, True]
    """
    fresh, last_text = np.zeros(len(origins), dtype=np.bool_), np.full(len(origins), -1)
    for text in range(len(bounds) - 1):
        for position in range(bounds[text] + width, bounds[text + 1]):
            fresh[position] = last_text[origins[position]] != text
            last_text[origins[position]] = text
    return fresh


def with_prompt(tokens: TokenIds, prompt: TokenIds | None, width: int) -> tuple[TokenIds, int]:
    """The tokens after as much of the prompt as a context can reach, and how much that is."""
    if prompt is None:
        return tokens, 0
    return np.concatenate([prompt[-width:], tokens]), min(width, len(prompt))
