"""Columns that are only text, and so have no type: those of CSV files, and a path's partitions.

A partition is a folder like `lang=en`, which gives a column's value to every row below it.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import unquote

from spotmark.records import Piece, read_piece
from spotmark.records.records import ArrowCell, Chunk, ReadOptions, Record
from spotmark.records.storage import InputFile

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
# Only a number that is written back as it stands: not 007, +7 or -0.
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,19}")


def partitions_of(file: InputFile, options: ReadOptions) -> dict[str, Any]:
    """Return the values that a file's path gives to the id and kept columns, by their names."""
    found = {}
    for folder in file.url.split("/")[:-1]:
        name, equals, value = folder.partition("=")
        if equals:
            found[unquote(name).casefold()] = None if value == _NO_VALUE else _typed(unquote(value))
    wanted = filter(None, (options.id_column, *options.kept_columns))
    return {name: found[name.casefold()] for name in wanted if name.casefold() in found}


def read_with_partitions(piece: Piece, options: ReadOptions) -> Iterator[Chunk]:
    """Read a piece as a scan does: with its partitions as columns, and CSV's integers as such."""
    by_file = {file.name: partitions_of(file, options) for file in piece.files}
    options = replace(options, partitions=tuple(by_file[piece.files[0].name]))

    def completed(read: Callable[..., list[Record]], *arguments: Any) -> list[Record]:
        """Parse a chunk's records, and complete each."""
        records = read(*arguments)
        if piece.kind == "csv":
            records = [
                record._replace(id=_typed(record.id), kept=list(map(_typed, record.kept)))
                for record in records
            ]
        if any(by_file.values()):
            records = [
                _with_partitions(record, by_file[record.file], options) for record in records
            ]
        return records

    for chunk in read_piece(piece, options):
        records_at = partial(completed, chunk.records_at) if chunk.records_at else None
        yield chunk._replace(records=partial(completed, chunk.records), records_at=records_at)


def _with_partitions(record: Record, partitions: dict[str, Any], options: ReadOptions) -> Record:
    """Give a record the values of its path, wherever it has none of its own."""

    def filled(name: str | None, cell: Any) -> Any:
        """Return the cell, or if it is empty the partition of that name."""
        value = cell.value if isinstance(cell, ArrowCell) else cell
        return partitions[name] if value is None and name in partitions else cell

    kept = record.kept or [None] * len(options.kept_columns)
    kept = list(map(filled, options.kept_columns, kept))
    return record._replace(id=filled(options.id_column, record.id), kept=kept)


def _typed(text: str | None) -> int | str | None:
    """Return the integer that a text spells, or None if it is empty, or else the text."""
    if text and _WHOLE_NUMBER.fullmatch(text) and -(2**63) <= int(text) < 2**64:
        return int(text)
    return text or None
