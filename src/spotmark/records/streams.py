"""The bytes of a table of text: unpacked and in UTF-8 to read, and the same way back to write."""

import bz2
import codecs
import gzip
import io
import lzma
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from typing import IO, Any

import pyarrow as pa

from spotmark.errors import InputError, first_line
from spotmark.records.storage import InputFile
from spotmark.text.files import NOT_PLAIN_TEXT, encoding_of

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
_ENCODING_SAMPLE_BYTES, _ENCODING_SEARCH_BYTES = 200_000, 64_000_000


def _codec(file: InputFile) -> Callable[[IO[bytes], Any], Any] | None:
    return next((each for end, each in CODECS.items() if file.name.lower().endswith(end)), None)


def is_packed(file: InputFile) -> bool:
    return _codec(file) is not None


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


def encoding_of_row(file: InputFile, row: bytes) -> str:
    """Name the encoding of a table's row: UTF-8 if it is that, and otherwise the file's own."""
    if _is_utf8(row):
        return "utf-8"
    for encoding in _older_encoding(file), encoding_of(row):
        with suppress(UnicodeError, LookupError):
            if "\0" not in row.decode(encoding):
                return encoding
    raise InputError(NOT_PLAIN_TEXT)


@lru_cache(maxsize=16)
def _older_encoding(file: InputFile) -> str:
    """Tell one encoding from the lines that are not UTF-8. A single cell has too few clues."""
    sample = bytearray()
    searched = 0
    with suppress(InputError), opened(file) as (stream, _):
        while line := stream.readline(_ENCODING_SAMPLE_BYTES):
            searched += len(line)
            if not _is_utf8(line):
                sample += line
            if len(sample) > _ENCODING_SAMPLE_BYTES or searched > _ENCODING_SEARCH_BYTES:
                break
    return encoding_of(bytes(sample))


def _is_utf8(content: bytes) -> bool:
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    return True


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
