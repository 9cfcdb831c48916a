"""Make clean copies of Parquet and Arrow files, with the same types, metadata and compression."""

import io
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from typing import IO, Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from spotmark._base.batching import batches_by_size
from spotmark._base.secrets import SecretFinder
from spotmark.corpus.cleaning import arrays
from spotmark.corpus.cleaning.changes import Changes
from spotmark.corpus.cleaning.deletions import Cut
from spotmark.corpus.cleaning.token_lists import names_tokens
from spotmark.errors import InputError, first_line
from spotmark.records import arrow
from spotmark.records.records import Column, Columns, InputFormat
from spotmark.records.storage import InputFile

# Batches, each with a label: the number of its row group in Parquet, and its metadata in Arrow.
_Batches: TypeAlias = Iterator[tuple[pa.RecordBatch, Any]]

_MOST_BYTES_A_GROUP = 64_000_000
_SMALLEST_LONG_KEY = 10**11  # A shorter number is known for a key only by its field's name.
_NANOSECONDS_A_MICROSECOND = 1000
_ARROW_ERRORS = pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError, OverflowError
# A signed integer needs no annotation, but some writers give it one.
_UNANNOTATED = "None", "Int(bitWidth=32, isSigned=true)", "Int(bitWidth=64, isSigned=true)"


def copy_parquet(file: InputFile, out: IO[bytes], changes: Changes) -> None:
    """Copy a Parquet file without its flagged text, keeping its row groups apart."""
    with file.open() as stream, _arrow_errors_as_bad_input():
        source = arrow.open_parquet(stream, _unit_of_int96(stream))

        def read() -> _Batches:
            """Yield each batch with the number of its row group."""
            for group in range(source.num_row_groups):
                batches = source.iter_batches(arrow.MOST_ROWS_AT_ONCE, [group], use_threads=False)
                yield from ((batch, group) for batch in batches)

        options = _parquet_options(source, keeps_order=changes.drops)
        with pq.ParquetWriter(out, source.schema_arrow, **options) as writer:
            for _, group in groupby(_clean(read, source.schema_arrow, changes), itemgetter(1)):
                sized = ((batch, batch.nbytes) for batch, _ in group if len(batch))
                for batches, _ in batches_by_size(sized, _MOST_BYTES_A_GROUP):
                    writer.write_table(pa.Table.from_batches(batches), sum(map(len, batches)))
            if source.metadata.metadata is not None:
                writer.add_key_value_metadata(source.metadata.metadata)


def _unit_of_int96(stream: IO[bytes]) -> str:
    """Choose a unit that holds all of a file's INT96 timestamps, which Spark and Hive write.

    In nanoseconds, Arrow's dates wrap around outside the years 1677 to 2262.
    """
    coarse = arrow.open_parquet(stream, "us")
    fine = arrow.open_parquet(stream, "ns")
    names = [field.name for field in coarse.schema_arrow if field not in list(fine.schema_arrow)]
    if not names:
        return "ns"
    has_far_dates = has_nanoseconds = False
    for micro, nano in zip(_timestamps(coarse, names), _timestamps(fine, names), strict=True):
        has_far_dates |= bool((np.abs(micro) > 2**63 // _NANOSECONDS_A_MICROSECOND).any())
        has_nanoseconds |= bool((micro * _NANOSECONDS_A_MICROSECOND != nano).any())
    if has_far_dates and has_nanoseconds:
        raise InputError("Its INT96 timestamps have both nanoseconds and very distant dates.")
    return "us" if has_far_dates else "ns"


def _timestamps(source: pq.ParquetFile, columns: list[str]) -> Iterator[np.ndarray]:
    """Yield all the timestamps in these columns, at any depth, as arrays of integers."""
    for batch in source.iter_batches(columns=columns, use_threads=False):
        for _, leaf in arrays.leaves(batch.columns):
            if pa.types.is_timestamp(leaf.type):
                yield leaf.drop_null().cast(pa.int64()).to_numpy()


def _parquet_options(source: pq.ParquetFile, *, keeps_order: bool) -> dict[str, Any]:
    """Find the writer's options that repeat a file's types and settings, or raise InputError."""
    columns = list(source.schema)
    group = source.metadata.row_group(0)
    chunks = [group.column(number) for number in range(len(columns))]
    options: dict[str, Any] = {
        "store_schema": False,  # The footer's metadata has it, if the source stored one.
        "data_page_version": "1.0",  # Every reader knows it.
        "use_deprecated_int96_timestamps": any(c.physical_type == "INT96" for c in columns),
        "use_compliant_nested_type": not any(".list.item" in c.path for c in columns),
        "store_decimal_as_integer": any(
            c.logical_type.type == "DECIMAL" and c.physical_type in ("INT32", "INT64")
            for c in columns
        ),
        "write_time_adjusted_to_utc": any(
            str(c.logical_type).startswith("Time(isAdjustedToUTC=true") for c in columns
        ),
    }
    pq.ParquetWriter(empty := io.BytesIO(), source.schema_arrow, **options).close()
    written = list(pq.read_metadata(empty).schema)
    for old, new in zip(columns, written, strict=True):
        if _type_of(old) != _type_of(new):
            raise InputError(f"The type of its column {old.path!r} cannot be written again.")
    by_path = {new.path: chunk for new, chunk in zip(written, chunks, strict=True)}
    codecs = {path: c.compression.replace("UNCOMPRESSED", "NONE") for path, c in by_path.items()}
    return options | {
        "compression": codecs,
        "use_dictionary": [path for path, chunk in by_path.items() if chunk.has_dictionary_page],
        "write_page_index": any(chunk.has_offset_index for chunk in chunks),
        "sorting_columns": group.sorting_columns if keeps_order else None,
    }


def _type_of(column: pq.ColumnSchema) -> tuple[Any, ...]:
    """Describe a column's type as a reader sees it, so that two spellings of it are equal."""
    logical = str(column.logical_type).partition(", is_from_converted_type")[0]
    physical = column.physical_type if logical in _UNANNOTATED else logical
    return physical, column.max_definition_level, column.max_repetition_level


def copy_arrow(file: InputFile, out: IO[bytes], changes: Changes) -> None:
    """Copy an Arrow file or stream without its flagged text, batch by batch."""

    def read() -> _Batches:
        """Yield each batch with its metadata."""
        with arrow.opened(file) as source:
            yield from source.batches

    with arrow.opened(file) as source, _arrow_errors_as_bad_input():
        codec = _compression_of(source)
        options = pa.ipc.IpcWriteOptions(compression=codec, emit_dictionary_deltas=True)
        if source.is_stream:
            writer = pa.ipc.new_stream(out, source.schema, options=options)
        else:
            writer = pa.ipc.new_file(out, source.schema, options=options, metadata=source.metadata)
        for batch, metadata in _clean(read, source.schema, changes, not source.is_stream):
            writer.write_batch(batch, metadata)
        writer.close()


def _compression_of(source: arrow.ArrowFile) -> str | None:
    """Read the codec from the header of the first batch. pyarrow does not tell it."""
    source.stored.seek(0 if source.is_stream else 8)
    messages = pa.ipc.MessageReader.open_stream(source.stored)
    header = next(m for m in messages if m.type == "record batch").metadata.to_pybytes()

    def offset_at(position: int) -> int:
        """Follow the relative offset that is stored at a position in the header."""
        return position + int(struct.unpack_from("<I", header, position)[0])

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


def _clean(
    read: Callable[[], _Batches], schema: pa.Schema, changes: Changes, one_dictionary: bool = False
) -> _Batches:
    """Yield each batch of `read` without its flagged text, and with the label that it came with.

    A table with dictionaries is read twice, since the first pass finds which values are to go.
    """
    scrubber = arrays.Scrubber(one_dictionary=one_dictionary)
    if any(map(_has_dictionary, schema.types)):
        for before, after, _ in _edit(read(), changes):
            scrubber.observe(before, after)
        changes.rewind()
    for _, after, label in _edit(read(), changes):
        yield scrubber.scrub(after), label


def _has_dictionary(data_type: pa.DataType) -> bool:
    """Return whether a type is a dictionary, or has one at any depth."""
    data_type = getattr(data_type, "storage_type", data_type)
    children = (data_type.field(number).type for number in range(data_type.num_fields))
    return pa.types.is_dictionary(data_type) or any(map(_has_dictionary, children))


def _edit(batches: _Batches, changes: Changes) -> Iterator[tuple[Any, Any, Any]]:
    """Yield each batch, the same with its flagged rows dropped or cut, and its label."""
    first_position = 1
    for batch, label in batches:
        columns = Columns.among(batch.schema.names, changes.settings.read_options)
        names = {column.name for column in (columns.content, *columns.more)}
        names.update(filter(names_tokens, batch.schema.names))
        dropped = []
        cuts: dict[str | int, dict[int, list[Cut]]] = defaultdict(lambda: defaultdict(list))
        while changes.next_position and changes.next_position < first_position + len(batch):
            row = changes.next_position - first_position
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
        yield batch, pa.RecordBatch.from_arrays(edited, schema=batch.schema), label
        first_position += len(batch)


@contextmanager
def _arrow_errors_as_bad_input() -> Iterator[None]:
    """Raise InputError for a value or a type that Arrow cannot read or write."""
    try:
        yield
    except _ARROW_ERRORS as error:
        raise InputError(f"It cannot be written again as it was ({first_line(error)}).") from None


def holds_secret(file: InputFile, input_kind: InputFormat, finder: SecretFinder) -> bool:
    """Return whether any column of a table, or its metadata, holds a key or an access token."""
    if input_kind == "arrow":
        with arrow.opened(file) as source:
            batches = (batch for batch, _ in source.batches)
            return _search(batches, (source.metadata, source.schema.metadata), finder)
    with file.open() as stream, _arrow_errors_as_bad_input():
        table = arrow.open_parquet(stream, "us")
        batches = table.iter_batches(arrow.MOST_ROWS_AT_ONCE, use_threads=False)
        return _search(batches, table.metadata.metadata, finder)


def _search(batches: Iterable[pa.RecordBatch], metadata: Any, finder: SecretFinder) -> bool:
    """Return whether the metadata, or any string or long integer in the batches, is a secret."""
    if finder.finds(repr(metadata)):
        return True
    for _, leaf in arrays.leaves(column for batch in batches for column in batch.columns):
        values = leaf.dictionary if isinstance(leaf, pa.DictionaryArray) else leaf
        if values.type in (pa.int64(), pa.uint64()):
            is_long = pc.greater_equal(values, pa.scalar(_SMALLEST_LONG_KEY, values.type))
            values = values.filter(is_long).cast(pa.string())
        if arrays.is_text(values.type):
            contents = (buffer for buffer in values.buffers()[2:] if buffer is not None)
            if any(finder.finds_in_stream(pa.BufferReader(buffer)) for buffer in contents):
                return True
    return False
