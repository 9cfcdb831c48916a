"""A long text is checked in windows, each as a text of its own, and corrected for their number.

An input of the keyed function is scored only once, so a format with few of them would run out, and
score nothing late in a text. Windows also bound the memory that a check takes.
"""

from itertools import pairwise
from typing import NamedTuple

from spotmark.formats.base import Format

_MARGIN = 1024  # Tokens. An answer of this length is whole in some window, wherever it lies.


class Window(NamedTuple):
    """A range of tokens that is read as one text. It alone reports on those of its `own` range."""

    start: int
    end: int
    own_start: int
    own_end: int

    @property
    def own(self) -> slice:
        """The window's own range, counted from the window's start."""
        return slice(self.own_start - self.start, self.own_end - self.start)


def windows_of(length: int, keyed: Format) -> list[Window]:
    """Split a text of this many tokens into overlapping windows of about the format's horizon."""
    if (count := round(length / keyed.horizon)) <= 1:
        return [Window(0, length, 0, length)]
    margin = min(_MARGIN, keyed.horizon // 8) + keyed.context_width
    bounds = pairwise(length * i // count for i in range(count + 1))
    return [Window(max(a - margin, 0), min(b + margin, length), a, b) for a, b in bounds]
