"""This module runs Tesseract, and parses the lines and words that it finds.

Boxes are in pixels, from the picture's top left corner.
"""

import os
import re
import shutil
import subprocess
import time
from io import BytesIO
from typing import Any, NamedTuple

from lxml import etree
from PIL import Image, ImageOps

from spotmark.documents.ocr.images import has_columns
from spotmark.errors import InputError
from spotmark.text import limits

_LINE_CLASSES = "ocr_line", "ocr_header", "ocr_caption", "ocr_textfloat"
_ORIENTATION, _ANY_LAYOUT, _ONE_BLOCK = "0", "3", "6"  # Page segmentation modes.
_OUT_OF_TIME = (
    f"text recognition reached the limit of {limits.MAX_READING_SECONDS} seconds; split the file"
)


class UnavailableError(InputError):
    """No more text can be recognized in this file. The message is a clause that says why."""


class Word(NamedTuple):
    """A word has a box, and Tesseract's confidence in it, from 0 to 100."""

    text: str
    left: int
    top: int
    right: int
    bottom: int
    confidence: float


class Line(NamedTuple):
    """A line has words in reading order, a baseline, and the height of its type."""

    words: list[Word]
    baseline: float
    height: float
    block_right: int  # The right edge of the column that it is in.


class Tesseract:
    """This runs the program in one language, until a deadline."""

    def __init__(self, language: str, deadline: float) -> None:
        """Keep the language and the deadline, which is a monotonic time."""
        self.language = language
        self._deadline = deadline
        self._is_installed = False

    def require_ready(self) -> None:
        """Raise UnavailableError if the program or the language is missing, or the time is up."""
        if time.monotonic() > self._deadline:
            raise UnavailableError(_OUT_OF_TIME)
        if self._is_installed:
            return
        has_program = shutil.which("tesseract") is not None
        installed = self._run(["--list-langs"]).stdout.decode().split() if has_program else []
        missing = [name for name in self.language.split("+") if name not in installed]
        if missing:
            needs = "Tesseract's data for" if has_program else "Tesseract on the path, with"
            packages = " ".join(f"tesseract-ocr-{re.sub('[_/]', '-', n).lower()}" for n in missing)
            raise UnavailableError(
                f"text recognition (OCR) needs {needs} the language {'+'.join(missing)}; install "
                f"that, on Debian or Ubuntu with `apt install tesseract-ocr {packages}`"
            )
        self._is_installed = True

    def read_lines(self, ink: Image.Image) -> list[Line]:
        """Return the level lines of text in a picture's ink, in reading order.

        Tesseract looks for columns only where there are some. It would take the numbers of a list
        or the cells of a table for more, and part them from their lines or drop them.
        """
        layout = _ANY_LAYOUT if has_columns(ink) else _ONE_BLOCK
        settings = "-c", "tessedit_create_hocr=1", "-c", "tessedit_do_invert=0"
        process = self._run_on(ink, "-l", self.language, "--psm", layout, *settings)
        if process.returncode:
            raise UnavailableError("Tesseract failed, perhaps for want of memory")
        page = etree.fromstring(process.stdout, etree.XMLParser(recover=True))
        spans = (span for span in page.iter("{*}span") if span.get("class") in _LINE_CLASSES)
        lines = (_parse_line(span) for span in spans if "textangle" not in span.get("title"))
        return [line for line in lines if line.words]

    def find_turn(self, ink: Image.Image) -> int:
        """Return the degrees, anticlockwise, that set the text upright. With too little, 0."""
        options = "--psm", _ORIENTATION, "-c", "min_characters_to_try=15"
        turn = re.search(rb"Orientation in degrees: (\d+)", self._run_on(ink, *options).stdout)
        return int(turn[1]) if turn else 0

    def _run_on(self, ink: Image.Image, *options: str) -> subprocess.CompletedProcess[bytes]:
        """Run the program on ink. It never gets a user's file, which it may take for a list."""
        picture = BytesIO()
        ImageOps.invert(ink).save(picture, "PPM")
        return self._run(["stdin", "stdout", "--dpi", "300", *options], picture.getvalue())

    def _run(self, arguments: list[str], stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        """Run the program on one thread, since more mostly wait for each other."""
        try:
            return subprocess.run(
                ["tesseract", *arguments],
                input=stdin,
                capture_output=True,
                timeout=self._deadline - time.monotonic(),
                env=os.environ | {"OMP_THREAD_LIMIT": "1"},
            )
        except subprocess.TimeoutExpired:
            raise UnavailableError(_OUT_OF_TIME) from None


def _parse_line(span: Any) -> Line:
    """Parse a line of hOCR, in which the baseline is given from the box's bottom left corner."""
    words = []
    for word in span:
        if text := "".join(word.itertext()).strip():
            x0, y0, x1, y1 = map(int, _property(word, "bbox"))
            words.append(Word(text, x0, y0, x1, y1, *_property(word, "x_wconf")))
    left, top, right, bottom = _property(span, "bbox")
    slope, offset = _property(span, "baseline") or (0, 0)
    [height] = _property(span, "x_size") or [bottom - top]
    block_right = int(_property(span.getparent().getparent(), "bbox")[2])
    return Line(words, bottom + offset + slope * (right - left) / 2, max(height, 1), block_right)


def _property(element: Any, name: str) -> list[float]:
    """Return the numbers of one property in an element's title, or none if it lacks that."""
    found = re.search(rf"\b{name} ([^;]+)", element.get("title"))
    return list(map(float, found[1].split())) if found else []
