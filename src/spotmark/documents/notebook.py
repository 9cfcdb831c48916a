"""Jupyter notebooks: their cells as they were typed, and the output that they show."""

import json
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from spotmark.documents.document import Document
from spotmark.documents.extract import LARGE_PICTURES, join_documents
from spotmark.documents.web_page import read_markup
from spotmark.errors import InputError
from spotmark.text.files import decode


def read_notebook(content: bytes) -> Document:
    try:
        notebook = json.loads(decode(content))
        sheets = notebook.get("worksheets") or [notebook]  # Before version 4, cells lay in sheets.
        return join_documents(part for s in sheets for cell in s["cells"] for part in _shown(cell))
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError("It is a damaged notebook. Ask for another copy.") from None


def _shown(cell: dict[str, Any]) -> Iterator[Document]:
    """Markdown stays as it is: its marks are the model's own tokens."""
    yield Document("".join(cell.get("source") or cell.get("input", "")))
    if cell.get("attachments"):
        yield Document("", not_checked=(LARGE_PICTURES,))
    for output in _joined(cell.get("outputs", ())):
        forms = output.get("data", {"text/plain": output.get("text", output.get("evalue", ""))})
        if "text/markdown" in forms:
            yield Document("".join(forms["text/markdown"]))
        elif "text/html" in forms:
            yield read_markup("".join(forms["text/html"]))
        elif any(kind.startswith("image/") for kind in forms):
            yield Document("", not_checked=(LARGE_PICTURES,))
        else:
            yield Document(_printed("".join(forms.get("text/plain", ""))))


def _joined(outputs: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """What is printed a little at a time is saved so, and shown as one text."""
    for is_printed, alike in groupby(outputs, lambda output: "text" in output):
        if is_printed:
            yield {"text": [piece for output in alike for piece in output["text"]]}
        else:
            yield from alike


def _printed(text: str) -> str:
    """A cell that ends in a string shows it quoted, with its line breaks spelled out."""
    if len(text) > 1 and text[0] == text[-1] in "'\"" and "\n" not in text:
        return text[1:-1].replace("\\n", "\n").replace("\\'", "'")
    return text
