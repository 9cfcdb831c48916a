"""Arrow's own files, which `datasets` saves, and the batches of rows that Parquet gives too."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, NamedTuple

import pyarrow as pa

from spotmark.records.options import ReadOptions
from spotmark.records.records import Chunk, Column, Columns, Record
from spotmark.records.storage import InputFile
from spotmark.records.streams import damage_as_bad_input

MOST_ROWS_AT_ONCE = 512


class ArrowFile(NamedTuple):
    """An open file in either of Arrow's two forms."""

    schema: pa.Schema
    batches: Iterator[tuple[pa.RecordBatch, Any]]  # Each with its own metadata.
    is_stream: bool
    metadata: Any  # Of the footer, which a stream lacks.
    stored: IO[bytes]


@contextmanager
def opened(file: InputFile) -> Iterator[ArrowFile]:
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
    with opened(file) as source:
        names = source.schema.names
        columns = Columns.among(names, options).in_table(names, options)
        done = 0
        for batch, _ in source.batches:
            for start in range(0, len(batch), MOST_ROWS_AT_ONCE):
                some = batch.slice(start, MOST_ROWS_AT_ONCE)
                rows = partial(records, file.name, some, done + start + 1, columns)
                yield Chunk(some.nbytes, source.stored.tell(), rows)
            done += len(batch)


def records(name: str, batch: pa.RecordBatch, first: int, columns: Columns) -> list[Record]:
    rows = zip(*(values(batch, column) for column in columns.all), strict=True)
    return [
        columns.record(name, position, dict(zip(columns.all, row, strict=True)).get)
        for position, row in enumerate(rows, first)
    ]


def values(batch: pa.RecordBatch, column: Column) -> list[Any]:
    try:
        cells = batch[column.name].to_pylist()
    except UnicodeDecodeError:  # Writers do not all check. As bytes, each row is judged alone.
        cells = batch[column.name].cast(pa.large_binary()).to_pylist()
    except (ValueError, OverflowError):  # Python's times have no nanoseconds, and end in 9999.
        array = batch[column.name]
        cells = array.cast(_with_times_as_text(array.type)).to_pylist()
    return list(map(column.within, cells))


def _with_times_as_text(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_with_times_as_text(field.type)) for field in kind])
    if pa.types.is_map(kind):
        return pa.map_(_with_times_as_text(kind.key_type), _with_times_as_text(kind.item_type))
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(_with_times_as_text(kind.value_type))
    return pa.string() if pa.types.is_temporal(kind) else kind
