"""Documents as people save them: plain text, Markdown, HTML, Word and PDF."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import BinaryIO, Literal, TypeAlias

from spotmark.errors import InputError, needs_extra
from spotmark.text.files import decode, read_bytes
from spotmark.text.limits import MAX_CHARACTERS, MAX_DOCUMENT_BYTES, MAX_FILE_BYTES, TOO_LONG
from spotmark.text.readers.extract import Extract

FileKind: TypeAlias = Literal["text", "html", "docx", "pdf"]

DOCUMENT_LIMIT = (
    MAX_DOCUMENT_BYTES,
    f"over the limit of {MAX_DOCUMENT_BYTES // 10**6} MB for a document.",
)
_PLAIN_SUFFIXES = ".txt", ".text", ".md", ".markdown"
_HTML_SUFFIXES = ".html", ".htm", ".xhtml"
_OPENS_AS_HTML = re.compile(r"\s*(<\?xml[^>]*>\s*)?<(!doctype\s+html|html)\b", re.IGNORECASE)
_MAIL = re.compile(rb"[\w-]+: (?:[^\r\n]+\r?\n)*?MIME-Version:|MIME-Version:", re.IGNORECASE)
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_READABLE = "Save it as .docx, PDF, HTML or plain text."
_NOT_READ = {
    b"{\\rtf": f"It is an RTF file. {_READABLE}",
    b"\x1f\x8b": "It is compressed with gzip. Unpack it first.",
    b"\xfd7zXZ": "It is compressed with xz. Unpack it first.",
    b"ARROW1": "It is an Arrow file. To scan it, save it as Parquet.",
    **dict.fromkeys(
        (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"II*\0", b"MM\0*"),
        "It is a picture. Run text recognition (OCR) on it, or ask for the original.",
    ),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Source:
    """A document's text, and where it came from."""

    text: str
    kind: FileKind = "text"
    sha256: str
    page_starts: tuple[int, ...] = ()
    not_checked: tuple[str, ...] = ()


def read_document(path: str | Path) -> str:
    """The text of a plain-text, Markdown, HTML, .docx or PDF file, as `spotmark check` reads it."""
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
    kind, digest = (
        _kind(content, PurePath(name).suffix.lower()),
        hashlib.sha256(content).hexdigest(),
    )
    with needs_extra("documents"):
        if kind == "pdf":
            from spotmark.text.readers.pdf import read_pdf

            found = read_pdf(content)
        elif kind == "docx":
            from spotmark.text.readers.word import read_word

            found = read_word(content)
        elif kind == "html":
            from spotmark.text.readers.web_page import read_web_page

            found = read_web_page(content)
        elif len(content) > MAX_FILE_BYTES:
            raise InputError(f"It is no Word file or PDF, and as text it is {TOO_LONG}")
        else:
            found = Extract(decode(content))  # Markdown too: its marks are the model's tokens.
    if len(found.text) > MAX_CHARACTERS:
        raise InputError(f"Its text is {TOO_LONG}")
    return Source(kind=kind, sha256=digest, **found._asdict())


def _kind(content: bytes, suffix: str) -> FileKind:
    """By the content where it tells, since names are often wrong."""
    if content.startswith(b"%PDF-") or (suffix == ".pdf" and b"%PDF-" in content[:1024]):
        return "pdf"
    if content.startswith(b"PK\x03\x04"):
        return "docx"
    if content.startswith(_OLD_OFFICE):
        if "EncryptedPackage".encode("utf-16-le") in content:
            raise InputError("It is encrypted. Open it with its password, and save a copy without.")
        raise InputError(f"It is an old Office file, such as .doc. {_READABLE}")
    if cause := next((why for sign, why in _NOT_READ.items() if content.startswith(sign)), None):
        raise InputError(cause)
    if _MAIL.match(content, 0, 20_000):
        raise InputError(f"It is a mail or a web archive, whose body is encoded. {_READABLE}")
    if suffix in (".pdf", ".docx"):
        state = "damaged, or is another kind of file" if content else "empty"
        raise InputError(f"It is named {suffix}, but it is {state}.")
    opening = content[:400].decode("ascii", "ignore").replace("\0", "")
    if suffix in _HTML_SUFFIXES or (
        suffix not in _PLAIN_SUFFIXES and _OPENS_AS_HTML.match(opening)
    ):
        return "html"
    return "text"
