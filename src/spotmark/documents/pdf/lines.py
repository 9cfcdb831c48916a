"""A page's lines, with their places and looks."""

import ctypes
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise
from typing import Any, NamedTuple, Self

from pypdfium2 import raw

from spotmark.documents.extract import Look, Run
from spotmark.documents.hidden_text import Ink, Inked, ink_of, seen
from spotmark.documents.named_styles import is_fixed_width

# PDFium joins a hyphenated line to the next, and puts one of these for the hyphen.
_HYPHENS = "\ufffe\x02"
_LINE = re.compile(f"[^\r\n{_HYPHENS}]+[{_HYPHENS}]?")
_GLYPH = re.compile(r"\S")
_CLOSED = "\0"  # Stands for a gap that was none, so that characters keep their numbers.
_SPELLED = str.maketrans({_CLOSED: "", **dict.fromkeys(_HYPHENS, "-")})
_SYMBOL_BULLET = re.compile("^[\ue000-\uf8ff](?= |$)")
# In heights of a line: the least that a space adds to the letter spacing, and that spacing's range.
_SPACE, _TIGHTEST, _WIDEST = 0.13, -0.05, 0.5
_WIDE_GAP = 0.7  # It may part two columns, or a line from its number.
_BOLD, _ITALIC = re.compile("bold|black|heavy|bx|-medi", re.I), re.compile("ital|obli|ti\\d", re.I)


class _Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float


@dataclass(frozen=True, eq=False)
class PageLine:
    """A line, or as much of one as has no wide gap in it."""

    runs: list[Run]
    left: float
    right: float
    bottom: float
    height: float
    is_upright: bool
    hidden: int  # Characters that were left out because they cannot be seen.
    space_before: str

    @cached_property
    def text(self) -> str:
        return "".join(run.text for run in self.runs)

    @classmethod
    def across(cls, row: list[Self]) -> Self:
        runs = [run for each in row for run in (Run(each.space_before), *each.runs)]
        return replace(row[0], runs=runs[1:], right=row[-1].right)

    def overlaps(self, other: Self) -> bool:
        return self.left < other.right and other.left < self.right

    def is_beside(self, other: Self) -> bool:
        return abs(self.bottom - other.bottom) < self.height / 2 and not self.overlaps(other)


def lines_of(page: Any) -> list[PageLine]:
    codes = (raw.FPDFText_GetUnicode(page.raw, at) for at in range(page.count_chars()))
    characters = "".join(chr(code) if 0 < code < 0x110000 else "\ufffd" for code in codes)
    pieces, glyphs, lines = list(characters), _Glyphs(page, characters), []
    _mend_gaps(page, glyphs.boxes, pieces)
    for found in _LINE.finditer("".join(piece[0] for piece in pieces)):
        own = [at for at in range(*found.span()) if at in glyphs.boxes]
        if not own:
            continue
        is_upright = abs(raw.FPDFText_GetCharAngle(page.raw, own[0]) - 3.14) > 2.7
        gaps = [(a, b) for a, b in pairwise(own) if is_upright and glyphs.are_apart(a, b)]
        starts, lasts = [own[0], *(b for _, b in gaps)], [*(a for a, _ in gaps), own[-1]]
        for start, last, before in zip(starts, lasts, [own[0], *lasts], strict=False):
            runs, hidden = seen(list(glyphs.runs(pieces, start, last + 1)))
            runs[0] = runs[0]._replace(text=_SYMBOL_BULLET.sub("•", runs[0].text))
            first, end = glyphs.boxes[start], glyphs.boxes[last]
            left, right = min(first.left, end.left), max(first.right, end.right)
            space = "".join(pieces[before + 1 : start]).translate(_SPELLED) or " "
            place = left, right, first.bottom, max(first.top - first.bottom, 1)
            lines.append(PageLine(runs, *place, is_upright, hidden, space))
    return lines


class _Glyphs:
    """The characters that are not white space, by their numbers."""

    def __init__(self, page: Any, characters: str) -> None:
        self.boxes, self._looks = dict[int, _Box](), dict[int, tuple[Look, Ink]]()
        box, by_object = raw.FS_RECTF(), dict[bytes, tuple[Look, Ink]]()
        for at in (glyph.start() for glyph in _GLYPH.finditer(characters)):
            raw.FPDFText_GetLooseCharBox(page.raw, at, box)
            self.boxes[at] = _Box(box.left, box.bottom, box.right, box.top)
            if (address := bytes(raw.FPDFText_GetTextObject(page.raw, at))) not in by_object:
                by_object[address] = _look_of(page, at, self.boxes[at])
            self._looks[at] = by_object[address]

    def are_apart(self, first: int, second: int) -> bool:
        a, b = self.boxes[first], self.boxes[second]
        return second > first + 1 and b.left - a.right > _WIDE_GAP * (a.top - a.bottom)

    def runs(self, pieces: list[str], start: int, end: int) -> Iterator[Inked]:
        glyphs = (at for at in range(start, end) if at in self._looks)
        firsts = [next(alike) for _, alike in groupby(glyphs, self._looks.get)]
        for first, stop in pairwise([*firsts, end]):
            words = "".join(pieces[first:stop]).translate(_SPELLED)
            whole = words.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            look, ink = self._looks[first]
            yield Inked(Run(whole, look), ink)


def _look_of(page: Any, at: int, box: _Box) -> tuple[Look, Ink]:
    name, colour = ctypes.create_string_buffer(200), [ctypes.c_uint() for _ in "rgba"]
    raw.FPDFText_GetFontInfo(page.raw, at, name, len(name), None)
    raw.FPDFText_GetFillColor(page.raw, at, *colour)
    font = name.value.decode("latin-1").rpartition("+")[2]
    look = Look(bool(_BOLD.search(font)), bool(_ITALIC.search(font)), is_fixed_width(font))
    size = max(box.top - box.bottom, box.right - box.left) or None
    return look, ink_of(bytes(each.value for each in colour[:3]).hex(), "", size)


def _mend_gaps(page: Any, boxes: dict[int, _Box], pieces: list[str]) -> None:
    """PDFium guesses at spaces from a font's widths alone, and can take a short page for vertical
    writing. A space is better told by being wider than the gaps between the letters around it."""
    gaps = list(_gaps_within_lines(boxes))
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


def _gaps_within_lines(boxes: dict[int, _Box]) -> Iterator[tuple[int, int, float]]:
    """The range of white space between two glyphs side by side, and their distance in heights."""
    for (before, a), (end, b) in pairwise(boxes.items()):
        width, height = max(b.left - a.right, a.left - b.right), a.top - a.bottom
        if min(a.top, b.top) - max(a.bottom, b.bottom) > 0.6 * height > 0 and width < 2 * height:
            yield before + 1, end, width / height
