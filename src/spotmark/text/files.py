"""This module reads files within a limit, and is the one place that detects an encoding."""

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
_LEAST_CONFIDENCE = 0.0005  # Bytes that fit no encoding get less, and even a word or two more.


def read_text(file: Path | BinaryIO) -> str:
    """Read and decode a plain-text file. An error leaves it to the caller to name the file."""
    return decode(read_bytes(file, (MAX_FILE_BYTES, TOO_LONG)))


def read_bytes(file: Path | BinaryIO, limit: tuple[int, str]) -> bytes:
    """Read a file or a stream. `limit` has the most bytes allowed, and what to say of more."""
    try:
        with file.open("rb") if isinstance(file, Path) else nullcontext(file) as stream:
            content = stream.read(limit[0] + 1)
    except OSError as error:
        raise InputError(f"Cannot read it: {error.strerror}.") from None
    if len(content) > limit[0]:
        raise InputError(f"It is {limit[1]}")
    return content


def detect_encoding(content: bytes) -> str:
    """Return the encoding of a whole file, judged from all its bytes, or "" if none fits."""
    found = chardet.detect(
        content, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(content) + 1
    )
    return (found["encoding"] or "utf-8") if found["confidence"] >= _LEAST_CONFIDENCE else ""


def decode(content: bytes) -> str:
    """Decode a whole file in the encoding that fits it. Raise `InputError` if it is not text."""
    with suppress(UnicodeError, LookupError):
        text = content.decode(detect_encoding(content))
        # Scoring other bytes as if they were prose would give a misleading "not found".
        if "\0" not in text and text[:5] != "%PDF-":
            return text
    raise InputError(NOT_PLAIN_TEXT)


def file_stamp(path: Path) -> tuple[int, ...] | None:
    """Return numbers that change whenever a file does, or None if it cannot be reached."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
