import datetime
import json
from pathlib import Path

import pytest
from support import KEY, MODEL, PROSE_AFTER, PROSE_BEFORE

from spotmark.cli.common import FORMAT_NAMES
from spotmark.profiles.file import current_entry, read_entries

FILE, TODAY = Path("spotmark.toml"), datetime.date.today()


def test_one_command_adds_retires_and_carries_over(cli, operator):
    settings = {"context_width": 4, "enforce": True}
    Path("watermark.json").write_text(json.dumps({"watermark_config": {"key": KEY} | settings}))
    FILE.write_text(FILE.read_text().replace("[[profile]]", "# Ours.\n[[profile]]"))
    Path("texts.txt").write_text(f"{PROSE_BEFORE}\n{PROSE_AFTER}")
    cli("calibrate", "--unmarked", "texts.txt")

    assert cli("rotate").status == 0
    old, new = read_entries(FILE)
    assert (old.active_until, new.active_from, new.active_until) == (TODAY, TODAY, None)
    assert (current_entry(FILE, None), "# Ours." in FILE.read_text()) == (new, True)
    config = json.loads(Path(new.engine_config).read_text())
    assert (config.pop("key") != KEY, config) == (True, settings)
    assert Path(new.engine_config).stat().st_mode & 0o077 == 0
    assert len({file.read_text() for file in Path("spotmark-calibration").iterdir()}) == 1
    assert cli("profiles", "--json").out.count('"calibrated": true') == 2
    assert json.loads(cli("check", "doc.txt", "--json").out)["profile"] == "vllm"

    assert cli("rotate").status == 0
    assert current_entry(FILE, None).name == f"vllm-{TODAY}.2"


@pytest.mark.parametrize("name", [*FORMAT_NAMES.split(", "), "sglang --dual-key"])
def test_every_format_gets_a_new_secret_and_keeps_the_rest(cli, name):
    options = name.split()
    if name in ("hf-greenlist", "hf-synthid", "markllm-kgw"):
        options += ["--device", "cpu"]
    cli("init", "--tokenizer", MODEL, "--context-width", "2", "--format", *options)
    outcome = cli("rotate", "--name", "new")
    assert outcome.status == 0, outcome.err
    old, new = (json.loads(Path(each.engine_config).read_text()) for each in read_entries(FILE))
    assert old.keys() == new.keys()
    assert {field for field in old if old[field] != new[field]} == {
        field for field in old if "key" in field or field == "seed"
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--engine-config", "watermark.json"], "already reads"),
        (["--engine-config", "copy.json"], "the same key"),
        (["--engine-config", '{"key": 1}'], "takes a file"),
        (["--name", "vllm"], "already has a profile"),
        (["--name", "../a"], "A profile's name"),
        (["--on", "soon"], "real date"),
        (["--profile", "other"], "no profile 'other'"),
    ],
)
def test_a_refusal_writes_nothing(refusal, operator, arguments, message):
    Path("copy.json").write_text(json.dumps({"key": KEY}))
    before = FILE.read_text(), sorted(Path().rglob("*"))
    assert message in refusal("rotate", *arguments)
    assert (FILE.read_text(), sorted(Path().rglob("*"))) == before
