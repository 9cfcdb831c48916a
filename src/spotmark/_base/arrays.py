"""Names for the types of arrays, and functions that find the runs in a mask."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Classes: TypeAlias = NDArray[np.uint8]
Floats: TypeAlias = NDArray[np.float64]
Floats32: TypeAlias = NDArray[np.float32]
Indices: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]
Scores: TypeAlias = NDArray[np.uint8]
TokenIds: TypeAlias = NDArray[np.uint32]
Word: TypeAlias = np.uint64


def runs_of(mask: Mask) -> Indices:
    """Return the half-open ranges over which `mask` is true, one in each row.

    >>> runs_of(np.array([True, False, True, True])).tolist()
    [[0, 1], [2, 4]]
    """
    padded = np.zeros(len(mask) + 2, dtype=np.bool_)
    padded[1:-1] = mask
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2)


def spans_of(mask: Mask, shortest: int = 1) -> list[tuple[int, int]]:
    """List the runs of at least `shortest` true entries. For a few, this is faster than `runs_of`.

    >>> spans_of(np.array([True, False, True, True]), 2)
    [(2, 4)]
    """
    entries = mask.tobytes() + b"\0"
    spans = []
    end = 0
    while (start := entries.find(b"\1" * shortest, end)) >= 0:
        end = entries.find(0, start)
        spans.append((start, end))
    return spans
