"""Plain-text files, as documents and as settings."""

import codecs
import logging
import os
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO

from bs4.dammit import UnicodeDammit

from spotmark.errors import InputError
from spotmark.text.limits import MAX_FILE_BYTES, TOO_LONG

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # We refuse what it would warn of.

_DOCUMENT_LIMIT = MAX_FILE_BYTES, TOO_LONG
_EMPTY_FILES = (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def read_text(file: Path | BinaryIO, limit: tuple[int, str] = _DOCUMENT_LIMIT) -> str:
    """The text of a file. Errors leave it to the caller to say which file."""
    return decode(read_bytes(file, limit))


def read_bytes(file: Path | BinaryIO, limit: tuple[int, str]) -> bytes:
    """`limit` is a number of bytes, and what to say of more."""
    try:
        with file.open("rb") if isinstance(file, Path) else nullcontext(file) as stream:
            content = stream.read(limit[0] + 1)
    except OSError as error:
        raise InputError(f"Cannot read it: {error.strerror}.") from None
    if len(content) > limit[0]:
        raise InputError(f"It is {limit[1]}")
    return content


def decode(content: bytes, legacy: str = "windows-1252") -> str:
    """UTF-8, UTF-16 with a byte order mark, or else the `legacy` encoding."""
    if content in _EMPTY_FILES:
        return ""
    decoded = UnicodeDammit(content, user_encodings=["utf-8", legacy])
    text = decoded.unicode_markup or "\0"
    # Scoring a container's bytes as if they were prose would give a misleading "not found".
    guessed = decoded.original_encoding not in ("utf-8", "utf-16le", "utf-16be", legacy)
    if (
        guessed
        or decoded.contains_replacement_characters
        or "\0" in text
        or text[:5] in ("%PDF-", "{\\rtf")
    ):
        raise InputError(
            "It is not plain text in UTF-8, UTF-16 or Windows-1252: it is damaged, in another "
            "encoding, or another kind of file. Save its text as UTF-8."
        )
    return text


def replace_file(path: Path, text: str, mode: int = 0o666) -> None:
    """Write beside the file and rename, so that a full disk cannot cost what was there.

    `mode` is for a new file.
    """
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.touch(mode)
        draft.write_text(text, encoding="utf-8")
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def stamp_of(path: Path) -> tuple[int, ...] | None:
    """Changes when the file does."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
