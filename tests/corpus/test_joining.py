"""A scan's results join to its input, since ids and kept columns keep their types."""

import datetime as dt
import io
import json
import uuid
from decimal import Decimal
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import KEY

from spotmark.corpus.output import read_rows, write_rows
from spotmark.corpus.plan import ScanSettings

PARQUET = "--output-format", "parquet"
TYPED = {
    "small": pa.array([1, None, -3], pa.int16()),
    "seen": pa.array([1, 1_700_000_000_123_456_789, None], pa.timestamp("ns", "Europe/Paris")),
    "far": pa.array([2**58, 0, None], pa.timestamp("us")),
    "day": pa.array([dt.date(2026, 1, 2), None, dt.date(1900, 1, 1)]),
    "price": pa.array([Decimal("1.10"), Decimal("-2.25"), None], pa.decimal128(9, 2)),
    "uuid": pa.array([uuid.UUID(int=n).bytes for n in range(3)], pa.uuid()),
    "hash": pa.array([b"\xff\x00", b"", None]),
    "tags": pa.array([["a"], [], None]),
    "counts": pa.array([[("a", 1)], [], None], pa.map_(pa.string(), pa.int32())),
    "meta": pa.array([{"at": dt.datetime(2026, 1, 2), "n": 1}, None, {"at": None, "n": 2}]),
    "empty": pa.array([None] * 3, pa.float32()),
}


def write_lines(name, ids, **more):
    lines = (json.dumps({"id": each, "text": "Some words."} | more) for each in ids)
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("".join(f"{line}\n" for line in lines))


def whole(folder):
    """Concatenating refuses shards that differ in any type."""
    return pa.concat_tables(map(pq.read_table, sorted(Path(folder).glob("part-*"))))


def test_parquet_keeps_every_type_and_joins(scan, document):
    ids = pa.array([2**64 - 1, 2**53 + 1, 0], pa.uint64())
    table = pa.table({"id": ids, "text": [document, "Short.", None], **TYPED})
    pq.write_table(table, "in.parquet")
    keep = [part for name in (*TYPED, "meta.at") for part in ("--keep-column", name)]
    assert scan("in.parquet", *PARQUET, *keep, "--group-by", "day").status == 0
    names = ["id", *TYPED]
    assert whole("out").select(names).equals(pq.read_table("in.parquet").select(names))
    assert whole("out")["meta.at"].to_pylist() == [dt.datetime(2026, 1, 2), None, None]

    query = """select verdict from 'in.parquet' a join 'out/part-*.parquet' b
        on a.id = b.id and a.uuid = b.uuid and a.seen is not distinct from b.seen
        order by position"""
    assert duckdb.sql(query).fetchall() == [("watermarked",), ("inconclusive",), (None,)]
    source = pd.read_parquet("in.parquet", columns=["id", "seen"])
    results = pd.read_parquet("out", columns=["id", "seen", "position"])
    assert source.merge(results, on=["id", "seen"])["position"].tolist() == [1, 2, 3]

    # The review writes a shard again, which must change nothing either.
    settings = ScanSettings(output_format="parquet", keep_column=(*TYPED, "meta.at", "day"))
    with next(Path("out").glob("part-*")).open("rb") as shard:
        write_rows([list(read_rows(shard, "parquet"))], again := io.BytesIO(), settings)
    assert pq.read_table(again).equals(whole("out"))


@pytest.mark.parametrize("output_format", ["jsonl", "parquet"])
def test_bad_lines_and_missing_ids_leave_integer_ids_integers(scan, output_format):
    write_lines("in/a.jsonl", [1, None, KEY, 2])
    Path("in/b.jsonl").write_text('broken\n{"text": "No id."}\n')
    Path("in/c.csv").write_text("id,text\n3,Some words.\nstray,and,more\n,No id.\n")
    scan("in", "--output-format", output_format)
    found = duckdb.sql(f"select id from 'out/part-*.{output_format}' order by file, position")
    assert found.types == ["BIGINT"]
    assert [each for (each,) in found.fetchall()] == [1, None, None, 2, None, None, 3, None, None]
    joined = f"select id from 'in/a.jsonl' join 'out/part-*.{output_format}' using (id) order by id"
    assert duckdb.sql(joined).fetchall() == [(1,), (2,)]
    if output_format == "parquet":
        results = pd.read_parquet("out", dtype_backend="pyarrow")
    else:
        parts = sorted(Path("out").glob("part-*"))
        results = pd.concat(pd.read_json(part, lines=True) for part in parts)
    assert pd.DataFrame({"id": [1, 2, 3]}).merge(results, on="id")["position"].tolist() == [1, 4, 2]


@pytest.mark.parametrize(
    ("first", "second", "dtype", "expected"),
    [
        ([7], [2**64 - 1], pa.uint64(), [7, 2**64 - 1]),
        ([-7], [2**64 - 1], pa.decimal128(38, 0), [-7, 2**64 - 1]),
        ([7], [1.5], pa.float64(), [7, 1.5]),
        ([2**53 + 1], [1.5], pa.string(), [str(2**53 + 1), "1.5"]),
        ([7, None], ["x"], pa.string(), ["7", "in/a.jsonl:2", "x"]),
        ([{}], [{}], pa.string(), ["{}", "{}"]),
        (
            [{"a": 1}],
            [{"b": ["x"]}],
            pa.struct({"a": pa.int64(), "b": pa.list_(pa.string())}),
            [{"a": 1, "b": None}, {"a": None, "b": ["x"]}],
        ),
    ],
)
def test_files_that_disagree_get_one_type_that_loses_nothing(scan, first, second, dtype, expected):
    write_lines("in/a.jsonl", first)
    write_lines("in/b.jsonl", second)
    assert scan("in", *PARQUET, "--workers", "1").status == 0
    ids = whole("out")["id"]
    assert (ids.type, ids.to_pylist()) == (dtype, expected)


@pytest.mark.parametrize("output_format", ["jsonl", "parquet"])
def test_one_csv_id_like_007_makes_them_all_text(scan, output_format):
    ids = [*map(str, range(4100)), "007"]  # It is in the second chunk.
    Path("in.csv").write_text("id,text\n" + "".join(f"{each},a\n" for each in ids))
    rows = scan("in.csv", "--output-format", output_format).rows or whole("out").to_pylist()
    assert [row["id"] for row in rows] == ids
