"""From the paths, folders and patterns that a user names, to files."""

from collections.abc import Iterator, Sequence
from glob import has_magic
from posixpath import commonpath
from typing import Any

from spotmark.corpus.folder import PLAN
from spotmark.corpus.storage import InputFile, absolute, file_info, locate
from spotmark.errors import InputError

_NOT_DATA = "_SUCCESS", "_metadata", "_common_metadata", "_temporary", "__MACOSX", "Thumbs.db"


def find_files(names: Sequence[str], out: str) -> list[InputFile]:
    """Each file once, in a fixed order. Nothing under `out` is input."""
    found: dict[str, InputFile] = {}
    for name in names:
        files = [file for file in _expand(name) if not file.url.startswith(f"{out}/")]
        if not files:
            raise InputError(f"{name}: There is no file to scan there, outside --out.")
        for file in files:
            found.setdefault(file.url, file)
    return sorted(found.values(), key=lambda file: file.url)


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
        for inner, known in sorted(listing.items()):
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
    return not any(part.startswith((".", "~$")) or part in _NOT_DATA for part in path.split("/"))


def _printable(name: str) -> str:
    return name.encode(errors="backslashreplace").decode()
