"""Formats of other packages."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from corpora import rows_in
from servers import serving
from support import KEY, MODEL, PROSE_AFTER, PROSE_BEFORE, ROOT, keyed_of

import spotmark
from spotmark.formats import check_format
from spotmark.formats.registry import format_named
from spotmark.result import round_log10_p
from spotmark.text.tokenizer import load_tokenizer

PACKAGE = ROOT / "tests/outside_format"


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder of installed packages, for this process and those that it starts."""
    (folder := tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
    format_named.cache_clear()
    yield folder
    format_named.cache_clear()
    sys.modules.pop("toy_mark", None)


def declare(site, package, line):
    (info := site / f"{package}-1.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[spotmark.formats]\n{line}\n")
    shutil.copy(PACKAGE / "toy_mark.py", site)


def marked_text(keyed, rng):
    tokenizer = load_tokenizer(MODEL)
    words = [
        i for word, i in tokenizer.vocabulary().items() if word[0] == "Ġ" and word[1:].isalpha()
    ]
    ids = rng.choice(words := sorted(words), 80).astype(np.uint32)
    for t in range(4, len(ids)):
        logits = np.full(50257, -np.inf, dtype=np.float32)
        logits[rng.choice(words, 10)] = 0
        ids[t] = keyed.choose(ids[t - 4 : t], logits)
    return tokenizer.decode(ids)[0]


@pytest.mark.slow
def test_an_installed_format_works_in_every_command(site, cli, rng):
    install = [
        sys.executable,
        "-m",
        "uv",
        "pip",
        "install",
        "--no-deps",
        "--python",
        sys.executable,
    ]
    subprocess.run([*install, "--target", site, PACKAGE], check=True)
    check_format("toy")
    assert cli("init", "--format", "toy", "--tokenizer", MODEL).status == 0
    [profile] = spotmark.Verifier.from_file().profiles
    text = f"{PROSE_BEFORE}\n\n{marked_text(keyed_of(profile), rng)}\n\n{PROSE_AFTER}"
    checked = json.loads(cli("check", "-", "--json", stdin=text.encode()).out)
    assert (checked["verdict"], checked["method"]["format"]) == ("watermarked", "toy")

    Path("rows.jsonl").write_text(f"{json.dumps({'text': text})}\n" * 20)
    # With a URL the workers are not forks, so each must find the format by its name.
    shown = [each | {"log10_p": round_log10_p(each["log10_p"])} for each in checked["passages"]]
    for out in "forked", f"simplecache::file://{Path.cwd()}/spawned":
        outcome = cli("scan", "rows.jsonl", "--out", out, "--workers", "2", "--shard-mb", "0.01")
        assert outcome.status == 0, outcome.err
        rows = rows_in(out.rpartition("/")[2])
        assert [row["passages"] for row in rows] == [shown] * 20
    with serving(Path.cwd(), "--anonymous", "full") as server:
        assert server.check(None, text=text).json()["log10_p"] == checked["log10_p"]


def test_the_worked_example_is_the_tested_one():
    page = (ROOT / "docs/own-format.md").read_text(encoding="utf-8")
    assert (PACKAGE / "toy_mark.py").read_text() in page


def test_a_declared_format_is_found_and_cannot_replace_one_of_ours(site, rng):
    declare(site, "toy", "toy = toy_mark:ToyFormat\nvllm = toy_mark:ToyFormat")
    profile = spotmark.Profile("toy", {"key": KEY}, MODEL)
    assert spotmark.Verifier(profile).check(marked_text(keyed_of(profile), rng)).log10_p < -20
    assert format_named("vllm").version == "philox4x32-10-v1"
    with pytest.raises(spotmark.ConfigError, match="textseal, toy, vllm"):
        spotmark.Profile("tyo", {"key": KEY})


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["toy = missing:ToyFormat"], "Cannot load the toy format, missing:ToyFormat"),
        (["toy = toy_mark:Secret"], "must be a spotmark.formats.Format"),
        (["toy = toy_mark:ToyFormat", "toy = other:Format"], "both claim"),
    ],
)
def test_a_bad_declaration_is_named(site, lines, message):
    for number, line in enumerate(lines):
        declare(site, f"package{number}", line)
    with pytest.raises(spotmark.ConfigError, match=message):
        spotmark.Profile("toy", {"key": KEY})


def test_another_packages_error_cannot_quote_the_key(site, monkeypatch):
    declare(site, "toy", "toy = toy_mark:ToyFormat")
    monkeypatch.setattr(format_named("toy"), "__init__", lambda _, config, __: int(config["key"]))
    with pytest.raises(spotmark.ConfigError, match="ValueError") as raised:
        spotmark.Profile("toy", {"key": f"{KEY}z"})
    assert str(KEY) not in str(raised.value)
    assert raised.value.__suppress_context__
