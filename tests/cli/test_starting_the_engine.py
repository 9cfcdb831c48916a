"""The options that `init` and `rotate` print start an engine with the key, and never show it."""

import json
import re
import shlex
from pathlib import Path

import pytest
from support import KEY, MODEL, PROSE_BEFORE, ROOT

import spotmark
from spotmark.profiles.keys import new_key_files

INIT = "init", "--tokenizer", MODEL, "--name", "chat", "--format"


def options_in(outcome):
    return shlex.split(re.search("the engine with: (.*)", outcome.out)[1])


def p_value(profile):
    return spotmark.Verifier(profile).check(PROSE_BEFORE).log10_p


def test_vllm_gets_the_profiles_key_from_any_working_folder(cli):
    Path("it's mine").mkdir()
    config = "--config", "it's mine/spotmark.toml"
    outcomes = {
        "chat": cli(*INIT, "vllm", "--dual-key", "--context-width", "3", *config),
        "next.2": cli("rotate", "--name", "next.2", *config),
    }
    for name, outcome in outcomes.items():
        option, value = options_in(outcome)
        given = json.loads(value)
        key_file = Path(given.pop("key_file"))
        saved = json.loads(Path(f"it's mine/spotmark-keys/{name}.json").read_text())
        assert (option, key_file.is_absolute()) == ("--watermark-config", True)
        assert saved == given | {"key": int(key_file.read_text())}
        assert key_file.stat().st_mode & 0o777 == 0o600
        assert str(saved["key"]) not in outcome.out + outcome.err
        assert p_value(spotmark.Profile("vllm", json.loads(value), MODEL)) == p_value(
            spotmark.Profile("vllm", saved, MODEL)
        )


def test_a_relative_key_file_is_printed_whole(cli):
    Path("key").write_text(str(KEY))
    Path("engine.json").write_text('{"key_file": "key", "enforce": true}')
    cli(*INIT, "vllm", "--engine-config", "engine.json")
    given = json.loads(options_in(cli("rotate", "--name", "next"))[1])
    assert given == {"key_file": str(Path("spotmark-keys/next.key").absolute()), "enforce": True}
    assert int(Path(given["key_file"]).read_text()) != KEY


@pytest.mark.parametrize(
    ("name", "more"), [("sglang", []), ("sglang-synthid", ["--watermark-algorithm", "synthid"])]
)
def test_sglang_gets_the_configs_path(cli, name, more):
    path = str(Path("spotmark-keys/chat.json").absolute())
    assert options_in(cli(*INIT, name)) == ["--enable-watermark", *more, "--watermark-config", path]


def test_a_run_that_was_killed_between_the_two_files_keeps_one_key(tmp_path):
    path = tmp_path / "chat.json"
    with pytest.raises(KeyboardInterrupt), new_key_files(path, "vllm", {"key": 1}, "request"):
        raise KeyboardInterrupt
    (tmp_path / "chat.key").unlink()
    with new_key_files(path, "vllm", {"key": 2}, "request"):
        assert (tmp_path / "chat.key").read_text() == "1\n"


def test_someone_elses_key_file_is_not_taken_or_replaced(refusal):
    Path("spotmark-keys").mkdir()
    Path("spotmark-keys/chat.key").write_text(str(KEY))
    assert "never overwritten" in refusal(*INIT, "vllm")
    assert [path.read_text() for path in Path("spotmark-keys").iterdir()] == [str(KEY)]


def test_a_copy_of_the_key_file_reaches_no_clean_copy_or_report(cli):
    cli(*INIT, "vllm")
    key = Path("spotmark-keys/chat.key").read_text()
    Path("in").mkdir()
    Path("in/copy.txt").write_text(key)
    Path("in/fine.txt").write_text(PROSE_BEFORE)
    cli("scan", "in", "spotmark-keys/chat.key", "--out", "out", "--clean", "clean")
    cli("check", "in", "spotmark-keys/chat.key", "--html", "a.html", "--reports", "reports")
    assert [path.name for path in Path("clean").rglob("*.*")] == ["fine.txt"]
    holders = {p.name for p in Path().rglob("*.*") if p.is_file() and key.strip() in text_of(p)}
    assert holders == {"chat.json", "chat.key", "copy.txt"}


def text_of(path):
    return path.read_text(errors="replace")


def test_no_page_or_message_has_the_shell_put_a_file_on_a_command_line():
    for path in ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("src/**/*.py"):
        assert not re.search(r"\$\((cat |<)", text_of(path)), path
