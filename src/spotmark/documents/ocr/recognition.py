"""This module reads the pictures of one file, and keeps account of what it could not read well."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image

from spotmark.documents.ocr.images import ink_of, to_grey
from spotmark.documents.ocr.languages import find_language_problem
from spotmark.documents.ocr.tesseract import Line, Tesseract, UnavailableError
from spotmark.documents.ocr.typography import page_lines
from spotmark.documents.pdf.lines import PageLine

# Tesseract's confidence, from 0 to 100.
_SURE = 80  # In a word.
_LEAST_FOR_A_LINE = 45  # On average. Below it are the "words" in photographs and handwriting.
# Shares of a picture's characters that are in sure words.
_WELL_READ = 0.9
_UPRIGHT = 0.6
_MOST_OUTSIDE = 0.25  # Of a picture's ink, in no line. Rules and icons take some.
_CELL = 6  # Pixels. Over a square this wide, noise averages out.
_FAINTEST_CELL = 20  # Of 255.
_FEWEST_CHARACTERS = 8  # In sure words. Fewer turn up in any picture.


class Recognized(NamedTuple):
    """This is a picture's text, with the size of the picture that its lines' places refer to."""

    lines: list[PageLine]
    size: tuple[int, int] = (1, 1)
    problem: str = ""  # A clause that says why the lines may not be all of the text.


class Recognizer:
    """This recognizes the text in one picture after another, until a deadline."""

    def __init__(self, language: str, deadline: float) -> None:
        """Keep the language and the deadline, which is a monotonic time."""
        self._tesseract = Tesseract(language, deadline)
        self._turn = 0  # Pages mostly lie as the one before did.

    def read(self, load: Callable[[], Image.Image]) -> Recognized:
        """Recognize a picture's text. `load` is called only if that is still possible."""
        try:
            self._tesseract.require_ready()
            return self._read_grey(to_grey(load()))
        except UnavailableError as error:
            return Recognized([], problem=str(error))
        except MemoryError:
            return Recognized([], problem="text recognition ran out of memory")

    def _read_grey(self, grey: Image.Image) -> Recognized:
        """Read a picture as it lies, and if that goes badly, turned as Tesseract advises."""
        language = self._tesseract.language
        nothing = Recognized([], problem=f"no printed text in the language {language} was found")
        if (ink := ink_of(grey.rotate(self._turn, expand=True))) is None:
            return nothing
        lines = self._tesseract.read_lines(ink)
        if _sure_share(lines) < _UPRIGHT and (turn := self._tesseract.find_turn(ink)):
            turned_ink = ink_of(grey.rotate(self._turn + turn, expand=True)) or ink
            turned_lines = self._tesseract.read_lines(turned_ink)
            if _sure_characters(turned_lines) > _sure_characters(lines):
                ink, lines = turned_ink, turned_lines
                self._turn = (self._turn + turn) % 360
        if _sure_characters(lines) < _FEWEST_CHARACTERS:
            return nothing
        legible = [line for line in lines if _confidence(line) >= _LEAST_FOR_A_LINE]
        text = " ".join(word.text for line in legible for word in line.words)
        problem = find_language_problem(text, language)
        if not problem and _sure_share(lines) < _WELL_READ:
            problem = (
                f"text recognition in the language {language} was unsure of many words; name the "
                "text's language, or get a sharper copy"
            )
        if not problem and _share_outside(legible, ink) > _MOST_OUTSIDE:
            problem = "text recognition passed over a part, such as a drawing or handwriting"
        return Recognized(page_lines(legible, np.asarray(ink)), ink.size, problem)


def _confidence(line: Line) -> float:
    """Return the mean confidence in a line's characters."""
    weights = [len(word.text) for word in line.words]
    return float(np.average([word.confidence for word in line.words], weights=weights))


def _sure_characters(lines: list[Line]) -> int:
    """Count the characters of the words that Tesseract is sure of."""
    return sum(len(word.text) for line in lines for word in line.words if word.confidence >= _SURE)


def _sure_share(lines: list[Line]) -> float:
    """Return the share of the characters that are in such words."""
    total = sum(len(word.text) for line in lines for word in line.words)
    return _sure_characters(lines) / max(total, 1)


def _share_outside(lines: list[Line], ink: Image.Image) -> float:
    """Return the share of the inked area in no word. Tesseract skips what is unlike text."""
    is_inked = np.asarray(ink.reduce(_CELL)) > _FAINTEST_CELL
    total = is_inked.sum()
    for word in (word for line in lines for word in line.words):
        left, top = (max(edge // _CELL - 1, 0) for edge in (word.left, word.top))
        is_inked[top : word.bottom // _CELL + 2, left : word.right // _CELL + 2] = False
    return float(is_inked.sum() / max(total, 1))
