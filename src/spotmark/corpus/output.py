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


def flagged_rows(stream: IO[bytes], output_format: OutputFormat) -> Iterator[Row]:
    """Back from a shard's bytes."""
    if output_format == "jsonl":
        likely = (msgspec.json.decode(line) for line in stream if b'"watermarked"' in line)
        yield from (row for row in likely if row.get("verdict") == "watermarked")
        return
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    for batch in pq.ParquetFile(stream).iter_batches(_ROWS_A_GROUP, use_threads=False):
        yield from batch.filter(pc.equal(batch["verdict"], "watermarked")).to_pylist()


def _for_parquet(row: Row, kept: tuple[str, ...]) -> Row:
    hidden = row.get("hidden_characters")
    strings = {name: as_string(row[name]) for name in ("id", *kept) if row.get(name) is not None}
    return row | strings | {"hidden_characters": None if hidden is None else json.dumps(hidden)}
