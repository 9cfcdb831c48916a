"""The bytes of a table of text, unpacked and transcoded by Arrow."""

import codecs
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import pyarrow as pa

from spotmark.corpus.storage import InputFile
from spotmark.errors import InputError, first_line

CODECS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2"}
_UTF16 = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE
_PACKED = b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0"
_BUFFER = 1 << 16


@contextmanager
def opened(file: InputFile) -> Iterator[tuple[io.BufferedReader, IO[bytes]]]:
    """A stream in which a byte 10 is a line end, and the file that lies under it."""
    codec = next((name for end, name in CODECS.items() if file.name.lower().endswith(end)), None)
    with file.open() as stored, damage_as_bad_input():
        source = pa.input_stream(pa.PythonFile(stored, "r"), compression=codec)
        stream = io.BufferedReader(source, _BUFFER)
        if stream.peek(4).startswith(_PACKED):
            raise InputError("Its name says that it is text, but it is compressed or binary.")
        if stream.peek(2).startswith(_UTF16):
            transcoded = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), "utf-16", "utf-8")
            stream = io.BufferedReader(transcoded, _BUFFER)
        yield stream, stored


def can_seek_lines(file: InputFile) -> bool:
    if file.name.lower().endswith(tuple(CODECS)):
        return False
    with file.open() as stream:
        return not stream.read(4).startswith(_UTF16 + _PACKED)


@contextmanager
def damage_as_bad_input() -> Iterator[None]:
    """A failing disk or network is not damage: that stops the scan, and a rerun tries again."""
    try:
        yield
    except (pa.ArrowException, UnicodeError, OSError) as error:
        if isinstance(error, MemoryError) or (
            isinstance(error, OSError) and (type(error) is not OSError or error.errno)
        ):
            raise
        cause = "broken UTF-16" if isinstance(error, UnicodeError) else first_line(error)
        raise InputError(f"It is damaged or incomplete ({cause.rstrip('.')}).") from None
