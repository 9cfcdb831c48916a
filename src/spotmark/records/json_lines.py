"""JSON Lines. Each line is parsed by itself, since Arrow's parser drops a block for one bad row."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import Any, cast

import msgspec

from spotmark.errors import InputError
from spotmark.records import streams
from spotmark.records.options import ReadOptions
from spotmark.records.records import (
    CHUNK_BYTES,
    MAX_ROW_BYTES,
    ROW_TOO_LONG,
    Chunk,
    Columns,
    Record,
    in_chunks,
)
from spotmark.records.storage import InputFile

_BLANK = b" \t\r\n\xef\xbb\xbf\x1a"
_ONE_VALUE = re.compile(rb'(\xef\xbb\xbf)?\s*(\[\s*\{|\{[ \t]*\r?\n\s+")')
_CR_ONLY = re.compile(rb"[^\n]*?\}\r\{")


def read_whole(file: InputFile, options: ReadOptions) -> Iterator[Chunk]:
    with streams.opened(file) as (stream, stored):
        _require_lines(stream.peek())
        for lines, size in in_chunks(_lines(stream, 1, None)):
            yield Chunk(size, stored.tell(), partial(parse_lines, file, lines, options))


def read_range(
    file: InputFile, start: int, end: int, line_ends_before: int, options: ReadOptions
) -> Iterator[Chunk]:
    """The lines that start in a range of bytes, of a file that is not compressed."""
    with file.open() as stored:
        stream, number = io.BufferedReader(cast(Any, stored), CHUNK_BYTES), line_ends_before + 1
        if start:
            stream.seek(start - 1)
            if stream.read(1) != b"\n":
                _skip_line(stream, end - start)
                number += 1
        for lines, size in in_chunks(_lines(stream, number, end - stream.tell())):
            read = min(stream.tell(), end) - start
            yield Chunk(size, read, partial(parse_lines, file, lines, options))


def can_split(file: InputFile) -> bool:
    with file.open() as stream:
        opening = stream.read(1 << 16)
    return streams.can_seek_lines(file) and not (
        _ONE_VALUE.match(opening) or _CR_ONLY.match(opening)
    )


def count_line_ends(file: InputFile, start: int, end: int) -> int:
    with file.open() as stream:
        stream.seek(start)
        sizes = (min(CHUNK_BYTES, end - at) for at in range(start, end, CHUNK_BYTES))
        return sum(stream.read(size).count(b"\n") for size in sizes)


def _require_lines(opening: bytes) -> None:
    if _ONE_VALUE.match(opening):
        raise InputError(
            "It is a JSON array or indented JSON, not JSON Lines. Write one object a line, as "
            "`jq -c` does."
        )
    if _CR_ONLY.match(opening):
        raise InputError("Its lines end in a carriage return alone. Save it with LF or CRLF.")


def _lines(
    stream: io.BufferedReader, number: int, length: int | None
) -> Iterator[tuple[tuple[int, bytes | None], int]]:
    """Each line that is not blank, with its number and size. One that is too long is None."""
    read = 0
    with streams.damage_as_bad_input():
        while (length is None or read < length) and (line := stream.readline(MAX_ROW_BYTES)):
            read += len(line)
            if len(line) == MAX_ROW_BYTES and not line.endswith(b"\n"):
                read += _skip_line(stream, None)
                yield (number, None), MAX_ROW_BYTES
            elif line[0] not in _BLANK or line.strip(_BLANK):
                yield (number, line), len(line)
            number += 1


def _skip_line(stream: io.BufferedReader, most: int | None) -> int:
    skipped = 0
    while (most is None or skipped < most) and (part := stream.readline(CHUNK_BYTES)):
        skipped += len(part)
        if part.endswith(b"\n"):
            break
    return skipped


def parse_lines(
    file: InputFile, lines: Iterable[tuple[int, bytes | None]], options: ReadOptions
) -> list[Record]:
    records, columns = [], cache(partial(Columns.among, options=options))
    for number, line in lines:
        row: dict[str, Any] = {}
        try:
            row = parse(file, line)
            records.append(columns(tuple(row)).record_in(file.name, number, row))
        except InputError as error:
            identifier = row.get(options.id_column or "id")
            records.append(Record(file.name, number, identifier, error=str(error)))
    return records


def parse(file: InputFile, line: bytes | None) -> dict[str, Any]:
    if line is None:
        raise InputError(ROW_TOO_LONG)
    try:
        row = msgspec.json.decode(line)
    except (ValueError, RecursionError):
        # Python and pandas write NaN and lone surrogates, and Windows a BOM or its own encoding.
        try:
            row = json.loads(line.decode(encoding_of_line(file, line)), strict=False)
        except json.JSONDecodeError as error:
            cause = error.msg.removesuffix(" at")
            raise InputError(
                f"It is not valid JSON: {cause} at character {error.pos + 1}."
            ) from None
        except InputError:
            raise
        except (ValueError, RecursionError):
            raise InputError("Its JSON is nested too deeply, or has too long a number.") from None
    if not isinstance(row, dict):
        raise InputError('It is not a JSON object, such as {"text": ...}.')
    return row


def encoding_of_line(file: InputFile, line: bytes) -> str:
    return streams.encoding_of_row(file, line).replace("utf-8", "utf-8-sig")
