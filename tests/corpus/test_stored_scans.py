"""Scans that earlier releases wrote can be finished, read as a whole, and cleaned from."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpora import rows_in
from support import ROOT

from spotmark.records.inputs import find_inputs

DEMO = ROOT / "src/spotmark/demo"
SAMPLE = (DEMO / "sample.txt").read_text(encoding="utf-8")
CUT = "--clean", "clean", "--clean-mode", "cut"
PARQUET = "--output-format", "parquet", "--keep-column", "site", "--tokenizer", "reference"
COMMANDS = {
    "scan-1": ("in.jsonl",),
    "scan-2": ("a.jsonl", "b.jsonl", *PARQUET),
    "scan-3": ("a.jsonl", *PARQUET),
    "scan-4": ("a.jsonl", "--pool-by", "site", "--tokenizer", "reference"),
}


@pytest.fixture
def stored(cli):
    """Puts a stored scan in `out`, with its input, and returns a function that runs it again."""

    def restore(name, text=SAMPLE):
        shutil.copytree(ROOT / "tests/stored" / name, "out")
        plan = json.loads(Path("out/_scan/plan.json").read_text())
        for piece in plan["pieces"]:
            path = Path(piece["files"][0]["name"])
            rows = {"id": path.stem, "text": text, "site": "x"}, {"text": "Too short.", "site": "y"}
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
            piece["files"] = [asdict(file) for file in find_inputs([str(path)]).files]
        Path("out/_scan/plan.json").write_text(json.dumps(plan))

        def scan(*options, out="out"):
            config = "--config", str(DEMO / "spotmark.toml")
            return cli("scan", *COMMANDS[name], *config, "--out", out, "--json", *options)

        return scan

    return restore


def rows_of(folder):
    return rows_in(folder) or pq.read_table(folder).to_pylist()


def test_a_resumed_parquet_scan_has_the_same_columns_in_every_shard(stored):
    scan = stored("scan-2")
    before = rows_of("out")
    Path("out/part-000001-00000.parquet").unlink()
    assert scan().status == 0
    shards = sorted(Path("out").glob("part-*"))
    rows = pa.concat_tables(map(pq.read_table, shards)).to_pylist()
    assert rows == rows_of("out")
    assert [row["extent"] is not None for row in rows] == [False, False, True, False]
    for old, new in zip(before[:2], rows[:2], strict=True):
        assert old.pop("method").items() <= new["method"].items()
        assert old.items() <= new.items()
    files = [shard.stat().st_ino for shard in shards]
    assert (scan().status, [shard.stat().st_ino for shard in shards]) == (0, files)


@pytest.mark.parametrize("name", ["scan-1", "scan-2"])
def test_rows_without_undecided_text_are_cut_as_new_ones_are(stored, name):
    scan = stored(name)
    before = rows_of("out")
    summary = json.loads(scan(*CUT).out)
    assert (summary["clean"]["cut"], summary["clean"]["unplaced"]) == (summary["watermarked"], 0)
    assert (summary["rows"], summary["set_aside"]) == (len(before), 0)
    assert scan("--clean", "fresh", "--clean-mode", "cut", out="new").status == 0
    first = COMMANDS[name][0]
    assert Path("clean", first).read_text() == Path("fresh", first).read_text()
    assert Path("clean", first).stat().st_size < Path(first).stat().st_size
    after = rows_of("out")
    assert after[0]["undecided"] == rows_of("new")[0]["undecided"]
    assert [row.get("p_value") for row in after] == [row.get("p_value") for row in before]


@pytest.mark.parametrize(("name", "ids"), [("scan-2", ["7"]), ("scan-3", [7])])
def test_a_stored_scan_takes_in_a_file_with_ids_of_the_type_that_it_has(stored, name, ids):
    scan = stored(name)
    before = len(rows_of("out"))
    Path("new.jsonl").write_text('{"id": 7, "text": "Some words.", "site": "z"}')
    assert json.loads(scan("new.jsonl").out)["rows"] == before + 1
    table = pa.concat_tables(map(pq.read_table, sorted(Path("out").glob("part-*"))))
    assert table["id"].to_pylist()[before:] == ids


def test_dropping_needs_no_second_check(stored):
    scan = stored("scan-1")
    before = rows_of("out")
    assert json.loads(scan("--clean", "clean").out)["clean"]["dropped"] == 1
    assert rows_of("out") == before


def test_an_earlier_finding_that_cannot_be_placed_now_is_an_error(stored):
    done = stored("scan-2", text=SAMPLE[:400])(*CUT)
    assert (done.status, json.loads(done.out)["clean"]["unplaced"]) == (2, 2)


def test_a_copy_that_lost_only_its_passages_is_not_taken_for_finished(stored):
    scan = stored("scan-2")
    scan(*CUT)
    [plan] = Path("out/_scan").glob("clean-*/plan.json")
    plan.write_text('{"version":1,"cleaning":{"mode":"cut","threshold":0.001}}')
    done = scan(*CUT)
    assert (done.status, "a release that cut less" in done.err) == (2, True)


def test_stored_pools_give_the_same_verdicts_again(stored):
    scan = stored("scan-4")
    groups = Path("out/_pooled/groups.jsonl")
    before = list(map(json.loads, groups.read_text().splitlines()))
    groups.unlink()
    assert scan().status == 0
    after = list(map(json.loads, groups.read_text().splitlines()))
    verdicts = [("x", "watermarked"), ("y", "inconclusive")]
    assert [(g["site"], g["verdict"]) for g in before + after] == 2 * verdicts
    assert after[0]["n_scored"] == before[0]["n_scored"]
