"""This package reads files of every supported type into a `Document`."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from spotmark.documents.document import Document, DocumentText
from spotmark.documents.file_types import detect_file_type
from spotmark.documents.ocr import as_language
from spotmark.documents.plausibility import unread_parts
from spotmark.errors import InputError, errors_at, needs_extra
from spotmark.text.files import decode, read_bytes
from spotmark.text.limits import MAX_CHARACTERS, MAX_DOCUMENT_BYTES, MAX_FILE_BYTES, TOO_LONG

_TOO_LARGE = f"over the limit of {MAX_DOCUMENT_BYTES // 10**6} MB for a document."
DOCUMENT_LIMIT = MAX_DOCUMENT_BYTES, _TOO_LARGE  # In the form that `read_bytes` takes.


def read_document(path: str | Path, *, ocr_language: str | None = None) -> str:
    """Read the text of any file that `spotmark check` reads, as a reader sees it.

    Args:
        path: A text, Word, PDF, HTML or mail file, or any other kind in docs/documents.md.
        ocr_language: The language of any scans and pictures, as Tesseract names it, such as "deu"
            or "eng+fra". By default it is "eng".

    Returns:
        The text, whose characters a result's offsets count. Pass it to `Verifier.check` unchanged.
        It refers to the file's formatting and unread parts, which a string made from it does not.

    Raises:
        ConfigError: `ocr_language` is not the name of a language.
        InputError: The file is missing, damaged, too large, or of a kind that is not read.
        MissingExtraError: Its kind needs the `documents` extra, which is not installed.

    Example:
        >>> sample = Path(__file__).parents[1] / "demo/sample.txt"
        >>> read_document(sample) == sample.read_text(encoding="utf-8")
        True
    """
    with errors_at(path):
        document = load_document(Path(path), str(path), ocr_language=ocr_language)
    text = DocumentText(document.text)
    text.document = document
    return text


def load_document(
    file: Path | BinaryIO, name: str = "", *, ocr_language: str | None = None
) -> Document:
    """Read a file or an open stream as a document. An error does not name the file."""
    return parse_document(read_bytes(file, DOCUMENT_LIMIT), name, ocr_language=ocr_language)


def parse_document(content: bytes, name: str = "", *, ocr_language: str | None = None) -> Document:
    """Parse a file's bytes, whose type is detected from them and from the suffix of `name`."""
    language = as_language(ocr_language)
    kind = detect_file_type(content, name)
    if kind != "text":
        with needs_extra("documents"):
            from spotmark.documents.readers import FileReader

            kind, document = FileReader(language).read(content, kind)
    elif len(content) > MAX_FILE_BYTES:
        raise InputError(f"It is no Word file or PDF, and as text it is {TOO_LONG}")
    else:
        document = Document(decode(content))  # Markdown stays as it is: a model wrote its syntax.
    if len(document.text) > MAX_CHARACTERS:
        raise InputError(f"Its text is {TOO_LONG}")
    document = replace(document, kind=kind, sha256=hashlib.sha256(content).hexdigest())
    return replace(document, not_checked=document.not_checked + unread_parts(content, document))


def typed_document(text: str) -> Document:
    """Make a document of a text that came in no file, with the hash of its UTF-8 bytes."""
    return Document(text, sha256=hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest())
