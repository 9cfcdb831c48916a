"""CSV and JSON Lines as people save them."""

import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spotmark.corpus.plan import ScanSettings, split
from spotmark.errors import InputError
from spotmark.records import read_piece
from spotmark.records.inputs import find_inputs

ROWS = [("1", 'She said, "café"; twice'), ("2", "one\n\ntwo"), ("3", "NULL")]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def records(name, content, shard_bytes=10**6):
        (folder / name).write_bytes(content)
        with ThreadPoolExecutor(1) as executor:
            pieces = split(
                find_inputs([str(folder / name)]).files, ScanSettings(), shard_bytes, executor
            )
        chunks = [
            chunk for piece in pieces for chunk in read_piece(piece, ScanSettings().read_options)
        ]
        return [record for chunk in chunks for record in chunk.records()]

    return records


def table(header=("id", "text"), rows=ROWS, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([header, *rows])
    return text.getvalue()


LINES = "".join(json.dumps({"id": i, "text": t}, ensure_ascii=False) + "\n" for i, t in ROWS)
SAVED = {
    "plain.csv": table().encode(),
    "bom.csv": table().encode("utf-8-sig"),
    "windows.csv": table(delimiter=";").encode("cp1252"),
    "unicode.tsv": table(delimiter="\t").encode("utf-16"),
    "case.CSV": table((" ID", "Text ")).encode(),
    "blank.csv": ("\r\n" + table().replace("\r\n", "\r\n\r\n,\r\n")).encode(),
    "excel.csv": ("sep=;\r\n" + table(delimiter=";")).encode(),
    "title.csv": ("Answers of March,\r\n\r\n" + table()).encode(),
    "mac.csv": table(lineterminator="\r", quoting=csv.QUOTE_ALL).encode(),
    "spark.csv": table(doublequote=False, escapechar="\\").encode(),
    "plain.jsonl": LINES.encode(),
    "bom.jsonl": LINES.replace("\n", "\r\n").encode("utf-8-sig"),
    "powershell.jsonl": LINES.encode("utf-16"),
    "windows.jsonl": LINES.encode("cp1252"),
    "blank.jsonl": ("\n" + LINES.replace("\n", "\n \n")).rstrip().encode(),
    "case.jsonl": LINES.replace('"text"', '"TEXT"').encode(),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_gives_the_same_rows_however_it_was_saved(read, name):
    assert [(record.id, record.content) for record in read(name, SAVED[name])] == ROWS


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "id;body\n1;x\n", "Columns found: 'id', 'body'"),
        ("a.csv", "text,text\na,b\n", "More than one column"),
        ("a.csv", "PK\x03\x04", "compressed or binary"),
        ("a.json", '[{"text": "a"}', "cut short"),
        ("a.jsonl", '{\n  "text": "a"\n}}', "not opened"),
        ("a.jsonl.gz", '{"text": "a"}', "damaged"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(read, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(name, content.encode())


def test_a_broken_csv_row_costs_no_other(read):
    records = read("a.csv", b'id,text\n1,"open\n2,two\n3,a,b\n4,"x\ny"\n5,last\n')
    assert [(record.position, record.content) for record in records] == [
        (2, None), (3, "two"), (4, None), (5, "x\ny"), (7, "last"),
    ]  # fmt: skip
    assert "quote" in records[0].error
    assert "this row has 3" in records[2].error


def test_between_tabs_a_quote_may_mean_nothing(read):
    records = read("a.tsv", b'id\ttext\n1\t"Hello," he said.\n2\t"Open\n3\tlast\n')
    assert [record.content for record in records] == ['"Hello," he said.', '"Open', "last"]


def test_an_empty_text_in_a_table_of_one_column_is_a_row(read):
    records = read("a.csv", table(["text"], [["a"], [""], ["b"]]).encode())
    assert [record.content for record in records] == ["a", "", "b"]


@given(st.lists(st.none() | st.text(max_size=30), max_size=12), st.integers(1, 60))
def test_lines_are_read_once_wherever_a_file_is_cut(read, texts, shard_bytes):
    lines = ["" if t is None else json.dumps({"text": t}, ensure_ascii=False) for t in texts]
    records = read("a.jsonl", "\n".join(lines).encode(), shard_bytes)
    expected = [(number, text) for number, text in enumerate(texts, 1) if text is not None]
    assert [(record.position, record.content) for record in records] == expected


def test_quotes_in_an_unquoted_tsv_swallow_no_rows(read):
    texts = ['"Never again, he said.', "Another.", 'And that was the end."', 'A "b" c']
    content = "id\ttext\n" + "".join(f"{n}\t{text}\n" for n, text in enumerate(texts))
    assert [record.content for record in read("bare.tsv", content.encode())] == texts


def test_where_quotes_could_mean_either_an_option_settles_it(scan):
    Path("a.tsv").write_text('text\n"One\nTwo"\nThree\n')
    assert "--quoting standard or --quoting none" in scan("a.tsv").err
    for quoting, rows in ("standard", 2), ("none", 3):
        assert scan("a.tsv", "--quoting", quoting, out=quoting).summary["rows"] == rows


@pytest.mark.parametrize(("name", "content"), [("a.png", b"\x89PNG"), ("a.jsonl", b"")])
def test_a_scan_that_checked_nothing_fails(scan, name, content):
    Path(name).write_bytes(content)
    done = scan(name)
    assert (done.status, "No row could be checked" in done.err) == (2, True)


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_an_encoding_is_told_once_for_the_whole_file(read, name):
    texts = ["Noël", "Le café de la gare était fermé à Noël, et la rue déserte.", "Zoë", "£5"]
    content = table(["text"], [[text] for text in texts])
    if name == "a.jsonl":
        content = "\n".join(json.dumps({"text": text}, ensure_ascii=False) for text in texts)
    assert [record.content for record in read(name, content.encode("cp1252"))] == texts
