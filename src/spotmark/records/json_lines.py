"""Reading JSON Lines files, and the rows of other files of JSON.

Each line is parsed by itself, since Arrow's parser drops a whole block for one bad row.
"""

import io
import json
import re
from collections.abc import Container, Iterable, Iterator
from functools import cache, partial
from math import inf
from typing import IO, Any, TypeAlias, cast

import msgspec

from spotmark.errors import InputError
from spotmark.records import json_values, streams
from spotmark.records.records import CHUNK_BYTES, Chunk, Columns, ReadOptions, Record, in_chunks
from spotmark.records.storage import InputFile
from spotmark.text.limits import MAX_ROW_BYTES, ROW_TOO_LONG

_Line: TypeAlias = tuple[int, bytes | None]  # Its number, and its bytes unless it is too long.

_BLANK = b" \t\r\n\xef\xbb\xbf\x1a"
_WRAPPERS = "data", "rows", "items", "records", "results"
_CR_ONLY = re.compile(rb"[^\n]*?\}\r\{")


def read_whole(file: InputFile, options: ReadOptions) -> Iterator[Chunk]:
    """Read a file in chunks. A row's number is its line, or else its place among the rows."""
    with streams.opened(file) as (stream, stored):
        if json_values.OPENING.match(stream.peek()):
            numbered = enumerate(json_values.split_rows(stream), 1)
            rows: Iterator[tuple[_Line, int]] = (
                ((n, row), len(row)) for n, (_, row) in numbered if row
            )
        elif _CR_ONLY.match(stream.peek()):
            raise InputError("Its lines end in a carriage return alone. Save it with LF or CRLF.")
        else:
            rows = _lines(stream, 1)
        for lines, size in in_chunks(rows):
            yield _chunk(size, stored.tell(), file, lines, options)


def read_range(
    file: InputFile, start: int, end: int, line_ends_before: int, options: ReadOptions
) -> Iterator[Chunk]:
    """Read, in chunks, the lines that start in a range of bytes of an uncompressed file."""
    with file.open() as stored:
        stream = io.BufferedReader(cast(Any, stored), CHUNK_BYTES)
        number = line_ends_before + 1
        if start:
            stream.seek(start - 1)
            if stream.read(1) != b"\n":
                _skip_line(stream, end - start)
                number += 1
        for lines, size in in_chunks(_lines(stream, number, end - stream.tell())):
            read = min(stream.tell(), end) - start
            yield _chunk(size, read, file, lines, options)


def _chunk(
    size: int, progress: int, file: InputFile, lines: list[_Line], options: ReadOptions
) -> Chunk:
    """Make the chunk of some lines."""

    def records_at(numbers: Container[int | None]) -> list[Record]:
        """Parse only the lines that have these numbers."""
        return parse_lines(file, (line for line in lines if line[0] in numbers), options)

    return Chunk(size, progress, partial(parse_lines, file, lines, options), records_at)


def can_split(file: InputFile) -> bool:
    """Return whether a file can be read in ranges of bytes. Compressed or UTF-16 ones cannot."""
    with file.open() as stream:
        opening = stream.read(1 << 16)
    is_lines = not (json_values.OPENING.match(opening) or _CR_ONLY.match(opening))
    return is_lines and not streams.codec_of(file) and not opening.startswith(streams.NOT_UTF8)


def has_rows_on_lines(file: InputFile) -> bool:
    """Return whether a file is JSON Lines, and not an array or indented JSON."""
    with streams.opened(file) as (stream, _):
        return not json_values.OPENING.match(stream.peek())


def count_line_ends(file: InputFile, start: int, end: int) -> int:
    """Count the line feeds in a range of a file's bytes."""
    with file.open() as stream:
        stream.seek(start)
        sizes = (min(CHUNK_BYTES, end - at) for at in range(start, end, CHUNK_BYTES))
        return sum(stream.read(size).count(b"\n") for size in sizes)


def _lines(stream: IO[bytes], number: int, length: float = inf) -> Iterator[tuple[_Line, int]]:
    """Yield each line that is not blank and starts within `length` bytes, with its size.

    `number` is that of the first line.
    """
    read = 0
    with streams.damage_as_bad_input():
        while read < length and (line := stream.readline(MAX_ROW_BYTES)):
            read += len(line)
            if len(line) == MAX_ROW_BYTES and not line.endswith(b"\n"):
                read += _skip_line(stream)
                yield (number, None), MAX_ROW_BYTES
            elif line[0] not in _BLANK or line.strip(_BLANK):
                yield (number, line), len(line)
            number += 1


def _skip_line(stream: IO[bytes], most: float = inf) -> int:
    """Read past the rest of a line, or about `most` bytes of it. Return the bytes read."""
    skipped = 0
    while skipped < most and (part := stream.readline(CHUNK_BYTES)):
        skipped += len(part)
        if part.endswith(b"\n"):
            break
    return skipped


def parse_lines(file: InputFile, lines: Iterable[_Line], options: ReadOptions) -> list[Record]:
    """Turn numbered lines into records. A line that cannot be read gives one with an error."""
    columns = cache(partial(Columns.among, options=options))  # Most rows have the same names.
    records = []
    for number, line in lines:
        row: dict[str, Any] = {}
        try:
            row = parse(file, line)
            records.append(columns(tuple(row)).record_in(file.name, number, row))
        except InputError as error:
            identifier = row.get(options.id_column or "id")
            cause = f"{error}{_advice_on_wrapped_rows(row, options)}"
            records.append(Record(file.name, number, identifier, error=cause))
    return records


def _advice_on_wrapped_rows(row: dict[str, Any], options: ReadOptions) -> str:
    """Return a sentence of advice if an object seems to hold the rows, as {"data": [...]} does."""
    for name in _WRAPPERS:
        rows = row.get(name)
        first = rows[0] if isinstance(rows, list) and rows else None
        if isinstance(first, dict) and options.text_columns[0] in first:
            return f" If the rows are in {name!r}, save them first: jq -c '.{name}[]' FILE"
    return ""


def parse(file: InputFile, line: bytes | None) -> dict[str, Any]:
    """Parse one line as a JSON object, or raise InputError. None is a line that was too long."""
    if line is None:
        raise InputError(ROW_TOO_LONG)
    try:
        row = msgspec.json.decode(line)
    except (ValueError, RecursionError):
        # Python and pandas write NaN and lone surrogates, and Windows a BOM or its own encoding.
        text = line.decode(encoding_of_line(file, line))
        try:
            row = json.loads(text, strict=False)
        except json.JSONDecodeError as error:
            cause = f"{error.msg.removesuffix(' at')} at character {error.pos + 1}"
            raise InputError(f"It is not valid JSON: {cause}.") from None
        except (ValueError, RecursionError):
            raise InputError("Its JSON is nested too deeply, or has too long a number.") from None
    if not isinstance(row, dict):
        raise InputError('It is not a JSON object, such as {"text": ...}.')
    return row


def encoding_of_line(file: InputFile, line: bytes) -> str:
    """Return the name of the codec that decodes a line and drops any byte order mark."""
    return streams.encoding_of_row(file, line).replace("utf-8", "utf-8-sig")
