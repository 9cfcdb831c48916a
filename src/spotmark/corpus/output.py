"""Writing a scan's rows as JSON Lines or Parquet, and reading them back."""

import json
import math
from collections.abc import Iterable, Iterator
from types import UnionType
from typing import IO, Any, Literal, get_args, get_origin

import msgspec
import pyarrow as pa

from spotmark._base.batching import batches_by_size
from spotmark.corpus.cells import as_string
from spotmark.corpus.plan import OutputFormat, ScanSettings
from spotmark.corpus.rows import Row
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
    Result: ["repeats", "power", "shared_with", "undecided", "extent"],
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


def _shard_schema(settings: ScanSettings) -> pa.Schema:
    """Return the schema of a scan's Parquet shards: a row's own fields, then the kept columns."""
    return pa.schema([*SCHEMA, *(pa.field(name, pa.string()) for name in settings.kept_columns)])


def has_earlier_schema(stream: IO[bytes], settings: ScanSettings) -> bool:
    """Return whether a Parquet shard lacks fields that were added after it was written."""
    import pyarrow.parquet as pq

    stored = pq.read_schema(stream)
    current = _shard_schema(settings)
    is_from_later_release = bool(set(stored.names) - set(current.names))
    return stored != current and not is_from_later_release


def write_rows(batches: Iterable[list[Row]], stream: IO[bytes], settings: ScanSettings) -> None:
    """Write batches of rows to one shard, in the scan's output format."""
    if settings.output_format == "jsonl":
        encoder = msgspec.json.Encoder()
        for rows in batches:
            stream.write(encoder.encode_lines(rows))
        return
    import pyarrow.parquet as pq

    kept = settings.kept_columns
    schema = _shard_schema(settings)
    with pq.ParquetWriter(stream, schema, compression="zstd") as writer:
        converted = ([_for_parquet(row, kept) for row in rows] for rows in batches)
        sized = ((pa.RecordBatch.from_pylist(rows, schema), len(rows)) for rows in converted)
        for group, _ in batches_by_size(sized, _ROWS_A_GROUP):
            writer.write_table(pa.Table.from_batches(group))


def read_rows(stream: IO[bytes], output_format: OutputFormat) -> Iterator[Row]:
    """Read a shard back, in the form that `write_rows` takes."""
    if output_format == "jsonl":
        yield from map(msgspec.json.decode, stream)
        return
    import pyarrow.parquet as pq

    for batch in pq.ParquetFile(stream).iter_batches(_ROWS_A_GROUP, use_threads=False):
        for row in batch.to_pylist():
            yield row | {"hidden_characters": json.loads(row["hidden_characters"] or "null")}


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
        yield from batch.filter(wanted).to_pylist()


def _for_parquet(row: Row, kept: tuple[str, ...]) -> Row:
    """Turn into strings the fields whose type may differ from row to row."""
    hidden = row.get("hidden_characters")
    strings = {name: as_string(row[name]) for name in ("id", *kept) if row.get(name) is not None}
    return row | strings | {"hidden_characters": None if hidden is None else json.dumps(hidden)}
