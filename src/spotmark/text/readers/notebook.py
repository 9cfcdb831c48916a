"""Jupyter notebooks: their cells as they were typed, and the output that they show."""

import json
from collections.abc import Iterator
from typing import Any

from spotmark.errors import InputError
from spotmark.text.files import decode
from spotmark.text.readers.extract import LARGE_PICTURES, Extract, join_extracts
from spotmark.text.readers.web_page import read_markup


def read_notebook(content: bytes) -> Extract:
    try:
        notebook = json.loads(decode(content))
        sheets = notebook.get("worksheets") or [notebook]  # Before version 4, cells lay in sheets.
        return join_extracts(part for s in sheets for cell in s["cells"] for part in _shown(cell))
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError("It is a damaged notebook. Ask for another copy.") from None


def _shown(cell: dict[str, Any]) -> Iterator[Extract]:
    """Markdown stays as it is: its marks are the model's own tokens."""
    yield Extract("".join(cell.get("source") or cell.get("input", "")))
    if cell.get("attachments"):
        yield Extract("", not_checked=(LARGE_PICTURES,))
    for output in cell.get("outputs", ()):
        forms = output.get("data", {"text/plain": output.get("text", output.get("evalue", ""))})
        if "text/markdown" in forms:
            yield Extract("".join(forms["text/markdown"]))
        elif "text/html" in forms:
            yield read_markup("".join(forms["text/html"]))
        elif any(kind.startswith("image/") for kind in forms):
            yield Extract("", not_checked=(LARGE_PICTURES,))
        else:
            yield Extract(_printed("".join(forms.get("text/plain", ""))))


def _printed(text: str) -> str:
    """A cell that ends in a string shows it quoted, with its line breaks spelled out."""
    if len(text) > 1 and text[0] == text[-1] in "'\"" and "\n" not in text:
        return text[1:-1].replace("\\n", "\n").replace("\\'", "'")
    return text
