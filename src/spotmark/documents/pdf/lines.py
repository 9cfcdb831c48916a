"""This module extracts the lines of a PDF page, with their positions and styles, through PDFium.

A `text_page` is PDFium's list of a page's characters. A glyph is any of them but white space.
A run is a stretch of text in one style. Coordinates rise up the page.
"""

import ctypes
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any, Self

from pypdfium2 import raw

from spotmark.documents import paragraphs
from spotmark.documents.paragraphs import Run, RunStyle, Visibility

# PDFium joins a hyphenated line to the next, and puts one of these for the hyphen.
_HYPHENS = "\ufffe\x02"
_LINE = re.compile(f"[^\r\n{_HYPHENS}]+[{_HYPHENS}]?")
_REMOVED = "\0"  # Stands for a space that was wrong, so that characters keep their indices.
_TO_TEXT = str.maketrans({_REMOVED: "", **dict.fromkeys(_HYPHENS, "-")})
_SYMBOL_BULLET = re.compile("^[\ue000-\uf8ff](?= |$)")
_BOLD_FONT = re.compile("bold|black|heavy|bx|-medi", re.I)
_ITALIC_FONT = re.compile(r"ital|obli|ti\d", re.I)
# In heights of a line:
_SPACE = 0.13  # The least that a space adds to the letter spacing.
_TIGHTEST, _WIDEST = -0.05, 0.5  # The range of the letter spacing.
_WIDE_GAP = 0.7  # It may part two columns, or a line from its number.


@dataclass(frozen=True, eq=False)
class PageLine:
    """This is a line of text on a page, or as much of one as has no wide gap in it."""

    runs: list[Run]
    left: float
    right: float
    bottom: float
    height: float
    is_upright: bool
    hidden_characters: int  # These were left out because they cannot be seen.
    space_before: str

    @cached_property
    def text(self) -> str:
        """Return the text of the line's runs."""
        return "".join(run.text for run in self.runs)

    @classmethod
    def merge(cls, row: list[Self]) -> Self:
        """Merge lines that lie side by side into one, with the white space between them."""
        runs = [run for line in row for run in (Run(line.space_before), *line.runs)]
        return replace(row[0], runs=runs[1:], right=row[-1].right)

    def overlaps(self, other: Self) -> bool:
        """Return whether the two lines overlap horizontally, at whatever height they lie."""
        return self.left < other.right and other.left < self.right

    def is_beside(self, other: Self) -> bool:
        """Return whether the two lines lie side by side at the same height."""
        return abs(self.bottom - other.bottom) < self.height / 2 and not self.overlaps(other)


def extract_lines(text_page: Any) -> list[PageLine]:
    """Return a page's lines in the order in which they are drawn, each split at its wide gaps."""
    page = _Characters(text_page)
    page.correct_spaces()
    lines = []
    for match in _LINE.finditer("".join(text[0] for text in page.texts)):
        glyphs = [index for index in range(*match.span()) if index in page.boxes]
        if not glyphs:
            continue
        is_upright = abs(raw.FPDFText_GetCharAngle(text_page, glyphs[0]) - 3.14) > 2.7
        first = before = glyphs[0]
        for last, following in pairwise(glyphs):
            if is_upright and page.has_wide_gap(last, following):
                lines.append(page.make_line(before, first, last, is_upright))
                before = last
                first = following
        lines.append(page.make_line(before, first, glyphs[-1], is_upright))
    return lines


class _Characters:
    """This holds a page's characters, and the box and style of each glyph, by their indices."""

    def __init__(self, text_page: Any) -> None:
        """Fetch the characters from PDFium. Those of one text object share a style."""
        self._page = text_page.raw
        codes = (raw.FPDFText_GetUnicode(self._page, i) for i in range(text_page.count_chars()))
        self.texts = [chr(code) if 0 < code < 0x110000 else "\ufffd" for code in codes]
        self.boxes: dict[int, Any] = {}  # In points, from the page's bottom left corner.
        self._styles: dict[int, tuple[RunStyle, Visibility]] = {}
        by_object: dict[bytes, tuple[RunStyle, Visibility]] = {}
        for index in (i for i, text in enumerate(self.texts) if not text.isspace()):
            self.boxes[index] = raw.FS_RECTF()
            raw.FPDFText_GetLooseCharBox(self._page, index, self.boxes[index])
            address = bytes(raw.FPDFText_GetTextObject(self._page, index))
            if address not in by_object:
                by_object[address] = self._read_style(index)
            self._styles[index] = by_object[address]

    def _read_style(self, index: int) -> tuple[RunStyle, Visibility]:
        """Return a glyph's style, from its font's name, and its visibility."""
        name = ctypes.create_string_buffer(200)
        raw.FPDFText_GetFontInfo(self._page, index, name, len(name), None)
        font = name.value.decode("latin-1").rpartition("+")[2]
        regexes = _BOLD_FONT, _ITALIC_FONT, paragraphs.FIXED_WIDTH_FONT
        bold, italic, code = (bool(regex.search(font)) for regex in regexes)
        channels = [ctypes.c_uint() for _ in "rgba"]
        raw.FPDFText_GetFillColor(self._page, index, *channels)
        colour = bytes(channel.value for channel in channels[:3]).hex()
        box = self.boxes[index]
        size = max(box.top - box.bottom, box.right - box.left) or None
        return RunStyle(bold, italic, code), paragraphs.classify_visibility(colour, "", size)

    def correct_spaces(self) -> None:
        """Add the spaces that PDFium missed, and remove those that it made up.

        PDFium guesses at spaces from a font's widths alone, and can take a short page for vertical
        writing. A space is better told by being wider than the gaps between the letters around it.
        """
        gaps = list(self._gaps_within_lines())
        widths = [width for _, _, width in gaps]
        for i, (start, end, width) in enumerate(gaps):
            if start == end and width < _SPACE / 3:
                continue
            nearby = sorted(widths[max(i - 3, 0) : i + 4])
            spacing = min(max(nearby[len(nearby) // 3], _TIGHTEST), _WIDEST)
            # With ordinary letter spacing, PDFium's guesses are good.
            is_space = width > spacing + (_SPACE if spacing > 0.02 else _SPACE / 3)
            if start == end:
                if is_space and spacing < -0.02:
                    self.texts[start - 1] += " "
            elif all(raw.FPDFText_IsGenerated(self._page, index) for index in range(start, end)):
                self.texts[start:end] = (" " if is_space else "").ljust(end - start, _REMOVED)

    def _gaps_within_lines(self) -> Iterator[tuple[int, int, float]]:
        """Yield the range of white space between glyphs side by side, and its width in heights."""
        for (before, a), (after, b) in pairwise(self.boxes.items()):
            width = max(b.left - a.right, a.left - b.right)
            height = a.top - a.bottom
            shared_height = min(a.top, b.top) - max(a.bottom, b.bottom)
            if shared_height > 0.6 * height > 0 and width < 2 * height:
                yield before + 1, after, width / height

    def has_wide_gap(self, first: int, second: int) -> bool:
        """Return whether white space and a wide gap part these two glyphs."""
        a, b = self.boxes[first], self.boxes[second]
        return second > first + 1 and b.left - a.right > _WIDE_GAP * (a.top - a.bottom)

    def make_line(self, before: int, first: int, last: int, is_upright: bool) -> PageLine:
        """Return the line of the glyphs from `first` to `last`, which follow the glyph `before`."""
        runs, hidden = paragraphs.drop_hidden_runs(list(self._runs(first, last + 1)))
        runs[0] = runs[0]._replace(text=_SYMBOL_BULLET.sub("•", runs[0].text))
        a, b = self.boxes[first], self.boxes[last]
        left, right = min(a.left, b.left), max(a.right, b.right)
        height = max(a.top - a.bottom, 1)
        space = self._text(before + 1, first) or " "
        return PageLine(runs, left, right, a.bottom, height, is_upright, hidden, space)

    def _runs(self, start: int, end: int) -> Iterator[Run]:
        """Yield the characters of a range as runs, with a new one wherever the style changes."""
        glyphs = (index for index in range(start, end) if index in self._styles)
        starts = [next(group) for _, group in groupby(glyphs, self._styles.get)]
        for run_start, run_end in pairwise([*starts, end]):
            yield Run(self._text(run_start, run_end), *self._styles[run_start])

    def _text(self, start: int, end: int) -> str:
        """Return the text of a range. PDFium gives the halves of a surrogate pair separately."""
        text = "".join(self.texts[start:end]).translate(_TO_TEXT)
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
