"""What every reader gives: chunks of records."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from spotmark._base.secrets import quote_unless_secret
from spotmark.corpus.settings import ScanSettings
from spotmark.errors import InputError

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


class Chunk(NamedTuple):
    """Some rows, which cost little until `records` is called."""

    size: int  # Bytes, unpacked.
    progress: int  # Bytes of the file, as stored, that had been read by its end.
    records: Callable[[], list[Record]]


class Column(NamedTuple):
    """A name as one table has it, and the fields or list positions to follow inside a cell."""

    name: str
    path: Sequence[str] = ()

    def within(self, cell: Any) -> Any:
        for step in self.path:
            if isinstance(cell, list) and step.isdecimal() and int(step) < len(cell):
                cell = cell[int(step)]
            else:
                cell = cell.get(step) if isinstance(cell, dict) else None
        return cell


@dataclass(frozen=True, slots=True)
class Columns:
    content: Column
    id: Column | None
    prompt: Column | None

    @classmethod
    def among(
        cls, names: Iterable[str], settings: ScanSettings, *, nested: bool = True
    ) -> "Columns":
        def find(wanted: str) -> Column | None:
            if (name := _named(wanted, listed)) is not None:
                return Column(name)
            outer, *path = wanted.split(".")
            return Column(name, path) if nested and (name := _named(outer, listed)) else None

        listed, wanted = list(names), settings.token_ids_column or settings.text_column
        content, identifier = find(wanted), find(settings.id_column or "id")
        if content is None:
            option = "--token-ids-column" if settings.token_ids_column else "--text-column"
            raise _missing(wanted, listed, option)
        if identifier is None and settings.id_column:
            raise _missing(settings.id_column, listed, "--id-column")
        prompt = find(settings.prompt_column) if settings.prompt_column else None
        if prompt is None and settings.prompt_column:
            raise _missing(settings.prompt_column, listed, "--prompt-column")
        return cls(content, identifier, prompt)


def _named(wanted: str, names: list[str]) -> str | None:
    """The exact name, or else one that differs only in case or in spaces around it."""
    close = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
    matches = [name for name in close if name == wanted] or close
    if len(matches) > 1:
        raise InputError(f"More than one column is called {wanted!r}. Rename one.")
    return matches[0] if matches else None


def _missing(wanted: str, names: list[str], option: str) -> InputError:
    shown = ", ".join(quote_unless_secret(name[:40]) for name in names[:_MOST_NAMES_SHOWN])
    return InputError(
        f"There is no column {wanted!r}. Columns found: {shown or 'none'}. "
        f"Choose one with {option}."
    )


def in_chunks(rows: Iterable[tuple[_Raw, int]]) -> Iterator[tuple[list[_Raw], int]]:
    """Group rows by their sizes. Those read before a failure still come out."""
    chunk: list[_Raw] = []
    total = 0
    try:
        for row, size in rows:
            chunk.append(row)
            total += size
            if total >= CHUNK_BYTES or len(chunk) == CHUNK_ROWS:
                yield chunk, total
                chunk, total = [], 0
    except InputError:
        if chunk:
            yield chunk, total
        raise
    if chunk:
        yield chunk, total
