import json
import tomllib
from pathlib import Path

import pytest
from support import KEY, MODEL
from tokenizers import Tokenizer

import spotmark


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", ["gumbel", "vllm"])
def test_a_fresh_key_is_private_and_stays_out_of_the_profile_file(cli, name):
    outcome = cli("init", "--format", name, "--tokenizer", MODEL, "--context-width", "3")
    [entry] = tomllib.loads(Path("spotmark.toml").read_text())["profile"]
    secret = Path(entry["engine_config"])
    assert secret.stat().st_mode & 0o777 == 0o600
    key = str(json.loads(secret.read_text())["key"])
    assert key not in outcome.out + outcome.err + Path("spotmark.toml").read_text()
    assert entry["tokenizer_fingerprint"].startswith("v1-")
    assert spotmark.Verifier.from_file().profiles[0].context_width == 3


def test_a_key_is_never_overwritten(cli, refusal):
    cli("init", "--tokenizer", MODEL)
    before = files()
    assert "already has a profile" in refusal("init", "--tokenizer", MODEL)
    assert "never overwritten" in refusal("init", "--tokenizer", MODEL, "--config", "other.toml")
    assert files() == before


def test_a_second_profile_leaves_the_file_as_it_was(cli, operator):
    path = Path("spotmark.toml")
    path.write_text(before := path.read_text() + "# Retired in March.\n")
    cli("init", "--tokenizer", MODEL, "--name", "second")
    assert path.read_text().startswith(before)
    assert [each.name for each in spotmark.Verifier.from_file().profiles] == ["vllm", "second"]


def test_paths_are_relative_to_the_profile_file(cli, document):
    Path("a/secrets").mkdir(parents=True)
    Tokenizer.from_pretrained(MODEL).save("a/tokenizer.json")
    Path("a/secrets/key").write_text(f"{KEY}\n")
    Path("a/secrets/engine.json").write_text('{"key_file": "key"}')
    engine = "--format", "vllm", "--engine-config", "a/secrets/engine.json"
    cli("init", *engine, "--tokenizer", "a", "--config", "a/spotmark.toml")
    Path("a").rename("b")
    assert spotmark.Verifier.from_file("b/spotmark.toml").check(document).verdict == "watermarked"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--engine-config", "bad.json"], "--format"),
        (["--format", "vllm", "--engine-config", json.dumps({"key": KEY})], "takes a file"),
        (["--format", "vllm", "--engine-config", str(KEY)], "No such file"),
        (["--format", "vllm", "--engine-config", "bad.json"], "not valid JSON"),
        (["--key", str(KEY)], "No such option"),
        ([str(KEY)], "extra argument"),
        (["--context-width", "0"], "context_width"),
        (["--name", "../up"], "name"),
        (["--format", "other"], "Unknown format"),
        (["--tokenizer", "./absent"], "Cannot read the tokenizer"),
    ],
)
def test_bad_input_writes_nothing(refusal, arguments, message):
    Path("bad.json").write_text(f'{{"key": {KEY},}}')
    assert message in refusal("init", "--tokenizer", MODEL, *arguments)
    assert list(Path().iterdir()) == [Path("bad.json")]
