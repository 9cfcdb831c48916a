"""This module picks the reader for a file's type, and for each file that is embedded in it."""

import time
from dataclasses import replace

from spotmark.documents import html, notebook, open_document, pandoc, subprocesses, word
from spotmark.documents.archive import Archive, parse_xml, reporting_damage
from spotmark.documents.document import Document, FileKind
from spotmark.documents.embedded_pictures import PictureReader
from spotmark.documents.file_types import FileType, detect_file_type
from spotmark.documents.mail import read_mail
from spotmark.documents.ocr import DEFAULT_LANGUAGE
from spotmark.errors import InputError
from spotmark.text import limits
from spotmark.text.files import decode

# The readers that need nothing but a file's bytes.
_READERS = {
    "rtf": pandoc.read_rtf,
    "latex": pandoc.read_latex,
    "notebook": notebook.read_notebook,
}
_MAX_DEPTH = 5  # Of files within files.


class FileReader:
    """This reads one file. The files that are embedded in it share its limits on time and size."""

    def __init__(self, ocr_language: str = DEFAULT_LANGUAGE) -> None:
        """Start the clock for the file."""
        self._ocr_language = ocr_language
        self._used_ocr = False
        self._deadline = time.monotonic() + limits.MAX_READING_SECONDS
        self._embedded_files = self._embedded_characters = self._depth = 0
        self._pictures = PictureReader(ocr_language, self._deadline)

    def read(self, content: bytes, file_type: FileType) -> tuple[FileKind, Document]:
        """Return a file's type, which for an archive is known only now, and its document."""
        kind, document = self._read_type(content, file_type)
        self._used_ocr |= document.ocr_language is not None or self._pictures.found_text
        if self._used_ocr:  # Perhaps only for an embedded file.
            document = replace(document, ocr_language=self._ocr_language)
        return kind, document

    def _read_type(self, content: bytes, file_type: FileType) -> tuple[FileKind, Document]:
        """Call the reader for a file's type."""
        if file_type == "pdf":
            return file_type, subprocesses.read_pdf(content, self._ocr_language, self._deadline)
        if file_type == "picture":
            return file_type, subprocesses.read_picture(content, self._ocr_language, self._deadline)
        if file_type == "archive":
            return self._read_archive(content)
        if file_type == "mail":
            return file_type, read_mail(content, self._read_embedded, self._pictures)
        if file_type == "html":
            return file_type, html.read_html(content, self._pictures)
        if file_type == "odt":
            with reporting_damage("OpenDocument file"):
                return file_type, open_document.read_xml(
                    parse_xml(content), pictures=self._pictures
                )
        if file_type == "text":
            return file_type, Document(decode(content))
        return file_type, _READERS[file_type](content)

    def _read_archive(self, content: bytes) -> tuple[FileKind, Document]:
        """Read a ZIP archive as a Word file, an e-book or an OpenDocument text, or refuse it."""
        with reporting_damage("Word file or archive"):
            archive = Archive(content)
            if main_part := word.find_main_part(archive):
                return "docx", word.read_docx(
                    archive, main_part, self._read_embedded, self._pictures
                )
            media_type = archive.read("mimetype") if "mimetype" in archive else b""
        if "META-INF/container.xml" in archive:
            with reporting_damage("e-book"):
                return "epub", html.read_epub(archive, self._pictures)
        if b"opendocument.text" in media_type:
            with reporting_damage("OpenDocument file"):
                return "odt", open_document.read_odt(archive, self._pictures)
        raise InputError(
            "It is an archive, a spreadsheet or slides, and not a Word file. Unpack a .zip, and "
            "save anything else as .docx or PDF."
        )

    def _read_embedded(self, content: bytes, name: str) -> Document:
        """Read an attachment. If that fails, name it as not checked, so that the rest still is."""
        self._embedded_files += 1
        if self._embedded_files > limits.MAX_PARTS:
            raise InputError(f"It is over the limit of {limits.MAX_PARTS:,} attachments.")
        if self._embedded_characters > limits.MAX_CHARACTERS:
            raise InputError(f"Its text is {limits.TOO_LONG}")
        label = f"the attachment “{name[:80]}”"
        self._depth += 1
        try:
            if self._depth > _MAX_DEPTH or time.monotonic() > self._deadline:
                raise InputError("It lies too deep, or the time for reading had run out.")
            _, document = self.read(content, detect_file_type(content, name))
        except InputError as error:
            return Document("", not_checked=(f"{label} ({str(error).removesuffix('.')})",))
        finally:
            self._depth -= 1
        if self._depth == 0:  # A deeper file's text is counted with the file that holds it.
            self._embedded_characters += len(document.text)
        unread = tuple(f"in {label}, {part}" for part in document.not_checked)
        return replace(document, not_checked=unread)
