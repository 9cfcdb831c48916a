"""Finding the files in folders and archives, for `check` and for `scan`."""

import os
import resource
import zipfile
from pathlib import Path

import fsspec
import pytest

from spotmark.documents.discovery import gather
from spotmark.records.inputs import find_inputs


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_check_and_scan_walk_a_folder_alike_and_keep_their_own_rules():
    names = "a10.txt", "a9.txt", "sub/b.txt", ".note", ".git/c", "Thumbs.db", "../elsewhere/d.txt"
    for path in (Path("in", name) for name in names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("text")
    links = {"sub/loop": ".", "sub/up": "..", "linked": "../elsewhere", "broken": "nowhere"}
    for name, target in links.items():
        Path("in", name).symlink_to(target)
    os.mkfifo("in/pipe")
    checked = [".git", ".note", "a9.txt", "a10.txt", "broken", "linked/d.txt", "pipe", "sub/b.txt"]
    assert [file.name for file in gather(["in"])] == [f"in/{name}" for name in checked]
    files, folders, _ = find_inputs(["in"])
    scanned = ["a10.txt", "a9.txt", "broken", "linked/d.txt", "sub/b.txt"]
    assert [file.name for file in files] == [f"in/{name}" for name in scanned]
    assert [Path(folder).name for folder in folders] == ["in", "linked"]
    assert not any(file.has_changed() for file in files)
    assert files[0].stamp == str(fsspec.filesystem("file").info("in/a10.txt")["mtime"])


def test_more_archives_than_may_be_open_are_read_and_none_is_opened_for_each_member(monkeypatch):
    for number in range(300):
        with zipfile.ZipFile(f"{number}.zip", "w") as archive:
            for member in "abc":
                archive.writestr(f"{member}.txt", f"{number}{member}")
    opened, open_archive = [], zipfile.ZipFile
    monkeypatch.setattr(zipfile, "ZipFile", lambda file: opened.append(file) or open_archive(file))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        contents = [file.read().decode() for file in gather(["."])]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert contents == [f"{number}{member}" for number in range(300) for member in "abc"]
    assert len(opened) == 2 * 300  # To list it, and to read it.
