"""Reading and writing files, on this machine or anywhere that fsspec reaches."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any, Self, cast
from uuid import uuid4

from spotmark._base.writing import atomic_write
from spotmark.errors import ConfigError, InputError, first_line

_DANGLING = "dangling"
_STAMPS = "ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "blob_id"


def locate(url: str) -> tuple[Any, str]:
    """Return the fsspec file system of a path or URL, and the absolute path within it."""
    import fsspec

    try:
        filesystem, path = fsspec.url_to_fs(url)
    except (ImportError, ValueError) as error:
        protocol = url.partition(":")[0]
        raise ConfigError(f"Cannot reach {protocol}:// ({first_line(error)}).") from None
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
    """Raise ConfigError if a URL does not really lie in a folder."""
    if not is_within(url, folder):
        raise ConfigError(f"{url} leads out of {folder}, and nothing is written outside that.")


def is_local(url: str) -> bool:
    """Return whether a path or URL is on this machine's own file system."""
    return is_local_disk(locate(url)[0])


def sizes_in(url: str) -> dict[str, int]:
    """Return the size of each entry of a folder, by name. A missing folder has none."""
    filesystem, path = locate(url)
    try:
        listing = filesystem.ls(path, detail=True)
    except FileNotFoundError:
        return {}
    entries = (entry for entry in listing if entry["name"] != f"{path}/")  # A store's marker.
    return {PurePosixPath(entry["name"]).name: entry["size"] for entry in entries}


def open_url(url: str) -> IO[bytes]:
    """Open a file to read. One on this machine needs no fsspec."""
    if "://" not in url:
        return Path(url).open("rb")
    filesystem, path = locate(url)
    return cast(IO[bytes], filesystem.open(path, "rb"))


def make_folder(url: str, option: str, *, check_only: bool = False) -> None:
    """Create a folder, unless `check_only`. In an object store, only require its bucket.

    A store has no folders, and to make one there would create a mistyped bucket. `option` is named
    in the error.
    """
    filesystem, path = locate(url)
    if hasattr(filesystem, "split_path"):
        if not filesystem.exists(bucket := filesystem.split_path(path)[0]):
            raise ConfigError(
                f"{option}: There is no bucket {bucket!r}. Check its name, or create it."
            )
    elif not check_only:
        filesystem.makedirs(path, exist_ok=True)


def absolute(filesystem: Any, path: str) -> str:
    """Return the absolute path of a local file, or the full URL of any other."""
    return path if is_local_disk(filesystem) else str(filesystem.unstrip_protocol(path))


@dataclass(frozen=True, slots=True)
class InputFile:
    """A file to read, as it was when it was found."""

    name: str  # As the user would write it.
    url: str
    size: int
    stamp: str  # Changes when the content does.

    @classmethod
    def described(cls, name: str, url: str, info: dict[str, Any]) -> Self:
        """Make one from the details that fsspec gives of the file."""
        stamp = next((str(info[field]) for field in _STAMPS if field in info), "")
        printable_name = name.encode(errors="backslashreplace").decode()
        return cls(printable_name, url, info.get("size") or 0, stamp)

    def open(self) -> IO[bytes]:
        """Open the file to read its stored bytes. Raise InputError if it is a dangling link."""
        if self.stamp == _DANGLING:
            raise InputError("It is a link to nothing.")
        return open_url(self.url)

    def has_changed(self) -> bool:
        """Return whether the file's size or stamp is no longer what it was."""
        return self != self.described(self.name, self.url, file_info(*locate(self.url)))


def file_info(filesystem: Any, path: str) -> dict[str, Any]:
    """Return fsspec's details of a file or a link's target. A dangling link fails when read."""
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
