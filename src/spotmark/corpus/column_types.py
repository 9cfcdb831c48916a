"""The types of a scan's id and kept columns, which are the input's, and the same in every shard.

JSON and CSV declare no types, and to read them all beforehand would slow every scan. So each shard
is written with the types that its own rows have, and at the end any shard that differs from the
whole is written again. A type only ever widens, at worst to a string.
"""

import io
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache, reduce
from itertools import chain, groupby
from types import NoneType
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa

from spotmark._base.secrets import NOT_SHOWN
from spotmark.corpus.cells import as_string, value_of
from spotmark.corpus.rows import Row
from spotmark.records.arrow import values
from spotmark.records.records import ArrowCell, Column, Record

Types: TypeAlias = dict[str, pa.DataType]  # By column.
# Integers that are written as int64, but that uint64 can hold too, should larger ones turn up.
_NOT_NEGATIVE = pa.opaque(pa.int64(), "not_negative", "spotmark")
_LARGE_INTEGER = pa.decimal128(38, 0)
_MOST_FIELDS = 1000  # An object with more names than this is a mapping, and is kept as JSON.
_REFUSED = pa.ArrowException, OverflowError


class Cells(NamedTuple):
    """One column of a batch of rows.

    A stand-in is a string that is no value of the input's, like FILE:POSITION for a missing id. It
    is written in a column of strings, and is null in any other.
    """

    values: list[Any]  # With None for each stand-in.
    stand_ins: list[str | None]
    type: pa.DataType

    def as_strings(self) -> list[str | None]:
        """Return the cells as a column of strings has them."""
        pairs = zip(self.values, self.stand_ins, strict=True)
        return [other if value_of(cell) is None else as_string(cell) for cell, other in pairs]

    def as_array(self) -> pa.Array:
        """Return the values as an array of their own type."""
        if not any(isinstance(cell, ArrowCell) for cell in self.values):
            return pa.array(self.values, written_type(self.type))
        parts = []
        for _, run in groupby(self.values, lambda cell: id(cell and cell.array)):
            cells = list(run)
            if cells[0] is None:
                parts.append(pa.nulls(len(cells), written_type(self.type)))
            else:
                parts.append(cells[0].array.take([cell.index for cell in cells]))
        return pa.concat_arrays(parts)


def cells_of(rows: list[Row], name: str) -> Cells:
    """Take a column from some rows, and find its type."""
    cells = [row.get(name) for row in rows]
    stand_ins: list[str | None] = [None] * len(rows)
    for i, (cell, row) in enumerate(zip(cells, rows, strict=True)):
        if type(cell) is str and (cell == NOT_SHOWN or (name == "id" and _is_made_up(cell, row))):
            stand_ins[i] = cell
            cells[i] = None
        elif name == "id" and value_of(cell) is None and "file" in row:
            stand_ins[i] = Record(row["file"], row["position"]).place
    try:
        return Cells(cells, stand_ins, _type_of(cells))
    except (_MixedTypesError, RecursionError):
        return Cells(cells, stand_ins, pa.string())


def _is_made_up(identifier: str, row: Row) -> bool:
    """Return whether an id is only the row's place, or is of a bad row, and may be any cell."""
    if row.get("error") is not None:
        return True
    file = row["file"]
    return identifier.startswith(file) and identifier in (file, f"{file}:{row['position']}")


class _MixedTypesError(Exception):
    """No one type holds these values."""


def _type_of(cells: Sequence[Any], *, is_nested: bool = False) -> pa.DataType:
    """Return the type that holds some values from JSON or from Arrow, and changes none of them."""
    classes = set(map(type, cells)) - {NoneType}
    if not classes:
        return pa.null()
    if classes in ({str}, {bool}, {float}):
        return {str: pa.string(), bool: pa.bool_(), float: pa.float64()}[classes.pop()]
    cells = [cell for cell in cells if cell is not None]
    if classes == {int}:
        low, high = min(cells), max(cells)
        if low >= -(2**63) and high < 2**63:
            return pa.int64() if low < 0 or is_nested else _NOT_NEGATIVE
        if low >= 0 and high < 2**64:
            return pa.uint64()
        if max(-low, high) < 10**38:
            return _LARGE_INTEGER
    elif classes == {int, float}:
        if all(abs(cell) <= 2**53 for cell in cells if type(cell) is int):
            return pa.float64()
    elif classes == {list}:
        return pa.list_(_type_of(list(chain.from_iterable(cells)), is_nested=True))
    elif classes == {dict}:
        names = dict.fromkeys(chain.from_iterable(cells))
        if len(names) <= _MOST_FIELDS:
            columns = {name: [cell.get(name) for cell in cells] for name in names}
            return pa.struct({name: _type_of(columns[name], is_nested=True) for name in names})
    elif classes == {ArrowCell}:
        dtype = cells[0].array.type
        if dtype == pa.int64() and all((cell.value or 0) >= 0 for cell in cells):
            return _NOT_NEGATIVE
        return dtype
    raise _MixedTypesError


def common_types(names: Sequence[str], several: Iterable[Types]) -> Types:
    """Return for each named column the narrowest type that holds all of those given for it."""
    several = list(several)
    return {
        name: reduce(_common_type, (types[name] for types in several), pa.null()) for name in names
    }


def _common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    """Return the narrowest type that holds the values of two others."""
    if first == second or second == pa.null():
        return first
    if first == pa.null():
        return second
    if pa.uint64() in (first, second):
        other = second if first == pa.uint64() else first
        if other == _NOT_NEGATIVE:
            return pa.uint64()
        if pa.types.is_signed_integer(other):
            return _LARGE_INTEGER
    if pa.string() not in (first, second):
        schemas = [pa.schema({"cell": written_type(each)}) for each in (first, second)]
        with suppress(*_REFUSED):
            common = pa.unify_schemas(schemas, promote_options="permissive").types[0]
            if common.num_fields <= _MOST_FIELDS:
                return common
    return pa.string()


def written_type(dtype: pa.DataType) -> pa.DataType:
    """Return the type that a shard gives a column. One with no value at all is of strings."""
    if dtype == pa.null():
        return pa.string()
    return pa.int64() if dtype == _NOT_NEGATIVE else dtype


class ParquetColumn:
    """One column of a Parquet shard, gathered a batch at a time until its type is known."""

    def __init__(self, name: str, narrowest: pa.DataType) -> None:
        """Start a column whose type is to be `narrowest`, or wider."""
        self._name = name
        self.type = narrowest
        self._batches: list[tuple[pa.Array, pa.Array]] = []  # Their values and stand-ins.

    def add(self, rows: list[Row]) -> None:
        """Take the column's cells from the next batch of rows."""
        cells = cells_of(rows, self._name)
        array = None
        if cells.type not in (pa.null(), pa.string()):
            with suppress(*_REFUSED):
                array = cells.as_array()
        if array is None:
            array = pa.array(cells.as_strings(), pa.string())
        dtype = pa.string() if cells.type != pa.null() and array.type == pa.string() else cells.type
        self.type = _common_type(self.type, dtype)
        if dtype == pa.null():
            array = pa.nulls(len(rows))
        self._batches.append((array, pa.array(cells.stand_ins, pa.string())))

    def finish(self) -> list[pa.Array]:
        """Return each batch's array. They are strings if Parquet or a value refuses the type."""
        dtype = written_type(self.type)
        if dtype != pa.string():
            with suppress(*_REFUSED):
                _require_writable(dtype)
                return [_converted(array, dtype) for array, _ in self._batches]
            self.type = pa.string()
        return [_strings(array, stand_ins) for array, stand_ins in self._batches]


def _converted(array: pa.Array, dtype: pa.DataType) -> pa.Array:
    """Give an array a wider type. Arrow raises an error if a value would change."""
    return pa.nulls(len(array), dtype) if array.type == pa.null() else array.cast(dtype)


def _strings(array: pa.Array, stand_ins: pa.Array) -> pa.Array:
    """Turn an array of any type into one of strings, with the stand-ins in their places."""
    if array.type == pa.string():
        return array
    if array.type == pa.null():
        return stand_ins
    cells = values(pa.record_batch({"cell": array}), Column("cell"))
    return pa.array(Cells(cells, stand_ins.to_pylist(), array.type).as_strings(), pa.string())


@lru_cache(maxsize=64)
def _require_writable(dtype: pa.DataType) -> None:
    """Raise Arrow's error if Parquet has no such type, as for an object with no fields."""
    import pyarrow.parquet as pq

    pq.ParquetWriter(io.BytesIO(), pa.schema({"cell": dtype})).close()


def packed(types: Types) -> bytes:
    """Return some types as the ledger stores them, which is as an Arrow schema."""
    return bytes(pa.schema(types).serialize())


def unpacked(stored: bytes) -> Types:
    """Read types that `packed` has stored."""
    return {field.name: field.type for field in pa.ipc.read_schema(pa.py_buffer(stored))}
