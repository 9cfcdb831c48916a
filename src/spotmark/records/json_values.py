"""Splitting a file of JSON that is not one object a line: an array of rows, or indented objects.

Only one row is in memory at a time. Rows are found by their brackets, and parsed as lines are, so
that a bad value in one row costs no other and a copy can keep every byte.
"""

import re
from collections.abc import Iterator
from typing import IO

from spotmark.errors import InputError
from spotmark.records import streams
from spotmark.records.records import CHUNK_BYTES
from spotmark.text.limits import MAX_ROW_BYTES, ROW_TOO_LONG

# An array of objects, or an object whose first line ends where no row of JSON Lines would.
OPENING = re.compile(
    rb'(\xef\xbb\xbf)?\s*(\[\s*[{\]]|\[[ \t]*\r?\n|\{[ \t]*[\r\n]\s*"|\{[^\n]*[\[{]\r?\n[ \t])'
)
_STRING = rb'"(?:[^"\\]++|\\.)*+"'
_TO_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|' + _STRING + rb")*+([\[\]{}])", re.DOTALL)
_SCALAR = re.compile(_STRING + rb'|[^"\[\]{},\s]++(?=.)', re.DOTALL)
_BETWEEN_ROWS = re.compile(rb"[\s,\x1a\xef\xbb\xbf]*")


def split_rows(stream: IO[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Yield the bytes before each row, and the row. The last pair has the file's end, and no row.

    >>> import io
    >>> list(split_rows(io.BytesIO(b'[{"a": "]"}, 7]')))
    [(b'[', b'{"a": "]"}'), (b', ', b'7'), (b']', b'')]
    """
    buffer = b""
    done = 0  # Where the last row ended.
    start = 0  # How far the gap after it has been read.
    in_array = False
    while True:
        gap = _BETWEEN_ROWS.match(buffer, start)
        assert gap is not None
        start = gap.end()
        if buffer.startswith(b"]" if in_array else b"[", start):
            in_array = not in_array
            start += 1
        elif end := _end_of_value(buffer, start):
            yield buffer[done:start], buffer[start:end]
            done = start = end
        elif len(buffer) - done > MAX_ROW_BYTES:
            raise InputError(f"{ROW_TOO_LONG} Save its rows as a JSON array or as JSON Lines.")
        else:
            with streams.damage_as_bad_input():
                # Doubling keeps the time linear, although a long row is searched again.
                more = stream.read(max(CHUNK_BYTES, len(buffer) - done))
            if not more:
                break
            buffer = buffer[done:] + more
            start -= done
            done = 0
    if in_array or start < len(buffer):
        raise InputError("Its JSON is cut short, or a bracket or a quotation mark is not closed.")
    yield buffer[done:], b""


def _end_of_value(buffer: bytes, start: int) -> int | None:
    """Return where the value at `start` ends, or None if the buffer ends first."""
    if buffer.startswith((b"]", b"}"), start):
        raise InputError("Its JSON closes a bracket that was not opened.")
    if not buffer.startswith((b"[", b"{"), start):
        scalar = _SCALAR.match(buffer, start)
        return scalar.end() if scalar else None
    depth = 0
    while bracket := _TO_BRACKET.match(buffer, start):
        start = bracket.end()
        depth += 1 if bracket[1] in b"[{" else -1
        if depth == 0:
            return start
    return None
