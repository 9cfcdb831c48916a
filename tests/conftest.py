import io
import json
import os
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings
from support import KEY, MODEL, PROSE_AFTER, PROSE_BEFORE, marked_prose, profile_of

import spotmark
from spotmark.cli.main import run

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session", autouse=True)
def known_fonts(tmp_path_factory):
    """Chromium and LibreOffice see matplotlib's fonts, and none of the machine's."""
    folder, package = tmp_path_factory.mktemp("fonts"), Path(find_spec("matplotlib").origin).parent
    families = {"serif": "Serif", "sans-serif": "Sans", "monospace": "Sans Mono"}
    aliases = "".join(
        f"<alias><family>{generic}</family><prefer><family>DejaVu {face}</family></prefer></alias>"
        for generic, face in families.items()
    )
    (folder / "fonts.conf").write_text(
        f"<fontconfig><dir>{package}/mpl-data/fonts/ttf</dir><cachedir>{folder}</cachedir>{aliases}"
        '<match><edit name="family" mode="append_last"><string>DejaVu Serif</string></edit></match>'
        "</fontconfig>"
    )
    os.environ["FONTCONFIG_FILE"] = str(folder / "fonts.conf")


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture(scope="session")
def writer():
    from spotmark.generation.writer import Writer

    return Writer(MODEL, device="cpu")


@pytest.fixture(scope="session")
def verifier():
    return spotmark.Verifier(profile_of("vllm"))


@pytest.fixture(scope="session")
def answer(writer):
    """A real model's text, marked for the `verifier` fixture."""
    return marked_prose(writer, profile_of("vllm"), ["The harbour master said on Monday that"])[0]


@pytest.fixture(scope="session")
def document(answer):
    return f"{PROSE_BEFORE}\n\n{answer}\n\n{PROSE_AFTER}\n"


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
