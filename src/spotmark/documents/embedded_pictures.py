"""This module reads the text in the pictures that a document holds."""

import hashlib
import re
import time

from spotmark.documents import subprocesses
from spotmark.documents.archive import Archive
from spotmark.documents.document import LARGE_PICTURES, Document
from spotmark.documents.file_types import detect_file_type
from spotmark.errors import InputError

UNREAD_PICTURE = Document("", not_checked=(LARGE_PICTURES,))
LARGEST_ICON_BYTES = 7500
_WORD = re.compile(r"[\u2e80-\u9fff]|[^\W\d_]{2,}")
_FEWEST_WORDS = 12  # Fewer are a logo's or a chart's, or specks in a photo, and could show no mark.
_CENTIMETRES = {"cm": 1, "mm": 0.1, "in": 2.54, "pt": 2.54 / 72, "pc": 2.54 / 6, "px": 2.54 / 96}
_LENGTH = re.compile(rf"([0-9]+(?:\.[0-9]*)?)({'|'.join(_CENTIMETRES)})")
# In centimetres. A picture is large if it is tall, or is a strip that may hold a few lines.
_TALL = 7.0
_STRIP_WIDTH, _STRIP_HEIGHT = 10.0, 2.0


def to_centimetres(length: str) -> float:
    """Return a length such as "2.5in" in centimetres, or 0 if it is no such length."""
    match = _LENGTH.fullmatch(length.strip())
    return float(match[1]) * _CENTIMETRES[match[2]] if match else 0.0


def is_large(width: float, height: float) -> bool:
    """Return whether a picture that is shown at this size, in centimetres, may hold prose."""
    return height >= _TALL or (width >= _STRIP_WIDTH and height >= _STRIP_HEIGHT)


class PictureReader:
    """This reads the pictures of one file by text recognition, each once, until a deadline."""

    def __init__(self, language: str, deadline: float) -> None:
        """Keep the language for recognition, and the monotonic time at which to give up."""
        self._language = language
        self._deadline = deadline
        self._unread: dict[object, tuple[str, ...]] = {}  # For each picture that was met.
        self.found_text = False

    def read(self, content: bytes) -> Document:
        """Return a picture's prose, if it has any. One that cannot be read is named instead."""
        key = hashlib.sha256(content).digest()
        if key in self._unread:
            return Document("", not_checked=self._unread[key])
        picture = self._recognize(content)
        self._unread[key] = picture.not_checked
        self.found_text |= bool(picture.text)
        return picture

    def read_member(self, archive: Archive, name: str) -> Document:
        """Read a picture in an archive. One that is missing, or is only linked to, is named."""
        if (archive, name) in self._unread:
            return Document("", not_checked=self._unread[archive, name])
        if name not in archive or time.monotonic() > self._deadline:
            return UNREAD_PICTURE
        try:
            picture = self.read(archive.read_picture(name))
        except InputError:
            picture = UNREAD_PICTURE
        self._unread[archive, name] = picture.not_checked
        return picture

    def _recognize(self, content: bytes) -> Document:
        """Run text recognition on a picture, and keep the result only if it is prose."""
        try:
            if time.monotonic() > self._deadline or detect_file_type(content, "") != "picture":
                return UNREAD_PICTURE
            picture = subprocesses.read_picture(content, self._language, self._deadline)
        except InputError:  # Also if no print was found: it may be handwriting, or another script.
            return UNREAD_PICTURE
        unread = tuple(f"in one of its pictures, {part}" for part in picture.not_checked)
        if len(_WORD.findall(picture.text)) < _FEWEST_WORDS:
            return Document("", not_checked=unread)
        return Document(picture.text, picture.formatting, not_checked=unread)
