"""The bytes of a table of text: unpacked and in UTF-8 to read, and the same way back to write."""

import bz2
import codecs
import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

import pyarrow as pa

from spotmark.corpus.storage import InputFile
from spotmark.errors import InputError, first_line

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


def _xz(stream: IO[bytes], mode: Any) -> Any:
    return lzma.LZMAFile(stream, mode, preset=1 if mode == "wb" else None)


def _zstd(stream: IO[bytes], mode: Any) -> Any:
    long_window = {zstd.DecompressionParameter.window_log_max: 31}  # As `zstd --long=31` needs.
    return zstd.ZstdFile(stream, mode, options=long_window if mode == "rb" else None)  # type: ignore[arg-type]


# Copies are packed at quick settings, and with no date, so that every run gives the same bytes.
CODECS: dict[str, Callable[[IO[bytes], Any], Any]] = {
    ".gz": lambda stream, mode: gzip.GzipFile("", mode, 3, stream, mtime=0),
    ".zst": _zstd,
    ".zstd": _zstd,
    ".bz2": bz2.BZ2File,
    ".xz": _xz,
}
_UTF16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_PACKED = b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zX", b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0"
_DAMAGE = pa.ArrowException, UnicodeError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError
_BUFFER = 1 << 16


def _codec(file: InputFile) -> Callable[[IO[bytes], Any], Any] | None:
    return next((each for end, each in CODECS.items() if file.name.lower().endswith(end)), None)


@contextmanager
def _unpacked(file: InputFile) -> Iterator[tuple[io.BufferedReader, IO[bytes]]]:
    with file.open() as stored, damage_as_bad_input():
        source: Any = codec(stored, "rb") if (codec := _codec(file)) else stored
        yield io.BufferedReader(source, _BUFFER), stored


@contextmanager
def opened(file: InputFile) -> Iterator[tuple[io.BufferedReader, IO[bytes]]]:
    """A stream in which a byte 10 is a line end, and the file that lies under it."""
    with _unpacked(file) as (stream, stored):
        if stream.peek(4).startswith(_PACKED):
            raise InputError("Its name says that it is text, but it is compressed or binary.")
        if stream.peek(2).startswith(tuple(_UTF16)):
            transcoded = pa.transcoding_input_stream(pa.PythonFile(stream, "r"), "utf-16", "utf-8")
            stream = io.BufferedReader(transcoded, _BUFFER)
        yield stream, stored


@contextmanager
def written_like(file: InputFile, out: IO[bytes], *, packed: bool = True) -> Iterator[Any]:
    """Takes such a stream's bytes, and writes them packed and encoded as the file was."""
    with _unpacked(file) as (stream, _):
        mark = stream.read(2)
    with ExitStack() as stack:
        copy: Any = out
        if packed and (codec := _codec(file)):
            copy = stack.enter_context(io.BufferedWriter(codec(out, "wb"), _BUFFER))
        if mark in _UTF16:
            copy.write(mark)
            copy = codecs.EncodedFile(copy, "utf-8", _UTF16[mark])
        yield copy


def can_seek_lines(file: InputFile) -> bool:
    if _codec(file):
        return False
    with file.open() as stream:
        return not stream.read(4).startswith((*_UTF16, *_PACKED))


@contextmanager
def damage_as_bad_input() -> Iterator[None]:
    """A failing disk or network is not damage: that stops the scan, and a rerun tries again."""
    try:
        yield
    except (*_DAMAGE, OSError) as error:
        is_of_content = type(error) in (OSError, gzip.BadGzipFile) and not getattr(
            error, "errno", 0
        )
        if isinstance(error, MemoryError) or (isinstance(error, OSError) and not is_of_content):
            raise
        cause = "broken UTF-16" if isinstance(error, UnicodeError) else first_line(error)
        raise InputError(f"It is damaged or incomplete ({cause.rstrip('.')}).") from None
