"""The one type that holds a document, from the reader of its file to the engine and the reports."""

from dataclasses import dataclass

from spotmark.documents.kinds import FileKind
from spotmark.text.formatting import NO_FORMATTING, Formatting


@dataclass(frozen=True, slots=True)
class Document:
    """A text as its reader sees it, with what its file says about it.

    Attributes:
        text: The words. Every offset in a result counts the characters of this string.
        formatting: Its headings, lists and emphasis, from which Markdown can be put back.
        page_starts: The offset at which each page starts, if the file has fixed pages.
        not_checked: Descriptions of the parts of the file whose text could not be read.
        kind: The kind of file that it came from.
        sha256: The hash of that file. It is empty for a document within another.
    """

    text: str
    formatting: Formatting = NO_FORMATTING
    page_starts: tuple[int, ...] = ()
    not_checked: tuple[str, ...] = ()
    kind: FileKind = "text"
    sha256: str = ""


class DocumentText(str):
    """What `read_document` returns: a string for its caller, and a `Document` for a `Verifier`."""

    document: Document
