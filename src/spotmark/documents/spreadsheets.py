"""This module reads spreadsheets, Excel's and OpenDocument's, row by row.

A formula is read as the result that was saved with it, and is never worked out.
"""

import re
import struct
import time
from collections import Counter
from collections.abc import Iterator
from io import StringIO
from typing import Any

import xlrd

from spotmark.documents import document, shapes
from spotmark.documents.archive import Archive, attribute, read_relationships, tag_of
from spotmark.documents.document import Document
from spotmark.documents.embedded_pictures import PictureReader
from spotmark.documents.file_types import ENCRYPTED
from spotmark.documents.paragraphs import Paragraph, Run, RunStyle
from spotmark.errors import InputError
from spotmark.text import limits
from spotmark.text.formatting import Role

_ESCAPE = re.compile("_x([0-9A-Ca-cEFef][0-9A-Fa-f]{3})_")  # Of a control character, for XML.
# Types of the records that an .xls file is made of.
_PASSWORD, _NOTE, _SHAPE_TEXT, _PICTURES = 0x002F, 0x001C, 0x01B6, 0x00EB
_FULL_RECORD = 8224  # Bytes. Pictures that fill a record are more than a logo.


def read_xlsx(archive: Archive, main_part: str, pictures: PictureReader) -> Document:
    """Read each sheet of an Excel file: its cells, and then its text boxes."""
    relationships = read_relationships(archive, main_part)
    strings = [
        _read_string(string)
        for part in relationships.values()
        if part.type == "sharedStrings" and part.target in archive
        for string in archive.xml(part.target).iterfind("{*}si")
    ]
    unread: list[str] = []

    def read_sheet(entry: Any) -> Iterator[Paragraph]:
        """Yield the paragraphs of the sheet that an entry in the list of sheets refers to."""
        if (part := relationships.get(attribute(entry, "id"))) is None:  # A sheet of old macros.
            return
        for row in archive.xml(part.target).iterfind("{*}sheetData/{*}row"):
            cells = filter(None, (_read_cell(cell, strings) for cell in row.iterfind("{*}c")))
            for column, runs in enumerate(cells):
                yield Paragraph(runs, Role("cell", column))
        related = read_relationships(archive, part.target)
        shapes.note_unread_parts(related, unread)
        for drawing in related.values():
            if drawing.type == "drawing" and drawing.target in archive:
                yield from shapes.read_drawing(archive, drawing.target, pictures, unread)

    entries = archive.xml(main_part).iterfind("{*}sheets/{*}sheet")
    return shapes.join_pages(map(read_sheet, entries), unread)


def read_xls(workbook: bytes, deadline: float) -> Document:
    """Read the cells in the main stream of an .xls file, by a monotonic time."""
    unread = _unread_parts(workbook)
    book = xlrd.open_workbook(
        file_contents=workbook, logfile=StringIO(), on_demand=True, ragged_rows=True
    )

    def read_sheet(number: int) -> Iterator[Paragraph]:
        """Yield a sheet's cells, and then free it."""
        sheet = book.sheet_by_index(number)
        for row in range(sheet.nrows):
            if time.monotonic() > deadline:
                raise InputError(limits.too_slow())
            for column, value in enumerate(each for each in sheet.row_values(row) if each != ""):
                text = value if isinstance(value, str) else f"{value:.15g}"
                yield Paragraph([Run(text)], Role("cell", column))
        book.unload_sheet(number)

    return shapes.join_pages(map(read_sheet, range(book.nsheets)), unread)


def _unread_parts(workbook: bytes) -> list[str]:
    """Return what an .xls file holds besides its cells, or refuse it if it is encrypted."""
    counts: Counter[int] = Counter()
    position = 0
    while position + 4 <= len(workbook):
        record_type, size = struct.unpack_from("<HH", workbook, position)
        if not record_type:  # The rest is padding.
            break
        if record_type != _PICTURES or size >= _FULL_RECORD:
            counts[record_type] += 1
        position += 4 + size
    if counts[_PASSWORD]:
        raise InputError(ENCRYPTED)
    is_unread = {
        document.COMMENTS: counts[_NOTE] > 0,
        "its text boxes": counts[_SHAPE_TEXT] > counts[_NOTE],  # A comment is a shape too.
        document.LARGE_PICTURES: counts[_PICTURES] > 0,
    }
    return [part for part, applies in is_unread.items() if applies]


def read_ods(root: Any, pictures: PictureReader, archive: Archive | None) -> Document:
    """Read an OpenDocument spreadsheet from its XML. A cell that is repeated is read once."""
    reader = shapes.OpenShapes(root, pictures, archive)
    return shapes.join_pages(map(reader.read, root.iterfind("{*}body/*/{*}table")), reader.unread)


def _read_cell(cell: Any, strings: list[list[Run]]) -> list[Run]:
    """Return a cell's runs, which may be its own or among the workbook's shared strings."""
    if (inline := cell.find("{*}is")) is not None:
        return _read_string(inline)
    if not (value := cell.findtext("{*}v")):
        return []
    return strings[int(value)] if cell.get("t") == "s" else [Run(_unescape(value))]


def _read_string(string: Any) -> list[Run]:
    """Return the runs of a string, without the reading aids that Japanese text has above it."""
    runs = []
    for text in string.iter("{*}t"):
        if tag_of(run := text.getparent()) != "rPh":
            font = {tag_of(each): each.get("val", "1") for each in run.iterfind("{*}rPr/*")}
            bold, italic = (font.get(name) in ("1", "true") for name in "bi")
            runs.append(Run(_unescape(text.text or ""), RunStyle(bold, italic)))
    return runs


def _unescape(text: str) -> str:
    """Undo Excel's escapes, such as `_x000D_`, and end lines as a model does."""
    return _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text).replace("\r\n", "\n")
