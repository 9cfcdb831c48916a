"""A scan writes only where it was told to, and never writes a secret."""

import gzip
import json
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpora import json_lines
from support import KEY, PROSE_BEFORE

from spotmark.service.receipts import rotate_key
from spotmark.service.tokens import create_token

FILES = "work/a.jsonl work/train.jsonl work/data/a.jsonl old/a.jsonl old/deep/a.jsonl train.jsonl"
LINKS = {
    "work/to-old": "../old",
    "work/to-deep": "../old/deep",
    "work/to-data": "data",
    "work/b.jsonl": "../train.jsonl",
    "work/data/to-spare": "../../spare",
    "work/to-spare": "../spare",
}
INPUTS = (
    "a.jsonl ./a.jsonl b.jsonl data . ../train.jsonl ../old ../old/a.jsonl ../old/deep/../a.jsonl "
    "to-old to-deep/../a.jsonl to-data/a.jsonl ../work/a.jsonl ROOT/old/a.jsonl ROOT/work/data "
    "../old/*.jsonl"
)
FOLDERS = "new ../new data/new to-old/new to-deep/../new to-data/new to-spare ROOT/new data .. ."


def snapshot(root):
    """Links are described and not followed."""
    found = {}
    for folder, folders, files in os.walk(root):
        for path in (Path(folder, name) for name in folders + files):
            if path.is_symlink():
                found[path] = path.readlink()
            elif path.is_file():
                found[path] = path.read_bytes()
    return found


@pytest.mark.parametrize("seed", range(40))
def test_nothing_changes_outside_the_two_folders(scan, tmp_path, monkeypatch, answer, seed):
    rng, root = np.random.default_rng(seed), tmp_path / "tree"
    for name in FILES.split():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(json_lines([answer, f"{name}: {PROSE_BEFORE}"]))
    (root / "spare").mkdir()
    for name, target in LINKS.items():
        (root / name).symlink_to(target)
    monkeypatch.chdir(root / "work")

    def some(names, count):
        return [each.replace("ROOT", str(root)) for each in rng.choice(names.split(), count)]

    inputs, (out, clean) = some(INPUTS, rng.integers(1, 4)), some(FOLDERS, 2)
    out = f"{out}/rows"
    before = snapshot(root)
    config = "--config", str(tmp_path / "spotmark.toml")
    done = scan(*inputs, "--clean", clean, "--workers", "1", *config, out=out)
    after = snapshot(root)
    assert before.items() <= after.items()
    allowed = [Path(out).resolve(), Path(clean).resolve()]
    assert all(any(map(path.is_relative_to, allowed)) for path in after.keys() - before.keys())
    if done.status == 0:
        copies = [content for path, content in after.items() if path.is_relative_to(allowed[1])]
        assert [content.count(b"\n") for content in copies] == [1] * (done.summary["rows"] // 2)
    else:
        assert after == before


def test_a_copy_may_lie_beside_its_input_and_keeps_files_of_one_name_apart(
    scan, tmp_path, monkeypatch, answer
):
    for name in "work", "old":
        Path(name).mkdir()
        Path(name, "a.jsonl").write_bytes(json_lines([answer, name]))
    monkeypatch.chdir("work")
    config = "--config", "../spotmark.toml"
    assert scan(".", "../old/a.jsonl", "--clean", "../x", *config, out="../out").status == 0
    for name in "work", "old":
        assert json.loads((tmp_path / "x" / name / "a.jsonl").read_text())["text"] == name


def test_a_resumed_copy_replaces_nothing_and_follows_no_link_out(scan, answer):
    Path("in/sub").mkdir(parents=True)
    Path("elsewhere").mkdir()
    for name in "a.jsonl", "sub/b.jsonl":
        Path("in", name).write_bytes(json_lines([answer, PROSE_BEFORE]))
    scan("in", "--clean", "clean")
    Path("clean/a.jsonl").write_text("mine")
    done = scan("in", "--clean", "clean")
    assert (done.status, Path("clean/a.jsonl").read_text()) == (2, "mine")
    shutil.rmtree("clean/sub")
    Path("clean/sub").symlink_to("../elsewhere")
    assert "leads out of" in scan("in", "--clean", "clean").err
    assert list(Path("elsewhere").iterdir()) == []


@pytest.mark.parametrize("name", ["_summary.json", "_scan/notes.txt"])
def test_out_replaces_no_file_of_the_users(scan, cli, name):
    Path("a.jsonl").write_bytes(json_lines(["Words."]))
    Path("out", name).parent.mkdir(parents=True)
    Path("out", name).write_text("mine")
    assert cli("scan", "a.jsonl", "--out", "out").status == 2
    assert Path("out", name).read_text() == "mine"


def test_a_copy_is_no_more_readable_than_its_source(scan):
    Path("in/private").mkdir(parents=True)
    for name, mode in {"a.jsonl": 0o600, "b.jsonl": 0o644, "private/c.jsonl": 0o644}.items():
        Path("in", name).write_bytes(json_lines(["Words."]))
        Path("in", name).chmod(mode)
    Path("in/private").chmod(0o700)
    scan("in", "--clean", "clean")
    modes = [path.stat().st_mode & 0o777 for path in sorted(Path("clean").rglob("*.jsonl"))]
    assert modes == [0o600, 0o644, 0o600]


def test_no_secret_reaches_any_output(scan, cli):
    Path("in/spotmark-keys").mkdir(parents=True)
    Path("in/spotmark-keys/other.json").write_text('{"key": 1111222233334444}')
    token = create_token(Path("in/spotmark-service"), "a", "full", None)
    rotate_key(Path("in/spotmark-service"))
    private = json.loads(Path("in/spotmark-service/receipt-keys.json").read_text())["keys"][0]["d"]
    shutil.copy("in/spotmark-service/receipt-keys.json", "in/backup.txt")
    Path("in/notes.txt").write_text(f"The token is {token}.")
    Path("in/wide.txt").write_text(f"Run with key {KEY}.", encoding="utf-16")
    row = {"id": KEY, "text": PROSE_BEFORE, "request": json.dumps({"key": KEY})}
    Path("in/log.jsonl.gz").write_bytes(gzip.compress(json.dumps(row).encode()))
    numbers = pa.array([KEY], pa.uint64())
    pq.write_table(pa.table({"text": ["Words."], "request": numbers}), "in/log.parquet")
    with zipfile.ZipFile("in/backup.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write("watermark.json")
    Path("in/fine.jsonl").write_bytes(json_lines([PROSE_BEFORE]))

    done = scan("in", "watermark.json", "--keep-column", "request", "--clean", "clean")
    assert done.status == 2
    assert [path.name for path in Path("clean").rglob("*.*")] == ["fine.jsonl"]
    assert len(done.summary["secret_files"]) == 4
    cli("check", "in", "--html", "out/report.html")
    written = b"".join(path.read_bytes() for path in Path("out").rglob("*.*"))
    for secret in str(KEY), "1111222233334444", token, private:
        assert secret.encode() not in written
