"""A `Document` carries a text from the reader of its file to the engine and the reports."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from spotmark.text.formatting import NO_FORMATTING, Formatting, join_formatting

FileKind: TypeAlias = Literal[
    "text", "html", "docx", "pdf", "odt", "rtf", "epub", "latex", "notebook", "mail", "picture",
    "doc", "slides", "spreadsheet", "subtitles",
]  # fmt: skip

# Entries of `Document.not_checked` that several readers use.
LARGE_PICTURES = "any text in its large pictures"
EMBEDDED = "other documents that are embedded in it"
COMMENTS = "its comments"
HEADERS = "its headers and footers"
LONGEST_HEADER = 200  # Characters. A header or footer with more may hold prose.
_FEWEST_HIDDEN = 20  # Characters. Fewer could neither hold a watermark nor break one.


@dataclass(frozen=True, slots=True)
class Document:
    """A document is a text as its reader sees it, with what its file says about it.

    Attributes:
        text: The words. Every offset in a result counts the characters of this string.
        formatting: Its headings, lists and emphasis, from which Markdown can be put back.
        page_starts: The offset at which each page, slide or sheet starts, if the file has those.
        not_checked: Descriptions of the parts of the file whose text could not be read.
        kind: The kind of file that it came from.
        sha256: The hash of that file. It is empty for a document within another.
        ocr_language: The language of text recognition, if any of the text was read by that.
    """

    text: str
    formatting: Formatting = NO_FORMATTING
    page_starts: tuple[int, ...] = ()
    not_checked: tuple[str, ...] = ()
    kind: FileKind = "text"
    sha256: str = ""
    ocr_language: str | None = None


class DocumentText(str):
    """`read_document` returns this string, whose `Document` a `Verifier` can look up."""

    document: Document


def describe_hidden_text(characters: int) -> list[str]:
    """Return the entry of `not_checked` for this much hidden text, or none if it is too little."""
    if characters < _FEWEST_HIDDEN:
        return []
    return [f"{characters:,} characters of hidden text, which a reader does not see at first"]


def join_documents(parts: Iterable[Document]) -> Document:
    """Join documents with a blank line between them, keeping their formatting and unread parts."""
    texts: list[str] = []
    formattings: list[tuple[int, Formatting]] = []
    unread: dict[str, None] = {}  # A set that keeps its order.
    offset = 0
    for part in parts:
        unread |= dict.fromkeys(part.not_checked)
        text = part.text
        if text.strip():
            formattings.append((offset, part.formatting))
            texts.append(text if text.endswith("\n\n") else text.removesuffix("\n") + "\n\n")
            offset += len(texts[-1])
    joined = "".join(texts).removesuffix("\n\n")
    return Document(joined, join_formatting(formattings), not_checked=tuple(unread))
