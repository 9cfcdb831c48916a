import csv
import gzip
import io
import json
import os
import subprocess
import sys
from itertools import product

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spotmark import InputError, SpotmarkWarning
from spotmark.audit.logs import LogColumns, answers_in
from spotmark.audit.requests import requests_in
from spotmark.corpus.plan import ScanSettings
from spotmark.corpus.rows import content_of
from spotmark.records import read_file
from spotmark.records.inputs import find_inputs
from spotmark.records.samples import read_samples


@pytest.mark.parametrize("content", ["a\nb\nc", "\na\r\n\r\nb\r\n\r\n\r\nc\r\n\r\n"])
def test_prompts_may_have_blank_lines_between_them(tmp_path, content):
    (path := tmp_path / "prompts.txt").write_bytes(content.encode())
    assert read_samples(path, of_prompts=True) == ["a", "b", "c"]


@pytest.mark.parametrize(("content", "of_prompts"), [("a\nb\n\nc", True), ("a\n\nb\n\nc", False)])
def test_lines_that_may_belong_together_draw_a_warning(tmp_path, content, of_prompts):
    (path := tmp_path / "samples.txt").write_text(content)
    with pytest.warns(SpotmarkWarning, match="use JSON Lines"):
        assert read_samples(path, of_prompts=of_prompts) == ["a", "b", "c"]


TEXTS = [
    "Noël",
    "À bientôt, à Besançon !",
    "Le cœur a ses raisons, déjà très âgées.",
    "Crème brûlée",
]
ROWS = [{"topic": f"t{n}", "asked": f"Why {n}?", "text": text} for n, text in enumerate(TEXTS)]


def as_json_lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def as_csv(rows):
    table = csv.DictWriter(text := io.StringIO(), rows[0])
    table.writeheader()
    table.writerows(rows)
    return text.getvalue()


def as_parquet(rows):
    pq.write_table(pa.Table.from_pylist(rows), content := io.BytesIO())
    return content.getvalue()


def with_text_as(name, wrap=str):
    return [{"topic": r["topic"], "asked": r["asked"], name: wrap(r["text"])} for r in ROWS]


CHATS = with_text_as("messages", lambda text: [{"role": "assistant", "content": text}])
# By name: the content, and the column with the text.
LOGS = {
    "plain.jsonl": (as_json_lines(ROWS).encode(), "text"),
    "windows.jsonl": (as_json_lines(ROWS).encode("cp1252"), "text"),
    "powershell.jsonl": (as_json_lines(ROWS).encode("utf-16"), "text"),
    "responses.jsonl": (as_json_lines(with_text_as("response")).encode(), "response"),
    "null.jsonl": (
        as_json_lines({"text": None} | row for row in with_text_as("answer")).encode(),
        "answer",
    ),
    "chats.jsonl.gz": (gzip.compress(as_json_lines(CHATS).encode()), "messages"),
    "server.log": (as_json_lines(CHATS).encode(), "messages"),
    "windows.csv": (as_csv(ROWS).encode("cp1252"), "text"),
    "completions.csv": (as_csv(with_text_as("completion")).encode("utf-16"), "completion"),
    "chats.parquet": (as_parquet(CHATS), "messages"),
}


@pytest.mark.parametrize("name", LOGS)
def test_every_command_reads_the_same_texts_with_or_without_column_options(tmp_path, name):
    content, column = LOGS[name]
    (path := tmp_path / name).write_bytes(content)
    settings = ScanSettings(text_column=column, input_format="jsonl")
    [file] = find_inputs([str(path)]).files
    records = [r for chunk in read_file(file, settings.read_options) for r in chunk.records()]
    assert [content_of(record, settings)[0].text for record in records] == TEXTS
    assert read_samples(path) == TEXTS
    for text, prompt, kind in product([(), (column,)], [None, "asked"], [None, "topic"]):
        answers = answers_in(str(path), LogColumns(text, prompt, kind))
        assert [answer.text for answer in answers] == TEXTS
        assert answers[1].kind == ("t1" if kind else "unlabelled")
        assert answers[1].prompt == ((("user", "Why 1?"),) if prompt else ())


@pytest.mark.parametrize("name", ["a.txt", "a.dat", "a"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_plain_text_has_a_sample_a_line_whatever_the_options(tmp_path, name, encoding):
    (path := tmp_path / name).write_text("\n".join(TEXTS), encoding=encoding)
    assert read_samples(path) == read_samples(path, of_prompts=True) == TEXTS
    assert [each.prompt[0].content for each in requests_in(path)] == TEXTS
    for columns in LogColumns(), LogColumns(("body",), "asked", "topic"):
        assert [answer.text for answer in answers_in(str(path), columns)] == TEXTS


@pytest.mark.parametrize("name", ["windows.csv", "windows.jsonl"])
def test_prompts_may_be_in_any_table(tmp_path, name):
    (path := tmp_path / name).write_bytes(LOGS[name][0])
    assert read_samples(path, of_prompts=True) == TEXTS
    assert [each.prompt[0].content for each in requests_in(path)] == TEXTS


def test_a_named_column_may_be_missing_from_some_rows_but_not_from_all(tmp_path):
    (path := tmp_path / "a.jsonl").write_text(as_json_lines([ROWS[0], {"text": "b"}]), "utf-8")
    answers = answers_in(str(path), LogColumns((), "asked", "topic"))
    assert [(answer.text, answer.kind) for answer in answers] == [
        ("Noël", "t0"),
        ("b", "unlabelled"),
    ]
    with pytest.raises(InputError, match="No row has a value in the --kind-column 'tpoic'"):
        answers_in(str(path), LogColumns(kind="tpoic"))


def test_a_log_may_come_through_a_pipe():
    reader, writer = os.pipe()
    os.write(writer, as_json_lines(CHATS).encode())
    os.close(writer)
    answers = answers_in(f"/dev/fd/{reader}", LogColumns(kind="topic"))
    os.close(reader)
    assert [answer.text for answer in answers] == TEXTS


def test_a_long_table_in_utf16_is_read_whole(tmp_path):
    texts = [f"{n} 水😀" * 20 for n in range(3000)]
    (path := tmp_path / "a.csv").write_bytes(as_csv([{"text": t} for t in texts]).encode("utf-16"))
    assert read_samples(path) == texts


def test_only_tables_in_a_binary_format_need_the_corpus_extra(tmp_path):
    for name, (content, _) in LOGS.items():
        (tmp_path / name).write_bytes(content)
    program = """
import sys
sys.modules.update(dict.fromkeys(["pyarrow", "tokie", "warcio", "fsspec", "backports.zstd"]))
import spotmark.audit.calibrating
from spotmark.audit.logs import LogColumns, answers_in
for name in sys.argv[1:]:
    print(len(answers_in(name, LogColumns(kind="topic"))))
"""
    command = [sys.executable, "-c", program, *LOGS]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["4"] * (len(LOGS) - 1)
    assert 'pip install ".[corpus]"' in done.stderr


def test_a_small_table_in_cyrillic_is_read_as_that(tmp_path):
    texts = ["Привет", "Сегодня на улице хорошая погода, и мы идём гулять.", "Новый iPhone"]
    (path := tmp_path / "a.csv").write_bytes(as_csv([{"text": t} for t in texts]).encode("cp1251"))
    assert read_samples(path) == texts


def test_each_document_in_a_folder_is_one_answer(tmp_path):
    (tmp_path / "a.txt").write_text("One line.\nAnother.")
    (tmp_path / "b.html").write_text("<p>A page.</p>")
    answers = answers_in(str(tmp_path), LogColumns())
    assert [answer.text.strip() for answer in answers] == ["One line.\nAnother.", "A page."]
