"""From the paths, folders and patterns that a user names, to files."""

import re
from collections.abc import Iterator, Sequence
from glob import has_magic
from posixpath import commonpath
from typing import Any

from spotmark.corpus.folder import PLAN
from spotmark.corpus.storage import InputFile, absolute, file_info, locate
from spotmark.errors import InputError

_NOT_DATA = "_SUCCESS", "_metadata", "_common_metadata", "_temporary", "__MACOSX", "Thumbs.db"
DATASET_FILES = "state.json", "dataset_info.json"
# What `datasets` keeps beside its tables.
_OF_A_DATASET = re.compile(r"/((state|dataset_info|dataset_dict)\.json|cache-\w+\.arrow)$")


def find_files(names: Sequence[str], *written: str) -> list[InputFile]:
    """Each file once, in a fixed order. Nothing in the folders that are `written` is input."""
    found: dict[str, InputFile] = {}
    outside = ", outside --out" + " and --clean" * (len(written) > 1) if written else ""
    for name in names:
        files = [f for f in _expand(name) if not f.url.startswith(tuple(f"{w}/" for w in written))]
        if not files:
            raise InputError(f"{name}: There is no file to read there{outside}.")
        for file in files:
            found.setdefault(file.url, file)
    is_saved = any(url.endswith(".arrow") for url in found)
    data = (file for file in found.values() if not (is_saved and _OF_A_DATASET.search(file.url)))
    return sorted(data, key=lambda file: file.url)


def _expand(name: str) -> Iterator[InputFile]:
    filesystem, path = locate(name)
    if name in ("-", "/dev/stdin"):
        raise InputError("Standard input cannot be scanned. A scan that can resume needs files.")
    if filesystem.exists(path):
        yield from _files_at(filesystem, path, name.rstrip("/"))
    elif has_magic(name):
        for match in filesystem.glob(path):
            if _is_data(match.removeprefix(commonpath([path, match]))):
                yield from _files_at(filesystem, match, absolute(filesystem, match))
    else:
        raise InputError(f"{name}: There is no such file or folder.")


def _files_at(
    filesystem: Any, path: str, name: str, above: tuple[str, ...] = ()
) -> Iterator[InputFile]:
    """`above` has the folders on the way here, so that a loop of links ends."""
    info = file_info(filesystem, path)
    if info["type"] == "file":
        yield InputFile.described(_printable(name), absolute(filesystem, path), info)
    elif info["type"] != "directory":
        if not above:
            raise InputError(
                f"{name}: It is a pipe or a device. A scan that can resume needs files."
            )
    elif info["name"] not in above:
        listing = filesystem.find(path, detail=True)
        scans = tuple(each.removesuffix(PLAN) for each in listing if each.endswith(f"/{PLAN}"))
        folders = {inner.rpartition("/")[0] for inner in listing}
        for inner, known in sorted(listing.items()):
            if inner in folders:  # A marker too.
                continue
            if not _is_data(tail := inner.removeprefix(path)) or inner.startswith(scans):
                continue
            if known.get("islink") or known["type"] != "file":
                yield from _files_at(filesystem, inner, name + tail, (*above, info["name"]))
            else:
                yield InputFile.described(
                    _printable(name + tail), absolute(filesystem, inner), known
                )


def _is_data(path: str) -> bool:
    """Not what version control, Word, Spark or a file manager leaves in a folder."""
    if path.endswith(("/", "_$folder$")):  # An object store's marker for a folder.
        return False
    return not any(part.startswith((".", "~$")) or part in _NOT_DATA for part in path.split("/"))


def _printable(name: str) -> str:
    return name.encode(errors="backslashreplace").decode()
