"""Documents as people save them."""

import hashlib
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import BinaryIO

from spotmark.documents.extract import Extract
from spotmark.documents.kinds import FileKind, kind_of
from spotmark.errors import InputError, needs_extra
from spotmark.text.files import decode, read_bytes
from spotmark.text.formatting import Formatted, formatting_of
from spotmark.text.limits import MAX_CHARACTERS, MAX_DOCUMENT_BYTES, MAX_FILE_BYTES, TOO_LONG

DOCUMENT_LIMIT = (
    MAX_DOCUMENT_BYTES,
    f"over the limit of {MAX_DOCUMENT_BYTES // 10**6} MB for a document.",
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Source:
    """A document's text, and where it came from."""

    text: str
    kind: FileKind = "text"
    sha256: str
    page_starts: tuple[int, ...] = ()
    not_checked: tuple[str, ...] = ()


def read_document(path: str | Path) -> str:
    """The text of any file that `spotmark check` reads, as a reader sees it.

    The string carries the file's formatting, and what could not be read, for `check` to use. So
    pass it on unchanged.
    """
    try:
        return read_source(Path(path), str(path)).text
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_source(file: Path | BinaryIO, name: str = "") -> Source:
    """Errors leave it to the caller to say which file."""
    return parse_source(read_bytes(file, DOCUMENT_LIMIT), name)


def typed_source(text: str) -> Source:
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
    return Source(text=text, sha256=digest)


def parse_source(content: bytes, name: str = "") -> Source:
    if (kind := kind_of(content, PurePath(name).suffix.lower())) != "text":
        with needs_extra("documents"):
            from spotmark.documents.structured import FileReader

            kind, found = FileReader().read(content, kind)
        text = Formatted.of(found.text, formatting_of(found.text), found.not_checked)
        found = found._replace(text=text)
    elif len(content) > MAX_FILE_BYTES:
        raise InputError(f"It is no Word file or PDF, and as text it is {TOO_LONG}")
    else:
        found = Extract(decode(content))  # Markdown too: its marks are the model's tokens.
    if len(found.text) > MAX_CHARACTERS:
        raise InputError(f"Its text is {TOO_LONG}")
    return Source(kind=kind, sha256=hashlib.sha256(content).hexdigest(), **found._asdict())
