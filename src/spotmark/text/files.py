"""Plain-text files, as documents and as configs."""

import codecs
import logging
from pathlib import Path
from typing import BinaryIO

from bs4.dammit import UnicodeDammit

from spotmark.errors import InputError
from spotmark.text.limits import MAX_FILE_BYTES, TOO_LONG

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # We refuse what it would warn of.

_EMPTY_FILES = (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def read_text(path: Path) -> str:
    """The text of a file. Errors leave it to the caller to say which file."""
    try:
        with path.open("rb") as file:
            return read_stream(file)
    except OSError as error:
        raise InputError(f"Cannot read it: {error.strerror}.") from None


def read_stream(stream: BinaryIO) -> str:
    content = stream.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"It is {TOO_LONG}")
    if content in _EMPTY_FILES:
        return ""
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup or "\0"
    # Scoring a container's bytes as if they were prose would give a misleading "not found".
    if decoded.contains_replacement_characters or "\0" in text or text[:5] in ("%PDF-", "{\\rtf"):
        raise InputError(
            "It is not plain text in UTF-8, UTF-16 or Windows-1252: it is damaged, in another "
            "encoding, or a Word file, a PDF or the like. Save its text as UTF-8."
        )
    return text
