"""Writing a scan's rows as JSON Lines or Parquet, and reading them back."""

import json
import math
from collections.abc import Callable, Iterable, Iterator
from types import UnionType
from typing import IO, Any, Literal, get_args, get_origin

import msgspec
import pyarrow as pa

from spotmark._base.batching import batches_by_size
from spotmark.corpus.column_types import ParquetColumn, Types, cells_of, common_types, written_type
from spotmark.corpus.plan import OutputFormat, ScanSettings
from spotmark.corpus.rows import Row
from spotmark.records.arrow import values
from spotmark.records.records import ArrowCell, Column
from spotmark.result import Method, Passage, Repeat, Result, Undecided, json_fields

_ROWS_A_GROUP = 20_000

_SCALARS = {str: pa.string(), int: pa.int64(), float: pa.float64()}
_IN_A_CHAT = {"column": str, "turn": int}
# What a scan's row has besides a result's own fields.
_SCAN_FIELDS: dict[type, dict[str, Any]] = {
    Result: {"error": str, "shared_with": int},
    Passage: _IN_A_CHAT,
    Undecided: _IN_A_CHAT,
    Repeat: _IN_A_CHAT,
}
# Later releases added these fields. They come last, so that every other keeps its place.
_LAST_FIELDS: dict[type, list[str]] = {
    Result: ["repeats", "power", "shared_with", "undecided", "extent", "ocr_language"],
    Method: ["passages", "assist_gave"],
}


def _arrow_fields(record_type: type) -> dict[str, pa.DataType]:
    """Derive the Arrow fields of a result, or of a part of one, from its JSON fields."""
    types = {**json_fields(record_type), **_SCAN_FIELDS.get(record_type, {})}
    last = _LAST_FIELDS.get(record_type, [])
    names = [name for name in types if name not in last] + last
    return {name: _arrow_type(types[name]) for name in names}


def _arrow_type(annotation: Any) -> pa.DataType:
    """Translate the Python type of a result's field into an Arrow type."""
    origin = get_origin(annotation)
    if origin is UnionType:  # With None, which every Arrow type allows.
        return _arrow_type(get_args(annotation)[0])
    if origin in (list, tuple):
        return pa.list_(_arrow_type(get_args(annotation)[0]))
    if origin in (Literal, dict):  # A dict goes as JSON, since `datasets` cannot load a map.
        return pa.string()
    return _SCALARS.get(annotation) or pa.struct(_arrow_fields(annotation))


_ORIGIN = {"id": pa.string(), "file": pa.string(), "position": pa.int64()}
SCHEMA = pa.schema({**_ORIGIN, "schema_version": pa.int64(), **_arrow_fields(Result)})
_RESULT_SCHEMA = SCHEMA.remove(0)  # Without the id, whose type is the input's.


def has_earlier_schema(stream: IO[bytes], settings: ScanSettings) -> bool:
    """Return whether a Parquet shard lacks fields that were added after it was written."""
    import pyarrow.parquet as pq

    own = [field for field in pq.read_schema(stream) if field.name not in settings.copied_columns]
    is_from_later_release = any(field.name not in SCHEMA.names for field in own)
    return pa.schema(own) != _RESULT_SCHEMA and not is_from_later_release


def write_rows(
    batches: Iterable[list[Row]],
    stream: IO[bytes],
    settings: ScanSettings,
    narrowest: Types | None = None,
) -> list[Types]:
    """Write batches of rows to one shard, and return the types of its id and kept columns.

    They are those of its rows, widened to `narrowest`. In JSON Lines they may widen from one batch
    to the next, so that there are several.
    """
    narrowest = narrowest or common_types(settings.copied_columns, [])
    if settings.output_format == "jsonl":
        return _write_json_lines(batches, stream, narrowest)
    return [_write_parquet(batches, stream, narrowest)]


def _write_json_lines(batches: Iterable[list[Row]], stream: IO[bytes], types: Types) -> list[Types]:
    """Write rows as JSON Lines, each batch with the types that have been met so far."""
    encoder = msgspec.json.Encoder()
    used: list[Types] = []
    for rows in batches:
        columns = {name: cells_of(rows, name) for name in types}
        types = common_types(list(types), [types, {name: columns[name].type for name in types}])
        for name, cells in columns.items():
            is_text = written_type(types[name]) == pa.string()
            for row, cell in zip(
                rows, cells.as_strings() if is_text else cells.values, strict=True
            ):
                row[name] = cell
        stream.write(encoder.encode_lines(rows))
        if types not in used:
            used.append(types)
    return used


def _write_parquet(batches: Iterable[list[Row]], stream: IO[bytes], narrowest: Types) -> Types:
    """Write rows as Parquet. They wait in memory, compressed, until their types are known."""
    import pyarrow.parquet as pq

    columns = {name: ParquetColumn(name, dtype) for name, dtype in narrowest.items()}
    waiting = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    with pa.ipc.new_stream(waiting, _RESULT_SCHEMA, options=options) as spool:
        for rows in batches:
            spool.write(pa.RecordBatch.from_pylist(list(map(_for_parquet, rows)), _RESULT_SCHEMA))
            for column in columns.values():
                column.add(rows)
    arrays = [column.finish() for column in columns.values()]
    id_field, *kept = (pa.field(name, written_type(each.type)) for name, each in columns.items())
    schema = pa.schema([id_field, *_RESULT_SCHEMA, *kept])
    results = pa.ipc.open_stream(
        waiting.getvalue(), options=pa.ipc.IpcReadOptions(use_threads=False)
    )
    sized = (
        (pa.record_batch([ids, *batch.columns, *others], schema=schema), len(batch))
        for batch, ids, *others in zip(results, *arrays, strict=True)
    )
    with pq.ParquetWriter(stream, schema, compression="zstd") as writer:
        for group, _ in batches_by_size(sized, _ROWS_A_GROUP):
            writer.write_table(pa.Table.from_batches(group))
    return {name: column.type for name, column in columns.items()}


def read_rows(stream: IO[bytes], output_format: OutputFormat) -> Iterator[Row]:
    """Read a shard back, in the form that `write_rows` takes."""
    if output_format == "jsonl":
        yield from map(msgspec.json.decode, stream)
        return
    import pyarrow.parquet as pq

    for batch in pq.ParquetFile(stream).iter_batches(_ROWS_A_GROUP, use_threads=False):
        for row in _rows_of(batch):
            yield row | {"hidden_characters": json.loads(row["hidden_characters"] or "null")}


def _rows_of(batch: pa.RecordBatch) -> list[Row]:
    """Turn a part of a Parquet shard into rows, whose ids and kept cells keep their types."""
    copied = [name for name in batch.schema.names if name not in _RESULT_SCHEMA.names]
    rows: list[Row] = batch.drop_columns(copied).to_pylist()
    for name in copied:
        array = batch[name]
        is_text = array.type == pa.string()
        for i, (row, value) in enumerate(zip(rows, values(batch, Column(name)), strict=True)):
            row[name] = value if is_text else ArrowCell(value, array, i)
    return rows


def copy_json_lines(source: IO[bytes], target: IO[bytes], change: Callable[[Row], Row]) -> None:
    """Copy a shard of JSON Lines, with a change to its flagged rows. No other row is parsed."""
    for line in source:
        if b'"watermarked"' in line:
            line = msgspec.json.encode(change(msgspec.json.decode(line))) + b"\n"
        target.write(line)


def flagged_rows(
    stream: IO[bytes], output_format: OutputFormat, largest_p: float = 0.0
) -> Iterator[Row]:
    """Read back the rows that are flagged, or were until their shared text was allowed for.

    Rows with a p-value of at most `largest_p` come too.
    """
    if output_format == "jsonl":
        for line in stream:
            if largest_p or b'"watermarked"' in line or b'"shared_with"' in line:
                row = msgspec.json.decode(line)
                is_flagged = row.get("verdict") == "watermarked" or row.get("shared_with")
                if is_flagged or row.get("p_value", math.inf) <= largest_p:
                    yield row
        return
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    for batch in pq.ParquetFile(stream).iter_batches(_ROWS_A_GROUP, use_threads=False):
        wanted = pc.equal(batch["verdict"], "watermarked")
        wanted = pc.or_(wanted, pc.less_equal(batch["p_value"], largest_p))
        if "shared_with" in batch.schema.names:
            wanted = pc.or_(wanted, batch["shared_with"].is_valid())
        yield from _rows_of(batch.filter(wanted))


def _for_parquet(row: Row) -> Row:
    """Turn a row's counts of hidden characters into JSON."""
    hidden = row.get("hidden_characters")
    return row if hidden is None else row | {"hidden_characters": json.dumps(hidden)}
