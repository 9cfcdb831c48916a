"""A scan writes only where it was told to, and never writes a secret."""

import base64
import bz2
import gzip
import io
import json
import lzma
import os
import shutil
import tarfile
import zipfile
from email.message import EmailMessage
from importlib import import_module
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpora import json_lines
from documents import run, word_file
from support import KEY, PROSE_BEFORE

from spotmark._base.secrets import SecretFinder
from spotmark.corpus.cleaning import secret_search
from spotmark.errors import InputError
from spotmark.profiles.file import secret_finder
from spotmark.records.streams import ZSTD_MODULE
from spotmark.service.receipts import rotate_key
from spotmark.service.tokens import create_token

FILES = "work/a.jsonl work/train.jsonl work/data/a.jsonl old/a.jsonl old/deep/a.jsonl train.jsonl"
LINKS = {
    "work/to-old": "../old",
    "work/to-deep": "../old/deep",
    "work/to-data": "data",
    "work/b.jsonl": "../train.jsonl",
    "work/data/to-spare": "../../spare",
    "work/to-spare": "../spare",
}
INPUTS = (
    "a.jsonl ./a.jsonl b.jsonl data . ../train.jsonl ../old ../old/a.jsonl ../old/deep/../a.jsonl "
    "to-old to-deep/../a.jsonl to-data/a.jsonl ../work/a.jsonl ROOT/old/a.jsonl ROOT/work/data "
    "../old/*.jsonl"
)
FOLDERS = "new ../new data/new to-old/new to-deep/../new to-data/new to-spare ROOT/new data .. ."


def snapshot(root):
    """Links are described and not followed."""
    found = {}
    for folder, folders, files in os.walk(root):
        for path in (Path(folder, name) for name in folders + files):
            if path.is_symlink():
                found[path] = path.readlink()
            elif path.is_file():
                found[path] = path.read_bytes()
    return found


@pytest.mark.parametrize("seed", range(40))
def test_nothing_changes_outside_the_two_folders(scan, tmp_path, monkeypatch, answer, seed):
    rng, root = np.random.default_rng(seed), tmp_path / "tree"
    for name in FILES.split():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(json_lines([answer, f"{name}: {PROSE_BEFORE}"]))
    (root / "spare").mkdir()
    for name, target in LINKS.items():
        (root / name).symlink_to(target)
    monkeypatch.chdir(root / "work")

    def some(names, count):
        return [each.replace("ROOT", str(root)) for each in rng.choice(names.split(), count)]

    inputs, (out, clean) = some(INPUTS, rng.integers(1, 4)), some(FOLDERS, 2)
    out = f"{out}/rows"
    before = snapshot(root)
    config = "--config", str(tmp_path / "spotmark.toml")
    done = scan(*inputs, "--clean", clean, "--workers", "1", *config, out=out)
    after = snapshot(root)
    assert before.items() <= after.items()
    allowed = [Path(out).resolve(), Path(clean).resolve()]
    assert all(any(map(path.is_relative_to, allowed)) for path in after.keys() - before.keys())
    if done.status == 0:
        copies = [content for path, content in after.items() if path.is_relative_to(allowed[1])]
        assert [content.count(b"\n") for content in copies] == [1] * (done.summary["rows"] // 2)
    else:
        assert after == before


def test_a_copy_may_lie_beside_its_input_and_keeps_files_of_one_name_apart(
    scan, tmp_path, monkeypatch, answer
):
    for name in "work", "old":
        Path(name).mkdir()
        Path(name, "a.jsonl").write_bytes(json_lines([answer, name]))
    monkeypatch.chdir("work")
    config = "--config", "../spotmark.toml"
    assert scan(".", "../old/a.jsonl", "--clean", "../x", *config, out="../out").status == 0
    for name in "work", "old":
        assert json.loads((tmp_path / "x" / name / "a.jsonl").read_text())["text"] == name


def test_a_resumed_copy_replaces_nothing_and_follows_no_link_out(scan, answer):
    Path("in/sub").mkdir(parents=True)
    Path("elsewhere").mkdir()
    for name in "a.jsonl", "sub/b.jsonl":
        Path("in", name).write_bytes(json_lines([answer, PROSE_BEFORE]))
    scan("in", "--clean", "clean")
    Path("clean/a.jsonl").write_text("mine")
    done = scan("in", "--clean", "clean")
    assert (done.status, Path("clean/a.jsonl").read_text()) == (2, "mine")
    shutil.rmtree("clean/sub")
    Path("clean/sub").symlink_to("../elsewhere")
    assert "leads out of" in scan("in", "--clean", "clean").err
    assert list(Path("elsewhere").iterdir()) == []


@pytest.mark.parametrize("name", ["_summary.json", "_scan/notes.txt"])
def test_out_replaces_no_file_of_the_users(scan, cli, name):
    Path("a.jsonl").write_bytes(json_lines(["Words."]))
    Path("out", name).parent.mkdir(parents=True)
    Path("out", name).write_text("mine")
    assert cli("scan", "a.jsonl", "--out", "out").status == 2
    assert Path("out", name).read_text() == "mine"


def test_a_copy_is_no_more_readable_than_its_source(scan):
    Path("in/private").mkdir(parents=True)
    for name, mode in {"a.jsonl": 0o600, "b.jsonl": 0o644, "private/c.jsonl": 0o644}.items():
        Path("in", name).write_bytes(json_lines(["Words."]))
        Path("in", name).chmod(mode)
    Path("in/private").chmod(0o700)
    scan("in", "--clean", "clean")
    modes = [path.stat().st_mode & 0o777 for path in sorted(Path("clean").rglob("*.jsonl"))]
    assert modes == [0o600, 0o644, 0o600]


def test_no_secret_reaches_any_output(scan, cli):
    Path("in/spotmark-keys").mkdir(parents=True)
    Path("in/spotmark-keys/other.json").write_text('{"key": 1111222233334444}')
    token = create_token(Path("in/spotmark-service"), "a", "full", None)
    rotate_key(Path("in/spotmark-service"))
    private = json.loads(Path("in/spotmark-service/receipt-keys.json").read_text())["keys"][0]["d"]
    shutil.copy("in/spotmark-service/receipt-keys.json", "in/backup.txt")
    Path("in/notes.txt").write_text(f"The token is {token}.")
    Path("in/wide.txt").write_text(f"Run with key {KEY}.", encoding="utf-16")
    row = {"id": KEY, "text": PROSE_BEFORE, "request": json.dumps({"key": KEY})}
    Path("in/log.jsonl.gz").write_bytes(gzip.compress(json.dumps(row).encode()))
    numbers = pa.array([KEY], pa.uint64())
    pq.write_table(pa.table({"text": ["Words."], "request": numbers}), "in/log.parquet")
    with zipfile.ZipFile("in/backup.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write("watermark.json")
    Path("in/fine.jsonl").write_bytes(json_lines([PROSE_BEFORE]))

    done = scan("in", "watermark.json", "--keep-column", "request", "--clean", "clean")
    assert done.status == 2
    assert [path.name for path in Path("clean").rglob("*.*")] == ["fine.jsonl"]
    assert len(done.summary["secret_files"]) == 4
    cli("check", "in", "--html", "out/report.html")
    written = b"".join(path.read_bytes() for path in Path("out").rglob("*.*"))
    for secret in str(KEY), "1111222233334444", token, private:
        assert secret.encode() not in written


CONFIG = json.dumps({"key": KEY}).encode()
SEPARATOR = b"From a@example.org Sat Jan  3 01:05:34 2026\n"


def tar_of(content):
    with tarfile.open(fileobj=(stored := io.BytesIO()), mode="w") as archive:
        member = tarfile.TarInfo("backup/a")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return stored.getvalue()


def zip_of(content):
    with zipfile.ZipFile(stored := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", content)
    return stored.getvalue()


def mail_with(content):
    message = EmailMessage()
    message.set_content("See the attachment.")
    message.add_attachment(content, "application", "octet-stream", filename="a.bin")
    return bytes(message)


def forwarded(content):
    header = b"Content-Type: message/rfc822\nContent-Transfer-Encoding: base64\n\n"
    return header + base64.encodebytes(mail_with(content))


zstd = import_module(ZSTD_MODULE)
PACKERS = gzip.compress, bz2.compress, lzma.compress, zstd.compress, tar_of, zip_of, mail_with


@pytest.mark.parametrize("inner", [*PACKERS, forwarded])
@pytest.mark.parametrize("outer", [*PACKERS, forwarded])
def test_a_key_is_found_through_any_packing_whatever_the_name(outer, inner):
    finder = SecretFinder([CONFIG.decode()])
    filler = b"Nothing to hide. " * 50
    secret_search.require_no_secret(outer(inner(filler)), "a", finder)
    with pytest.raises(InputError, match="It holds a key"):
        secret_search.require_no_secret(outer(inner(filler + CONFIG + filler)), "a", finder)


def test_a_key_is_found_in_a_subject_and_across_markup():
    digits = str(KEY)
    subject = b"Subject: =?utf-8?B?" + base64.b64encode(CONFIG) + b"?=\n\nWords."
    essay = word_file(f"<w:p>{run(digits[:9])}{run(digits[9:])}</w:p>")
    for content in subject, gzip.compress(tar_of(essay)):
        with pytest.raises(InputError, match="It holds a key"):
            secret_search.require_no_secret(content, "a", SecretFinder([CONFIG.decode()]))


def test_what_cannot_be_searched_is_refused(monkeypatch):
    finder = SecretFinder([])
    monkeypatch.setattr(secret_search, "MAX_UNPACKED_BYTES", 100_000)
    secret_search.require_no_secret(b"It said:\nContent-Transfer-Encoding: 7bit", "a", finder)
    too_large = gzip.compress(bytes(200_000))
    for content in too_large, too_large[:-9], zip_of(b"a")[:-9], tar_of(b"7z\xbc\xaf'\x1c"):
        with pytest.raises(InputError, match="could hold a key"):
            secret_search.require_no_secret(content, "a", finder)


def test_a_packed_key_reaches_no_copy_and_a_mailbox_loses_only_its_mail(scan):
    fine = SEPARATOR + mail_with(b"Notes") + b"\n"
    files = {
        "a.tgz": gzip.compress(tar_of(CONFIG)),
        "a.tbz2": bz2.compress(tar_of(CONFIG)),
        "backup": gzip.compress(CONFIG),
        "misnamed.jsonl": bz2.compress(CONFIG * 50),
        "a.eml": mail_with(CONFIG),
        "a.mbox": fine + SEPARATOR + mail_with(gzip.compress(CONFIG)) + b"\n" + fine,
        "fine.tgz": gzip.compress(tar_of(b"Notes")),
    }
    Path("in").mkdir()
    for name, content in files.items():
        Path("in", name).write_bytes(content)
    done = scan("in", "--clean", "clean")
    assert (done.status, done.err.count("It holds a key")) == (2, 6)
    copies = {path.name: path.read_bytes() for path in Path("clean").iterdir()}
    assert copies == {"a.mbox": fine + fine, "fine.tgz": files["fine.tgz"]}


def use_config(name, text):
    Path(name).write_text(text)
    toml = Path("spotmark.toml")
    toml.write_text(toml.read_text().replace("watermark.json", name))


@pytest.mark.parametrize(
    ("name", "own", "other"),
    [
        ("a.yaml", "key: 771234567890123\ncontext_width: 4", '{"key": 771234567890123}'),
        ("a.yaml", "key: 0x75_AE15\nalpha: 0.1", '{"key": 7712277}'),
        ("a.yaml", "keys:\n- 654\n- 400\n- 836", '{"keys": [654, 400, 836]}'),
        ("a.json", '{"keys": [654, 400, 836]}', "keys:\n- 654\n- 400\n- 836"),
        ("a.json", '{"key_file": "short"}', '{"key": 7712345}'),
        ("a.json", '{"key": 7712, "alpha": 0.1}', '{"key": 7712}'),
        ("a.json", '{"key": 7712345}', "key = 7712345"),
        ("a.json", '{"key": "7c1e5b0a93d24f68"}', '{"key": "7C1E5B0A93D24F68"}'),
    ],
)
def test_a_key_is_known_however_its_own_config_spells_it(scan, name, own, other):
    Path("short").write_text("7712345\n")
    use_config(name, own)
    finder = secret_finder(Path("spotmark.toml"))
    assert finder.finds(other)
    assert not finder.finds("It cost 7712345, or 7712 a day. {key: 5555}")


def test_a_config_that_no_profile_names_reaches_no_copy_or_report(scan, cli):
    use_config("a.yaml", f"key: {KEY}\ncontext_width: 4\n")
    Path("in").mkdir()
    Path("in/engine.json").write_bytes(CONFIG)
    Path("in/fine.txt").write_text(PROSE_BEFORE * 2)
    Path("in/engine.txt").write_bytes(CONFIG)
    assert scan("in/engine.txt", "in/fine.txt", "--clean", "clean").status == 2
    assert [path.name for path in Path("clean").iterdir()] == ["fine.txt"]
    assert cli("check", "in", "--html", "report.html").status == 2
    assert str(KEY) not in Path("report.html").read_text()
