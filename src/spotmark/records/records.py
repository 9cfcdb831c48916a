"""What every reader gives: chunks of records."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

from spotmark._base.batching import batches_by_size
from spotmark._base.secrets import quote_unless_secret
from spotmark.errors import InputError
from spotmark.records.options import ReadOptions

CHUNK_BYTES = 1_000_000
CHUNK_ROWS = 4096
MAX_ROW_BYTES = 64_000_000
ROW_TOO_LONG = f"The row is over the limit of {MAX_ROW_BYTES // 10**6} MB."
_MOST_NAMES_SHOWN = 30

_Raw = TypeVar("_Raw")


class Record(NamedTuple):
    """One row in. `content` is as the file has it, and may be neither a text nor token ids."""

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
    """Some rows, which cost little until `records` is called."""

    size: int  # Bytes, unpacked.
    progress: int  # Bytes of the file, as stored, that had been read by its end.
    records: Callable[[], list[Record]]


class Column(NamedTuple):
    """A name as one table has it, and the fields or list positions to follow inside a cell."""

    name: str
    path: tuple[str, ...] = ()

    def within(self, cell: Any) -> Any:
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
    content: Column
    id: Column | None = None
    prompt: Column | None = None
    more: tuple[Column, ...] = ()
    kept: tuple[Column, ...] = ()

    @property
    def all(self) -> list[Column]:
        return list(filter(None, (self.content, self.id, self.prompt, *self.more, *self.kept)))

    def record(self, file: str, position: int, value: Callable[[Column], Any]) -> Record:
        identifier, prompt = self.id and value(self.id), self.prompt and value(self.prompt)
        more, kept = [*map(value, self.more)], [*map(value, self.kept)]
        return Record(file, position, identifier, value(self.content), None, prompt, more, kept)

    def record_in(self, file: str, position: int, row: Mapping[str, Any]) -> Record:
        return self.record(file, position, lambda column: column.within(row.get(column.name)))

    @classmethod
    def among(cls, names: Iterable[str], options: ReadOptions, *, nested: bool = True) -> "Columns":
        """Find the columns that the options ask for among a table's names, or raise InputError.

        With `nested`, dots in a wanted name lead into a cell's fields and lists.
        """
        listed = list(names)

        def find(wanted: str) -> Column | None:
            if (name := _named(wanted, listed)) is not None:
                return Column(name)
            outer, *path = wanted.split(".")
            name = _named(outer, listed) if nested and path else None
            return Column(name, tuple(path)) if name else None

        def require(option: str | None, *choices: str) -> Column:
            for wanted in choices:
                if column := find(wanted):
                    return column
            raise _missing(choices[0], listed, option)

        if options.token_ids_column:
            content = [require("--token-ids-column", options.token_ids_column)]
        else:
            others = options.other_text_columns
            content = [require(options.text_option, name, *others) for name in options.text_columns]
        return cls(
            content=content[0],
            id=require("--id-column", options.id_column) if options.id_column else find("id"),
            prompt=require("--prompt-column", options.prompt_column)
            if options.prompt_column
            else None,
            more=tuple(content[1:]),
            # A row of JSON may well lack one.
            kept=tuple(find(name) or Column(name) for name in options.kept_columns),
        )

    def in_table(self, names: Iterable[str], options: ReadOptions) -> "Columns":
        """Unlike a row of JSON, a table says which columns there are."""
        listed = list(names)
        lacking = [each for each in self.kept if each.name not in listed]
        if lacking and options.is_scan:
            raise _missing(lacking[0].name, listed, "--keep-column")
        nothing = Column(self.content.name, ("",))
        return replace(self, kept=tuple(nothing if each in lacking else each for each in self.kept))


def _named(wanted: str, names: list[str]) -> str | None:
    """The exact name, or else one that differs only in case or in spaces around it."""
    close = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
    matches = [name for name in close if name == wanted] or close
    if len(matches) > 1:
        raise InputError(f"More than one column is called {wanted!r}. Rename one.")
    return matches[0] if matches else None


def _missing(wanted: str, names: list[str], option: str | None) -> InputError:
    """Make the error for a column that is not there, listing those that are."""
    shown = ", ".join(quote_unless_secret(name[:40]) for name in names[:_MOST_NAMES_SHOWN])
    advice = f" Choose one with {option}." if option else ""
    return InputError(f"There is no column {wanted!r}. Columns found: {shown or 'none'}.{advice}")


def in_chunks(rows: Iterable[tuple[_Raw, int]]) -> Iterator[tuple[list[_Raw], int]]:
    """Group (row, bytes) pairs into chunks, and yield each with its size in bytes."""
    return batches_by_size(rows, CHUNK_BYTES, CHUNK_ROWS)
