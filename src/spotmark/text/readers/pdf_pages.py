"""A program: a PDF on standard input, and its pages' text as JSON, through pypdfium2.

Its arguments are the most pages, characters and bytes of memory. It imports nothing of spotmark,
so that it starts quickly.
"""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

# PDFium joins a hyphenated line to the next, and puts one of these for the hyphen.
_HYPHENS = "\ufffe\x02"
_LINE = re.compile(f"[^\r\n{_HYPHENS}]+[{_HYPHENS}]?")
_GLYPH = re.compile(r"\S")
_CLOSED = "\0"  # Stands for a gap that was none, so that characters keep their numbers.
# In heights of a line: the least that a space adds to the letter spacing, and that spacing's range.
_SPACE, _TIGHTEST, _WIDEST = 0.13, -0.05, 0.5
_SENTENCE_END = re.compile(r"[.!?:。][\"'”’)]*$")
_STAMP_CHARACTERS = 400  # A scan may have a header or a portal's stamp as real text.


class _Line(NamedTuple):
    text: str
    left: float
    bottom: float
    height: float


def _read(content: bytes, most_pages: int, most_characters: int) -> dict[str, Any]:
    document = pdfium.PdfDocument(content)
    if len(document) > most_pages:
        return {"error": "pages"}
    pages, scanned, characters = [], [], 0
    for number, page in enumerate(document, 1):
        text = page.get_textpage()
        if (characters := characters + text.count_chars()) > most_characters:
            return {"error": "characters"}
        pages.append(_lines(text))
        if text.count_chars() < _STAMP_CHARACTERS and _is_mostly_picture(page):
            scanned.append(number)
        page.close()
    pitch = _usual_pitch(pages)
    return {"pages": [_joined(lines, pitch) for lines in pages], "scanned": scanned}


def _lines(page: Any) -> list[_Line]:
    codes = (raw.FPDFText_GetUnicode(page.raw, at) for at in range(page.count_chars()))
    characters = "".join(chr(code) if 0 < code < 0x110000 else "\ufffd" for code in codes)
    pieces, lines = list(characters), []
    _mend_gaps(page, characters, pieces)
    for found in _LINE.finditer("".join(piece[0] for piece in pieces)):
        if words := "".join(pieces[found.start() : found.end()]).replace(_CLOSED, "").strip():
            first = found.end() - len(found[0].lstrip())
            left, bottom, _, top = page.get_charbox(first, loose=True)
            words = re.sub(f"[{_HYPHENS}]", "-", words)
            whole = words.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            lines.append(_Line(whole, left, bottom, max(top - bottom, 1)))
    return lines


def _mend_gaps(page: Any, characters: str, pieces: list[str]) -> None:
    """PDFium guesses at spaces from a font's widths alone, and can take a short page for vertical
    writing. A space is better told by being wider than the gaps between the letters around it."""
    gaps = list(_gaps_within_lines(page, characters))
    widths = [width for _, _, width in gaps]
    for i, (start, end, width) in enumerate(gaps):
        if start == end and width < _SPACE / 3:
            continue
        nearby = sorted(widths[max(i - 3, 0) : i + 4])
        spacing = min(max(nearby[len(nearby) // 3], _TIGHTEST), _WIDEST)
        # With ordinary spacing, PDFium's guesses are good.
        is_space = width > spacing + (_SPACE if spacing > 0.02 else _SPACE / 3)
        if start == end:
            pieces[start - 1] += " " * (is_space and spacing < -0.02)
        elif all(raw.FPDFText_IsGenerated(page.raw, at) for at in range(start, end)):
            pieces[start:end] = (" " * is_space).ljust(end - start, _CLOSED)


def _gaps_within_lines(page: Any, characters: str) -> Iterator[tuple[int, int, float]]:
    """The range of white space between two glyphs side by side, and their distance in heights."""
    box, start, (left, bottom, right, top) = raw.FS_RECTF(), 0, (0.0,) * 4
    for end in (glyph.start() for glyph in _GLYPH.finditer(characters)):
        raw.FPDFText_GetLooseCharBox(page.raw, end, box)
        width, height = max(box.left - right, left - box.right), top - bottom
        if min(top, box.top) - max(bottom, box.bottom) > 0.6 * height > 0 and width < 2 * height:
            yield start, end, width / height
        start, left, bottom, right, top = end + 1, box.left, box.bottom, box.right, box.top


def _is_mostly_picture(page: Any) -> bool:
    pictures = (each.get_bounds() for each in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in pictures)
    return bool(area > 0.3 * page.get_width() * page.get_height())


def _usual_pitch(pages: list[list[_Line]]) -> float:
    """The step from line to line within a paragraph, in heights of a line."""
    steps = ((a.bottom - b.bottom) / b.height for lines in pages for a, b in pairwise(lines))
    downward = sorted(step for step in steps if step > 0.5)
    return downward[len(downward) // 4] if downward else 1.0


def _joined(lines: list[_Line], pitch: float) -> str:
    """A blank line goes where a wider gap, or an indent after a full stop, starts a paragraph."""
    pieces: list[str] = []
    for line, following in pairwise([*lines, None]):
        assert line is not None
        apart = following is not None and (
            line.bottom - following.bottom > 1.2 * pitch * following.height
            or (0.8 < (following.left - line.left) / line.height < 5 and _opens(line, following))
        )
        pieces += line.text, "\n\n" if apart else "\n"
    return "".join(pieces)


def _opens(line: _Line, following: _Line) -> bool:
    return bool(_SENTENCE_END.search(line.text[-8:])) and following.text[0].isupper()


def _main(most_pages: int, most_characters: int, most_memory: int) -> None:
    with suppress(ImportError, ValueError, OSError):  # Windows and macOS set no such limit.
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A dump would hold the document.
        resource.setrlimit(resource.RLIMIT_DATA, (most_memory, most_memory))
    try:
        found = _read(sys.stdin.buffer.read(), most_pages, most_characters)
    except pdfium.PdfiumError as error:
        locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        found = {"error": "encrypted" if locked else "damaged"}
    json.dump(found, sys.stdout)


if __name__ == "__main__":
    _main(*map(int, sys.argv[1:]))
