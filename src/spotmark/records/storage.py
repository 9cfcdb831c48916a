"""Files, here or anywhere that fsspec reaches."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any
from uuid import uuid4

from spotmark._base.writing import atomic_write
from spotmark.errors import ConfigError, InputError, first_line

_DANGLING = "dangling"
_STAMPS = "ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "blob_id"


def locate(url: str) -> tuple[Any, str]:
    """A file system, and an absolute path in it."""
    import fsspec

    try:
        filesystem, path = fsspec.url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise ConfigError(
            f"Cannot reach {url.partition(':')[0]}:// ({first_line(error)})."
        ) from None
    filesystem.invalidate_cache(path)  # Workers write while others look.
    if is_local_disk(filesystem):
        path = without_parent_steps(path)
    return filesystem, path


def is_local_disk(filesystem: Any) -> bool:
    """Return whether one of fsspec's file systems is this machine's own."""
    return bool(filesystem.protocol[0] == "file")  # It has two names: "file" and "local".


def without_parent_steps(path: str) -> str:
    """Resolve a local path as far as its last `..`, following links as the system does."""
    head, step, tail = f"{path}/".rpartition("/../")
    return Path(os.path.realpath(head + step) if step else "/", tail).as_posix()


def real_place(url: str) -> str:
    """Return where a URL really is, once any links are followed."""
    return url if "://" in url else Path(os.path.realpath(url)).as_posix()


def is_within(url: str, folder: str) -> bool:
    """Return whether a URL really lies in a folder, or is that folder."""
    if ".." in url.split("/"):  # An object store's names may have it.
        return False
    return f"{real_place(url)}/".startswith(real_place(folder).rstrip("/") + "/")


def require_within(url: str, folder: str) -> None:
    if not is_within(url, folder):
        raise ConfigError(f"{url} leads out of {folder}, and nothing is written outside that.")


def is_local(url: str) -> bool:
    return is_local_disk(locate(url)[0])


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
    local = is_local_disk(filesystem)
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
        if "://" not in self.url:
            return Path(self.url).open("rb")
        filesystem, path = locate(self.url)
        stream: IO[bytes] = filesystem.open(path, "rb")
        return stream

    def has_changed(self) -> bool:
        filesystem, path = locate(self.url)
        return self != self.described(self.name, self.url, file_info(filesystem, path))


def file_info(filesystem: Any, path: str) -> dict[str, Any]:
    """For a link, its target's. A dangling link fails only when it is read."""
    if is_local_disk(filesystem):
        if Path(path).is_symlink() and not Path(path).exists():
            return {"type": "file", "mtime": _DANGLING}
        path = os.path.realpath(path)
    return dict(filesystem.info(path))


@contextmanager
def written_whole(url: str, folder: str, drafts: str, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """Open a file that appears at `url` complete or not at all, and never outside `folder`.

    Until then it lies in `drafts`, which is the name of a folder within that one.
    """
    require_within(url, folder)
    require_within(f"{folder}/{drafts}", folder)
    filesystem, path = locate(url)
    drafts_path = locate(f"{folder}/{drafts}")[1]
    if is_local_disk(filesystem):
        with atomic_write(Path(path), mode=mode, drafts=Path(drafts_path)) as stream:
            yield stream
        return
    draft = f"{drafts_path}/{uuid4().hex}"
    try:
        with filesystem.open(draft, "wb") as stream:
            yield stream
        filesystem.mv(draft, path)
    except BaseException:
        with suppress(OSError):
            filesystem.rm_file(draft)
        raise
