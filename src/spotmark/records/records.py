"""What all readers share: their options, the columns to read, and the records that they give."""

from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self, TypeAlias, TypeVar

from spotmark._base.batching import batches_by_size
from spotmark._base.secrets import quote_unless_secret
from spotmark.errors import InputError

CHUNK_BYTES = 1_000_000
CHUNK_ROWS = 4096
_MOST_NAMES_SHOWN = 30

_Raw = TypeVar("_Raw")
InputFormat: TypeAlias = Literal["jsonl", "csv", "parquet", "arrow", "wet", "mbox", "documents"]
QuotingChoice: TypeAlias = Literal["auto", "standard", "none"]


@dataclass(frozen=True, slots=True, kw_only=True)
class ReadOptions:
    """Which columns to read from each row, and how to parse the file."""

    input_format: InputFormat = "documents"  # Of files whose names do not tell.
    text_columns: tuple[str, ...] = ("text",)
    # Where a row or a table lacks the text column, the first of these that it has is read.
    other_text_columns: tuple[str, ...] = ()
    text_option: str | None = "--text-column"  # What an error tells the user to name it with.
    token_ids_column: str | None = None  # If given, it is read in place of the text.
    id_column: str | None = None
    prompt_column: str | None = None
    kept_columns: tuple[str, ...] = ()
    quoting: QuotingChoice = "auto"
    is_scan: bool = True  # Other commands have no --quoting, and need no column to keep.
    partitions: tuple[str, ...] = ()  # The id or kept columns that the file's path can stand for.
    keeps_arrow_types: bool = False  # Whether an id or a kept cell may be an ArrowCell.
    ocr_language: str | None = None  # Of the scans and pictures in documents and mail.


@dataclass(slots=True, repr=False)
class ArrowCell:
    """A cell with the Arrow array that it is from, since Python's value does not keep its type."""

    value: Any
    array: Any
    index: int

    def __repr__(self) -> str:
        """Show the value alone."""
        return repr(self.value)


class Record(NamedTuple):
    """One row of the input, or one document, or the error that reading it gave.

    `content` is as the file has it, and may be neither a text nor token ids.
    """

    file: str
    position: int | None
    id: Any = None
    content: Any = None
    error: str | None = None
    prompt: Any = None
    more: Sequence[Any] = ()  # The content of any further text columns.
    kept: Sequence[Any] = ()

    @property
    def place(self) -> str:
        """Where the row is: FILE:POSITION, or for a document the file alone."""
        return self.file if self.position is None else f"{self.file}:{self.position}"


class Chunk(NamedTuple):
    """Consecutive rows that are parsed only when `records` is called, so skipping them is cheap."""

    size: int  # Bytes, unpacked.
    progress: int  # Bytes of the file, as stored, that had been read by its end.
    records: Callable[[], list[Record]]
    # If the reader can: given some positions, parses only the rows that are at those.
    records_at: Callable[[Container[int | None]], list[Record]] | None = None


class Column(NamedTuple):
    """A column's name as one table has it, and the fields or list positions to follow in a cell."""

    name: str
    path: tuple[str, ...] = ()

    def within(self, cell: Any) -> Any:
        """Return the value at this column's path inside a cell, or None if there is none."""
        for step in self.path:
            if isinstance(cell, list) and step.removeprefix("-").isdecimal():
                cell = cell[int(step)] if -len(cell) <= int(step) < len(cell) else None
            else:
                cell = cell.get(step) if isinstance(cell, dict) else None
        return cell

    def steps_in(self, cell: Any) -> tuple[str | int, ...]:
        """Give the name and the path as they apply to one cell, with list positions from 0."""
        steps: list[str | int] = [self.name]
        for step in self.path:
            steps.append(int(step) % len(cell) if isinstance(cell, list) else step)
            cell = cell[steps[-1]]
        return tuple(steps)


@dataclass(frozen=True, slots=True)
class Columns:
    """The columns that one table, or one row of JSON, has for each part of a record."""

    content: Column
    id: Column | None = None
    prompt: Column | None = None
    more: tuple[Column, ...] = ()  # Any further text columns.
    kept: tuple[Column, ...] = ()

    @property
    def all(self) -> list[Column]:
        """Every column that has to be read."""
        return list(filter(None, (self.content, self.id, self.prompt, *self.more, *self.kept)))

    def record(self, file: str, position: int, value_in: Callable[[Column], Any]) -> Record:
        """Make a row's record, given a function that returns the row's value in a column."""
        identifier = value_in(self.id) if self.id else None
        prompt = value_in(self.prompt) if self.prompt else None
        more = list(map(value_in, self.more))
        kept = list(map(value_in, self.kept))
        return Record(file, position, identifier, value_in(self.content), None, prompt, more, kept)

    def record_in(self, file: str, position: int, row: Mapping[str, Any]) -> Record:
        """Make the record of a row that is a mapping from names to cells."""
        return self.record(file, position, lambda column: column.within(row.get(column.name)))

    @classmethod
    def among(cls, names: Collection[str], options: ReadOptions, *, nested: bool = True) -> Self:
        """Find the columns that the options ask for among a row's names, or raise InputError.

        With `nested`, dots in a wanted name lead into a cell's fields and lists.
        """

        def find(wanted: str) -> Column | None:
            """Return the column with this name or dotted path, or None."""
            if (name := _matching_name(wanted, names)) is not None:
                return Column(name)
            outer, *path = wanted.split(".")
            name = _matching_name(outer, names) if nested and path else None
            return Column(name, tuple(path)) if name else None

        def require(option: str | None, *choices: str) -> Column:
            """Return the first of these columns that is there, or raise InputError."""
            if column := next(filter(None, map(find, choices)), None):
                return column
            raise _missing_column(choices[0], names, option)

        if options.token_ids_column:
            content = [require("--token-ids-column", options.token_ids_column)]
        else:
            others = options.other_text_columns
            content = [require(options.text_option, name, *others) for name in options.text_columns]
        if options.id_column and options.id_column not in options.partitions:
            identifier: Column | None = require("--id-column", options.id_column)
        else:
            identifier = find(options.id_column or "id")
        prompt = None
        if options.prompt_column:
            prompt = require("--prompt-column", options.prompt_column)
        # A row of JSON may well lack one.
        kept = tuple(find(name) or Column(name) for name in options.kept_columns)
        return cls(content[0], identifier, prompt, tuple(content[1:]), kept)

    def in_table(self, names: Collection[str], options: ReadOptions) -> Self:
        """Return these columns with the kept ones checked against a table's header.

        Unlike a row of JSON, a table says which columns there are. One that it lacks raises
        InputError in a scan, and otherwise reads as None.
        """
        lacking = [column for column in self.kept if column.name not in names]
        needed = [column for column in lacking if column.name not in options.partitions]
        if needed and options.is_scan:
            raise _missing_column(needed[0].name, names, "--keep-column")
        always_none = Column(self.content.name, ("",))  # No cell has a field with that name.
        kept = tuple(always_none if column in lacking else column for column in self.kept)
        return replace(self, kept=kept)


def _matching_name(wanted: str, names: Collection[str]) -> str | None:
    """Return the exact name, or else one that differs only in case or outer spaces, or None."""
    close = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
    matches = [name for name in close if name == wanted] or close
    if len(matches) > 1:
        raise InputError(f"More than one column is called {wanted!r}. Rename one.")
    return matches[0] if matches else None


def _missing_column(wanted: str, names: Collection[str], option: str | None) -> InputError:
    """Make the error for a column that is not there, listing those that are."""
    shown = ", ".join(quote_unless_secret(name[:40]) for name in [*names][:_MOST_NAMES_SHOWN])
    advice = f" Choose one with {option}." if option else ""
    return InputError(f"There is no column {wanted!r}. Columns found: {shown or 'none'}.{advice}")


def in_chunks(rows: Iterable[tuple[_Raw, int]]) -> Iterator[tuple[list[_Raw], int]]:
    """Group (row, bytes) pairs into chunks, and yield each with its size in bytes."""
    return batches_by_size(rows, CHUNK_BYTES, CHUNK_ROWS)
