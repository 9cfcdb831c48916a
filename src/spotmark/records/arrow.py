"""Reading Parquet files, and Arrow's own files, such as `datasets` saves."""

from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from spotmark.records.records import (
    CHUNK_BYTES,
    ArrowCell,
    Chunk,
    Column,
    Columns,
    ReadOptions,
    Record,
)
from spotmark.records.storage import InputFile
from spotmark.records.streams import damage_as_bad_input

MOST_ROWS_AT_ONCE = 512


class ArrowFile(NamedTuple):
    """An open Arrow file, in the stream format or the random-access format."""

    schema: pa.Schema
    batches: Iterator[tuple[pa.RecordBatch, Any]]  # Each with its own metadata.
    is_stream: bool
    metadata: Any  # Of the footer, which a stream lacks.
    stored: IO[bytes]


@contextmanager
def opened(file: InputFile) -> Iterator[ArrowFile]:
    """Open an Arrow file of either format. Damage raises InputError, also while it is read."""
    with file.open() as stored, damage_as_bad_input(pa.ArrowException):
        is_stream = stored.read(6) != b"ARROW1"
        stored.seek(0)
        if is_stream:
            reader = pa.ipc.open_stream(stored)
            batches = reader.iter_batches_with_custom_metadata()
            yield ArrowFile(reader.schema, batches, True, None, stored)
        else:
            reader = pa.ipc.open_file(stored)
            batches = map(reader.get_batch_with_custom_metadata, range(reader.num_record_batches))
            yield ArrowFile(reader.schema, batches, False, reader.metadata, stored)


def read_whole(file: InputFile, options: ReadOptions) -> Iterator[Chunk]:
    """Read an Arrow file in chunks."""
    with opened(file) as source:
        columns = Columns.among(source.schema.names, options).in_table(source.schema.names, options)
        position = 1
        for batch, _ in source.batches:
            for start in range(0, len(batch), MOST_ROWS_AT_ONCE):
                rows = batch.slice(start, MOST_ROWS_AT_ONCE)
                parsers = _parsers(file.name, rows, position, columns, options)
                yield Chunk(rows.nbytes, source.stored.tell(), *parsers)
                position += len(rows)


def open_parquet(stream: IO[bytes], int96_unit: str) -> pq.ParquetFile:
    """Open a Parquet file for streaming, with its INT96 timestamps read in the given unit."""
    return pq.ParquetFile(
        stream, buffer_size=CHUNK_BYTES, pre_buffer=False, coerce_int96_timestamp_unit=int96_unit
    )


def row_group_sizes(file: InputFile) -> list[int]:
    """Return the unpacked size of each row group of a Parquet file, in bytes."""
    with file.open() as stream, damage_as_bad_input(pa.ArrowException):
        footer = pq.read_metadata(stream)
    return [footer.row_group(i).total_byte_size for i in range(footer.num_row_groups)]


def read_row_groups(
    file: InputFile, start: int, end: int | None, options: ReadOptions
) -> Iterator[Chunk]:
    """Read a Parquet file's row groups from `start` up to `end`, or to the last if that is None."""
    with file.open() as stream, damage_as_bad_input(pa.ArrowException):
        # In nanoseconds, the far dates of Spark's timestamps would wrap around.
        table = open_parquet(stream, "us")
        names = table.schema_arrow.names
        columns = Columns.among(names, options).in_table(names, options)
        wanted = list({column.name for column in columns.all})
        footer = table.metadata
        before = done = sum(footer.row_group(i).num_rows for i in range(start))
        for number in range(start, footer.num_row_groups if end is None else end):
            group = footer.row_group(number)
            fitting = group.num_rows * CHUNK_BYTES // max(group.total_byte_size, 1)
            # Sizes in the footer are after dictionary encoding, so can mislead.
            n_rows = max(1, min(fitting, MOST_ROWS_AT_ONCE))
            for batch in table.iter_batches(n_rows, [number], wanted, use_threads=False):
                parsers = _parsers(file.name, batch, done + 1, columns, options)
                done += len(batch)
                yield Chunk(batch.nbytes, file.size * (done - before) // footer.num_rows, *parsers)


def _parsers(
    name: str, batch: pa.RecordBatch, first: int, columns: Columns, options: ReadOptions
) -> tuple[Callable[[], list[Record]], Callable[[Container[int | None]], list[Record]]]:
    """Return a chunk's `records` and `records_at`. `first` is the position of its first row."""

    def records_at(positions: Container[int | None]) -> list[Record]:
        """Convert only the rows at these positions."""
        records = []
        for i in range(len(batch)):
            if first + i in positions:
                records += _records(name, batch.slice(i, 1), first + i, columns, options)
        return records

    return partial(_records, name, batch, first, columns, options), records_at


def _records(
    name: str, batch: pa.RecordBatch, first: int, columns: Columns, options: ReadOptions
) -> list[Record]:
    """Turn a batch of rows into records. `first` is the position of its first row."""
    cells = {column: values(batch, column) for column in columns.all}
    if options.keeps_arrow_types:
        read_as_content = columns.content, columns.prompt, *columns.more
        for column in cells.keys() - set(read_as_content):
            if (array := _typed_array(batch, column)) is not None:
                cells[column] = [ArrowCell(cell, array, i) for i, cell in enumerate(cells[column])]
    return [
        columns.record(name, position, dict(zip(cells, row, strict=True)).get)
        for position, row in enumerate(zip(*cells.values(), strict=True), first)
    ]


def _typed_array(batch: pa.RecordBatch, column: Column) -> pa.Array | None:
    """Return a column's cells as an array, or None if they are strings or lie within a list."""
    array = batch[column.name]
    for step in column.path:
        if not pa.types.is_struct(array.type) or (index := array.type.get_field_index(step)) < 0:
            return None
        array = array.flatten()[index]
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if array.type == pa.binary_view():  # Arrow cannot select rows of those.
        array = array.cast(pa.binary())
    return None if array.type in (pa.string(), pa.large_string(), pa.string_view()) else array


def values(batch: pa.RecordBatch, column: Column) -> list[Any]:
    """Return a column's cells as Python values, even if they hold bad UTF-8 or extreme times."""
    array = batch[column.name]
    try:
        cells = array.to_pylist()
    except UnicodeDecodeError:  # Writers do not all check. As bytes, each row is judged alone.
        cells = array.cast(pa.large_binary()).to_pylist()
    except (ValueError, OverflowError):  # Python's times have no nanoseconds, and end in 9999.
        cells = array.cast(_with_times_as_text(array.type)).to_pylist()
    return list(map(column.within, cells))


def _with_times_as_text(dtype: pa.DataType) -> pa.DataType:
    """Return an Arrow type in which every date or time type, at any depth, is a string."""
    if pa.types.is_struct(dtype):
        return pa.struct([field.with_type(_with_times_as_text(field.type)) for field in dtype])
    if pa.types.is_map(dtype):
        return pa.map_(_with_times_as_text(dtype.key_type), _with_times_as_text(dtype.item_type))
    if pa.types.is_list(dtype) or pa.types.is_large_list(dtype):
        return pa.large_list(_with_times_as_text(dtype.value_type))
    return pa.string() if pa.types.is_temporal(dtype) else dtype
