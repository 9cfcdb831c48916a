"""Plain-text files, as documents and as configs."""

from pathlib import Path
from typing import BinaryIO

from charset_normalizer import from_bytes

from spotmark.errors import InputError
from spotmark.text.limits import MAX_FILE_BYTES, TOO_LONG

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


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
    match = from_bytes(content, cp_isolation=_ENCODINGS, threshold=1000).best()
    # Scoring a container's bytes as if they were prose would give a misleading "not found".
    if match is None or "\0" in (text := str(match)) or text.startswith(("%PDF-", "{\\rtf")):
        raise InputError(
            "It is not plain text in UTF-8, UTF-16 or Windows-1252. If it is a Word file, a PDF "
            "or the like, save its text as UTF-8."
        )
    return text
