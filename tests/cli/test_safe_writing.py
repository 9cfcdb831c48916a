"""No command loses, half writes or discloses a file, whatever happens while it runs."""

import json
import os
import resource
import shutil
import sys
from itertools import count
from pathlib import Path

import pytest
from support import KEY, MODEL, PROSE_AFTER, PROSE_BEFORE

import spotmark
from spotmark._base.writing import was_edited
from spotmark.cli.main import run
from spotmark.profiles.file import read_entries

KILLED = 99
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def start(arguments, prepare=lambda: None):
    """Run a command in a forked process, which has all that it needs loaded already."""
    if process := os.fork():
        return process
    status = 98
    try:
        sys.argv = ["spotmark", *arguments]
        prepare()
        run()
    except SystemExit as stopped:
        status = stopped.code or 0
    finally:
        os._exit(status)


def status_of(process):
    return os.waitstatus_to_exitcode(os.waitpid(process, 0)[1])


def die_at(step):
    """Stop as if killed, just before the working folder is changed for that many times."""
    steps = count()

    def hook(event, details):
        writes = event in ("os.rename", "os.remove", "os.mkdir", "os.chmod")
        writes |= event == "open" and bool(details[2] & (os.O_WRONLY | os.O_RDWR))
        here = writes and Path(str(details[0])).absolute().is_relative_to(Path.cwd())
        if here and next(steps) == step:
            os._exit(KILLED)

    return lambda: sys.addaudithook(hook)


def fill_disk_at(size):
    def fill():
        sys.dont_write_bytecode = True  # Python would keep a cut-off .pyc, and fail on it later.
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return fill


def files():
    visible = (path for path in Path().rglob("[!.]*") if path.is_file())
    return {path: path.read_bytes() for path in visible}


def is_whole(path, content):
    if path.suffix == ".json":
        return bool(json.loads(content))
    if path.suffix == ".key":
        return content.endswith(b"\n")
    if path.suffix == ".toml":
        return bool(spotmark.Verifier.from_file(path))
    if path.name.startswith("efficiency"):
        return content.endswith((b"\r\n", b"IEND\xaeB`\x82"))
    return b"spotmark-checksum" in content and not was_edited(content)


COMMANDS = {
    "init": ["init", "--name", "new", "--tokenizer", MODEL],
    "rotate": ["rotate", "--name", "new"],
    "check": ["check", "doc.txt", "--html", "a.html", "--csv", "a.csv", "--reports", "each"],
    "calibrate": ["calibrate", "--unmarked", "texts.txt"],
    "tokens": ["tokens", "create", "second"],
    "receipts": ["receipts", "rotate"],
    "audit": ["audit", "texts.txt", "--html", "a.html"],
    "lab": ["lab", "efficiency"],
}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] if name in ("audit", "lab") else [])
        for name in COMMANDS
    ],
)
@pytest.mark.slow
def test_a_kill_or_a_full_disk_leaves_each_file_old_or_new(
    cli, operator, verifier, tmp_path_factory, name
):
    verifier.check("The tokenizer stays loaded.")
    Path("texts.txt").write_text(f"{PROSE_BEFORE}\n{PROSE_AFTER}")
    for earlier in "calibrate", "receipts", "check":
        assert cli(*COMMANDS[earlier]).status == 0
    cli("tokens", "create", "first")
    if name == "lab":
        cli(*COMMANDS[name])
    before = files()
    saved = shutil.copytree(".", tmp_path_factory.mktemp("saved") / "folder")

    def survives(fault):
        status = status_of(start(COMMANDS[name], fault))
        after = files()
        assert before.keys() <= after.keys()
        for path, content in after.items():
            assert content == before.get(path) or is_whole(path, content), path
        is_done = status == 0 or b'"new"' in after[Path("spotmark.toml")]
        if not is_done and name in ("init", "rotate"):
            assert cli(*COMMANDS[name]).status == 0
        for path in Path().iterdir():
            (shutil.rmtree if path.is_dir() else os.remove)(path)
        shutil.copytree(saved, ".", dirs_exist_ok=True)
        return status

    statuses = [survives(fill_disk_at(size)) for size in (0, 30, 300, 1000)]
    assert statuses[0] == 2
    assert set(statuses) <= {0, 2}
    steps = next(step for step in count() if survives(die_at(step)) != KILLED)
    assert steps >= 3


@pytest.mark.parametrize("command", [["init", "--tokenizer", MODEL], ["rotate"]])
def test_ten_runs_at_once_give_ten_profiles(operator, command):
    processes = [start([*command, "--name", f"p{n}"]) for n in range(10)]
    assert list(map(status_of, processes)) == [0] * 10
    assert len(spotmark.Verifier.from_file().profiles) == 11


@pytest.mark.parametrize(
    "edit",
    [
        lambda content: content.replace(b"\r\n", b',"grade"\r\n'),
        lambda content: content.replace(b'"Case 7"', b'"Case 7, discussed"'),
        lambda content: content + b"a note\r\n",
    ],
)
def test_an_output_is_replaced_only_while_nobody_has_edited_it(cli, refusal, operator, edit):
    command = "check", "doc.txt", "--reference", "Case 7"
    for _ in range(2):
        assert cli(*command, "--csv", "a.csv").status == 0
    Path("a.csv").write_bytes(edited := edit(Path("a.csv").read_bytes()))
    assert "has been edited" in refusal(*command, "--csv", "a.csv")
    assert Path("a.csv").read_bytes() == edited


def test_edited_reports_and_other_peoples_tables_stay(cli, refusal, operator):
    cli("check", "doc.txt", "--html", "a.html", "--reports", "each")
    for path in Path("a.html"), Path("each/doc.txt.report.html"):
        path.write_text(path.read_text().replace("<main>", "<main>Seen."))
    Path("efficiency.csv").write_text("mine")
    before = files()
    assert "has been edited" in refusal("check", "doc.txt", "--html", "a.html")
    assert "not as the lab wrote it" in refusal("lab", "efficiency", "--out", ".")
    cli("check", "doc.txt", "--reports", "each")
    assert before.items() < files().items()


def test_a_private_report_stays_private_and_a_device_stays_one(cli, operator):
    cli("check", "doc.txt", "--html", "a.html")
    Path("a.html").chmod(0o600)
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    assert cli("check", "doc.txt", "--html", "a.html", "--csv", "pipe").status == 0
    assert Path("a.html").stat().st_mode & 0o777 == 0o600
    assert b"watermarked" in os.read(reader, 10_000)
    os.close(reader)


def test_a_key_in_a_file_of_its_own_stays_in_one(cli):
    Path("key").write_text(f"{KEY}\n")
    Path("key").chmod(0o644)
    Path("engine.json").write_text(json.dumps({"key_file": str(Path("key").absolute())}))
    options = "--format", "vllm", "--engine-config", "engine.json", "--tokenizer", MODEL
    assert f"chmod 600 {Path('key').absolute()}" in cli("init", *options).err
    assert cli("rotate").status == 0
    config = json.loads(Path(read_entries(Path("spotmark.toml"))[1].engine_config).read_text())
    assert list(config) == ["key_file"]
    assert int(Path(config["key_file"]).read_text()) != KEY
    assert Path(config["key_file"]).stat().st_mode & 0o777 == 0o600
    assert len(spotmark.Verifier.from_file().profiles) == 2


@pytest.mark.parametrize(
    "command",
    [
        "check {} --csv a.csv",
        "check doc.txt --config {}",
        "check doc.txt --config={}",
        "scan {} --out out",
        "audit {}",
        "calibrate --marked {}",
        "rotate --engine-config {}",
        "receipts verify {} doc.txt --keys a",
        f"init --format hf-synthid --sampling-table {{}} --tokenizer {MODEL}",
    ],
)
@pytest.mark.parametrize("key", [str(KEY), "7c1e5b0a93d24f68", f"key={KEY}"])
def test_a_key_typed_for_a_file_is_not_echoed(cli, operator, command, key):
    outcome = cli(*command.format(key).split())
    assert outcome.status == 2
    assert key not in outcome.out + outcome.err
    assert not Path("a.csv").exists()
