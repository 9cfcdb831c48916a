"""This module reads Jupyter notebooks: their cells as typed, and the output that they show."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from spotmark.documents.archive import reporting_damage
from spotmark.documents.document import LARGE_PICTURES, Document, join_documents
from spotmark.documents.html import parse_html
from spotmark.text.files import decode

_EXTENSIONS = "outputs that only a script or one of Jupyter's extensions would show"
# Before version 4, an output's forms had these names.
_OLD_NAMES = {
    "markdown": "text/markdown",
    "html": "text/html",
    "latex": "text/latex",
    "svg": "image/svg+xml",
    "png": "image/png",
    "jpeg": "image/jpeg",
    "json": "application/json",
    "text": "text/plain",
    "evalue": "text/plain",
}
_RICHEST_FIRST = "text/markdown", "text/html", "text/latex", "image/svg+xml", "application/json"
# The escapes that Python's `repr` writes.
_ESCAPE = re.compile(r"""\\(?:[\\'"nrt]|x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5})""")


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
        old_forms = {_OLD_NAMES[name]: output[name] for name in _OLD_NAMES if name in output}
        yield _read_output(output.get("data", old_forms))


def _read_output(forms: dict[str, Any]) -> Document:
    """Read the richest form of an output that has any text, and name what may show more."""
    others = sorted(forms.keys() - {*_RICHEST_FIRST, "text/plain"})
    unread: list[str] = []
    for media_type in *_RICHEST_FIRST, *(other for other in others if other.startswith("text/")):
        if media_type in forms:
            form = _read_form(media_type, forms[media_type])
            unread += form.not_checked
            if form.text.strip():
                return replace(form, not_checked=tuple(unread))
    text = _unquote("".join(forms.get("text/plain", "")))
    if any(other.startswith("image/") for other in others):
        unread.append(LARGE_PICTURES)
        if text.startswith("<") and text.endswith(">"):  # Such as "<Figure>", in its place.
            text = ""
    elif any(not other.startswith("text/") for other in others):
        unread.append(_EXTENSIONS)
    return Document(text, not_checked=tuple(unread))


def _read_form(media_type: str, content: Any) -> Document:
    """Read one form of an output. Markdown and LaTeX stay as they are: a model wrote the syntax."""
    if media_type == "application/json":
        return join_documents(map(Document, _strings_in(content)))
    if media_type in ("text/html", "image/svg+xml"):
        return parse_html("".join(content))
    return Document("".join(content))


def _strings_in(value: Any) -> Iterator[str]:
    """Yield the strings among the values of some JSON, in order."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(inner)


def _merge_printed_outputs(outputs: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Merge each run of printed outputs into one, as Jupyter does when it shows them."""
    for is_printed, group in groupby(outputs, _is_printed):
        if is_printed:
            yield {"text": [piece for output in group for piece in output["text"]]}
        else:
            yield from group


def _is_printed(output: dict[str, Any]) -> bool:
    """Return whether an output is printed text. Before version 4, others had a `text` too."""
    return "text" in output and output.get("output_type", "stream") == "stream"


def _unquote(text: str) -> str:
    """Undo the quotes and escapes with which a notebook shows a cell whose value is a string."""
    if len(text) > 1 and text[0] == text[-1] in "'\"" and "\n" not in text:
        return _ESCAPE.sub(lambda escape: escape[0].encode().decode("unicode_escape"), text[1:-1])
    return text
