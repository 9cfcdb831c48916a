"""CSV and TSV. The parser is Python's, since Arrow's lets an unclosed quote swallow later rows."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import IO, Literal, NamedTuple, Self, TypeAlias

from spotmark.errors import InputError
from spotmark.records import streams
from spotmark.records.options import ReadOptions
from spotmark.records.records import MAX_ROW_BYTES, Chunk, Columns, Record, in_chunks
from spotmark.records.storage import InputFile

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"
_MOST_LINES_ABOVE_HEADER = 20
_QUOTED_CELL = re.compile(r'^ *"(?:[^"]++|"")*+"', re.MULTILINE)

Quoting: TypeAlias = Literal["standard", "backslash", "none"]


class TableRow(NamedTuple):
    number: int  # Of its first line.
    cells: list[str]
    written: str
    quoting: Quoting  # How it was read.
    error: str | None = None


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


class DelimitedTable:
    """A file that has been read as far as its header."""

    def __init__(
        self, lines: _Lines, opening: list[str], options: ReadOptions, file: InputFile
    ) -> None:
        self._file = file
        lines_above = [opening[0].removeprefix("\ufeff"), *opening[1:]]
        header = _find_header((_decoded(file, line) for line in lines_above), options)
        self.delimiter, self.names = header.delimiter, header.names
        self.columns = header.columns.in_table(self.names, options)
        self.opening, self._lines, self._first = (
            "".join(opening[: header.line]),
            lines,
            header.line + 1,
        )
        self._quoting, self._is_scan = options.quoting, options.is_scan
        self._is_tabbed = self.delimiter == "\t" or (
            self.delimiter == _NO_DELIMITER and ".tsv" in file.name.lower()
        )
        self.skips_spaces = self.names[-1].startswith(" ")  # As in `id, text`.
        lines.keep(header.line)

    def rows(self) -> Iterator[TableRow]:
        lines, number = self._lines, self._first
        usual: Quoting = "none" if self._quoting == "none" else "standard"
        parser = csv.reader(
            lines,
            delimiter=self.delimiter,
            strict=True,
            skipinitialspace=self.skips_spaces,
            quoting=csv.QUOTE_NONE if usual == "none" else csv.QUOTE_MINIMAL,
        )
        with streams.damage_as_bad_input():
            while True:
                lines.taken.clear()
                try:
                    row = self._row(number, next(parser), usual)
                except StopIteration:
                    return
                except csv.Error:
                    row = self._with_other_quoting(number)
                if row.quoting == "standard" and '\\"' in row.written and not self._is_regular(row):
                    row = self._with_backslashes(number) or row
                if len(lines.taken) > 1 and self._are_rows_of_their_own(number):
                    row = self._as_it_stands(number)
                yield row
                number += len(lines.taken)

    def encoding_of(self, row: TableRow) -> str:
        return streams.encoding_of_row(self._file, as_stored(row.written))

    def decoded_cells(self, row: TableRow) -> list[str]:
        if row.written.isascii() or (encoding := self.encoding_of(row)) == "utf-8":
            return row.cells
        return [as_stored(cell).decode(encoding, "replace") for cell in row.cells]

    def _row(self, number: int, cells: list[str], quoting: Quoting) -> TableRow:
        return TableRow(number, cells, "".join(self._lines.taken), quoting)

    def _are_rows_of_their_own(self, number: int) -> bool:
        """In many TSV files quotes mean nothing, so one that opens a cell need not close it."""
        if self._quoting != "auto" or not self._is_tabbed:
            return False
        split = [line.split("\t") for line in self._lines.taken if line.strip()]
        whole = [len(cells) == len(self.names) and bool(cells[0]) for cells in split]
        if len(self.names) > 1 and (all(whole) or 2 * sum(whole[1:]) < len(whole[1:])):
            return all(whole)
        choose = "Say which, with --quoting standard or --quoting none."
        raise InputError(
            f"The quotation mark on line {number:,} may open a cell of several lines, or be part "
            f"of the text. {choose if self._is_scan else 'Save it as CSV or JSON Lines.'}"
        )

    def _is_regular(self, row: TableRow) -> bool:
        """Return whether a row has the header's width, and no quote outside a quoted cell."""
        outside_quotes = _QUOTED_CELL.sub("", row.written.replace(self.delimiter, "\n"))
        return len(row.cells) == len(self.names) and '"' not in outside_quotes

    def _with_backslashes(self, number: int) -> TableRow | None:
        """Read a row again as Spark writes it, with a backslash before an inner quote."""
        lines = self._lines
        if not any('\\"' in line for line in lines.taken):
            return None
        count = len(lines.taken)
        lines.keep(0)
        with suppress(csv.Error):
            cells = next(csv.reader(lines, delimiter=self.delimiter, strict=True, escapechar="\\"))
            if len(cells) == len(self.names):
                return self._row(number, cells, "backslash")
        lines.keep(0)
        list(islice(lines, count))
        return None

    def _with_other_quoting(self, number: int) -> TableRow:
        """Read a row whose quotes are not the standard's."""
        if row := self._with_backslashes(number):
            return row
        row = self._as_it_stands(number)
        if self._is_tabbed and self._quoting == "auto" and len(row.cells) == len(self.names):
            return row
        return row._replace(
            error='A quote is not closed, or one inside a quoted cell is not doubled ("").'
        )

    def _as_it_stands(self, number: int) -> TableRow:
        self._lines.keep(1)
        return self._row(number, self._lines.taken[0].rstrip("\r\n").split("\t"), "none")


@contextmanager
def opened(
    file: InputFile, options: ReadOptions
) -> Iterator[tuple[DelimitedTable | None, IO[bytes]]]:
    """None for an empty file. With the file that lies under it."""
    csv.field_size_limit(MAX_ROW_BYTES)
    with streams.opened(file) as (stream, stored):
        lines = _Lines(io.TextIOWrapper(stream, "utf-8", "surrogateescape", newline=""))
        opening = list(islice(lines, _MOST_LINES_ABOVE_HEADER + 1))
        is_empty = not any(line.strip("\ufeff").strip() for line in opening)
        yield None if is_empty else DelimitedTable(lines, opening, options, file), stored


def read_whole(file: InputFile, options: ReadOptions) -> Iterator[Chunk]:
    with opened(file, options) as (table, stored):
        if table is not None:
            filled = (
                (row, len(row.written))
                for row in table.rows()
                if row.error or any(map(str.strip, row.cells)) or row.written.rstrip() == '""'
            )
            for rows, size in in_chunks(filled):
                yield Chunk(size, stored.tell(), partial(_records, file.name, rows, table))


def _find_header(opening: Iterable[str], options: ReadOptions) -> _Header:
    """The first line that names the columns asked for. A title or Excel's `sep=` may be above."""
    first_error, most_names = None, 0
    for number, line in enumerate(opening, 1):
        splits = {each: next(csv.reader([line], delimiter=each)) for each in _DELIMITERS}
        delimiter = max(splits, key=lambda each: len(splits[each]))
        names = splits[delimiter]
        try:
            columns = Columns.among(names, options, nested=False)
        except InputError as error:
            if most_names < 2 and (count := len(list(filter(None, names)))) > most_names:
                first_error, most_names = error, 0 if line.startswith("sep=") else count
            continue
        if most_names < max(2, len(names)):  # Otherwise it is a row under another header.
            return _Header(number, delimiter if len(names) > 1 else _NO_DELIMITER, names, columns)
    raise first_error or InputError("It has no header.")


def _records(name: str, rows: list[TableRow], table: DelimitedTable) -> list[Record]:
    names, columns, records = table.names, table.columns, []
    places = {column: names.index(column.name) for column in columns.all if not column.path}
    for row in rows:
        number = row.number
        identifier = None
        try:
            if row.error is not None:
                raise InputError(row.error)
            cells = table.decoded_cells(row)
            if columns.id and places[columns.id] < len(cells):
                identifier = cells[places[columns.id]].strip()
            if len(cells) <= places[columns.content] or any(map(str.strip, cells[len(names) :])):
                raise InputError(
                    f"The header has {len(names)} cells and this row has {len(cells)}. A cell "
                    "with a delimiter or a line break in it needs quotes."
                )
            values = {column: "".join(cells[at : at + 1]) for column, at in places.items()}
            records.append(columns.record(name, number, values.get)._replace(id=identifier))
        except InputError as error:
            records.append(Record(name, number, identifier, error=str(error)))
    return records


def as_stored(text: str) -> bytes:
    """Undo the stream's decoding, which keeps bytes that are not UTF-8 as surrogates."""
    return text.encode(errors="surrogateescape")


def _decoded(file: InputFile, line: str) -> str:
    return as_stored(line).decode(streams.encoding_of_row(file, as_stored(line)))
