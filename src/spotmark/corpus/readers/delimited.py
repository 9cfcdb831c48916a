"""CSV and TSV. The parser is Python's, since Arrow's lets an unclosed quote swallow later rows."""

import csv
import io
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import IO, Self

from spotmark.corpus.readers import streams
from spotmark.corpus.readers.records import MAX_ROW_BYTES, Chunk, Columns, Record, in_chunks
from spotmark.corpus.settings import ScanSettings
from spotmark.corpus.storage import InputFile
from spotmark.errors import InputError
from spotmark.text.files import decode, encoding_of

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


class DelimitedTable:
    """A file that has been read as far as its header."""

    def __init__(
        self, lines: _Lines, opening: list[str], settings: ScanSettings, name: str
    ) -> None:
        header = _find_header([opening[0].removeprefix("\ufeff"), *opening[1:]], settings)
        self.delimiter, self.names = header.delimiter, header.names
        self.columns = header.columns.in_table(self.names, settings)
        self.opening, self._lines, self._first = (
            "".join(opening[: header.line]),
            lines,
            header.line + 1,
        )
        self._quoting, self._is_scan = settings.quoting, settings.is_scan
        self._is_tabbed = self.delimiter == "\t" or (
            self.delimiter == _NO_DELIMITER and ".tsv" in name.lower()
        )
        lines.keep(header.line)

    def rows(self) -> Iterator[tuple[int, list[str] | str, str]]:
        """Each one's first line's number, its cells or else an error, and its text as written."""
        lines, number = self._lines, self._first
        parser = csv.reader(
            lines,
            delimiter=self.delimiter,
            strict=True,
            skipinitialspace=self.names[-1].startswith(" "),  # As in `id, text`.
            quoting=csv.QUOTE_NONE if self._quoting == "none" else csv.QUOTE_MINIMAL,
        )
        with streams.damage_as_bad_input():
            while True:
                lines.taken.clear()
                try:
                    cells: list[str] | str | None = next(parser, None)
                except csv.Error:
                    cells = self._with_other_quoting()
                if cells is None:
                    return
                if len(lines.taken) > 1 and self._are_rows_of_their_own(number):
                    cells = self._as_it_stands()
                yield number, cells, "".join(lines.taken)
                number += len(lines.taken)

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

    def _with_other_quoting(self) -> list[str] | str:
        """Spark puts a backslash before an inner quote."""
        lines = self._lines
        if any('\\"' in line for line in lines.taken):
            lines.keep(0)
            with suppress(csv.Error):
                return next(
                    csv.reader(lines, delimiter=self.delimiter, strict=True, escapechar="\\")
                )
        cells = self._as_it_stands()
        if self._is_tabbed and self._quoting == "auto" and len(cells) == len(self.names):
            return cells
        return 'A quote is not closed, or one inside a quoted cell is not doubled ("").'

    def _as_it_stands(self) -> list[str]:
        self._lines.keep(1)
        return self._lines.taken[0].rstrip("\r\n").split("\t")


@contextmanager
def opened(
    file: InputFile, settings: ScanSettings
) -> Iterator[tuple[DelimitedTable | None, IO[bytes]]]:
    """None for an empty file. With the file that lies under it."""
    csv.field_size_limit(MAX_ROW_BYTES)
    with streams.opened(file) as (stream, stored):
        lines = _Lines(io.TextIOWrapper(stream, "utf-8", "surrogateescape", newline=""))
        opening = list(islice(lines, _MOST_LINES_ABOVE_HEADER + 1))
        is_empty = not any(line.strip("\ufeff").strip() for line in opening)
        yield None if is_empty else DelimitedTable(lines, opening, settings, file.name), stored


def read_whole(file: InputFile, settings: ScanSettings) -> Iterator[Chunk]:
    with opened(file, settings) as (table, stored):
        if table is not None:
            filled = (
                ((number, cells), len(written))
                for number, cells, written in table.rows()
                if any(map(str.strip, cells)) or written.rstrip() == '""'
            )
            for rows, size in in_chunks(filled):
                yield Chunk(size, stored.tell(), partial(_records, file.name, rows, table))


def _find_header(opening: list[str], settings: ScanSettings) -> _Header:
    """The first line that names the columns asked for. A title or Excel's `sep=` may be above."""
    first_error, most_names = None, 0
    for number, line in enumerate(opening, 1):
        splits = {each: next(csv.reader([decoded(line)], delimiter=each)) for each in _DELIMITERS}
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


def _records(name: str, rows: list[_Row], table: DelimitedTable) -> list[Record]:
    names, columns, records = table.names, table.columns, []
    places = {column: names.index(column.name) for column in columns.all if not column.path}
    for number, cells in rows:
        identifier = None
        try:
            if isinstance(cells, str):
                raise InputError(cells)
            if columns.id and places[columns.id] < len(cells):
                identifier = decoded(cells[places[columns.id]]).strip()
            if len(cells) <= places[columns.content] or any(map(str.strip, cells[len(names) :])):
                raise InputError(
                    f"The header has {len(names)} cells and this row has {len(cells)}. A cell "
                    "with a delimiter or a line break in it needs quotes."
                )
            values = {column: decoded("".join(cells[at : at + 1])) for column, at in places.items()}
            records.append(columns.record(name, number, values.get)._replace(id=identifier))
        except InputError as error:
            records.append(Record(name, number, identifier, error=str(error)))
    return records


def decoded(cell: str) -> str:
    """The stream keeps bytes that are not UTF-8 as surrogates, which do not encode."""
    try:
        cell.encode()
    except UnicodeEncodeError:
        return decode(cell.encode(errors="surrogateescape"))
    return cell


def encoded_like(text: str, cell: str) -> str:
    """The other way, for what is left of a cell."""
    if decoded(cell) == cell:
        return text
    return text.encode(encoding_of(cell.encode(errors="surrogateescape"))).decode(
        errors="surrogateescape"
    )
