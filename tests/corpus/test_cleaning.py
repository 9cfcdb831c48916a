"""`--clean`, in every format, and the formats of crawls and data sets."""

import bz2
import csv
import gzip
import html
import io
import json
import lzma
import os
import random
import signal
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpora import json_lines, left_by, texts_with, unspaced
from documents import run, word_file
from pyarrow import feather
from support import PROSE_AFTER, PROSE_BEFORE, marked_ids, profile_of, wait_until
from warcio.archiveiterator import ArchiveIterator
from warcio.warcwriter import WARCWriter

from spotmark.records.streams import ZSTD_MODULE


def as_lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\r\n" for row in rows)


def from_lines(text):
    return [json.loads(line) for line in text.split("\r\n") if line]


def as_table(rows, delimiter=","):
    writer = csv.DictWriter(text := io.StringIO(), rows[0], delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def from_table(text, delimiter=","):
    return list(csv.DictReader(io.StringIO(text, newline=""), delimiter=delimiter))


def packed(module):
    return (
        lambda rows, path: path.write_bytes(module.compress(as_lines(rows).encode())),
        lambda path: from_lines(module.decompress(path.read_bytes()).decode()),
    )


def encoded(write, read, encoding, **options):
    return (
        lambda rows, path: path.write_bytes(write(rows, **options).encode(encoding)),
        lambda path: read(path.read_bytes().decode(encoding), **options),
    )


def write_wet(rows, path):
    with path.open("wb") as file:
        writer = WARCWriter(file, gzip=path.suffix == ".gz")
        writer.write_record(writer.create_warcinfo_record("a", {"software": "b"}))
        for row in rows:
            payload = io.BytesIO(row["text"].encode())
            writer.write_record(writer.create_warc_record(row["site"], "conversion", payload))


def read_wet(path):
    with path.open("rb") as file:
        records = ArchiveIterator(file, check_digests="raise")
        return [
            {
                "site": each.rec_headers["WARC-Target-URI"],
                "text": each.content_stream().read().decode(),
            }
            for each in records
            if each.rec_type == "conversion"
        ]


def save_splits(rows, path):
    train, test = (datasets.Dataset.from_list(each) for each in (rows[:20], rows[20:]))
    datasets.DatasetDict(train=train, valid=test).save_to_disk(path)


FORMATS = {
    "a.jsonl": encoded(as_lines, from_lines, "utf-8"),
    "utf16.jsonl": encoded(as_lines, from_lines, "utf-16"),
    "a.jsonl.gz": packed(gzip),
    "a.jsonl.xz": packed(lzma),
    "a.jsonl.bz2": packed(bz2),
    "a.jsonl.zst": packed(import_module(ZSTD_MODULE)),
    "excel.csv": encoded(as_table, from_table, "utf-8-sig"),
    "windows.tsv": encoded(as_table, from_table, "cp1252", delimiter="\t"),
    "a.parquet": (
        lambda rows, path: pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=7),
        lambda path: pq.read_table(path).to_pylist(),
    ),
    "a.arrow": (
        lambda rows, path: feather.write_feather(pa.Table.from_pylist(rows), path),
        lambda path: feather.read_table(path).to_pylist(),
    ),
    "saved": (
        save_splits,
        lambda path: [r for each in datasets.load_from_disk(path).values() for r in each],
    ),
    "a.warc.wet": (write_wet, read_wet),
    "a.warc.wet.gz": (write_wet, read_wet),
}


@pytest.fixture
def rows(document):
    texts = texts_with(document.encode("cp1252", "replace").decode("cp1252"), 30, words=40)
    return [{"site": f"http://example.org/{n}", "text": text} for n, text in enumerate(texts)]


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", FORMATS)
def test_a_copy_loads_as_the_input_did_less_what_was_found(scan, rows, name):
    write, read = FORMATS[name]
    Path("in").mkdir()
    write(rows, Path("in", name))
    before, own = contents("in"), "" if name == "saved" else name
    summary = scan("in", "--clean", "dropped", "--workers", "1").summary
    assert (summary["rows"], summary["errors"], summary["clean"]["dropped"]) == (30, 0, 2)
    assert read(Path("dropped", own)) == [row for n, row in enumerate(rows) if n % 25 != 3]

    done = scan("in", "--clean", "cut", "--clean-mode", "cut", "--workers", "1")
    assert done.summary["clean"]["cut"] == 2
    found = next(row for row in done.rows if row["verdict"] == "watermarked")
    for n, (was, now) in enumerate(zip(rows, read(Path("cut", own)), strict=True)):
        if n % 25 == 3:
            assert unspaced(now["text"]) == unspaced(left_by(found, was["text"]))
            assert set(now["text"].split()) <= set(f"{PROSE_BEFORE} {PROSE_AFTER}".split())
        assert now == was | ({"text": now["text"]} if n % 25 == 3 else {})
    assert contents("in") == before


def test_other_lines_are_kept_to_the_byte_and_counted(scan, cli, document):
    kept = [b'{"text":  "A"  , "n": 1.10}\n', b"\n", b"broken\n", b'{"text": null}']
    Path("a.jsonl").write_bytes(b"".join([*kept[:2], json_lines([document]), *kept[2:]]))
    done = cli("scan", "a.jsonl", "--out", "out", "--clean", "clean", "--shard-mb", "0.001")
    assert Path("clean/a.jsonl").read_bytes() == b"".join(kept)
    assert "false discovery threshold, p_value <= 0.001: 1 row dropped" in done.out
    assert "Error: 2 rows could not be checked. The cleaned copy keeps such rows" in done.err
    assert done.status == 2
    assert cli("scan", "a.jsonl", "--out", "out").status == 0
    assert [path.name for path in Path("clean").iterdir()] == ["a.jsonl"]


def test_the_threshold_is_the_fdrs_or_alpha(scan, document):
    Path("a.jsonl").write_bytes(json_lines(texts_with(document, 100)))
    for by in "fdr", "alpha":
        summary = scan("a.jsonl", "--alpha", "0.2", "--clean", by, "--clean-by", by).summary
        taken = summary["rows_within_threshold" if by == "fdr" else "watermarked"]
        assert summary["clean"]["dropped"] == taken
        assert Path(by, "a.jsonl").read_bytes().count(b"\n") == 100 - taken
    assert summary["watermarked"] > summary["rows_within_threshold"]
    assert "another --clean-mode" in scan("a.jsonl", "--alpha", "0.2", "--clean", "alpha").err


@pytest.mark.parametrize("as_text", [False, True])
def test_a_chat_loses_only_the_assistants_marked_words(scan, answer, as_text):
    def chat(words):
        turns = [
            ("user", answer),
            ("assistant", f"{PROSE_BEFORE}\n\n{words}"),
            ("assistant", words),
        ]
        messages = [{"role": role, "content": content} for role, content in turns]
        return json.dumps(messages) if as_text else messages

    pq.write_table(pa.table({"messages": [chat(answer)]}), "a.parquet")
    options = "--text-column", "messages", "--output-format", "parquet"
    scan("a.parquet", *options, "--clean", "clean", "--clean-mode", "cut")
    [[left]] = pq.read_table("clean/a.parquet").to_pydict().values()
    user, first, repeat = (each["content"] for each in (json.loads(left) if as_text else left))
    [row] = pq.read_table("out").to_pylist()
    own = {name: [s for s in row[name] if s["turn"] == 1] for name in ("passages", "undecided")}
    assert user == answer
    assert unspaced(first) == unspaced(left_by(own, f"{PROSE_BEFORE}\n\n{answer}"))
    assert PROSE_BEFORE.startswith(first.strip())
    assert len(repeat) < len(answer) / 10


@pytest.mark.parametrize("ensure_ascii", [False, True])
def test_a_tools_arguments_stay_json(scan, answer, ensure_ascii):
    arguments = json.dumps({"path": "é😀", "body": f'{answer}"😀\n'}, ensure_ascii=ensure_ascii)
    turn = {"role": "assistant", "tool_calls": [{"function": {"arguments": arguments}}]}
    Path("a.jsonl").write_text(json.dumps({"text": [turn]}))
    scan("a.jsonl", "--clean", "clean", "--clean-mode", "cut")
    [turn] = json.loads(Path("clean/a.jsonl").read_text())["text"]
    left = json.loads(turn["tool_calls"][0]["function"]["arguments"])
    assert left.keys() == {"path", "body"}
    assert len(left["body"]) < len(answer) / 2


def test_a_cleaned_dataset_shares_no_cache_with_its_input(scan, rows):
    datasets.Dataset.from_list(rows).save_to_disk("in")
    scan("in", "--clean", "clean")
    states = (json.loads(Path(name, "state.json").read_text()) for name in ("in", "clean"))
    assert len({state["_fingerprint"] for state in states}) == 2


def test_token_ids_and_documents_are_cut_where_they_can_be(scan, rng, document):
    ids = [*range(2000, 2300), *marked_ids(profile_of("vllm"), 200, rng)]
    Path("a.csv").write_text(f'ids\n"{ids}"\n')
    [row] = scan("a.csv", "--token-ids-column", "ids", "--clean", "ids", "--clean-mode", "cut").rows
    left = json.loads(from_table(Path("ids/a.csv").read_text())[0]["ids"])
    assert left == left_by(row, ids, "token_start", "token_end")
    assert left[:200] == ids[:200]
    assert len(set(left) - set(ids[:300])) <= 15

    Path("in/deep").mkdir(parents=True)
    Path("in/deep/a.txt").write_text(document)
    Path("in/b.docx").write_bytes(word_file(f"<w:p>{run(document)}</w:p>"))
    Path("in/c.png").write_bytes(b"\x89PNG")
    clean = scan("in", "--clean", "clean", "--clean-mode", "cut", out="other").summary["clean"]
    assert (clean["cut"], clean["dropped"], clean["unchecked"]) == (1, 1, 1)
    assert sorted(map(str, contents("clean"))) == ["clean/c.png", "clean/deep/a.txt"]
    assert (
        scan("in", "--clean", "clean", "--clean-mode", "cut", out="other").summary["clean"] == clean
    )


@pytest.mark.parametrize("name", ["a.html", "a.jsonl"])
def test_a_formula_that_is_cut_takes_its_tex_with_it(scan, answer, name):
    def typeset(letter):
        tex = f'<annotation encoding="application/x-tex">{letter}^2</annotation>'
        mathml = (
            f"<math><semantics><msup><mi>{letter}</mi><mn>2</mn></msup>{tex}</semantics></math>"
        )
        return f'<span class="katex">{mathml}<span class="katex-html">{letter}2</span></span>'

    words = html.escape(answer).split(" ")
    words.insert(len(words) // 2, typeset("y"))
    page = f"<p>Let {typeset('x')} be. {PROSE_BEFORE}</p><p>{' '.join(words)}</p>"
    Path(name).write_text(page if name == "a.html" else as_lines([{"text": page}]))
    assert scan(name, "--clean", "clean", "--clean-mode", "cut").summary["clean"]["cut"] == 1
    left = Path("clean", name).read_text()
    assert ("x^2" in left, "y^2" in left, left.count("<math>")) == (True, False, 1)


def test_a_kind_whose_structure_a_cut_would_break_is_left_out(scan, document):
    text = " ".join(document.split())
    mail = f"From: a@example.org\nContent-Type: text/plain; charset=utf-8\n\n{text}\n".encode()
    cell = f"<table><table-cell><p>{html.escape(text)}</p></table-cell></table>"
    Path("in").mkdir()
    Path("in/a.srt").write_text(f"1\n00:00:01,000 --> 00:00:02,000\n{text}\n")
    Path("in/a.emlx").write_bytes(b"%d\n%s<plist></plist>" % (len(mail), mail))
    Path("in/a.fods").write_text(f"<a><body><spreadsheet>{cell}</spreadsheet></body></a>")
    clean = scan("in", "--clean", "clean", "--clean-mode", "cut").summary["clean"]
    assert (clean["cut"], clean["dropped"], list(contents("clean"))) == (0, 3, [])


@pytest.mark.parametrize(
    ("folder", "cause"),
    [
        ("in", "new or empty"),
        (".", "apart"),
        ("out/a", "apart"),
        ("link", "new or empty"),
        ("in/new", "within the input"),
    ],
)
def test_the_input_is_never_written_to(scan, document, folder, cause):
    Path("in").mkdir()
    Path("link").symlink_to("in")
    Path("in/a.jsonl").write_bytes(json_lines([document]))
    assert cause in scan("in", "--clean", folder).err
    assert list(contents("in").values()) == [json_lines([document])]


@pytest.mark.slow
def test_killed_at_random_and_resumed_it_is_the_same(scan, document):
    Path("in").mkdir()
    for n in range(40):
        Path(f"in/{n}.jsonl.xz").write_bytes(
            lzma.compress(json_lines(texts_with(document, 100 + n)))
        )
    options = "--clean-mode", "cut", "--tokenizer", "reference"
    scan("in", "--clean", "whole", *options, out="first")
    command = [
        sys.executable,
        "-m",
        "spotmark",
        "scan",
        "in",
        "--out",
        "out",
        "--clean",
        "clean",
        *options,
    ]
    rng, counts = random.Random(0), []
    for least in 0, 1, 10, 20:
        process = subprocess.Popen(command, start_new_session=True, stdout=subprocess.DEVNULL)
        wait_until(
            lambda n=least: (
                len(list(Path("clean").glob("*.xz"))) >= n and list(Path("out").glob("part*"))
            )
        )
        time.sleep(rng.random() / 50)
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        counts.append(len(list(Path("clean").glob("*.xz"))))
    assert any(0 < count < 40 for count in counts)
    assert scan("in", "--clean", "clean", *options).summary["clean"]["cut"] > 100
    assert {p.name: c for p, c in contents("clean").items()} == {
        p.name: c for p, c in contents("whole").items()
    }
    assert scan("clean", out="again").summary["rows_within_threshold"] == 0


def test_a_crawl_is_not_taken_for_one_document(scan, cli, rows):
    write_wet(rows, Path("crawl"))
    assert "--input-format wet" in cli("check", "crawl").err
    assert (
        scan("crawl", "--input-format", "wet", "--keep-column", "url").rows[1]["url"]
        == rows[1]["site"]
    )
    Path("cut.wet").write_bytes(Path("crawl").read_bytes()[:-50])
    done = scan("cut.wet", out="other")
    assert (done.status, len(done.rows), "cut short" in done.err) == (2, 30, True)
