"""`spotmark.scan` does what the command does."""

import inspect
import json
import multiprocessing
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest
from corpora import json_lines, rows_in, texts_with

import spotmark
from spotmark.cli.scan import scan as command

SCRIPT = """
import json, pathlib, spotmark
print("once")
summary = spotmark.scan(
    [pathlib.Path("in.jsonl")], out=pathlib.Path("mine"), tokenizer="reference", clean="clean",
    text_column="text", workers=1,
)
print(json.dumps(summary.to_dict()))
"""


def test_every_option_is_a_keyword_with_the_same_default():
    options, keywords = (
        {name: each.default for name, each in inspect.signature(function).parameters.items()}
        for function in (command, spotmark.scan)
    )
    del options["as_json"], keywords["_caller"]
    assert keywords == options


@pytest.mark.slow
def test_a_script_with_no_guard_gets_the_commands_rows_and_no_printing(scan, document):
    Path("in.jsonl").write_bytes(json_lines(texts_with(document, 30)))
    Path("script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    once, printed = done.stdout.splitlines()
    assert (once, rows_in("mine")) == ("once", scan("in.jsonl").rows)
    assert json.loads(printed) == json.loads(Path("mine/_summary.json").read_text())
    assert json.loads(printed)["clean"]["dropped"] == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"output_format": "csv"}, "one of jsonl, parquet"),
        ({"workers": 0}, "whole number"),
        ({"keep_column": [3]}, "list of names"),
        ({"inputs": pa.table({"text": ["a"]})}, "Save it"),
        ({"inputs": []}, "no file"),
    ],
)
def test_a_wrong_argument_is_named(scan, arguments, cause):
    with pytest.raises(spotmark.SpotmarkError, match=cause):
        spotmark.scan(**{"inputs": "in.jsonl", "out": "out"} | arguments)


def test_a_process_that_may_have_no_children_is_told_so(scan, monkeypatch):
    Path("in.jsonl").write_bytes(json_lines(["Some words."]))
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    with pytest.raises(spotmark.ConfigError, match="main process"):
        spotmark.scan("in.jsonl", out="out", tokenizer="reference")
