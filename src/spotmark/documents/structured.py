"""Every kind of file but plain text, and the files within them."""

import time
from dataclasses import replace
from pathlib import PurePath
from typing import Literal

from spotmark.documents import open_document, pandoc, web_page, word
from spotmark.documents.archive import Archive, damage_in, parse_xml
from spotmark.documents.document import Document
from spotmark.documents.kinds import FileKind, kind_of
from spotmark.documents.mail import read_mail
from spotmark.documents.notebook import read_notebook
from spotmark.documents.pdf import read_pdf
from spotmark.errors import InputError
from spotmark.text import limits
from spotmark.text.files import decode

_SELF_CONTAINED = {
    "pdf": read_pdf,
    "html": web_page.read_web_page,
    "rtf": pandoc.read_rtf,
    "latex": pandoc.read_latex,
    "notebook": read_notebook,
}
_DEEPEST = 5


class FileReader:
    """Reads one file. Those within it share its limits."""

    def __init__(self) -> None:
        self._deadline = time.monotonic() + limits.MAX_READING_SECONDS
        self._parts = self._characters = self._depth = 0

    def read(
        self, content: bytes, kind: FileKind | Literal["archive"]
    ) -> tuple[FileKind, Document]:
        if kind == "archive":
            return self._read_archive(content)
        if kind == "mail":
            return kind, read_mail(content, self._read_embedded)
        if kind == "odt":
            with damage_in("OpenDocument file"):
                return kind, open_document.read_roots(parse_xml(content))
        return kind, Document(decode(content)) if kind == "text" else _SELF_CONTAINED[kind](content)

    def _read_archive(self, content: bytes) -> tuple[FileKind, Document]:
        with damage_in("Word file or archive"):
            if word.main_part(archive := Archive(content)):
                return "docx", word.read_word(archive, self._read_embedded)
            media_type = archive.read("mimetype") if "mimetype" in archive else b""
        if "META-INF/container.xml" in archive:
            with damage_in("e-book"):
                return "epub", web_page.read_book(archive)
        if b"opendocument.text" in media_type:
            with damage_in("OpenDocument file"):
                return "odt", open_document.read_open_document(archive)
        raise InputError(
            "It is an archive, a spreadsheet or slides, and not a Word file. Unpack a .zip, and "
            "save anything else as .docx or PDF."
        )

    def _read_embedded(self, content: bytes, name: str) -> Document:
        """One that cannot be read is named, and the rest are still checked."""
        self._parts += 1
        if self._parts > limits.MAX_PARTS:
            raise InputError(f"It is over the limit of {limits.MAX_PARTS:,} attachments.")
        if self._characters > limits.MAX_CHARACTERS:
            raise InputError(f"Its text is {limits.TOO_LONG}")
        label = f"the attachment “{name[:80]}”"
        self._depth += 1
        try:
            if self._depth > _DEEPEST or time.monotonic() > self._deadline:
                raise InputError("It lies too deep, or the time for reading had run out.")
            found = self.read(content, kind_of(content, PurePath(name).suffix.lower()))[1]
        except InputError as error:
            return Document("", not_checked=(f"{label} ({str(error).removesuffix('.')})",))
        finally:
            self._depth -= 1
        self._characters += len(found.text) * (self._depth == 0)
        return replace(found, not_checked=tuple(f"in {label}, {e}" for e in found.not_checked))
