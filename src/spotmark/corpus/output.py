"""Rows to bytes."""

import json
from collections.abc import Iterable
from typing import IO

import msgspec
import pyarrow as pa

from spotmark.corpus.checker import Row
from spotmark.corpus.settings import OutputFormat

_ROWS_A_GROUP = 20_000

_TEXT, _WHOLE, _REAL = pa.string(), pa.int64(), pa.float64()
_PLACE = dict.fromkeys(("start", "end", "token_start", "token_end"), _WHOLE)
_PASSAGE = {**_PLACE, "profile": _TEXT, "log10_p": _REAL}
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
        "repeats": pa.list_(pa.struct(_PLACE)),
        "power": _REAL,
    }
)


def write_rows(
    batches: Iterable[list[Row]], stream: IO[bytes], output_format: OutputFormat
) -> None:
    if output_format == "jsonl":
        encoder = msgspec.json.Encoder()
        for rows in batches:
            stream.write(encoder.encode_lines(rows))
        return
    import pyarrow.parquet as pq

    with pq.ParquetWriter(stream, SCHEMA, compression="zstd") as writer:
        waiting: list[pa.RecordBatch] = []
        for rows in batches:
            waiting.append(pa.RecordBatch.from_pylist(list(map(_for_parquet, rows)), SCHEMA))
            if sum(map(len, waiting)) >= _ROWS_A_GROUP:
                writer.write_table(pa.Table.from_batches(waiting))
                waiting.clear()
        if waiting:
            writer.write_table(pa.Table.from_batches(waiting))


def _for_parquet(row: Row) -> Row:
    hidden = row.get("hidden_characters")
    return row | {
        "id": str(row["id"]),
        "hidden_characters": None if hidden is None else json.dumps(hidden),
    }
