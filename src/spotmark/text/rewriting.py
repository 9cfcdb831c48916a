"""A text that has been edited, with the way back to the original's offsets."""

import re
from array import array
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from io import StringIO
from itertools import chain
from typing import TypeAlias

import numpy as np

from spotmark._base.arrays import Indices

Edit: TypeAlias = tuple[int, int, str]  # A range, and what takes its place.


@dataclass(frozen=True, slots=True, eq=False)
class Rewritten:
    text: str
    edits: int = 0  # In all, since the original.
    # For each pass, a row for each edit that changed the length: where its replacement starts and
    # ends, and where it ended before. The last row has the lengths after and before.
    passes: tuple[Indices, ...] = ()

    def edited(self, edits: Iterable[Edit]) -> "Rewritten":
        """`edits` must be in order, and must not overlap."""
        if (first := next(edits := iter(edits), None)) is None:  # As for most repairs of a text.
            return self
        out, rows, done, count = StringIO(newline=""), array("q", (-1, 0, 0)), 0, 0
        for start, end, replacement in chain([first], edits):
            out.write(self.text[done:start])
            out.write(replacement)
            if len(replacement) != end - start:
                rows.extend((out.tell() - len(replacement), out.tell(), end))
            done, count = end, count + 1
        out.write(self.text[done:])
        rows.extend((out.tell(), out.tell(), len(self.text)))
        passes = *self.passes, np.frombuffer(rows, dtype=np.int64).reshape(-1, 3)
        return Rewritten(out.getvalue(), self.edits + count, passes)

    def original_ends(self, ends: Indices, since: "Rewritten | None" = None) -> Indices:
        """Map the ends of ranges back to the original, or to a text that this was made from.

        A dropped character goes with the one that follows it, or else with the last. One that
        became several goes with the first of them.

        >>> text = Rewritten("a\\r\\nﬁ\\r").edited([(1, 2, ""), (3, 4, "fi"), (4, 5, "")])
        >>> text.text, text.original_ends(np.array([1, 2, 3, 4])).tolist()
        ('a\\nfi', [1, 3, 4, 5])
        """
        for rows in reversed(self.passes[len(since.passes) if since else 0 :]):
            _, new_ends, old_ends = rows[rows[:, 0].searchsorted(ends) - 1].T
            moved = old_ends + np.maximum(ends - new_ends, 0)
            ends = np.where(ends == rows[-1, 0], rows[-1, 2], moved)
        return ends

    def places_of(self, original: Indices) -> Indices:
        """The other way: where places in the original are now."""
        for rows in self.passes:
            following = rows[:, 2].searchsorted(original, "right")
            _, new_ends, old_ends = rows[following - 1].T
            limits = rows[following.clip(max=len(rows) - 1), 0]
            original = np.minimum(new_ends + original - old_ends, limits)
        return original


def replacing(pattern: re.Pattern[str], text: str, new: str | Mapping[str, str]) -> Iterator[Edit]:
    """Edits that replace each match with `new`, or with its entry there."""
    for match in pattern.finditer(text):
        yield match.start(), match.end(), new if isinstance(new, str) else new[match[0]]
