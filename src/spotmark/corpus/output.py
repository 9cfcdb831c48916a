"""Rows to bytes."""

import json
from collections.abc import Iterable, Iterator
from typing import IO

import msgspec
import pyarrow as pa

from spotmark.corpus.rows import Row, as_string
from spotmark.corpus.settings import OutputFormat, ScanSettings

_ROWS_A_GROUP = 20_000

_TEXT, _WHOLE, _REAL = pa.string(), pa.int64(), pa.float64()
_PLACE = dict.fromkeys(("start", "end", "token_start", "token_end"), _WHOLE)
_STRING = {"column": _TEXT, "turn": _WHOLE}
_PASSAGE = {**_PLACE, "profile": _TEXT, "log10_p": _REAL, **_STRING}
_METHOD = {
    **dict.fromkeys(("spotmark_version", "format", "format_version"), _TEXT),
    **dict.fromkeys(("context_width", "profiles_tried", "readings_tried"), _WHOLE),
    "alpha": _REAL,
    **dict.fromkeys(("test", "calibration", "reference", "assist", "localizer", "fraction"), _TEXT),
    "fdr": _REAL,
    "passages": _TEXT,
    "assist_gave": _TEXT,
}
SCHEMA = pa.schema(
    {
        "id": _TEXT,
        "file": _TEXT,
        "position": _WHOLE,
        "schema_version": _WHOLE,
        "verdict": _TEXT,
        "p_value": _REAL,
        "log10_p": _REAL,
        "profile": _TEXT,
        "n_tokens": _WHOLE,
        "n_scored": _WHOLE,
        "fraction": pa.struct(dict.fromkeys(("estimate", "low", "high"), _REAL)),
        "passages": pa.list_(pa.struct(_PASSAGE)),
        "reading": _TEXT,
        "hidden_characters": _TEXT,  # As JSON, since Hugging Face datasets cannot load a map.
        "method": pa.struct(_METHOD),
        "not_checked": pa.list_(_TEXT),
        "error": _TEXT,
        "repeats": pa.list_(pa.struct(_PLACE | _STRING)),
        "power": _REAL,
        "shared_with": _WHOLE,
    }
)


def write_rows(batches: Iterable[list[Row]], stream: IO[bytes], settings: ScanSettings) -> None:
    if settings.output_format == "jsonl":
        encoder = msgspec.json.Encoder()
        for rows in batches:
            stream.write(encoder.encode_lines(rows))
        return
    import pyarrow.parquet as pq

    kept = settings.kept_columns
    schema = pa.schema([*SCHEMA, *(pa.field(name, _TEXT) for name in kept)])
    with pq.ParquetWriter(stream, schema, compression="zstd") as writer:
        waiting: list[pa.RecordBatch] = []
        for rows in batches:
            waiting.append(
                pa.RecordBatch.from_pylist([_for_parquet(r, kept) for r in rows], schema)
            )
            if sum(map(len, waiting)) >= _ROWS_A_GROUP:
                writer.write_table(pa.Table.from_batches(waiting))
                waiting.clear()
        if waiting:
            writer.write_table(pa.Table.from_batches(waiting))


def read_rows(stream: IO[bytes], output_format: OutputFormat) -> Iterator[Row]:
    """Read a shard back, in the form that `write_rows` takes."""
    if output_format == "jsonl":
        yield from map(msgspec.json.decode, stream)
        return
    import pyarrow.parquet as pq

    for batch in pq.ParquetFile(stream).iter_batches(_ROWS_A_GROUP, use_threads=False):
        for row in batch.to_pylist():
            yield row | {"hidden_characters": json.loads(row["hidden_characters"] or "null")}


def flagged_rows(stream: IO[bytes], output_format: OutputFormat) -> Iterator[Row]:
    """Read back the rows that are flagged, or were until their shared text was allowed for."""
    if output_format == "jsonl":
        likely = (line for line in stream if b'"watermarked"' in line or b'"shared_with"' in line)
        for row in map(msgspec.json.decode, likely):
            if row.get("verdict") == "watermarked" or row.get("shared_with"):
                yield row
        return
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    for batch in pq.ParquetFile(stream).iter_batches(_ROWS_A_GROUP, use_threads=False):
        wanted = pc.equal(batch["verdict"], "watermarked")
        if "shared_with" in batch.schema.names:
            wanted = pc.or_(wanted, batch["shared_with"].is_valid())
        yield from batch.filter(wanted).to_pylist()


def _for_parquet(row: Row, kept: tuple[str, ...]) -> Row:
    hidden = row.get("hidden_characters")
    strings = {name: as_string(row[name]) for name in ("id", *kept) if row.get(name) is not None}
    return row | strings | {"hidden_characters": None if hidden is None else json.dumps(hidden)}
