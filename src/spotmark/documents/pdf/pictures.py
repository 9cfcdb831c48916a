"""This module finds what a PDF's page shows other than as text, and has its text recognized."""

import math
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from pypdfium2 import PdfiumError, raw

from spotmark.documents.pdf.lines import PageLine

if TYPE_CHECKING:
    from spotmark.documents.ocr.recognition import Recognized, Recognizer

# Entries of `not_checked`, in which {} stands for the pages.
SCANNED = "any text in the pictures that fill {}"
OUTLINED = "any text that is drawn as shapes on {}"
GARBLED = "text on {} in a font that does not say what its letters are"
PICTURED = "any text in large pictures on {}"

_MOST_ON_A_SCAN = 400  # Characters. A scan may have a header or a portal's stamp as real text.
_LARGE_AREA = 200**2  # 200 points make 7 cm.
_MOST_STROKES = 2000  # A hundred letters that are drawn as shapes take about as many.
_PIXELS_A_POINT = 300 / 72
_MOST_PIXELS = 20_000_000
_FEWEST_GAINED = 20  # Characters. With fewer, recognition found only what was text already.


def find_pictures(page: Any, text_page: Any) -> dict[str, bool]:
    """Return whether a page is a scan, or else has large pictures or letters drawn as shapes."""
    drawn = list(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_PATH]))
    images = [image for image in drawn if image.type == raw.FPDF_PAGEOBJ_IMAGE]
    characters = text_page.count_chars()
    is_filled = sum(map(_area, images)) > 0.3 * page.get_width() * page.get_height()
    if characters < _MOST_ON_A_SCAN and is_filled:
        return {SCANNED: True}
    strokes = sum(max(raw.FPDFPath_CountSegments(shape), 0) for shape in drawn)
    return {
        PICTURED: any(_may_hold_text(image, text_page) for image in images),
        OUTLINED: strokes > _MOST_STROKES + 2 * characters,
    }


def recognize_page(
    recognizer: "Recognizer", page: Any, lines: list[PageLine], *, is_garbled: bool
) -> tuple[list[PageLine], list[str]]:
    """Return a whole page's lines as recognized, with any problem, if they add to its own `lines`.

    Otherwise its own are returned, since they are exact.
    """
    width, height = page.get_size()
    scale = min(_PIXELS_A_POINT, math.sqrt(_MOST_PIXELS / max(width * height, 1)))
    found = recognizer.read(lambda: page.render(scale, grayscale=True).to_pil())
    if is_garbled:
        is_better = not found.problem
    else:
        is_better = not lines or _length(found.lines) > 1.1 * _length(lines) + _FEWEST_GAINED
    if found.lines and is_better:
        return _placed(found, (0, 0, width, height)), [found.problem] if found.problem else []
    return lines, [found.problem or "no more text was recognized there"]


def recognize_pictures(
    recognizer: "Recognizer", page: Any, lines: list[PageLine]
) -> tuple[list[PageLine], list[str]]:
    """Return a page's lines with those in its large pictures, and the problems in reading them."""
    text_page = page.get_textpage()
    problems = []
    for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]):
        if not _may_hold_text(image, text_page):
            continue
        try:
            found = recognizer.read(partial(_pixels_of, image))
        except PdfiumError:
            problems.append("a picture is damaged")
            continue
        if found.lines:
            lines = lines + _placed(found, image.get_bounds())
        if found.problem:
            problems.append(found.problem)
    return lines, problems


def _pixels_of(image: Any) -> Any:
    """Return a PDF's picture as it is shown, at its own resolution."""
    return image.get_bitmap(render=True).to_pil()


def _may_hold_text(image: Any, text_page: Any) -> bool:
    """Return whether a picture is large, and no background or scan that has its text over it."""
    if _area(image) <= _LARGE_AREA:
        return False
    return len(text_page.get_text_bounded(*image.get_bounds())) < _MOST_ON_A_SCAN


def _area(image: Any) -> float:
    """Return the area that a picture covers, in square points."""
    left, bottom, right, top = image.get_bounds()
    return float((right - left) * (top - bottom))


def _length(lines: list[PageLine]) -> int:
    """Count the characters of some lines."""
    return sum(len(line.text) for line in lines)


def _placed(found: "Recognized", box: tuple[float, float, float, float]) -> list[PageLine]:
    """Move recognized lines from the pixels of their picture to its box on the page."""
    left, bottom, right, top = box
    across = (right - left) / found.size[0]
    up = (top - bottom) / found.size[1]
    return [
        replace(
            line,
            left=left + across * line.left,
            right=left + across * line.right,
            bottom=bottom + up * line.bottom,
            height=up * line.height,
        )
        for line in found.lines
    ]
