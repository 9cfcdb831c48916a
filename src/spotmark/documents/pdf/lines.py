"""This module extracts the lines of a PDF page, with their positions and styles, through PDFium.

A `text_page` is PDFium's list of a page's characters. A glyph is any of them but white space.
A run is a stretch of text in one style. Coordinates rise up the page.
"""

import ctypes
import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any, Self

from pypdfium2 import raw

from spotmark.documents import paragraphs
from spotmark.documents.paragraphs import Run, RunStyle, Visibility
from spotmark.documents.pdf.right_to_left import RIGHT_TO_LEFT, Glyph, in_reading_order

# PDFium joins a hyphenated line to the next, and puts one of these for the hyphen.
_HYPHENS = "\ufffe\x02"
_LINE = re.compile(f"[^\r\n{_HYPHENS}]+[{_HYPHENS}]?")
_REMOVED = "\0"  # Stands for a space that was wrong, so that characters keep their indices.
_TO_TEXT = str.maketrans({_REMOVED: "", **dict.fromkeys(_HYPHENS, "-")})
_SYMBOL_BULLET = re.compile("^[\ue000-\uf8ff](?= |$)")
_BOLD_FONT = re.compile("bold|black|heavy|bx|-medi", re.I)
_ITALIC_FONT = re.compile(r"ital|obli|ti\d", re.I)
# After a sentence's sign or a word. The raised digits after a number or a short name are a power.
_NOTE_NUMBER = re.compile(
    r"(?:(?<=[.,;:!?\"”’»。，])|(?<=[^\W\d_]{4})|(?<=[^\W\d_]{4}\)))"
    r"\s{0,3}(\d{1,3}(?:[,–-] ?\d{1,3})*)"
)
_LETTER = re.compile(r"[^\W\d_]")
# In heights of a line:
_RAISED = 0.2  # The least by which a note's number stands above its line.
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
    is_upright: bool = True
    hidden_characters: int = 0  # These were left out because they cannot be seen.
    space_before: str = " "
    is_wrapped: bool = False  # Whether it is known to go on in the next line.

    @cached_property
    def text(self) -> str:
        """Return the text of the line's runs."""
        return "".join(run.text for run in self.runs)

    @classmethod
    def merge(cls, row: list[Self]) -> Self:
        """Merge lines that lie side by side into one, with the white space between them."""
        runs = [run for line in row for run in (Run(line.space_before), *line.runs)]
        return replace(row[0], runs=runs[1:], right=row[-1].right, is_wrapped=row[-1].is_wrapped)

    def overlaps(self, other: Self) -> bool:
        """Return whether the two lines overlap horizontally, at whatever height they lie."""
        return self.left < other.right and other.left < self.right

    def is_beside(self, other: Self) -> bool:
        """Return whether the two lines lie side by side at the same height."""
        return abs(self.bottom - other.bottom) < self.height / 2 and not self.overlaps(other)


def extract_lines(text_page: Any) -> list[PageLine]:
    """Return a page's lines in the order in which they are drawn, each split at its wide gaps."""
    page = _Characters(text_page)
    page.remove_note_numbers()
    text = "".join(page.texts)
    right_to_left = len(RIGHT_TO_LEFT.findall(text))
    is_from_the_right = right_to_left > 0 and 2 * right_to_left > len(_LETTER.findall(text))
    page.correct_spaces()
    lines = []
    for glyphs in page.glyphs_by_line(has_right_to_left=right_to_left > 0):
        is_upright = abs(raw.FPDFText_GetCharAngle(text_page, glyphs[0]) - 3.14) > 2.7
        if right_to_left and is_upright and RIGHT_TO_LEFT.search(text, glyphs[0], glyphs[-1] + 1):
            lines.append(page.make_reordered_line(glyphs, on_right_to_left_page=is_from_the_right))
            continue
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

    def remove_note_numbers(self) -> None:
        """Remove the small raised numbers that refer to notes. They were put into the words."""
        for match in _NOTE_NUMBER.finditer("".join(self.texts)):
            word = self.boxes.get(match.start() - 1)
            digits = [index for index in range(*match.span(1)) if index in self.boxes]
            if word is None:
                continue
            end = match.start()
            for index in digits:
                if not _is_superscript(self.boxes[index], word):
                    break
                end = index + 1
                del self.boxes[index], self._styles[index]
            if end == match.start():
                continue
            # PDFium may take the step down from the number for the end of the line.
            following = end
            while following < len(self.texts) and self.texts[following].isspace():
                following += 1
            box = self.boxes.get(following)
            is_spaced = False
            if box is not None and _share_a_row(word, box) and box.left >= word.right:
                is_spaced = " " in self.texts[end:following] or self.texts[following].isalnum()
                end = following
            self.texts[match.start() : end] = (" " * is_spaced).ljust(end - match.start(), _REMOVED)

    def glyphs_by_line(self, *, has_right_to_left: bool) -> list[list[int]]:
        """Return the glyphs of each line. PDFium may break a right-to-left one, as at a vowel."""
        text = "".join(text[0] for text in self.texts)
        lines: list[list[int]] = []
        tallest_before = None  # Of the line before, if that has right-to-left letters.
        for match in _LINE.finditer(text):
            glyphs = [index for index in range(*match.span()) if index in self.boxes]
            if not glyphs:
                continue
            if not has_right_to_left:
                lines.append(glyphs)
                continue
            tallest = max((self.boxes[index] for index in glyphs), key=_height)
            if tallest_before is not None and _share_a_row(tallest_before, tallest):
                lines[-1] += glyphs
                tallest_before = max(tallest_before, tallest, key=_height)
            else:
                lines.append(glyphs)
                tallest_before = tallest if RIGHT_TO_LEFT.search(match[0]) else None
        return lines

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
        is_wide = second > first + 1 and b.left - a.right > _WIDE_GAP * _height(a)
        return is_wide and bool(self._text(first + 1, second))

    def make_line(self, before: int, first: int, last: int, is_upright: bool) -> PageLine:
        """Return the line of the glyphs from `first` to `last`, which follow the glyph `before`."""
        runs, hidden = paragraphs.drop_hidden_runs(list(self._runs(first, last + 1)))
        runs[0] = runs[0]._replace(text=_SYMBOL_BULLET.sub("•", runs[0].text))
        a, b = self.boxes[first], self.boxes[last]
        left, right = min(a.left, b.left), max(a.right, b.right)
        height = max(a.top - a.bottom, 1)
        space = self._text(before + 1, first) or " "
        return PageLine(runs, left, right, a.bottom, height, is_upright, hidden, space)

    def make_reordered_line(self, indices: list[int], *, on_right_to_left_page: bool) -> PageLine:
        """Return the line of these glyphs, of which some are read from right to left."""
        glyphs = []
        for index in range(indices[0], indices[-1] + 1):
            if index in self.boxes:
                box = self.boxes[index]
                run = Run(self.texts[index][0].translate(_TO_TEXT), *self._styles[index])
                glyphs.append(Glyph(run, box.left, box.right))
            elif self.texts[index] == " ":
                box = raw.FS_RECTF()
                raw.FPDFText_GetLooseCharBox(self._page, index, box)
                if box.right > box.left:  # One that PDFium made up has no width, nor a true place.
                    glyphs.append(Glyph(Run(" "), box.left, box.right))
        text = "".join(glyph.run.text for glyph in glyphs)
        is_mostly = 2 * len(RIGHT_TO_LEFT.findall(text)) > len(_LETTER.findall(text))
        boxes = [self.boxes[index] for index in indices]
        height = max(*map(_height, boxes), 1)
        runs = in_reading_order(glyphs, height, from_the_right=on_right_to_left_page or is_mostly)
        runs, hidden = paragraphs.drop_hidden_runs(
            [run._replace(text=_join_surrogates(run.text)) for run in runs]
        )
        left, right = min(box.left for box in boxes), max(box.right for box in boxes)
        bottom = statistics.median(self._baseline(index) for index in indices) - height / 5
        return PageLine(runs, left, right, bottom, height, hidden_characters=hidden)

    def _baseline(self, index: int) -> float:
        """Return the y coordinate of the line that a glyph stands on."""
        x, y = ctypes.c_double(), ctypes.c_double()
        raw.FPDFText_GetCharOrigin(self._page, index, x, y)
        return y.value

    def _runs(self, start: int, end: int) -> Iterator[Run]:
        """Yield the characters of a range as runs, with a new one wherever the style changes."""
        glyphs = (index for index in range(start, end) if index in self._styles)
        starts = [next(group) for _, group in groupby(glyphs, self._styles.get)]
        for run_start, run_end in pairwise([*starts, end]):
            yield Run(self._text(run_start, run_end), *self._styles[run_start])

    def _text(self, start: int, end: int) -> str:
        """Return the text of a range."""
        return _join_surrogates("".join(self.texts[start:end]).translate(_TO_TEXT))


def _join_surrogates(text: str) -> str:
    """Join the halves of each surrogate pair, which PDFium gives separately."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _height(box: Any) -> float:
    """Return the height of a glyph's box."""
    return float(box.top - box.bottom)


def _share_a_row(a: Any, b: Any) -> bool:
    """Return whether most of the height of the smaller of two boxes lies beside the other."""
    return bool(min(a.top, b.top) - max(a.bottom, b.bottom) > 0.6 * min(_height(a), _height(b)))


def _is_superscript(box: Any, word: Any) -> bool:
    """Return whether a glyph is smaller than one before it, close to it, and raised."""
    height = _height(word)
    is_raised = _RAISED * height < box.bottom - word.bottom < 0.8 * height
    return bool(is_raised and _height(box) < 0.9 * height and 0 < box.left - word.left < 6 * height)
