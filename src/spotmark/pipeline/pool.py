"""A pool: what is kept of texts until their groups are judged, in bounded memory.

It has no words, and of each scored position only what the keyed function saw, its score and its
class. That is still enough to recover a text, and tells of the key, so it is stored only encrypted.
"""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from spotmark._base.arrays import Floats, Indices, TokenIds
from spotmark.stats.pivots import Pivots

# A group with more positions than this is judged on a sample of its texts.
MOST_POSITIONS = 1_000_000
_TEXT_OVERHEAD = 8  # Positions. A text with none takes memory too.
# The digest of the one entry that stands for all of a group's texts outside its sample.
UNSAMPLED = np.iinfo(np.int64).max
UNREAD = -1  # That of the entry for its rows that could not be read.
PARTLY_READ = -2  # That of the entry which counts its texts that lack a part of their row.
EMPTY = 0  # That of a text with no tokens.

ENTRY = np.dtype(
    [
        ("group", "<i8"),
        ("digest", "<i8"),  # Of the text's tokens. It finds copies, and chooses the sample.
        ("copies", "<i8"),
        ("own_log_p", "<f8"),  # In the text's own check.
        ("length", "<i8"),  # The number of its positions.
    ]
)


def position_type(n_inputs: int) -> np.dtype[Any]:
    """Return the type of a position, in a format whose keyed function has this many inputs."""
    return np.dtype([("inputs", "<i8", (n_inputs,)), ("score", "u1"), ("class", "u1")])


@dataclass(frozen=True, eq=False, repr=False)
class Pool:
    """Some texts under one profile: an entry for each, and their scored positions end to end."""

    entries: NDArray[Any]
    positions: NDArray[Any]

    @classmethod
    def of(cls, texts: Sequence[TokenIds], pivots: Pivots) -> Self:
        """Make the pool of texts whose pivots lie end to end. All are in group 0, with p = 1."""
        scored = np.flatnonzero(pivots.scored)
        positions = np.empty(len(scored), position_type(len(pivots.inputs)))
        for kind, numbers in enumerate(pivots.inputs):
            positions["inputs"][:, kind] = numbers[scored]
        positions["score"] = pivots.scores[scored]
        positions["class"] = np.broadcast_to(pivots.classes, pivots.scored.shape)[scored]
        entries = np.zeros(len(texts), ENTRY)
        entries["digest"] = [zlib.crc32(ids.tobytes()) << 24 | len(ids) for ids in texts]
        entries["copies"] = 1
        entries["length"] = np.diff(scored.searchsorted(np.cumsum([0, *map(len, texts)])))
        return cls(entries, positions)

    @classmethod
    def joined(cls, pools: Sequence["Pool"]) -> Self:
        """Join one or more pools, in which the same number means the same group."""
        entries = _concatenated([pool.entries for pool in pools])
        return cls(entries, _concatenated([pool.positions for pool in pools]))

    @property
    def size(self) -> int:
        """The number of positions, with an allowance for each entry."""
        return len(self.positions) + _TEXT_OVERHEAD * len(self.entries)

    @property
    def bounds(self) -> Indices:
        """Where each entry's positions begin, and where the last one's end."""
        return np.concatenate([[0], self.entries["length"].cumsum()])

    @property
    def group_bounds(self) -> Indices:
        """Where each group's entries begin, and where the last one's end, in a sampled pool."""
        return _run_bounds(self.entries["group"])

    @property
    def n_inputs(self) -> int:
        """The number of inputs that the keyed function has at each position."""
        return int(self.positions["inputs"].shape[1])

    def cuts(self, size: int, allowed: Indices | None = None) -> Indices:
        """Return the numbers of entries at which `parts` gives pools of about this size.

        They are chosen among `allowed`, which must start at 0 and end at the number of entries.
        """
        numbers = np.arange(len(self.entries) + 1) if allowed is None else allowed
        sizes = self.bounds[numbers] + _TEXT_OVERHEAD * numbers
        _, firsts = np.unique(sizes // size, return_index=True)
        return np.union1d(numbers[firsts], numbers[-1:])

    def labelled(self, **columns: Indices | Floats | int) -> Self:
        """Return this pool with other values in some fields of its entries, such as `group`."""
        entries = self.entries.copy()
        for name, values in columns.items():
            entries[name] = values
        return type(self)(entries, self.positions)

    def take(self, numbers: Indices) -> Self:
        """Return the pool of the entries with these numbers, in their order."""
        entries = self.entries[numbers]
        return type(self)(entries, self._positions_of(numbers, entries["length"]))

    def parts(self, cuts: Indices) -> Iterable[Self]:
        """Yield the pools between some numbers of entries, of which the first is 0."""
        bounds = self.bounds[cuts].tolist()
        for i in range(len(cuts) - 1):
            entries = self.entries[cuts[i] : cuts[i + 1]]
            yield type(self)(entries, self.positions[bounds[i] : bounds[i + 1]])

    def sampled(self) -> Self:
        """Sort the entries by group and digest, merge copies, and cut each group to its sample.

        A sample is the texts with the smallest digests. So it depends neither on the key, nor on
        the order in which the texts came, nor on whether parts of the pool were sampled before.
        """
        if not len(self.entries):
            return self
        order = np.lexsort((self.entries["digest"], self.entries["group"]))
        entries, firsts = _merge_copies(self.entries[order])
        order = order[firsts]

        sizes = entries["length"] + _TEXT_OVERHEAD
        before = sizes.cumsum() - sizes
        bounds = _run_bounds(entries["group"])
        is_beyond = before - before[bounds[:-1]].repeat(np.diff(bounds)) >= MOST_POSITIONS
        entries["digest"][is_beyond] = UNSAMPLED
        entries["length"][is_beyond] = 0
        entries, firsts = _merge_copies(entries)
        return type(self)(entries, self._positions_of(order[firsts], entries["length"]))

    def _positions_of(self, numbers: Indices, lengths: Indices) -> NDArray[Any]:
        """Return the first `lengths` positions of the entries with these numbers, end to end."""
        starts = self.bounds[numbers] * self.positions.itemsize
        ends = starts + lengths * self.positions.itemsize
        stored = self.positions.view(np.uint8).data
        parts = [
            stored[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)
        ]
        return np.frombuffer(b"".join(parts), self.positions.dtype)


class PoolBuilder:
    """Gathers a pool from parts. It samples as it goes, so that no one group can fill memory."""

    def __init__(self) -> None:
        self._parts: list[Pool] = []
        self._size = 0
        self._limit = 4 * MOST_POSITIONS

    def add(self, pool: Pool) -> None:
        """Add some texts."""
        self._parts.append(pool)
        self._size += pool.size
        if self._size > self._limit:
            self._limit = max(self._limit, 2 * self.total().size)

    def total(self) -> Pool:
        """Return the sampled pool of all that has been added, which must be something."""
        joined = Pool.joined(self._parts)
        self._parts.clear()
        self._parts.append(joined.sampled())
        self._size = self._parts[0].size
        return self._parts[0]


def _concatenated(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    """Join arrays of records as bytes, which is many times as fast as NumPy's field by field."""
    if len(arrays) == 1:
        return arrays[0]
    return np.concatenate([array.view(np.uint8) for array in arrays]).view(arrays[0].dtype)


def _run_bounds(*columns: Indices) -> Indices:
    """Return the bounds of the runs of rows that agree in all these columns."""
    changes = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return np.concatenate([[0], np.flatnonzero(changes) + 1, [len(columns[0])]])


def _merge_copies(entries: NDArray[Any]) -> tuple[NDArray[Any], Indices]:
    """Merge neighbours with the same group and digest. Also return where each run began."""
    firsts = _run_bounds(entries["group"], entries["digest"])[:-1]
    merged = entries[firsts]
    merged["copies"] = np.add.reduceat(entries["copies"], firsts)
    merged["own_log_p"] = np.minimum.reduceat(entries["own_log_p"], firsts)
    return merged, firsts
