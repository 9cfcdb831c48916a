"""Plain-text files, as documents and as settings."""

from contextlib import nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

import chardet

from spotmark.errors import InputError
from spotmark.text.limits import MAX_FILE_BYTES, TOO_LONG

NOT_PLAIN_TEXT = (
    "It is not plain text: it is damaged, in a mix of encodings, or another kind of file. "
    "Save its text as UTF-8."
)
_DOCUMENT_LIMIT = MAX_FILE_BYTES, TOO_LONG
_LEAST_CONFIDENCE = 0.0005  # Bytes that fit no encoding get less, and even a word or two more.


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


def encoding_of(content: bytes) -> str:
    """Empty for bytes that fit none."""
    found = chardet.detect(
        content, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(content) + 1
    )
    return (found["encoding"] or "utf-8") if found["confidence"] >= _LEAST_CONFIDENCE else ""


def decode(content: bytes) -> str:
    with suppress(UnicodeError, LookupError):
        text = content.decode(encoding_of(content))
        # Scoring other bytes as if they were prose would give a misleading "not found".
        if "\0" not in text and text[:5] != "%PDF-":
            return text
    raise InputError(NOT_PLAIN_TEXT)


def stamp_of(path: Path) -> tuple[int, ...] | None:
    """Changes when the file does."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
