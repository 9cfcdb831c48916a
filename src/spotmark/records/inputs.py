"""Finding the files that the user's paths, folders, patterns and URLs stand for."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from glob import has_magic
from itertools import accumulate
from pathlib import Path, PurePosixPath
from posixpath import commonpath
from typing import Any, NamedTuple

from spotmark._base.folders import walk
from spotmark._base.secrets import KEY_FOLDER, SecretFinder
from spotmark.errors import InputError
from spotmark.profiles.file import key_files
from spotmark.records import format_of, storage
from spotmark.records.records import InputFormat, ReadOptions
from spotmark.records.storage import InputFile, absolute, file_info, locate, real_place

PLAN = "_scan/plan.json"  # A folder that has it holds a scan's output, which is no input.
_NOT_DATA = "_SUCCESS", "_metadata", "_common_metadata", "_temporary", "__MACOSX", "Thumbs.db"
_SERVICE_FILES = "tokens.json", "receipt-keys.json"
DATASET_FILES = "state.json", "dataset_info.json"
# What `datasets` keeps beside Arrow tables. Its caches hold rows, and are never copied.
DATASET_CACHE = re.compile(r"cache-\w+\.arrow")
_ARROW_SIDE_FILES = "state.json", "dataset_dict.json"
_METADATA = re.compile(
    r"dataset_infos?\.json|dataset-metadata\.json|datapackage\.json|croissant\.json"
)
_ABOUT_A_DATASET = re.compile(
    r"(readme|licen[cs]e([-_.]\w[\w.-]*)?|copying|notice|citation|changelog|authors"
    r"|(md5|sha1|sha256|sha512)sums|checksums)(\.(md|txt|rst|cff|bib))?",
    re.IGNORECASE,
)


class Inputs(NamedTuple):
    """The files that were found, and where they were looked for."""

    files: list[InputFile]  # Each once, in a fixed order.
    folders: list[str]  # Those that were searched, whether named or reached by a link.
    side_files: list[InputFile]  # Those that describe a data set, and are no part of it.


def find_inputs(
    names: Sequence[str], *written: str, input_format: InputFormat = "documents"
) -> Inputs:
    """Find the files that these names stand for. Nothing in a folder that is `written` is input."""
    found: dict[str, InputFile] = {}
    folders: list[str] = []
    outputs = tuple(real_place(folder).rstrip("/") + "/" for folder in written)
    for name in names:
        files = [f for f in _expand(name, folders) if not real_place(f.url).startswith(outputs)]
        if not files:
            outside = ["", ", outside --out", ", outside --out and --clean"][len(written)]
            raise InputError(f"{name}: There is no file to read there{outside}.")
        for file in files:
            found.setdefault(file.url, file)
    files = sorted(found.values(), key=lambda file: file.url)
    side = _side_files(files, {name.rstrip("/") for name in names}, input_format)
    data = [file for file in files if file not in side]
    return Inputs(data, folders, [file for file in files if file in side])


def _side_files(
    files: list[InputFile], named: set[str], input_format: InputFormat
) -> set[InputFile]:
    """Pick out the files that lie beside a data set's tables, or above them, and describe them.

    A README or the like is a document if it was named, or if its folder is mostly documents.
    """
    options = ReadOptions(input_format=input_format)
    # By folder, counting all that lies below it.
    tables, arrow_tables, documents = Counter[str](), Counter[str](), Counter[str]()
    candidates = []
    for file in files:
        folder, _, name = file.url.rpartition("/")
        is_of_arrow = name in _ARROW_SIDE_FILES or DATASET_CACHE.fullmatch(name)
        is_about = (
            _ABOUT_A_DATASET.fullmatch(name) and format_of(file, ReadOptions()) == "documents"
        )
        if is_of_arrow or is_about or _METADATA.fullmatch(name):
            candidates.append((file, folder, is_of_arrow, is_about))
            continue
        file_format = format_of(file, options)
        above = list(accumulate(folder.split("/"), "{}/{}".format))
        (documents if file_format == "documents" else tables).update(above)
        if file_format == "arrow":
            arrow_tables.update(above)
    side = set()
    for file, folder, is_of_arrow, is_about in candidates:
        if is_about:
            is_side = tables[folder] >= max(documents[folder], 1) and file.name not in named
        else:
            is_side = (arrow_tables if is_of_arrow else tables)[folder] > 0
        if is_side:
            side.add(file)
    return side


def secret_files(files: Sequence[InputFile], config: Path) -> list[InputFile]:
    """Pick out the files that spotmark keeps secrets in. They are no part of a corpus."""
    keys = {real_place(str(path)) for path in key_files(config)}
    secret = []
    for file in files:
        place = PurePosixPath(real_place(file.url))
        if str(place) in keys or place.parent.name == KEY_FOLDER:
            secret.append(file)
        elif place.name in _SERVICE_FILES:
            with suppress(OSError, InputError), file.open() as stream:
                if SecretFinder([]).finds(stream.read(10_000)):
                    secret.append(file)
    return secret


def _expand(name: str, searched: list[str]) -> Iterator[InputFile]:
    """Yield the files that one path, pattern or URL stands for. Add folders to `searched`."""
    filesystem, path = locate(name)
    if name in ("-", "/dev/stdin"):
        raise InputError("Standard input cannot be scanned. A scan that can resume needs files.")
    if filesystem.exists(path):
        yield from _files_at(filesystem, path, name.rstrip("/"), searched)
    elif has_magic(name):
        for match in filesystem.glob(path):
            if _is_data(match.removeprefix(commonpath([path, match]))):
                yield from _files_at(filesystem, match, absolute(filesystem, match), searched)
    else:
        raise InputError(f"{name}: There is no such file or folder.")


def _files_at(filesystem: Any, path: str, name: str, searched: list[str]) -> Iterator[InputFile]:
    """Yield the file at a path, or the data files under it. Add the folders to `searched`."""
    info = file_info(filesystem, path)
    if info["type"] == "file":
        yield InputFile.described(name, absolute(filesystem, path), info)
        return
    if info["type"] != "directory":
        raise InputError(f"{name}: It is a pipe or a device. A scan that can resume needs files.")
    searched.append(absolute(filesystem, path))
    if storage.is_local_disk(filesystem):
        listing = dict(_list_local(filesystem, path, searched))
    else:  # A store lists a whole tree in far fewer requests than a walk would take.
        listing = filesystem.find(path, detail=True)
    scans = tuple(inner.removesuffix(PLAN) for inner in listing if inner.endswith(f"/{PLAN}"))
    folders = {inner.rpartition("/")[0] for inner in listing}  # A store may list their markers.
    for inner, inner_info in sorted(listing.items()):
        tail = inner.removeprefix(path)
        if inner in folders or not _is_data(tail) or inner.startswith(scans):
            continue
        if inner_info["type"] == "link":
            yield from _files_at(filesystem, inner, name + tail, searched)
        elif inner_info["type"] == "file":
            yield InputFile.described(name + tail, absolute(filesystem, inner), inner_info)


def _list_local(filesystem: Any, folder: str, searched: list[str]) -> Iterator[tuple[str, Any]]:
    """Yield paths under a local folder with fsspec's details. Add linked folders to `searched`."""
    for entry in walk(Path(folder), lambda name: not _is_data(name)):
        path = entry.path.as_posix()
        if entry.type in ("file", "other"):
            yield path, file_info(filesystem, path)
        elif entry.path.is_symlink():
            searched.append(path)


def _is_data(path: str) -> bool:
    """Return whether a path may be data, and is not hidden or left by Word, Spark or the like."""
    if path.endswith(("/", "_$folder$")):  # An object store's marker for a folder.
        return False
    return not any(part.startswith((".", "~$")) or part in _NOT_DATA for part in path.split("/"))
