"""Clean copies of Parquet and Arrow files, with the same types, metadata and compression."""

import io
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from spotmark._base.secrets import SecretFinder
from spotmark.corpus.cleaning import arrays
from spotmark.corpus.cleaning.changes import Changes
from spotmark.corpus.cleaning.deletions import Cut
from spotmark.errors import InputError, first_line
from spotmark.records import arrow
from spotmark.records.options import InputKind
from spotmark.records.records import Column, Columns
from spotmark.records.storage import InputFile

_MOST_BYTES_A_GROUP = 64_000_000
_SMALLEST_LONG_KEY = 10**11  # A shorter number is known for a key only by its field's name.
_NANOSECONDS_A_MICROSECOND = 1000
_BEYOND_ARROW = pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError, OverflowError
# A signed integer needs no annotation, but some writers give it one.
_UNANNOTATED = "None", "Int(bitWidth=32, isSigned=true)", "Int(bitWidth=64, isSigned=true)"


def copy_parquet(file: InputFile, out: IO[bytes], changes: Changes) -> None:
    with file.open() as stream, _refusing_what_arrow_cannot_do():
        source = _open_parquet(stream, _unit_of_int96(stream))
        footer = source.metadata
        groups = [footer.row_group(number).num_rows for number in range(footer.num_row_groups)]

        def read() -> Iterator[tuple[pa.RecordBatch, bool]]:
            """Yield each batch, and whether it is the last of its row group."""
            for number, rows_left in enumerate(groups):
                for batch in source.iter_batches(
                    arrow.MOST_ROWS_AT_ONCE, [number], use_threads=False
                ):
                    rows_left -= len(batch)
                    yield batch, rows_left == 0

        options = _parquet_options(source, keeps_order=changes.drops)
        with pq.ParquetWriter(out, source.schema_arrow, **options) as writer:
            waiting: list[pa.RecordBatch] = []
            size = 0
            for batch, ends_group in _cleaned(read, source.schema_arrow, changes):
                waiting.append(batch)
                size += batch.nbytes
                if ends_group or size > _MOST_BYTES_A_GROUP:
                    if rows := sum(map(len, waiting)):
                        writer.write_table(pa.Table.from_batches(waiting), rows)
                    waiting, size = [], 0
            writer.add_key_value_metadata(footer.metadata or {})


def _open_parquet(stream: IO[bytes], int96_unit: str) -> pq.ParquetFile:
    return pq.ParquetFile(
        stream, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit=int96_unit
    )


def _unit_of_int96(stream: IO[bytes]) -> str:
    """Choose a unit that holds all of a file's INT96 timestamps, which Spark and Hive write.

    In nanoseconds, Arrow's dates wrap around outside the years 1677 to 2262.
    """
    coarse, fine = _open_parquet(stream, "us"), _open_parquet(stream, "ns")
    names = [field.name for field in coarse.schema_arrow if field not in list(fine.schema_arrow)]
    has_far_dates = has_nanoseconds = False
    for table in zip(
        *(each.iter_batches(columns=names, use_threads=False) for each in (coarse, fine) if names),
        strict=True,
    ):
        micro, nano = (_timestamps(batch) for batch in table)
        has_far_dates |= bool((np.abs(micro) > 2**63 // _NANOSECONDS_A_MICROSECOND).any())
        has_nanoseconds |= bool((micro * _NANOSECONDS_A_MICROSECOND != nano).any())
    if has_far_dates and has_nanoseconds:
        raise InputError("Its INT96 timestamps have both nanoseconds and very distant dates.")
    return "us" if has_far_dates else "ns"


def _timestamps(batch: pa.RecordBatch) -> np.ndarray:
    leaves = (leaf for column in batch.columns for _, leaf in arrays.leaves(column))
    times = (leaf.drop_null() for leaf in leaves if pa.types.is_timestamp(leaf.type))
    return np.concatenate([each.cast(pa.int64()).to_numpy() for each in times])


def _parquet_options(source: pq.ParquetFile, *, keeps_order: bool) -> dict[str, Any]:
    """Find the writer's options that repeat a file's types and settings, or raise InputError."""
    columns = list(source.schema)
    group = source.metadata.row_group(0)
    chunks = [group.column(number) for number in range(len(columns))]
    options: dict[str, Any] = {
        "store_schema": False,  # The footer's metadata has it, if the source stored one.
        "data_page_version": "1.0",  # Every reader knows it.
        "use_deprecated_int96_timestamps": any(each.physical_type == "INT96" for each in columns),
        "use_compliant_nested_type": not any(".list.item" in each.path for each in columns),
        "store_decimal_as_integer": any(
            each.logical_type.type == "DECIMAL" and each.physical_type in ("INT32", "INT64")
            for each in columns
        ),
        "write_time_adjusted_to_utc": any(
            str(each.logical_type).startswith("Time(isAdjustedToUTC=true") for each in columns
        ),
    }
    pq.ParquetWriter(empty := io.BytesIO(), source.schema_arrow, **options).close()
    written = list(pq.read_metadata(empty).schema)
    for old, new in zip(columns, written, strict=True):
        if _meaning_of(old) != _meaning_of(new):
            raise InputError(f"The type of its column {old.path!r} cannot be written again.")
    by_path = {new.path: chunk for new, chunk in zip(written, chunks, strict=True)}
    return options | {
        "compression": {
            path: chunk.compression.replace("UNCOMPRESSED", "NONE")
            for path, chunk in by_path.items()
        },
        "use_dictionary": [path for path, chunk in by_path.items() if chunk.has_dictionary_page],
        "write_page_index": any(chunk.has_offset_index for chunk in chunks),
        "sorting_columns": group.sorting_columns if keeps_order else None,
    }


def _meaning_of(column: pq.ColumnSchema) -> tuple[Any, ...]:
    """Describe what a reader makes of a column, leaving out how it is merely spelled."""
    logical = str(column.logical_type).partition(", is_from_converted_type")[0]
    physical = column.physical_type if logical in _UNANNOTATED else logical
    return physical, column.max_definition_level, column.max_repetition_level


def copy_arrow(file: InputFile, out: IO[bytes], changes: Changes) -> None:
    def read() -> Iterator[tuple[pa.RecordBatch, Any]]:
        with arrow.opened(file) as source:
            yield from source.batches

    with arrow.opened(file) as source, _refusing_what_arrow_cannot_do():
        options = pa.ipc.IpcWriteOptions(
            compression=_compression_of(source), emit_dictionary_deltas=True
        )
        if source.is_stream:
            writer = pa.ipc.new_stream(out, source.schema, options=options)
        else:
            writer = pa.ipc.new_file(out, source.schema, options=options, metadata=source.metadata)
        for batch, metadata in _cleaned(read, source.schema, changes, not source.is_stream):
            writer.write_batch(batch, metadata)
        writer.close()


def _compression_of(source: arrow.ArrowFile) -> str | None:
    """Read the codec from the header of the first batch. pyarrow does not tell it."""
    source.stored.seek(0 if source.is_stream else 8)
    messages = pa.ipc.MessageReader.open_stream(source.stored)
    header = next(each for each in messages if each.type == "record batch").metadata.to_pybytes()

    def offset_at(place: int) -> int:
        return place + int(struct.unpack_from("<I", header, place)[0])

    def field_of(table: int, number: int) -> int | None:
        """Locate a field of a FlatBuffers table. One that has its default is absent."""
        index = table - struct.unpack_from("<i", header, table)[0]
        if 4 + 2 * number >= struct.unpack_from("<H", header, index)[0]:
            return None
        offset = struct.unpack_from("<H", header, index + 4 + 2 * number)[0]
        return table + offset if offset else None

    # In Arrow's Message.fbs: Message.header, RecordBatch.compression and BodyCompression.codec.
    batch = offset_at(field_of(offset_at(0), 2) or 0)
    compression = field_of(batch, 3)
    if compression is None:
        return None
    codec = field_of(offset_at(compression), 0)
    return "zstd" if codec and header[codec] == 1 else "lz4"


def _cleaned(
    read: Callable[[], Iterator[tuple[pa.RecordBatch, Any]]],
    schema: pa.Schema,
    changes: Changes,
    one_dictionary: bool = False,
) -> Iterator[tuple[pa.RecordBatch, Any]]:
    """Yield each batch of `read` without its flagged text, and with whatever came beside it."""
    scrubber = arrays.Scrubber(one_dictionary=one_dictionary)
    if any(map(_has_dictionary, schema.types)):
        for before, after, _ in _edited(read(), changes):
            scrubber.observe(before, after)
        changes.rewind()
    for _, after, beside in _edited(read(), changes):
        yield scrubber.scrub(after), beside


def _has_dictionary(kind: pa.DataType) -> bool:
    kind = getattr(kind, "storage_type", kind)
    children = (kind.field(number).type for number in range(kind.num_fields))
    return pa.types.is_dictionary(kind) or any(map(_has_dictionary, children))


def _edited(
    batches: Iterable[tuple[pa.RecordBatch, Any]], changes: Changes
) -> Iterator[tuple[pa.RecordBatch, pa.RecordBatch, Any]]:
    """Yield each batch, the same with its rows dropped or cut, and whatever came beside it."""
    first = 1
    for batch, beside in batches:
        columns = Columns.among(batch.schema.names, changes.settings.read_options)
        names = {column.name for column in (columns.content, *columns.more)}
        dropped = []
        cuts: dict[str | int, dict[int, list[Cut]]] = defaultdict(lambda: defaultdict(list))
        while changes.next_position and (row := changes.next_position - first) < len(batch):
            if changes.drops:
                changes.take()
                dropped.append(row)
                continue
            cells = {name: arrow.values(batch.slice(row, 1), Column(name))[0] for name in names}
            for cut in changes.take_cuts(cells, columns):
                cuts[cut.path[0]][row].append(cut.one_step_down())
        edited = [
            arrays.with_cuts(arrays.without_rows(column, dropped), cuts[name])
            for name, column in zip(batch.schema.names, batch.columns, strict=True)
        ]
        yield batch, pa.RecordBatch.from_arrays(edited, schema=batch.schema), beside
        first += len(batch)


@contextmanager
def _refusing_what_arrow_cannot_do() -> Iterator[None]:
    try:
        yield
    except _BEYOND_ARROW as error:
        raise InputError(f"It cannot be written again as it was ({first_line(error)}).") from None


def holds_secret(file: InputFile, kind: InputKind, finder: SecretFinder) -> bool:
    """Search every column of a table, and its metadata."""
    if kind == "arrow":
        with arrow.opened(file) as source:
            batches = (batch for batch, _ in source.batches)
            return _holds_secret(batches, (source.metadata, source.schema.metadata), finder)
    with file.open() as stream, _refusing_what_arrow_cannot_do():
        table = _open_parquet(stream, "us")
        batches = table.iter_batches(arrow.MOST_ROWS_AT_ONCE, use_threads=False)
        return _holds_secret(batches, table.metadata.metadata, finder)


def _holds_secret(batches: Iterable[pa.RecordBatch], metadata: Any, finder: SecretFinder) -> bool:
    if finder.finds(repr(metadata)):
        return True
    columns = (column for batch in batches for column in batch.columns)
    for _, leaf in (each for column in columns for each in arrays.leaves(column)):
        values = leaf.dictionary if isinstance(leaf, pa.DictionaryArray) else leaf
        if values.type in (pa.int64(), pa.uint64()):
            is_long = pc.greater_equal(values, pa.scalar(_SMALLEST_LONG_KEY, values.type))
            values = values.filter(is_long).cast(pa.string())
        if arrays.is_text(values.type):
            contents = (buffer for buffer in values.buffers()[2:] if buffer is not None)
            if any(finder.finds_in_stream(pa.BufferReader(buffer)) for buffer in contents):
                return True
    return False
