"""Finding the documents in the files, folders and .zip archives that a user names."""

import os
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from io import BytesIO
from itertools import chain, islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import chardet

from spotmark._base.folders import natural_sort_key, walk
from spotmark.documents import DOCUMENT_LIMIT
from spotmark.errors import InputError
from spotmark.text.files import read_bytes
from spotmark.text.limits import MAX_FILES, MAX_ZIP_DEPTH, MAX_ZIP_UNPACKED_BYTES

# What a file manager or an office program leaves beside people's files.
_JUNK = "__MACOSX", ".DS_Store", "Thumbs.db", "desktop.ini"
_JUNK_PREFIXES = "._", "~$", ".~lock."
_DOCUMENT_MEMBERS = {"[Content_Types].xml", "mimetype"}  # A zip with one of these is a document.
_IS_ENCRYPTED = 0x1
# zipfile expands a whole block of these in memory, whatever size the member declares.
_UNBOUNDED = zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA
_HAS_UTF8_NAME = 0x800
_WESTERN_WORDS = re.compile(r"(?:[ -~]|[ÄÅÇÉÑÖÜàâäåæçèéêëîïñôöùûüáíóúß]{1,2}(?![^ -~]))*+")
_CODE_PAGES = (  # Those in which Windows and its archivers write names.
    *("cp437", "cp850", "cp852", "cp857", "cp866", "cp737", "cp862", "cp720", "cp775", "cp874"),
    *("cp932", "gb18030", "cp949", "big5hkscs", "cp1251", "cp1252"),
)


class Submission(NamedTuple):
    """A document to check, which is read only when `read` is called."""

    name: str
    read: Callable[[], bytes]  # Raises InputError, and leaves it to the caller to say which file.
    was_named: bool = False  # By the user, and not found in a folder or an archive.


def gather(names: Iterable[str]) -> list[Submission]:
    """Find the documents that some paths stand for. Raise InputError if there are too many.

    Nothing is unpacked to the disk. What cannot be read is among them, and says why when it is
    read.
    """
    submissions = chain.from_iterable(map(_Gatherer(MAX_ZIP_UNPACKED_BYTES).named, names))
    found = list(islice(submissions, MAX_FILES + 1))
    if len(found) > MAX_FILES:
        raise InputError(
            f"There are over {MAX_FILES:,} files. Check a part, or use `spotmark scan`."
        )
    return found


def gather_upload(name: str, content: bytes, most_unpacked: int) -> Iterator[Submission]:
    """Find the documents in a stranger's .zip, which may unpack to `most_unpacked` bytes."""
    return _Gatherer(most_unpacked, is_upload=True).in_memory(name, content)


class _Gatherer:
    """The search for one check's documents, which counts how much its archives unpack to."""

    def __init__(self, most_unpacked: int, *, is_upload: bool = False) -> None:
        """Start with nothing unpacked and no archive open."""
        self._most_unpacked = most_unpacked
        self._is_upload = is_upload
        self._unpacked = 0
        # Members are read in order, so one open archive is enough. It closes when it is dropped.
        self._open_on_disk = lru_cache(maxsize=1)(_open_archive)

    def named(self, name: str) -> Iterable[Submission]:
        """Find the documents that one argument stands for. A dash is standard input."""
        if name == "-":
            return [Submission(name, partial(read_bytes, sys.stdin.buffer, DOCUMENT_LIMIT), True)]
        if os.path.isdir(name):  # noqa: PTH112 - Path would raise for a name that is too long.
            return _or_empty(name, self._folder(Path(name)))
        return (file._replace(was_named=file.name == name) for file in self._file(Path(name), name))

    def in_memory(self, name: str, content: bytes) -> Iterator[Submission]:
        """Find the documents that a file stands for, given its bytes."""
        return self._unzipped(Submission(name, lambda: content), None, 1)

    def _folder(self, folder: Path) -> Iterator[Submission]:
        """Yield the documents under a folder, and whatever in it cannot be read."""
        for entry in walk(folder, _is_junk):
            name = str(entry.path)
            if entry.type == "file":
                yield from self._file(entry.path, name)
            elif entry.type == "other":
                yield _unreadable(name, "It is a broken link, a pipe or a device.")
            elif entry.type == "hidden_folder":
                yield _unreadable(name, "It is a hidden folder. Name it, to have it checked.")
            elif entry.error:
                yield _unreadable(name, f"Cannot read this folder: {entry.error.strerror}.")

    def _file(self, path: Path, name: str) -> Iterator[Submission]:
        """Yield a file on the disk, or its members if it is an archive."""
        return self._unzipped(Submission(name, partial(read_bytes, path, DOCUMENT_LIMIT)), path, 1)

    def _unzipped(self, file: Submission, path: Path | None, depth: int) -> Iterator[Submission]:
        """Yield a file, or if it is a .zip the documents in it. `path` is None for a member."""
        if not file.name.lower().endswith(".zip"):
            yield file
            return
        try:
            if depth > MAX_ZIP_DEPTH:
                raise InputError(f"It lies within {MAX_ZIP_DEPTH} other archives. Unpack it.")
            archive = self._open_on_disk(path) if path else _open_archive(BytesIO(file.read()))
        except InputError as error:
            yield _unreadable(file.name, str(error))
            return
        if not _DOCUMENT_MEMBERS.isdisjoint(archive.namelist()):
            yield file
            return
        if self._is_upload and any(m.compress_type in _UNBOUNDED for m in archive.infolist()):
            yield _unreadable(file.name, "It is packed with bzip2 or LZMA. Unpack it first.")
            return
        # zipfile unpacks no more than a member declares, so the declared sizes can be trusted.
        self._unpacked += sum(member.file_size for member in archive.infolist())
        if self._unpacked > self._most_unpacked:
            limit = f"{self._most_unpacked / 1e9:g} GB"
            raise InputError(f"{file.name}: Unpacked, the archives are over the limit of {limit}.")
        get_archive = partial(self._open_on_disk, path) if path else lambda: archive
        members = _members(file.name, archive, get_archive)
        found = (inner for member in members for inner in self._unzipped(member, None, depth + 1))
        yield from _or_empty(file.name, found)


def _members(
    name: str, archive: zipfile.ZipFile, get_archive: Callable[[], zipfile.ZipFile]
) -> Iterator[Submission]:
    """Yield an archive's files in natural order. Each is read later, from `get_archive()`."""
    members = archive.infolist()
    named = zip(_names_of(members), members, strict=True)
    for inner, member in sorted(named, key=lambda pair: natural_sort_key(pair[0])):
        if not inner.endswith("/") and not any(map(_is_junk, PurePosixPath(inner).parts)):
            yield Submission(f"{name}/{inner}", partial(_read_member, get_archive, member))


def _open_archive(file: Path | BytesIO) -> zipfile.ZipFile:
    """Open a .zip archive, or raise InputError with the cause."""
    try:
        return zipfile.ZipFile(file)
    except OSError as error:
        raise InputError(f"Cannot read it: {error.strerror or 'it is damaged'}.") from None
    except Exception:
        raise InputError("It is a damaged .zip archive. Ask for another copy.") from None


def _read_member(get_archive: Callable[[], zipfile.ZipFile], member: zipfile.ZipInfo) -> bytes:
    """Unpack one member of an archive, or raise InputError with the cause."""
    if member.flag_bits & _IS_ENCRYPTED:
        raise InputError("It is encrypted. Unpack the archive with its password first.")
    if member.file_size > DOCUMENT_LIMIT[0]:
        raise InputError(f"It is {DOCUMENT_LIMIT[1]}")
    archive = get_archive()
    try:
        with archive.open(member) as file:
            return file.read(member.file_size + 1)
    except NotImplementedError:
        raise InputError("It is packed in a way that is not read. Unpack it first.") from None
    except Exception:  # Each way of packing has errors of its own.
        raise InputError("It is damaged in the archive. Ask for another copy.") from None


def _names_of(members: list[zipfile.ZipInfo]) -> list[str]:
    """Return the members' paths, decoded and with forward slashes.

    Windows writes names in its language's code page, and does not say which. That is told from all
    such names together. Some Windows programs write backslashes.
    """
    names = list(map(_stored_name, members))
    encoding = "cp437"
    if undecoded := [name for name in names if isinstance(name, bytes)]:
        words = dict.fromkeys(word for name in undecoded for word in re.split(b"[/. ]", name))
        sample = b" ".join(word for word in words if not word.isascii())
        # A few accents are too little to tell by, so the format's own code page has the first say.
        if not _WESTERN_WORDS.fullmatch(sample.decode(encoding)):
            encoding = chardet.detect(sample, include_encodings=_CODE_PAGES)["encoding"] or encoding
    decoded = (
        each if isinstance(each, str) else each.decode(encoding, "replace") for each in names
    )
    return [name.replace("\\", "/") for name in decoded]


def _stored_name(member: zipfile.ZipInfo) -> str | bytes:
    """Return a member's path if the archive has it in Unicode, and otherwise its bytes."""
    if member.flag_bits & _HAS_UTF8_NAME:
        return member.filename
    stored = member.orig_filename.encode("cp437")  # This is how zipfile decoded it.
    # An extra field may give the name in UTF-8, after a version and the checksum of the old name.
    opening = b"\x01" + zlib.crc32(stored).to_bytes(4, "little")
    if field := re.search(b"up(..)" + re.escape(opening), member.extra, re.DOTALL):
        stored = member.extra[field.end() : field.end(1) + int.from_bytes(field[1], "little")]
    with suppress(UnicodeError):
        return stored.decode()  # macOS writes names in UTF-8 and does not say so.
    return stored


def _or_empty(name: str, found: Iterator[Submission]) -> Iterator[Submission]:
    """Yield what was found in a folder or an archive, or else an entry that says it is empty."""
    yield next(found, _unreadable(name, "It holds no file."))
    yield from found


def _unreadable(name: str, cause: str) -> Submission:
    """Return an entry whose `read` raises InputError with this cause."""

    def refuse() -> bytes:
        """Raise the error."""
        raise InputError(cause)

    return Submission(name, refuse)


def _is_junk(name: str) -> bool:
    """Return whether a name is one that a file manager or an office program leaves behind."""
    return name in _JUNK or name.startswith(_JUNK_PREFIXES)
