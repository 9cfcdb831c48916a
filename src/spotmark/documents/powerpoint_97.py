"""This module reads a .ppt file, the format of PowerPoint 97 to 2003, as MS-PPT describes it.

Its stream is a tree of typed *records*. Saving may append to it, so only the records that the
directories of its edits point to are a part of the show.
"""

import struct
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from spotmark.documents import document, shapes
from spotmark.documents.compound import CompoundFile, integer
from spotmark.documents.document import Document
from spotmark.documents.file_types import ENCRYPTED
from spotmark.documents.paragraphs import Paragraph, Run
from spotmark.errors import InputError
from spotmark.text import limits
from spotmark.text.formatting import Role

# The types of records.
_SLIDE_LIST, _SLIDE_ENTRY, _SLIDE_SETTINGS = 0x0FF0, 0x03F3, 0x03EF
_TEXT_PURPOSE, _WIDE_TEXT, _NARROW_TEXT = 0x0F9F, 0x0FA0, 0x0FA8
_EXTENSIONS = 0x138B  # It holds records, and does not say so.
_UNREAD = {0x2EE0: document.COMMENTS, 0x0FCC: document.EMBEDDED}
_SLIDES, _NOTES = 0, 2  # The instances of a list of slides.
_TITLES = 0, 6  # Among the purposes of a text.
_BULLETED = 1, 7, 8
_ENCRYPTED_MARK = 0xF3D1C4DF
_LARGE_PICTURE_BYTES = 30_000  # A logo has fewer.


class _Record(NamedTuple):
    """A record has a type, a number that tells its use, and data, which may be more records."""

    type: int
    instance: int
    data: memoryview


def read_ppt(file: CompoundFile, deadline: float) -> Document:
    """Read the slides in the order of the show, each followed by its notes."""
    user = file.read("Current User")
    if integer(user, 12) == _ENCRYPTED_MARK:
        raise InputError(ENCRYPTED)
    stream = memoryview(file.read("PowerPoint Document"))
    last_edit = integer(user, 16)
    offsets = _read_directories(stream, last_edit)
    unread = []
    if len(file.read("Pictures")) > _LARGE_PICTURE_BYTES:
        unread.append(document.LARGE_PICTURES)

    def records_of(number: int) -> Iterator[_Record]:
        """Yield all records within the one of this number, and note those that are not read."""
        for record in _walk(_record_at(stream, offsets[number]).data, deadline):
            if record.type in _UNREAD:
                unread.append(_UNREAD[record.type])
            yield record

    # By a list's instance and a page's id: its entry, and then the text that is kept in the list.
    pages: dict[int, dict[int, list[_Record]]] = {_SLIDES: {}, _NOTES: {}}
    for record in records_of(integer(stream, last_edit + 24)):
        if record.type == _SLIDE_LIST and record.instance in pages:
            page: list[_Record] = []
            for inner in _walk(record.data, deadline):
                if inner.type == _SLIDE_ENTRY:
                    page = pages[record.instance][integer(inner.data, 12)] = []
                page.append(inner)

    def read_page(listed: list[_Record], is_slide: bool = True) -> Iterator[Paragraph]:
        """Yield the paragraphs of a slide and of its notes."""
        records = [*listed, *records_of(integer(listed[0].data, 0))]
        yield from _paragraphs(records)
        settings = next((each.data for each in records if each.type == _SLIDE_SETTINGS), b"")
        if is_slide and (notes := pages[_NOTES].get(integer(settings, 16))):
            yield from read_page(notes, is_slide=False)

    return shapes.join_pages(map(read_page, pages[_SLIDES].values()), unread)


def _read_directories(stream: memoryview, edit: int) -> dict[int, int]:
    """Return where each numbered record now lies, following the edits from the last one back."""
    offsets: dict[int, int] = {}
    words_left = len(stream) // 4  # Only directories that overlap can have more.
    while edit:
        directory = _record_at(stream, integer(stream, edit + 20)).data
        words_left -= len(directory) // 4 + 1
        if words_left < 0:
            raise ValueError("The edits go round in a circle.")
        words = (word for (word,) in struct.iter_unpack("<I", directory[: len(directory) // 4 * 4]))
        for word in words:
            count, first = divmod(word, 1 << 20)
            for number in range(first, first + count):
                offsets.setdefault(number, next(words))
        edit = integer(stream, edit + 16)
    return offsets


def _record_at(data: memoryview, position: int) -> _Record:
    """Return the record that starts at a position."""
    options, record_type, size = struct.unpack_from("<HHI", data, position)
    return _Record(record_type, options >> 4, data[position + 8 : position + 8 + size])


def _walk(data: memoryview, deadline: float) -> Iterator[_Record]:
    """Yield the records in some data, at any depth. Those within a record follow its header."""
    position = 0
    while position + 8 <= len(data):
        if time.monotonic() > deadline:
            raise InputError(limits.too_slow())
        yield (record := _record_at(data, position))
        holds_records = data[position] & 0xF == 0xF or record.type == _EXTENSIONS
        position += 8 if holds_records else 8 + len(record.data)


def _paragraphs(records: Iterable[_Record]) -> Iterator[Paragraph]:
    """Yield the paragraphs of the records that hold text."""
    purpose = None
    for record in records:
        if record.type == _TEXT_PURPOSE:
            purpose = integer(record.data, 0)
        elif record.type in (_WIDE_TEXT, _NARROW_TEXT):
            text = str(
                record.data, "utf-16-le" if record.type == _WIDE_TEXT else "latin-1", "replace"
            )
            if text == "*":  # This stands for the slide's number or the date.
                continue
            for line in text.replace("\v", "\n").split("\r"):
                if purpose in _BULLETED:
                    yield Paragraph([Run(line)], Role("item", depth=1), "- ")
                else:
                    yield Paragraph(
                        [Run(line)], Role("heading", 2) if purpose in _TITLES else Role()
                    )
