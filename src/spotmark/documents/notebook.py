"""This module reads Jupyter notebooks: their cells as typed, and the output that they show."""

import json
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from spotmark.documents.archive import reporting_damage
from spotmark.documents.document import LARGE_PICTURES, Document, join_documents
from spotmark.documents.html import parse_html
from spotmark.text.files import decode


def read_notebook(content: bytes) -> Document:
    """Read the cells of a notebook and their outputs, in order, as one document."""
    with reporting_damage("notebook"):
        notebook = json.loads(decode(content))
        sheets = notebook.get("worksheets") or [notebook]  # Before version 4, cells lay in sheets.
        cells = (cell for sheet in sheets for cell in sheet["cells"])
        return join_documents(part for cell in cells for part in _read_cell(cell))


def _read_cell(cell: dict[str, Any]) -> Iterator[Document]:
    """Yield a cell's source and then its outputs. Markdown is kept: a model wrote its syntax."""
    yield Document("".join(cell.get("source") or cell.get("input", "")))
    if cell.get("attachments"):
        yield Document("", not_checked=(LARGE_PICTURES,))
    for output in _merge_printed_outputs(cell.get("outputs", ())):
        forms = output.get("data", {"text/plain": output.get("text", output.get("evalue", ""))})
        if "text/markdown" in forms:
            yield Document("".join(forms["text/markdown"]))
        elif "text/html" in forms:
            yield parse_html("".join(forms["text/html"]))
        elif any(media_type.startswith("image/") for media_type in forms):
            yield Document("", not_checked=(LARGE_PICTURES,))
        else:
            yield Document(_unquote("".join(forms.get("text/plain", ""))))


def _merge_printed_outputs(outputs: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Merge each run of printed outputs into one, as Jupyter does when it shows them."""
    for is_printed, group in groupby(outputs, lambda output: "text" in output):
        if is_printed:
            yield {"text": [piece for output in group for piece in output["text"]]}
        else:
            yield from group


def _unquote(text: str) -> str:
    """Undo the quotes and escapes with which a notebook shows a cell whose value is a string."""
    if len(text) > 1 and text[0] == text[-1] in "'\"" and "\n" not in text:
        return text[1:-1].replace("\\n", "\n").replace("\\'", "'")
    return text
