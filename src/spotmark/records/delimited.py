"""Reading CSV and TSV files.

The parser is Python's, since Arrow's lets an unclosed quote swallow later rows.
"""

import csv
import io
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from typing import IO, Literal, NamedTuple, Self, TypeAlias

from spotmark.errors import InputError
from spotmark.records import streams
from spotmark.records.records import Chunk, Columns, ReadOptions, Record, in_chunks
from spotmark.records.storage import InputFile
from spotmark.text.limits import MAX_ROW_BYTES

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"  # For a table of one column: a character that text seldom has.
_MOST_LINES_ABOVE_HEADER = 20
_QUOTED_CELL = re.compile(r'^ *"(?:[^"]++|"")*+"', re.MULTILINE)

Quoting: TypeAlias = Literal["standard", "backslash", "none"]


class TableRow(NamedTuple):
    """One parsed row, with the text that it was parsed from."""

    number: int  # Of its first line.
    cells: list[str]
    written: str  # Its lines as they are in the file, with their quotes and line ends.
    quoting: Quoting  # How it was read.
    error: str | None = None

    @property
    def is_blank(self) -> bool:
        """Whether no cell has more than spacing, as in `,,`. A lone `""` or a bad row is not."""
        return not (self.error or any(map(str.strip, self.cells)) or self.written.rstrip() == '""')


class _Lines:
    """An iterator of lines for the CSV parser, which can give lines again for a second try."""

    def __init__(self, stream: io.TextIOWrapper) -> None:
        """Start at the stream's next line."""
        self._stream = stream
        self.waiting = deque[str]()  # The lines that were put back.
        self.taken: list[str] = []  # The lines of the row that is being parsed.

    def __iter__(self) -> Self:
        """Return this iterator."""
        return self

    def __next__(self) -> str:
        """Return the next line, and add it to `taken`. Raise InputError if it is too long."""
        line = self.waiting.popleft() if self.waiting else self._stream.readline(MAX_ROW_BYTES)
        if not line:
            raise StopIteration
        if len(line) == MAX_ROW_BYTES:
            raise InputError(f"It has a line of over {MAX_ROW_BYTES // 10**6} MB.")
        self.taken.append(line)
        return line

    def keep(self, count: int) -> None:
        """Keep the first `count` lines taken, and put the rest back to be given again."""
        self.waiting.extendleft(reversed(self.taken[count:]))
        del self.taken[count:]


class DelimitedTable:
    """An open CSV or TSV file that has been read as far as its header."""

    def __init__(self, file: InputFile, lines: _Lines, options: ReadOptions) -> None:
        """Find the header among the lines taken so far. Those after it are given again."""
        self._file = file
        self._lines = lines
        self._options = options
        top = [lines.taken[0].removeprefix("\ufeff"), *lines.taken[1:]]
        decoded = (line.decode(streams.encoding_of_row(file, line)) for line in map(as_stored, top))
        self._header_line, self.delimiter, self.names = _find_header(decoded, options)
        columns = Columns.among(self.names, options, nested=False)
        self.columns = columns.in_table(self.names, options)
        is_one_tsv_column = self.delimiter == _NO_DELIMITER and ".tsv" in file.name.lower()
        is_tabbed = self.delimiter == "\t" or is_one_tsv_column
        self._may_be_unquoted = is_tabbed and options.quoting == "auto"
        self.skips_spaces = self.names[-1].startswith(" ")  # As in `id, text`.
        lines.keep(self._header_line)
        self.opening = "".join(lines.taken)  # The header and all above it, as written.

    def rows(self) -> Iterator[TableRow]:
        """Yield the rows after the header, trying other quoting where the standard fails."""
        lines = self._lines
        number = self._header_line + 1
        usual: Quoting = "none" if self._options.quoting == "none" else "standard"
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
                if self._may_be_unquoted and self._are_separate_rows(number):
                    row = self._without_quoting(number)
                yield row
                number += len(lines.taken)

    def encoding_of(self, row: TableRow) -> str:
        """Return "utf-8" if a row's bytes are valid as that, and else a guess at their encoding."""
        return streams.encoding_of_row(self._file, as_stored(row.written))

    def decoded_cells(self, row: TableRow) -> list[str]:
        """Return a row's cells as text, decoding them anew if the row is not in UTF-8."""
        if row.written.isascii() or (encoding := self.encoding_of(row)) == "utf-8":
            return row.cells
        return [as_stored(cell).decode(encoding, "replace") for cell in row.cells]

    def _row(self, number: int, cells: list[str], quoting: Quoting) -> TableRow:
        """Make a row of these cells and the lines that were taken for them."""
        return TableRow(number, cells, "".join(self._lines.taken), quoting)

    def _are_separate_rows(self, number: int) -> bool:
        """Return whether several lines were taken that are rows, and not one quoted cell.

        In many TSV files quotes mean nothing, so one that opens a cell need not close it. Raise
        InputError if the lines could be either.
        """
        if len(self._lines.taken) < 2:
            return False
        split = [line.split("\t") for line in self._lines.taken if line.strip()]
        whole = [len(cells) == len(self.names) and bool(cells[0]) for cells in split]
        if len(self.names) > 1 and (all(whole) or 2 * sum(whole[1:]) < len(whole[1:])):
            return all(whole)
        advice = "Say which, with --quoting standard or --quoting none."
        if not self._options.is_scan:
            advice = "Save it as CSV or JSON Lines."
        raise InputError(
            f"The quotation mark on line {number:,} may open a cell of several lines, or be part "
            f"of the text. {advice}"
        )

    def _is_regular(self, row: TableRow) -> bool:
        """Return whether a row has the header's width, and no quote outside a quoted cell."""
        outside_quotes = _QUOTED_CELL.sub("", row.written.replace(self.delimiter, "\n"))
        return len(row.cells) == len(self.names) and '"' not in outside_quotes

    def _with_backslashes(self, number: int) -> TableRow | None:
        """Read a row again as Spark writes it, with a backslash before an inner quote.

        Return None, and leave the same lines taken, if that does not give the header's width.
        """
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
        """Read a row that the standard parser refused. If nothing fits, the row has an error."""
        if row := self._with_backslashes(number):
            return row
        row = self._without_quoting(number)
        if self._may_be_unquoted and len(row.cells) == len(self.names):
            return row
        return row._replace(
            error='A quote is not closed, or one inside a quoted cell is not doubled ("").'
        )

    def _without_quoting(self, number: int) -> TableRow:
        """Read the first line taken as a whole row, split at tabs, with quotes as plain text."""
        self._lines.keep(1)
        return self._row(number, self._lines.taken[0].rstrip("\r\n").split("\t"), "none")


@contextmanager
def opened(
    file: InputFile, options: ReadOptions
) -> Iterator[tuple[DelimitedTable | None, IO[bytes]]]:
    """Open a table, and yield it, or None if it is empty, with the binary file that it reads.

    That file is as stored, perhaps compressed, so its position shows how far reading has got.
    """
    csv.field_size_limit(MAX_ROW_BYTES)
    with streams.opened(file) as (stream, stored):
        lines = _Lines(io.TextIOWrapper(stream, "utf-8", "surrogateescape", newline=""))
        opening = list(islice(lines, _MOST_LINES_ABOVE_HEADER + 1))
        is_empty = not any(line.strip("\ufeff").strip() for line in opening)
        yield None if is_empty else DelimitedTable(file, lines, options), stored


def read_whole(file: InputFile, options: ReadOptions) -> Iterator[Chunk]:
    """Read a CSV or TSV file in chunks, leaving out blank rows."""
    with opened(file, options) as (table, stored):
        if table is not None:
            filled = ((row, len(row.written)) for row in table.rows() if not row.is_blank)
            for rows, size in in_chunks(filled):
                yield Chunk(size, stored.tell(), partial(_records, file.name, rows, table))


def _find_header(opening: Iterable[str], options: ReadOptions) -> tuple[int, str, list[str]]:
    """Return the number, the delimiter and the names of the first line with the wanted columns.

    A title, or Excel's `sep=`, may be above it. But if an earlier line has several names, and no
    fewer than it, it is taken for a row under that other header. If no line will do, raise an
    InputError that lists the names in the line that looks most like a header.
    """
    failure = InputError("It has no header.")
    most_names = 0  # In the line that `failure` is about.
    for number, line in enumerate(opening, 1):
        splits = {char: next(csv.reader([line], delimiter=char)) for char in _DELIMITERS}
        delimiter = max(splits, key=lambda char: len(splits[char]))
        names = splits[delimiter]
        try:
            Columns.among(names, options, nested=False)
        except InputError as error:
            if most_names < 2 and (count := len(list(filter(None, names)))) > most_names:
                failure = error
                most_names = 0 if line.startswith("sep=") else count
            continue
        if most_names < max(2, len(names)):  # Otherwise it is a row under another header.
            return number, (delimiter if len(names) > 1 else _NO_DELIMITER), names
    raise failure


def _records(name: str, rows: list[TableRow], table: DelimitedTable) -> list[Record]:
    """Turn rows into records. A row that cannot be read gives a record with an error."""
    columns = table.columns
    width = len(table.names)
    indexes = {column: table.names.index(column.name) for column in columns.all if not column.path}
    records = []
    for row in rows:
        identifier = None
        try:
            if row.error is not None:
                raise InputError(row.error)
            cells = table.decoded_cells(row)
            if columns.id and indexes[columns.id] < len(cells):
                identifier = cells[indexes[columns.id]].strip()
            if len(cells) <= indexes[columns.content] or any(map(str.strip, cells[width:])):
                raise InputError(
                    f"The header has {width} cells and this row has {len(cells)}. A cell "
                    "with a delimiter or a line break in it needs quotes."
                )
            values = {column: cells[i] if i < len(cells) else "" for column, i in indexes.items()}
            records.append(columns.record(name, row.number, values.get)._replace(id=identifier))
        except InputError as error:
            records.append(Record(name, row.number, identifier, error=str(error)))
    return records


def as_stored(text: str) -> bytes:
    """Undo the stream's decoding, which keeps bytes that are not UTF-8 as surrogates."""
    return text.encode(errors="surrogateescape")
