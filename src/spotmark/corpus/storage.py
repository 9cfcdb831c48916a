"""Files, here or anywhere that fsspec reaches."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any
from uuid import uuid4

import fsspec
from fsspec.implementations.local import LocalFileSystem

from spotmark.errors import ConfigError, InputError, first_line

_DANGLING = "dangling"
_STAMPS = "ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "blob_id"


def locate(url: str) -> tuple[Any, str]:
    """A file system, and an absolute path in it."""
    try:
        filesystem, path = fsspec.url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise ConfigError(
            f"Cannot reach {url.partition(':')[0]}:// ({first_line(error)})."
        ) from None
    filesystem.invalidate_cache(path)  # Workers write while others look.
    return filesystem, path


def is_local(url: str) -> bool:
    return isinstance(locate(url)[0], LocalFileSystem)


def sizes_in(url: str) -> dict[str, int]:
    """Of what lies in a folder, by name. A store may list a marker for the folder itself."""
    filesystem, path = locate(url)
    try:
        listing = filesystem.ls(path, detail=True)
    except FileNotFoundError:
        return {}
    named = ((each["name"], each["size"]) for each in listing if each["name"] != f"{path}/")
    return {PurePosixPath(name).name: size for name, size in named}


def make_folder(url: str, option: str, *, check_only: bool = False) -> None:
    """An object store has no folders, and to make one there would create a mistyped bucket."""
    filesystem, path = locate(url)
    if hasattr(filesystem, "split_path"):
        if not filesystem.exists(bucket := filesystem.split_path(path)[0]):
            raise ConfigError(
                f"{option}: There is no bucket {bucket!r}. Check its name, or create it."
            )
    elif not check_only:
        filesystem.makedirs(path, exist_ok=True)


def absolute(filesystem: Any, path: str) -> str:
    local = isinstance(filesystem, LocalFileSystem)
    return path if local else str(filesystem.unstrip_protocol(path))


@dataclass(frozen=True, slots=True)
class InputFile:
    name: str  # As the user would write it.
    url: str
    size: int
    stamp: str  # Changes when the content does.

    @classmethod
    def described(cls, name: str, url: str, info: dict[str, Any]) -> "InputFile":
        stamp = next((str(info[field]) for field in _STAMPS if field in info), "")
        return cls(name, url, info.get("size") or 0, stamp)

    def open(self) -> IO[bytes]:
        if self.stamp == _DANGLING:
            raise InputError("It is a link to nothing.")
        filesystem, path = locate(self.url)
        stream: IO[bytes] = filesystem.open(path, "rb")
        return stream

    def has_changed(self) -> bool:
        filesystem, path = locate(self.url)
        return self != self.described(self.name, self.url, file_info(filesystem, path))


def file_info(filesystem: Any, path: str) -> dict[str, Any]:
    """For a link, its target's. A dangling link fails only when it is read."""
    if isinstance(filesystem, LocalFileSystem):
        if Path(path).is_symlink() and not Path(path).exists():
            return {"type": "file", "mtime": _DANGLING}
        path = os.path.realpath(path)
    return dict(filesystem.info(path))


@contextmanager
def written_whole(url: str, drafts: str) -> Iterator[IO[bytes]]:
    """A file that appears at `url` complete, or not at all. Till then it lies in `drafts`."""
    filesystem, path = locate(url)
    draft = f"{locate(drafts)[1]}/{uuid4().hex}"
    try:
        with filesystem.open(draft, "wb") as stream:
            yield stream
            if isinstance(filesystem, LocalFileSystem):
                stream.flush()
                os.fsync(stream.fileno())
        filesystem.mv(draft, path)
    except BaseException:
        with suppress(OSError):
            filesystem.rm_file(draft)
        raise
