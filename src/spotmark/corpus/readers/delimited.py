"""CSV and TSV. The parser is Python's, since Arrow's lets an unclosed quote swallow later rows."""

import csv
import io
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Self

from spotmark.corpus.readers import streams
from spotmark.corpus.readers.records import MAX_ROW_BYTES, Chunk, Columns, Record, in_chunks
from spotmark.corpus.settings import ScanSettings
from spotmark.corpus.storage import InputFile
from spotmark.errors import InputError
from spotmark.text.files import decode

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"
_MOST_LINES_ABOVE_HEADER = 20

_Row = tuple[int, list[str] | str]  # Its first line's number, and its cells or else an error.


class _Lines:
    """Lines for the parser. Those of a row that failed can be given again."""

    def __init__(self, stream: io.TextIOWrapper) -> None:
        self._stream, self.waiting = stream, deque[str]()
        self.taken: list[str] = []

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        line = self.waiting.popleft() if self.waiting else self._stream.readline(MAX_ROW_BYTES)
        if not line:
            raise StopIteration
        if len(line) == MAX_ROW_BYTES:
            raise InputError(f"It has a line of over {MAX_ROW_BYTES // 10**6} MB.")
        self.taken.append(line)
        return line

    def keep(self, count: int) -> None:
        self.waiting.extendleft(reversed(self.taken[count:]))
        del self.taken[count:]


@dataclass(frozen=True)
class _Header:
    line: int
    delimiter: str
    names: list[str]
    columns: Columns


def read_whole(file: InputFile, settings: ScanSettings) -> Iterator[Chunk]:
    csv.field_size_limit(MAX_ROW_BYTES)
    with streams.opened(file) as (stream, stored):
        lines = _Lines(io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape", newline=""))
        opening = list(islice(lines, _MOST_LINES_ABOVE_HEADER + 1))
        if not any(line.strip() for line in opening):
            return
        header = _find_header(opening, settings)
        lines.keep(header.line)
        for rows, size in in_chunks(_rows(lines, header)):
            yield Chunk(size, stored.tell(), partial(_records, file.name, rows, header))


def _find_header(opening: list[str], settings: ScanSettings) -> _Header:
    """The first line that names the columns asked for. A title or Excel's `sep=` may be above."""
    first_error, most_names = None, 0
    for number, line in enumerate(opening, 1):
        splits = {each: next(csv.reader([_decoded(line)], delimiter=each)) for each in _DELIMITERS}
        delimiter = max(splits, key=lambda each: len(splits[each]))
        names = splits[delimiter]
        try:
            columns = Columns.among(names, settings, nested=False)
        except InputError as error:
            if most_names < 2 and (count := len(list(filter(None, names)))) > most_names:
                first_error, most_names = error, 0 if line.startswith("sep=") else count
            continue
        if most_names < max(2, len(names)):  # Otherwise it is a row under another header.
            return _Header(number, delimiter if len(names) > 1 else _NO_DELIMITER, names, columns)
    raise first_error or InputError("It has no header.")


def _rows(lines: _Lines, header: _Header) -> Iterator[tuple[_Row, int]]:
    padded = header.names[-1].startswith(" ")  # As in `id, text`.
    parser = csv.reader(lines, delimiter=header.delimiter, strict=True, skipinitialspace=padded)
    number = header.line + 1
    with streams.damage_as_bad_input():
        while True:
            lines.taken.clear()
            try:
                cells: list[str] | str | None = next(parser, None)
            except csv.Error:
                cells = _with_other_quoting(lines, header)
            if cells is None:
                return
            if any(map(str.strip, cells)) or lines.taken[0].rstrip() == '""':
                yield (number, cells), sum(map(len, lines.taken))
            number += len(lines.taken)


def _with_other_quoting(lines: _Lines, header: _Header) -> list[str] | str:
    """Spark puts a backslash before an inner quote, and in many TSV files quotes mean nothing."""
    if any('\\"' in line for line in lines.taken):
        lines.keep(0)
        with suppress(csv.Error):
            return next(csv.reader(lines, delimiter=header.delimiter, strict=True, escapechar="\\"))
    lines.keep(1)
    cells = lines.taken[0].rstrip("\r\n").split("\t")
    if header.delimiter == "\t" and len(cells) == len(header.names):
        return cells
    return 'A quote is not closed, or one inside a quoted cell is not doubled ("").'


def _records(name: str, rows: list[_Row], header: _Header) -> list[Record]:
    names, columns, records = header.names, header.columns, []
    content_at = names.index(columns.content.name)
    id_at, prompt_at = (names.index(c.name) if c else None for c in (columns.id, columns.prompt))
    for number, cells in rows:
        identifier = None
        try:
            if isinstance(cells, str):
                raise InputError(cells)
            if id_at is not None and id_at < len(cells):
                identifier = _decoded(cells[id_at]).strip()
            if len(cells) <= content_at or any(map(str.strip, cells[len(names) :])):
                raise InputError(
                    f"The header has {len(names)} cells and this row has {len(cells)}. A cell "
                    "with a delimiter or a line break in it needs quotes."
                )
            prompt = None if prompt_at is None else _decoded("".join(cells[prompt_at:][:1]))
            content = _decoded(cells[content_at])
            records.append(Record(name, number, identifier, content, prompt=prompt))
        except InputError as error:
            records.append(Record(name, number, identifier, error=str(error)))
    return records


def _decoded(cell: str) -> str:
    """The stream keeps bytes that are not UTF-8 as surrogates, which do not encode."""
    try:
        cell.encode()
    except UnicodeEncodeError:
        return decode(cell.encode(errors="surrogateescape"))
    return cell
