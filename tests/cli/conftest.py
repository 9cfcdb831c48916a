import io
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import KEY, MODEL

from spotmark.cli.main import run


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder, and checks that the key is in none of its output."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["spotmark", *arguments])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            run()
        out, err = capsys.readouterr()
        assert str(KEY) not in out + err
        return SimpleNamespace(status=stopped.value.code or 0, out=out, err=err)

    return invoke


@pytest.fixture
def refusal(cli):
    """Runs a command that must fail with one line, and returns the line."""

    def invoke(*arguments):
        outcome = cli(*arguments)
        assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1), outcome
        return outcome.err

    return invoke


@pytest.fixture
def operator(cli, document):
    """A folder with a vLLM config, its profile and a document."""
    Path("watermark.json").write_text(json.dumps({"key": KEY}))
    Path("watermark.json").chmod(0o600)
    Path("doc.txt").write_text(document, encoding="utf-8")
    engine = "--format", "vllm", "--engine-config", "watermark.json"
    outcome = cli("init", *engine, "--tokenizer", MODEL)
    assert (outcome.status, outcome.err) == (0, "")
