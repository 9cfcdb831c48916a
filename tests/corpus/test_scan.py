import gzip
import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpora import json_lines, results_of, rows_in, texts_with
from support import KEY, ROOT, marked_ids, profile_of, write_keyring

from spotmark.result import rounded
from spotmark.text.fast_tokenizer import FastTokenizer
from spotmark.text.tokenizer import Tokenized


@pytest.fixture
def texts(document):
    odd = ["", " \n", "Short.", "a\r\nb", "\ud83d", "<|endoftext|> 中文 😀" * 30]
    return [*texts_with(document, 60), document.replace("e", "е"), *odd]


@pytest.fixture
def corpus(scan, texts):
    Path("in.jsonl").write_bytes(json_lines(texts))
    return "in.jsonl"


def as_check_gives(verifier, texts):
    flagged = [verifier.check(text).verdict == "watermarked" for text in texts]
    results = (verifier.check(t, localize=f) for t, f in zip(texts, flagged, strict=True))
    return [rounded(result).to_dict() for result in results]


@pytest.mark.parametrize("tokenizer", ["reference", "auto"])
def test_each_row_is_what_check_gives(scan, corpus, texts, verifier, tokenizer):
    done = scan(corpus, "--shard-mb", "0.01", tokenizer=tokenizer)
    assert done.status == 0
    assert results_of(done.rows) == as_check_gives(verifier, texts)
    origins = [(row["id"], row["file"], row["position"]) for row in done.rows]
    assert origins == [(f"d{n}", corpus, n + 1) for n in range(len(texts))]
    assert len(list(Path("out").glob("part-*"))) > 3
    assert done.rows[3]["passages"]
    assert done.summary["watermarked"] == done.summary["rows_within_threshold"] == 4
    assert done.summary["expected_false_alarms"] == pytest.approx(0.001 * len(texts))
    assert done.summary["tokenizers"] == {"vllm": tokenizer.replace("auto", "tokie")}
    assert json.loads(Path("out/_summary.json").read_text()) == done.summary
    stored = b"".join(path.read_bytes() for path in Path("out").rglob("*") if path.is_file())
    assert str(KEY).encode() not in stored


def test_a_fast_tokenizer_that_is_wrong_accuses_nobody(scan, corpus, texts, monkeypatch, rng):
    honest, forged = FastTokenizer.ids, np.uint32(marked_ids(profile_of("vllm"), 100, rng))
    monkeypatch.setattr(
        FastTokenizer, "ids", lambda self, some, **_: [*honest(self, some)[:-1], Tokenized(forged)]
    )
    done = scan(corpus, tokenizer="auto")
    assert (done.summary["watermarked"], done.summary["overruled_by_reference"]) == (4, 1)


def test_every_container_gives_the_same_results(scan, document):
    texts = texts_with(document, 40)
    lines, table = json_lines(texts), pa.table({"Text": texts, "id": [f"d{n}" for n in range(40)]})
    Path("in/docs").mkdir(parents=True)
    Path("in/a.jsonl").write_bytes(lines)
    Path("in/b.jsonl.gz").write_bytes(gzip.compress(lines[:999]) + gzip.compress(lines[999:]))
    with pa.output_stream("in/c.jsonl.zst") as packed:
        packed.write(lines)
    pq.write_table(table, "in/d.parquet", row_group_size=7)
    table.to_pandas().to_csv("in/e.csv")
    for number, text in enumerate(texts):
        Path(f"in/docs/{number:02}.txt").write_text(text, encoding="utf-8")
    Path("in/.DS_Store").write_bytes(b"\0")
    rows = scan("in", "--shard-mb", "0.005").rows
    assert results_of(rows) == results_of(rows[:40]) * 6
    assert [row["id"] for row in rows[:200]] == [f"d{n}" for n in range(40)] * 5
    assert [row["position"] for row in rows[:160]] == list(range(1, 41)) * 4
    assert (rows[-1]["id"], rows[-1]["position"]) == ("in/docs/39.txt", None)


def test_a_compressed_file_is_shared_out_into_the_same_shards(scan):
    Path("in.jsonl.gz").write_bytes(gzip.compress(json_lines([f"w{n}" for n in range(9000)])))
    one, two = (scan("in.jsonl.gz", "--shard-mb", "0.01", "--workers", n, out=n) for n in "12")
    assert [row["position"] for row in one.rows] == list(range(1, 9001))
    assert two.rows == one.rows
    assert [len(list(Path(out).glob("part-*"))) for out in "12"] == [3, 3]


def test_parquet_output_has_the_same_rows(scan, corpus):
    with Path(corpus).open("a") as file:
        file.write("broken\n")
    expected = scan(corpus).rows
    scan(corpus, "--output-format", "parquet", out="table")
    for row, wanted in zip(pq.read_table("table").to_pylist(), expected, strict=True):
        row["hidden_characters"] = json.loads(row["hidden_characters"] or "null")
        for name in "passages", "undecided", "repeats":
            for place in wanted.get(name) or []:
                place |= {"column": None, "turn": None}
        assert row == dict.fromkeys(row) | wanted


def test_token_ids_need_no_tokenizer(scan, verifier, rng):
    ids = marked_ids(profile_of("vllm"), 100, rng)
    pq.write_table(pa.table({"ids": [ids, [-1], None], "key": [7, 8, 9]}), "a.parquet")
    Path("b.csv").write_text(f'key,ids\n7,"{ids}"\n8,one two\n')
    done = scan("a.parquet", "b.csv", "--token-ids-column", "ids", "--id-column", "key")
    assert results_of(done.rows[::3]) == [rounded(verifier.check(token_ids=ids)).to_dict()] * 2
    assert ["error" in row for row in done.rows] == [False, True, True, False, True]
    assert done.summary["tokenizers"] == {"vllm": None}


def test_nested_fields_in_files_of_any_name(scan, document):
    rows = [{"meta": {"n": n}, "choices": [{"text": document}] * n} for n in range(2)]
    Path("in").mkdir()
    Path("in/part-00000").write_text("\n".join(map(json.dumps, rows)))
    pq.write_table(pa.Table.from_pylist(rows), "in/z.parquet")
    options = "in", "--input-format", "jsonl", "--id-column", "meta.n", "--text-column"
    assert "COLUMN.FIELD" in scan(*options, "meta").err
    for out in "in/first", "second":  # The second does not read the first.
        found = scan(*options, "choices.0.text", out=out).rows
        assert [(r["id"], r.get("verdict")) for r in found] == [(0, None), (1, "watermarked")] * 2


def test_a_dangling_link_is_one_row_with_an_error(scan):
    Path("in").mkdir()
    Path("in/a.txt").write_text("Some words.")
    for name in "b.txt", "c.jsonl":
        Path("in", name).symlink_to("nowhere")
    errors = {row["file"]: "to nothing" in row.get("error", "") for row in scan("in").rows}
    assert errors == {"in/a.txt": False, "in/b.txt": True, "in/c.jsonl": True}


def test_a_bad_row_or_file_gets_an_error_and_the_scan_goes_on(scan, document):
    bad = b'{"id": "n", "text": null}\n{"text": 5}\n[1]\n{"text": "cut\n{"body": "x"}\n'
    Path("a.jsonl").write_bytes(json_lines(["fine"]) + bad + json_lines([document]))
    Path("b.parquet").write_bytes(b"PAR1 cut short")
    Path("c.jsonl.gz").write_bytes(gzip.compress(json_lines(texts_with("", 400)))[:-5000])
    Path("d.pdf").write_bytes(b"\x89PNG\0")
    done = scan("a.jsonl", "b.parquet", "c.jsonl.gz", "d.pdf")
    errors = [(row["id"], row["error"]) for row in done.rows if "error" in row]
    causes = "null", "not int", "JSON object", "valid JSON", "body", "damaged", "damaged", "picture"
    assert all(cause in error for cause, (_, error) in zip(causes, errors, strict=True)), errors
    assert [name for name, _ in errors[:2]] == ["n", "a.jsonl:3"]
    assert done.rows[6]["verdict"] == "watermarked"
    assert len(done.rows) > 200
    assert (done.status, done.summary["errors"], len(done.summary["unread_files"])) == (2, 8, 2)


def test_a_missing_column_lists_those_found_and_starts_no_scan(scan, corpus, refusal):
    message = refusal("scan", corpus, "--out", "out", "--text-column", "body")
    assert "Columns found: 'id', 'text'" in message
    assert not Path("out").exists()


def test_flagged_rows_that_share_text_are_counted(scan, answer):
    human = texts_with("", 12, words=30)
    Path("in.jsonl").write_bytes(json_lines(f"{text}\n{answer[:250]}" for text in human))
    done = scan("in.jsonl")
    assert done.summary["boilerplate"] == {"rows": 12, "example": "in.jsonl:1"}
    assert done.summary["watermarked"] == 12


def test_different_marked_rows_share_nothing(scan, rng):
    rows = [{"ids": marked_ids(profile_of("vllm"), 60, rng)} for _ in range(12)]
    Path("in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    summary = scan("in.jsonl", "--token-ids-column", "ids").summary
    assert (summary["watermarked"], summary["boilerplate"]) == (12, None)


def test_a_rerun_writes_only_what_is_missing(scan, corpus):
    first = scan(corpus, "--shard-mb", "0.01")
    lost, cut, *kept = sorted(Path("out").glob("part-*"))
    lost.unlink()
    cut.write_bytes(cut.read_bytes()[:100])
    before = [part.stat().st_ino for part in kept]
    again = scan(corpus)
    assert (again.rows, again.summary["rows"]) == (first.rows, first.summary["rows"])
    assert [part.stat().st_ino for part in kept] == before
    assert "Resuming" in again.err


def test_a_changed_scan_is_refused_with_the_reason(scan, corpus):
    rows = scan(corpus).rows

    def reason(*arguments):
        outcome = scan(*arguments)
        assert (outcome.status, outcome.rows) == (2, rows)
        return outcome.err

    assert "--alpha was 0.001, and is now 0.01" in reason(corpus, "--alpha", "0.01")
    shutil.copy(corpus, "more.jsonl")
    assert "in.jsonl is no longer an input" in reason("more.jsonl")
    Path("watermark.json").write_text(json.dumps({"key": KEY + 1}))
    assert "profile 'vllm' has another key" in reason(corpus)
    write_keyring(Path())
    Path(corpus).write_bytes(Path(corpus).read_bytes().replace(b"the", b"thy"))
    assert "in.jsonl has changed" in reason(corpus)


def test_a_scan_stored_by_the_first_version_opens():
    from spotmark.corpus.folder import Folder, Progress

    folder = Folder(str(ROOT / "tests/stored/scan-1"), "jsonl")
    progress = Progress(folder.read_plan())
    progress.add(folder.new_entries(set()))
    assert (progress.unfinished_pieces(), progress.tally.flagged) == ([], 1)
    assert progress.tally.rows == len(rows_in(folder.url)) == 3


def test_a_later_release_can_finish_a_scan():
    from spotmark.corpus.folder import Folder

    plan = Folder(str(ROOT / "tests/stored/scan-1"), "jsonl").read_plan()
    files = [file for piece in plan.pieces for file in piece.files]
    for calibration, count in ("builtin-99", 0), ("calibrated-0", 1):
        profiles = [replace(each, calibration=calibration) for each in plan.profiles]
        assert len(list(plan.differences(plan.settings, profiles, files))) == count


@pytest.mark.slow
def test_a_verifier_works_inside_datasets_map(scan, verifier, document):
    import datasets

    def verdicts(batch):
        results = verifier.check_many(batch["text"], localize=False)
        return {"log10_p": [result.log10_p for result in results]}

    texts = texts_with(document, 30)
    mapped = datasets.Dataset.from_dict({"text": texts}).map(verdicts, batched=True, num_proc=2)
    assert list(mapped["log10_p"]) == [verifier.check(text).log10_p for text in texts]

    Path("corpus.jsonl").write_bytes(json_lines(texts))
    example = (ROOT / "docs/scanning.md").read_text("utf-8").split("```python")[1].split("```")[0]
    Path("example.py").write_text(f"{example}    print(list(corpus['log10_p']))")
    own_cache = os.environ | {"HF_DATASETS_CACHE": "cache"}
    printed = subprocess.check_output([sys.executable, "example.py"], env=own_cache)
    assert json.loads(printed) == list(mapped["log10_p"])
