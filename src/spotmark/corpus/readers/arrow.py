"""Arrow's own files, which `datasets` saves, and the batches of rows that Parquet gives too."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

import pyarrow as pa

from spotmark.corpus.readers.records import Chunk, Column, Columns, Record
from spotmark.corpus.readers.streams import damage_as_bad_input
from spotmark.corpus.settings import ScanSettings
from spotmark.corpus.storage import InputFile

MOST_ROWS_AT_ONCE = 512


@contextmanager
def opened(
    file: InputFile,
) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch], bool, IO[bytes]]]:
    """With whether it has Arrow's form for streams, and the file that lies under it."""
    with file.open() as stored, damage_as_bad_input():
        is_stream = stored.read(6) != b"ARROW1"
        stored.seek(0)
        if is_stream:
            yield (reader := pa.ipc.open_stream(stored)).schema, iter(reader), True, stored
        else:
            reader = pa.ipc.open_file(stored)
            yield (
                reader.schema,
                map(reader.get_batch, range(reader.num_record_batches)),
                False,
                stored,
            )


def read_whole(file: InputFile, settings: ScanSettings) -> Iterator[Chunk]:
    with opened(file) as (schema, batches, _, stored):
        columns, done = Columns.among(schema.names, settings), 0
        columns = columns.in_table(schema.names, settings)
        for batch in batches:
            for start in range(0, len(batch), MOST_ROWS_AT_ONCE):
                some = batch.slice(start, MOST_ROWS_AT_ONCE)
                rows = partial(records, file.name, some, done + start + 1, columns)
                yield Chunk(some.nbytes, stored.tell(), rows)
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
    return list(map(column.within, cells))
