"""Search a file for keys and access tokens before it is copied, through any layers of packing."""

import re
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from typing import IO

from spotmark._base.secrets import SecretFinder
from spotmark.corpus.cleaning import arrow_files
from spotmark.documents import mail_parts, parse_document
from spotmark.documents.file_types import detect_file_type
from spotmark.errors import InputError, MissingExtraError
from spotmark.records import streams
from spotmark.records.records import InputFormat
from spotmark.records.storage import InputFile
from spotmark.text.limits import MAX_DOCUMENT_BYTES, MAX_UNPACKED_BYTES

_HOLDS_SECRET = "It holds a key or an access token, which is never copied."
_UNSEARCHABLE = "It could hold a key, and is too large, damaged or packed in a way that hides one."
# The bytes with which each kind of compressed file opens.
_OPENINGS = {".gz": b"\x1f\x8b", ".bz2": b"BZh", ".xz": b"\xfd7zXZ", ".zst": b"\x28\xb5\x2f\xfd"}
# The same for 7z, RAR, LZ4, compress, lzip, pzstd, CAB, ar, Parquet and Arrow.
_NOT_UNPACKED = re.compile(
    rb"7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18|\x1f\x9d|LZIP\x01|P\*M\x18|MSCF\0|!<arch>|PAR1|ARROW1"
)
# A MIME header, or an encoded word in a subject. A mail with neither hides nothing from a search.
_ENCODED_MAIL = re.compile(rb"content-type:|content-transfer-encoding:|=\?[\w-]+\?[bq]\?")


def require_no_secret_in_file(
    file: InputFile, input_kind: InputFormat, finder: SecretFinder
) -> None:
    """Raise InputError unless all of a file was searched, in every column, and holds no secret."""
    if input_kind == "documents":
        with file.open() as stored:
            require_no_secret(stored.read(MAX_DOCUMENT_BYTES + 1), file.name, finder)
    elif input_kind in ("parquet", "arrow"):
        if arrow_files.holds_secret(file, input_kind, finder):
            raise InputError(_HOLDS_SECRET)
    else:
        with streams.opened(file) as (stream, _):
            require_no_secret(stream.peek(), "", finder)  # It may be an archive, wrongly named.
            if finder.finds_in_stream(stream):
                raise InputError(_HOLDS_SECRET)


def require_no_secret(content: bytes, name: str, finder: SecretFinder) -> None:
    """Raise InputError unless a file and every file within it were searched and hold no secret."""
    if len(content) > MAX_DOCUMENT_BYTES:
        raise InputError(_UNSEARCHABLE)
    waiting = [(name, content)]
    bytes_left = MAX_UNPACKED_BYTES
    while waiting:
        name, content = waiting.pop()
        if finder.finds(content) or finder.finds(_visible_text(content, name)):
            raise InputError(_HOLDS_SECRET)
        try:
            for inner_name, stream in _inner_files(content):
                inner = stream.read(bytes_left + 1)
                bytes_left -= len(inner)
                if bytes_left < 0:
                    raise InputError(_UNSEARCHABLE)
                waiting.append((inner_name, inner))
        except Exception:  # Each way of packing has errors of its own.
            raise InputError(_UNSEARCHABLE) from None


def _visible_text(content: bytes, name: str) -> str:
    """Return the text of a formatted document, whose markup may split a key.

    It is empty for any other file, and for a mail, whose parts are searched one by one.
    """
    with suppress(InputError, MissingExtraError):
        if detect_file_type(content, name) not in ("text", "mail"):
            return parse_document(content, name).text
    return ""


def _inner_files(content: bytes) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the name and a stream of each file that is packed directly within this content."""
    stream = BytesIO(content)
    codec = next((name for name, opening in _OPENINGS.items() if content.startswith(opening)), None)
    if codec:
        yield "", streams.CODECS[codec](stream, "rb")
    elif _NOT_UNPACKED.match(content):
        raise InputError(_UNSEARCHABLE)
    elif tarfile.is_tarfile(stream):
        with tarfile.open(fileobj=stream) as tar:
            for entry in filter(tarfile.TarInfo.isfile, tar):
                yield entry.name, tar.extractfile(entry) or BytesIO()
    elif content.startswith(b"PK\x03\x04") or zipfile.is_zipfile(stream):
        with zipfile.ZipFile(stream) as archive:
            yield from ((member.filename, archive.open(member)) for member in archive.infolist())
    elif _ENCODED_MAIL.search(content.lower()):
        for part in mail_parts.all_parts(content):
            yield "", BytesIO(str(part["Subject"] or "").encode(errors="replace"))
            # Text that only quotes a mail's header parses as a mail whose body is all of it.
            if part.keys() and not part.is_multipart():
                yield mail_parts.name_of(part), BytesIO(mail_parts.decoded_body(part))
