"""Decompressing and decoding tables of text to read them, and the reverse to write their copies."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache, partial
from importlib import import_module
from typing import IO, Any

from spotmark.errors import InputError, first_line, needs_extra
from spotmark.records.storage import InputFile
from spotmark.text.files import NOT_PLAIN_TEXT, detect_encoding

ZSTD_MODULE = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"


def _zstd(stream: IO[bytes], mode: Any) -> Any:
    """Wrap a stream to read or write Zstandard."""
    with needs_extra("corpus"):
        zstd = import_module(ZSTD_MODULE)
    long_window = {zstd.DecompressionParameter.window_log_max: 31}  # As `zstd --long=31` needs.
    return zstd.ZstdFile(stream, mode, options=long_window if mode == "rb" else None)


# Copies are packed at quick settings, and with no date, so that every run gives the same bytes.
CODECS: dict[str, Callable[[IO[bytes], Any], Any]] = {
    ".gz": lambda stream, mode: gzip.GzipFile("", mode, 3, stream, mtime=0),
    ".zst": _zstd,
    ".zstd": _zstd,
    ".bz2": bz2.BZ2File,
    ".xz": lambda stream, mode: lzma.LZMAFile(stream, mode, preset=1 if mode == "wb" else None),  # noqa: SIM115
}
_UTF16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_PACKED = b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zX", b"PK\x03\x04", b"PAR1", b"\xd0\xcf\x11\xe0"
NOT_UTF8 = *_UTF16, *_PACKED  # A file that opens so cannot be read from its middle.
_DAMAGE = UnicodeError, EOFError, zlib.error, lzma.LZMAError
_CYRILLIC_BY_LATIN = re.compile("[A-Za-z][\u0400-\u04ff]|[\u0400-\u04ff][A-Za-z]")
_CYRILLIC_PAIR = re.compile("[\u0400-\u04ff]{2}")
_BUFFER = 1 << 16
_ENCODING_SAMPLE_BYTES = 200_000
_ENCODING_SEARCH_BYTES = 64_000_000


class _Utf16AsUtf8(io.RawIOBase):
    """A stream that gives the text of a UTF-16 stream as UTF-8."""

    def __init__(self, stream: IO[bytes]) -> None:
        """Wrap a stream that starts with a byte order mark."""
        self._text = io.TextIOWrapper(stream, "utf-16", newline="")
        self._pending = b""

    def readable(self) -> bool:
        """Return True, as `io.BufferedReader` requires."""
        return True

    def readinto(self, buffer: Any) -> int:
        """Fill a buffer with the next bytes of UTF-8, and return how many there are."""
        content = self._pending or self._text.read(len(buffer)).encode()
        count = min(len(content), len(buffer))
        buffer[:count] = content[:count]
        self._pending = content[count:]
        return count


def codec_of(file: InputFile) -> Callable[[IO[bytes], Any], Any] | None:
    """Return the compression that a file's suffix calls for, or None."""
    return next((CODECS[suffix] for suffix in CODECS if file.name.lower().endswith(suffix)), None)


@contextmanager
def _unpacked(file: InputFile) -> Iterator[tuple[io.BufferedReader, IO[bytes]]]:
    """Open a file, and yield its decompressed bytes and the stored file under them."""
    with file.open() as stored, damage_as_bad_input():
        source: Any = codec(stored, "rb") if (codec := codec_of(file)) else stored
        yield io.BufferedReader(source, _BUFFER), stored


@contextmanager
def opened(file: InputFile) -> Iterator[tuple[io.BufferedReader, IO[bytes]]]:
    """Open a text file, and yield a stream of its bytes and the stored file under that.

    The stream is decompressed, and UTF-16 is given as UTF-8, so that a byte 10 is always a line
    end.
    """
    with _unpacked(file) as (stream, stored):
        if stream.peek(4).startswith(_PACKED):
            raise InputError("Its name says that it is text, but it is compressed or binary.")
        if stream.peek(2).startswith(tuple(_UTF16)):
            stream = io.BufferedReader(_Utf16AsUtf8(stream), _BUFFER)
        yield stream, stored


@contextmanager
def written_like(file: InputFile, out: IO[bytes], *, packed: bool = True) -> Iterator[Any]:
    """Yield a stream that takes what `opened` gives, and writes it to `out` as the file had it.

    UTF-16 is restored, and so is compression unless `packed` is false.
    """
    with _unpacked(file) as (stream, _):
        bom = stream.read(2)
    with ExitStack() as stack:
        copy: Any = out
        if packed and (codec := codec_of(file)):
            copy = stack.enter_context(io.BufferedWriter(codec(out, "wb"), _BUFFER))
        if bom in _UTF16:
            copy.write(bom)
            copy = codecs.EncodedFile(copy, "utf-8", _UTF16[bom])
        yield copy


def encoding_of_row(file: InputFile, row: bytes) -> str:
    """Name the encoding of a table's row: UTF-8 if it is that, and otherwise the file's own."""
    if _is_utf8(row):
        return "utf-8"
    # The row alone is judged only if the file's encoding fails on it, as when files were joined.
    for guess in partial(_legacy_encoding, file), partial(detect_encoding, row):
        with suppress(UnicodeError, LookupError):
            if "\0" not in row.decode(encoding := guess()):
                return encoding
    raise InputError(NOT_PLAIN_TEXT)


@lru_cache(maxsize=16)
def _legacy_encoding(file: InputFile) -> str:
    """Guess one encoding for a file, from all its lines that are not UTF-8.

    A single cell has too few clues. The name is empty if no encoding fits.
    """
    sample = bytearray()
    searched = 0
    with suppress(InputError), opened(file) as (stream, _):
        while line := stream.readline(_ENCODING_SAMPLE_BYTES):
            searched += len(line)
            if not _is_utf8(line):
                sample += line
            if len(sample) > _ENCODING_SAMPLE_BYTES or searched > _ENCODING_SEARCH_BYTES:
                break
    encoding = detect_encoding(bytes(sample))
    # In a small table, chardet may take accents for Cyrillic. That is not written in Latin words.
    text = sample.decode(encoding or "ascii", "replace")
    if len(_CYRILLIC_BY_LATIN.findall(text)) > len(_CYRILLIC_PAIR.findall(text)):
        return "cp1252"
    return encoding


def _is_utf8(content: bytes) -> bool:
    """Return whether some bytes are valid UTF-8."""
    with suppress(UnicodeDecodeError):
        content.decode()
        return True
    return False


@contextmanager
def damage_as_bad_input(*library_errors: type[Exception]) -> Iterator[None]:
    """Turn the errors that a damaged file causes, `library_errors` among them, into InputError.

    A failing disk or network is not damage: that stops the scan, and a rerun tries again.
    """
    try:
        yield
    except Exception as error:
        zstd = sys.modules.get(ZSTD_MODULE)  # It is imported only for a file that needs it.
        damage = *_DAMAGE, *library_errors, getattr(zstd, "ZstdError", EOFError)
        if isinstance(error, OSError):  # Decompressors raise it too, but with no error number.
            is_damage = type(error) in (OSError, gzip.BadGzipFile) and not error.errno
        else:
            is_damage = isinstance(error, damage) and not isinstance(error, MemoryError)
        if not is_damage:
            raise
        cause = "broken UTF-16" if isinstance(error, UnicodeError) else first_line(error)
        raise InputError(f"It is damaged or incomplete ({cause.rstrip('.')}).") from None
