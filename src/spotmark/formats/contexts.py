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
