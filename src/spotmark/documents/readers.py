"""This module picks the reader for a file's type, and for each file that is embedded in it."""

import re
import time
from dataclasses import replace
from typing import Any

from spotmark.documents import (
    html,
    notebook,
    open_document,
    outlook,
    pandoc,
    powerpoint_97,
    rtf,
    slides,
    spreadsheets,
    subprocesses,
    subtitles,
    word,
    word_97,
)
from spotmark.documents.archive import Archive, parse_xml, read_relationships, reporting_damage
from spotmark.documents.compound import CompoundFile
from spotmark.documents.document import Document, FileKind
from spotmark.documents.embedded_pictures import PictureReader
from spotmark.documents.file_types import SAVE_AS, FileType, detect_file_type
from spotmark.documents.mail import read_mail
from spotmark.documents.ocr import DEFAULT_LANGUAGE
from spotmark.errors import InputError
from spotmark.text import limits
from spotmark.text.files import decode

# The readers that need nothing but a file's bytes.
_READERS = {
    "rtf": rtf.read_rtf,
    "subtitles": subtitles.read_subtitles,
    "latex": pandoc.read_latex,
    "notebook": notebook.read_notebook,
}
_IS_IWORK = "It is a Pages, Keynote or Numbers file. Export it as .docx, .pptx, .xlsx or PDF."
# ZIP archives that are not read, by a member that tells them, with what to tell the user.
_UNREAD_ARCHIVES = {
    **dict.fromkeys(("Index/Document.iwa", "Index.zip", "index.apxl"), _IS_IWORK),
    "buildVersionHistory.plist": _IS_IWORK,
    "xl/workbook.bin": "It is a binary Excel workbook (.xlsb). Save it as .xlsx.",
    "visio/document.xml": "It is a Visio drawing. Save it as a PDF.",
    **dict.fromkeys(
        ("FixedDocSeq.fdseq", "FixedDocumentSequence.fdseq"), f"It is an XPS file. {SAVE_AS}"
    ),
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
        if file_type == "emlx":
            length, _, rest = content.partition(b"\n")
            return "mail", read_mail(rest[: int(length)], self._read_embedded, self._pictures)
        if file_type == "html":
            return file_type, html.read_html(content, self._pictures)
        if file_type == "compound":
            return self._read_compound(content)
        if file_type == "flat_xml":
            with reporting_damage("OpenDocument file"):
                return _read_open_document(parse_xml(content), self._pictures)
        if file_type == "text":
            return file_type, Document(decode(content))
        return file_type, _READERS[file_type](content)

    def _read_archive(self, content: bytes) -> tuple[FileKind, Document]:
        """Read a ZIP archive as an Office file, an e-book or an OpenDocument file, or refuse it."""
        with reporting_damage("Word file or archive"):
            archive = Archive(content)
            parts = read_relationships(archive, "").values()
            declared = next((part.target for part in parts if part.type == "officeDocument"), "")
        if declared.endswith("presentation.xml"):
            with reporting_damage("PowerPoint file"):
                return "slides", slides.read_pptx(archive, declared, self._pictures)
        if declared.endswith("workbook.xml"):
            with reporting_damage("Excel file"):
                return "spreadsheet", spreadsheets.read_xlsx(archive, declared, self._pictures)
        for member, message in _UNREAD_ARCHIVES.items():
            if member in archive:
                raise InputError(message)
        with reporting_damage("Word file or archive"):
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
        if re.search(rb"opendocument\.(presentation|graphics|spreadsheet)", media_type):
            with reporting_damage("OpenDocument file"):
                return _read_open_document(
                    open_document.read_content(archive), self._pictures, archive
                )
        raise InputError(
            "It is an archive, and not a Word file or other document. Unpack it first."
        )

    def _read_compound(self, content: bytes) -> tuple[FileKind, Document]:
        """Read an Outlook message, or a Word, PowerPoint or Excel file in the format of 1997."""
        with reporting_damage("old Office file"):
            file = CompoundFile(content)
            if file.has("WordDocument"):
                return "doc", word_97.read_doc(file, self._deadline)
            if (file.has("PowerPoint Document") and file.has("Header")) or file.has("PP40"):
                raise InputError("It is a file of PowerPoint 95 or earlier. Save it as .pptx.")
            if file.has("PowerPoint Document"):
                return "slides", powerpoint_97.read_ppt(file, self._deadline)
            if workbook := file.read("Workbook") or file.read("Book"):
                return "spreadsheet", spreadsheets.read_xls(workbook, self._deadline)
        if not file.has(outlook.PROPERTIES):
            raise InputError(f"It is an installer, or of a program such as Visio. {SAVE_AS}")
        with reporting_damage("Outlook message"):
            mail = outlook.to_mail(file)
        return "mail", read_mail(mail, self._read_embedded, self._pictures)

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


def _read_open_document(
    root: Any, pictures: PictureReader, archive: Archive | None = None
) -> tuple[FileKind, Document]:
    """Read OpenDocument XML as the kind that its body is. A drawing's pages count as slides."""
    if root.find("{*}body/{*}spreadsheet") is not None:
        return "spreadsheet", spreadsheets.read_ods(root, pictures, archive)
    if root.find("{*}body/*/{*}page") is not None:
        return "slides", slides.read_odp(root, pictures, archive)
    return "odt", open_document.read_xml(root, pictures=pictures, archive=archive)
