"""Parquet."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from spotmark.records import arrow
from spotmark.records.options import ReadOptions
from spotmark.records.records import CHUNK_BYTES, Chunk, Columns
from spotmark.records.storage import InputFile
from spotmark.records.streams import damage_as_bad_input


def group_sizes(file: InputFile) -> list[int]:
    """The unpacked size of each row group."""
    with file.open() as stream, damage_as_bad_input(pa.ArrowException):
        footer = pq.read_metadata(stream)
    return [footer.row_group(i).total_byte_size for i in range(footer.num_row_groups)]


def read_groups(
    file: InputFile, start: int, end: int | None, options: ReadOptions
) -> Iterator[Chunk]:
    with file.open() as stream, damage_as_bad_input(pa.ArrowException):
        # In nanoseconds, the far dates of Spark's timestamps would wrap around.
        table = pq.ParquetFile(
            stream, buffer_size=CHUNK_BYTES, pre_buffer=False, coerce_int96_timestamp_unit="us"
        )
        columns, footer = Columns.among(table.schema_arrow.names, options), table.metadata
        columns = columns.in_table(table.schema_arrow.names, options)
        names = list({each.name for each in columns.all})
        before = done = sum(footer.row_group(i).num_rows for i in range(start))
        for number in range(start, footer.num_row_groups if end is None else end):
            group = footer.row_group(number)
            fitting = group.num_rows * CHUNK_BYTES // max(group.total_byte_size, 1)
            # Sizes in the footer are after dictionary encoding, so can mislead.
            rows = max(1, min(fitting, arrow.MOST_ROWS_AT_ONCE))
            for batch in table.iter_batches(rows, [number], names, use_threads=False):
                records = partial(arrow.records, file.name, batch, done + 1, columns)
                done += len(batch)
                yield Chunk(batch.nbytes, file.size * (done - before) // footer.num_rows, records)
