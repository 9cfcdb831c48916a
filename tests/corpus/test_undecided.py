"""Undecided text in a scan's rows, and how cut mode removes it with the passages."""

import csv
import io
import json
import re
from dataclasses import replace
from email.message import EmailMessage
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpora import json_lines
from documents import needs_pandoc
from hypothesis import given
from hypothesis import strategies as st
from support import PROSE_BEFORE, marked_ids, profile_of

from spotmark.corpus.cleaning.deletions import with_gaps, without
from spotmark.corpus.output import read_rows, write_rows
from spotmark.corpus.plan import ScanSettings
from spotmark.corpus.rows import content_of, result_fields
from spotmark.documents import parse_document
from spotmark.records.records import Record
from spotmark.result import Undecided

CUT = "--clean", "clean", "--clean-mode", "cut"
OWN = "Dear Anne, here is what it told me about the tides.", "Tell me what you make of it."
PIECE = re.compile(r"\S+(?: \S+){0,7}")  # Up to eight words, in place of a sentence.


def mail(text):
    (message := EmailMessage()).set_content(text, cte="quoted-printable")
    return b"From a@example.org Sat Jan  3 01:05:34 2026\n" + bytes(message)


def table(text):
    csv.writer(out := io.StringIO()).writerows([["text"], [text]])
    return out.getvalue().encode()


def parquet(text):
    pq.write_table(pa.table({"text": [text]}), out := io.BytesIO())
    return out.getvalue()


def crawl(text):
    header = b"WARC/1.0\r\nWARC-Type: conversion\r\nWARC-Target-URI: http://example.org\r\n"
    return header + b"Content-Length: %d\r\n\r\n%s\r\n\r\n" % (len(text.encode()), text.encode())


def chat(text):
    turn = {"role": "assistant", "reasoning": text, "reasoning_content": text}
    return json.dumps({"text": [turn]}).encode()


def call(text):
    function = {"arguments": json.dumps({"body": text})}
    turn = {"role": "assistant", "tool_calls": [{"function": function}]}
    return json.dumps({"text": [turn]}).encode()


FILES = {
    "a.jsonl": lambda text: json_lines([text]),
    "chat.jsonl": chat,
    "a.csv": table,
    "a.parquet": parquet,
    "a.wet": crawl,
    "a.txt": str.encode,
    "a.mbox": mail,
}


@pytest.fixture
def marked(answer):
    """The model's words, on one line and in characters that no format escapes."""
    return " ".join(re.sub("[^A-Za-z0-9 .,]", "", answer).split())


def cut(scan, name, text, marked, has_passages=True):
    """Scan a file of one text, store many short stretches as the places of `marked`, and cut."""
    [row] = scan(name).rows
    assert row["verdict"] == "watermarked"
    start = text.index(marked) if marked else 0
    pieces = PIECE.finditer(text, start, start + len(marked))
    column = [*row["passages"], *row["undecided"]][0].get("column")
    places = [{"start": piece.start(), "end": piece.end(), "column": column} for piece in pieces]
    passages = places[1::2] if has_passages else []
    undecided = [place for place in places if place not in passages]
    shard = json.dumps(row | {"passages": passages, "undecided": undecided, "repeats": []})
    Path("out/part-000000-00000.jsonl").write_text(shard)
    ledger = Path("out/_scan/ledger/part-000000-00000.json")
    ledger.write_text(json.dumps(json.loads(ledger.read_text()) | {"bytes_written": len(shard)}))
    done = scan(name, *CUT)
    done.counts = [done.summary["clean"][count] for count in ("cut", "dropped", "unplaced")]
    return done


def text_in(name, content):
    if name.endswith(".parquet"):
        return pq.read_table(io.BytesIO(content)).to_pylist()
    return parse_document(content).text.rstrip("\n") if name.endswith(".mbox") else content


@pytest.mark.parametrize("has_passages", [True, False])
@pytest.mark.parametrize("name", FILES)
def test_neighbouring_stretches_go_with_the_spaces_between_them(scan, marked, name, has_passages):
    text = f"{OWN[0]}\n{marked}\n{OWN[1]}"
    Path(name).write_bytes(FILES[name](text))
    done = cut(scan, name, text, marked, has_passages)
    assert (done.status, done.counts) == (0, [1, 0, 0])
    assert done.summary["clean"]["emptied"] == 0
    expected = FILES[name](f"{OWN[0]}\n\n{OWN[1]}")
    assert text_in(name, Path("clean", name).read_bytes()) == text_in(name, expected)


@pytest.mark.parametrize("name", FILES)
def test_a_text_of_which_no_word_is_left_stays_as_an_empty_one(scan, marked, name):
    text = f"* {marked} *\n"
    Path(name).write_bytes(FILES[name](text))
    done = cut(scan, name, text, marked)
    assert (done.status, done.counts) == (0, [1, 0, 0])
    assert text_in(name, Path("clean", name).read_bytes()) == text_in(name, FILES[name](""))
    assert done.summary["clean"]["emptied"] == 1
    again = scan("clean", out="again")
    assert (again.status, again.summary["inconclusive"]) == (0, 1)


def test_emptied_rows_are_shown_unless_the_ledger_did_not_count_them(scan, cli, marked):
    Path("a.txt").write_text(marked)
    cut(scan, "a.txt", marked, marked)
    printed = cli("scan", "a.txt", "--out", "out", "--tokenizer", "reference", *CUT).out
    assert "0 rows dropped, 1 cut, 1 of them left with an empty text." in printed
    [ledger] = Path("out/_scan").glob("clean-*/0.json")
    ledger.write_text(json.dumps(json.loads(ledger.read_text()) | {"counts": {"cut": 1}}))
    clean = scan("a.txt", *CUT).summary["clean"]
    assert (clean["cut"], clean["emptied"]) == (1, None)


def test_a_row_that_loses_all_its_token_ids_counts_as_emptied(scan):
    ids = marked_ids(profile_of("vllm"), 200, np.random.default_rng(0))
    Path("a.jsonl").write_text(json.dumps({"ids": ids}))
    done = scan("a.jsonl", "--token-ids-column", "ids", *CUT)
    assert json.loads(Path("clean/a.jsonl").read_text()) == {"ids": []}
    assert done.summary["clean"]["emptied"] == 1


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("a.html", f"<p>{OWN[0]}</p><p>%s</p>"),
        ("a.html", "<html><script>go()</script><p>%s</p>"),
        pytest.param("a.tex", "\\begin{document}\n%s\n\\end{document}\n", marks=needs_pandoc),
    ],
)
def test_markup_stays_around_what_is_cut(scan, marked, name, form):
    Path(name).write_text(form % marked)
    text = parse_document(Path(name).read_bytes(), name).text
    done = cut(scan, name, text, text.removeprefix(OWN[0]).strip())
    assert (done.status, done.counts) == (0, [1, 0, 0])
    assert Path("clean", name).read_text() == form % ""


def test_a_tools_argument_is_left_without_stray_spaces(scan, marked):
    Path("a.jsonl").write_bytes(call(f"{OWN[0]} {marked}"))
    done = cut(scan, "a.jsonl", json.dumps({"body": f"{OWN[0]} {marked}"}), marked)
    assert (done.status, Path("clean/a.jsonl").read_bytes()) == (0, call(f"{OWN[0]} "))


def test_a_flagged_row_with_nothing_to_cut_is_an_error(scan, marked):
    Path("a.txt").write_text(marked)
    for done in cut(scan, "a.txt", marked, ""), scan("a.txt", *CUT):
        assert (done.status, done.summary["clean"]["unplaced"]) == (2, 1)
        assert "In 1 flagged row, no place to cut was found" in done.err
    assert Path("clean/a.txt").read_text() == marked


def test_an_empty_copy_can_be_made_again_in_the_other_mode(scan, document):
    Path("a.txt").write_text(document)
    assert scan("a.txt", "--clean", "clean").summary["clean"]["dropped"] == 1
    assert scan("a.txt", *CUT).summary["clean"]["cut"] == 1
    assert Path("clean/a.txt").exists()


@given(data=st.data(), text=st.text("ab中1 \n.*", max_size=12))
def test_joining_stretches_takes_no_other_letter_or_digit(data, text):
    offset = st.integers(0, len(text))
    spans = data.draw(st.lists(st.tuples(offset, offset).map(sorted).map(tuple), max_size=4))
    joined = with_gaps(text, spans)
    letters = [re.findall(r"\w", without(text, each)) for each in (spans, joined)]
    assert letters[0] == letters[1]
    assert all(
        any(a <= start and end <= b for a, b in joined) for start, end in spans if end > start
    )


@pytest.mark.parametrize("output_format", ["jsonl", "parquet"])
def test_a_stretch_over_several_turns_has_a_part_in_each(verifier, answer, output_format):
    turns = [("assistant", "One. Two."), ("user", "Go on."), ("assistant", "Three. Four.")]
    settings = ScanSettings(text_column="messages", output_format=output_format)
    cell = [{"role": role, "content": content} for role, content in turns]
    content = content_of(Record("log", 1, None, cell), settings)
    stretch = Undecided(
        start=5, end=content.content.text.index(" Four"), token_start=2, token_end=7
    )
    result = replace(verifier.check(answer), passages=[], undecided=[stretch])
    write_rows([[result_fields(result, content)]], shard := io.BytesIO(), settings)
    [row] = read_rows(io.BytesIO(shard.getvalue()), output_format)
    places = [
        (each["column"], each["turn"], each["start"], each["end"]) for each in row["undecided"]
    ]
    assert places == [("messages.0.content", 0, 5, 9), ("messages.2.content", 2, 0, 6)]


@pytest.mark.parametrize("output_format", ["jsonl", "parquet"])
def test_only_flagged_rows_have_undecided_text_and_an_extent(scan, document, output_format):
    Path("a.jsonl").write_bytes(json_lines([document, PROSE_BEFORE]))
    done = scan("a.jsonl", "--output-format", output_format)
    flagged, other = done.rows or pq.read_table("out").to_pylist()
    assert (other["undecided"], other["extent"]) == (None, None)
    assert flagged["undecided"] is not None
    assert 0 < flagged["extent"]["low"] <= flagged["extent"]["high"] <= 1
