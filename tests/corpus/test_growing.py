"""A scan takes in new files, and reads a data set's folder as its makers' libraries do."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpora import json_lines, texts_with

from spotmark.corpus.folder import Folder
from spotmark.records.inputs import find_inputs

CLEAN = "--clean", "clean"
CARD = """---
dataset_info:
  features:
  - name: text
    dtype: string
  splits:
  - name: train
    num_bytes: 1
    num_examples: 5
configs:
- config_name: default
  data_files:
  - split: train
    path: data/*
---
# Reviews
"""


def put(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def counts(summary):
    return {name: value for name, value in summary.items() if not name.endswith("seconds")}


@pytest.fixture
def lines(document):
    return json_lines(texts_with(document, 5))


def test_a_new_file_is_scanned_alone_and_the_summary_is_of_the_whole(scan, lines):
    put("in/b.jsonl", lines)
    first = scan("in")
    shard = Path("out/part-000000-00000.jsonl")
    inode = shard.stat().st_ino
    put("in/a.jsonl", lines)
    put("in/c.jsonl", lines)
    grown = scan("in")
    assert (grown.status, grown.rows[:5], shard.stat().st_ino) == (0, first.rows, inode)
    whole = scan("in", out="whole").summary
    assert (first.summary["boilerplate"], whole["boilerplate"]["rows"]) == (None, 3)
    whole["boilerplate"]["example"] = "in/b.jsonl:4"
    assert counts(grown.summary) == counts(whole)


@pytest.mark.parametrize("step", ["remove_summary", "replace_plan", "new_entries"])
def test_a_scan_that_is_stopped_while_it_grows_goes_on(scan, lines, monkeypatch, step):
    put("in/b.jsonl", lines)
    scan("in", *CLEAN)
    put("in/a.jsonl", lines)

    def stop(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Folder, step, stop)
        assert scan("in").status == 130
    assert Path("out/_summary.json").exists() == (step == "remove_summary")
    done = scan("in")
    assert (len(done.rows), done.summary["watermarked"]) == (10, 2)
    assert done.summary["stale_copies"] == [str(Path("clean").resolve())]


def test_a_clean_copy_is_called_out_of_date_until_it_has_the_new_file(scan, lines):
    put("in/b.jsonl", lines)
    scan("in", *CLEAN)
    put("in/a.jsonl", lines)
    assert all("out of date" in scan("in").err for _ in range(2))
    done = scan("in", *CLEAN)
    assert (done.status, done.summary["stale_copies"], done.summary["clean"]["dropped"]) == (
        0,
        [],
        2,
    )
    assert Path("clean/a.jsonl").read_bytes() == Path("clean/b.jsonl").read_bytes()


def test_a_copy_that_the_new_threshold_would_change_is_left_alone(scan, document):
    put("in/a.jsonl", json_lines([document]))
    scan("in", *CLEAN)
    put("in/b.jsonl", json_lines(["Some words."]))
    strict = *CLEAN, "--corpus-fdr", "1e-300"
    done = scan("in", *strict)
    assert (done.status, "the copy in --clean is not" in done.err) == (2, True)
    assert json.loads(Path("out/_summary.json").read_text())["rows"] == 2
    assert [(path.name, path.read_bytes()) for path in Path("clean").iterdir()] == [
        ("a.jsonl", b"")
    ]
    shutil.rmtree("clean")
    assert scan("in", *strict).summary["clean"]["dropped"] == 0


@pytest.mark.parametrize(
    ("names", "side"),
    [
        ("README.md LICENSE dataset_infos.json data/a.parquet", 3),
        ("README.md LICENSE.txt dataset_info.json a.jsonl load.py", 3),
        ("README.md LICENSE a.txt", 0),
        ("README.md a.docx b.docx marks.csv", 0),
        ("license-data.csv state.json a.jsonl notes/README.md", 0),
    ],
)
def test_only_files_beside_tables_are_passed_over(tmp_path, names, side):
    for name in names.split():
        put(tmp_path / name, "")
    found = find_inputs([str(tmp_path)])
    assert sorted(str(Path(file.url).relative_to(tmp_path)) for file in found.side_files) == sorted(
        names.split()[:side]
    )
    assert len(found.files) == len(names.split()) - side


@pytest.mark.slow
def test_a_clean_copy_of_a_data_set_loads(scan, document):
    import datasets

    put("in/README.md", CARD)
    put("in/LICENSE", "Free to use.")
    put("in/data/a.jsonl", "".join(json.dumps({"text": t}) + "\n" for t in texts_with(document, 5)))
    done = scan("in", *CLEAN)
    assert (done.status, len(done.rows)) == (0, 5)
    assert done.summary["side_files"] == ["in/LICENSE", "in/README.md"]
    assert Path("clean/README.md").read_text().endswith("---\n# Reviews\n")
    assert Path("clean/LICENSE").read_text() == "Free to use."
    loaded = (datasets.load_dataset(name, cache_dir="cache") for name in ("./in", "./clean"))
    assert [len(each["train"]) for each in loaded] == [5, 4]


def test_partitions_are_columns_in_every_format(scan, document):
    put("in/lang=en/n=1/a.jsonl", json.dumps({"text": document}))
    put("in/lang=pt%2FBR/n=2/a.csv", f'text\n"{document.replace(chr(34), chr(34) * 2)}"\n')
    put("in/lang=__HIVE_DEFAULT_PARTITION__/n=3/a.parquet", "")
    pq.write_table(
        pa.table({"text": [document]}), "in/lang=__HIVE_DEFAULT_PARTITION__/n=3/a.parquet"
    )
    put("in/lang=xx/n=4/a.jsonl", json.dumps({"text": "Its own column wins.", "lang": "en"}))
    done = scan("in", "--group-by", "lang", "--id-column", "n", *CLEAN, "--clean-mode", "cut")
    assert (done.status, done.summary["clean"]["cut"]) == (0, 3)
    assert {row["id"]: row["lang"] for row in done.rows} == {1: "en", 2: "pt/BR", 3: None, 4: "en"}
    assert done.summary["groups"]["en"] == {"rows": 2, "watermarked": 1, "errors": 0}


def test_the_copy_of_a_single_partition_keeps_its_folder(scan, lines):
    put("in/lang=en/a.jsonl", lines)
    scan("in", *CLEAN)
    assert Path("clean/lang=en/a.jsonl").exists()
