"""This module writes files safely: each is complete or absent.

A checksum in an output tells whether a user has edited it, so that only an unchanged one is ever
replaced.
"""

import errno
import hashlib
import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO
from uuid import uuid4

# An output holds this where its checksum belongs, until `add_checksum` fills it in.
CHECKSUM_PLACEHOLDER = "spotmark-checksum:" + "-" * 16
_CHECKSUM = re.compile(rb"spotmark-checksum:[0-9a-f-]{16}")


@contextmanager
def atomic_write(
    path: Path, *, mode: int = 0o666, overwrite: bool = True, drafts: Path | None = None
) -> Iterator[IO[bytes]]:
    """Open a draft that takes the place of `path` once the block has ended without an error.

    After a kill or a full disk, `path` therefore has either its old content or its new. `mode` is
    for a new file, and one that is replaced keeps its own. The draft lies beside `path`, or in the
    folder `drafts`. Without `overwrite`, an existing file raises FileExistsError.
    """
    if path.exists() and not path.is_file():  # A pipe or a device, such as /dev/stdout.
        with path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()
    draft = (drafts or target.parent) / f".spotmark-draft-{uuid4().hex}"
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            if overwrite and target.exists():
                _copy_permissions(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if not overwrite and target.exists():
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path))
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, draft, str(draft)):
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_file(
    path: Path, content: str | bytes, *, mode: int = 0o666, overwrite: bool = True
) -> None:
    """Write a whole file with `atomic_write`. Text is saved as UTF-8."""
    with atomic_write(path, mode=mode, overwrite=overwrite) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)


def _copy_permissions(original: Path, draft: Path) -> None:
    """Give a draft the mode and, where that is allowed, the owner of the file that it replaces."""
    status = original.stat()
    draft.chmod(stat.S_IMODE(status.st_mode))
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(draft, status.st_uid, status.st_gid)


@contextmanager
def folder_lock(folder: Path) -> Iterator[None]:
    """Wait until no other process is changing the files in this folder, and then keep others out.

    The operating system releases the lock if the process is killed.
    """
    with ExitStack() as stack:
        try:
            import fcntl

            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        except (ImportError, OSError):  # Windows and NFS can lock a file, but not a folder.
            import filelock

            stack.enter_context(filelock.FileLock(folder / ".spotmark.lock"))
        yield


def add_checksum(content: bytes) -> bytes:
    """Fill in each CHECKSUM_PLACEHOLDER with a hash of the whole content.

    >>> signed = add_checksum(f"a, b, {CHECKSUM_PLACEHOLDER}".encode())
    >>> was_edited(signed), was_edited(signed + b", my note")
    (False, True)
    """
    placeholder = CHECKSUM_PLACEHOLDER.encode()
    return content.replace(placeholder, _checksum_of(content))


def was_edited(content: bytes) -> bool:
    """Return whether the content has a checksum that no longer fits it."""
    checksums = _CHECKSUM.findall(content)
    return bool(checksums) and _checksum_of(content) not in checksums


def _checksum_of(content: bytes) -> bytes:
    """Return the checksum of the content, with any checksums in it left out."""
    digest = hashlib.sha256(_CHECKSUM.sub(b"", content)).hexdigest()
    return f"spotmark-checksum:{digest[:16]}".encode()
