"""This module finds what Tesseract does not tell: bullets, bold type, and which lines were wrapped.

A model wrote those as Markdown, and each one that is lost takes the evidence of several tokens.
"""

import math
import re
from itertools import pairwise
from statistics import median
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from spotmark.documents.ocr.tesseract import Line, Word
from spotmark.documents.paragraphs import Run, RunStyle
from spotmark.documents.pdf.lines import PageLine

_Ink: TypeAlias = NDArray[np.uint8]

_BULLETS = "•◦▪"  # For each depth of list.
_MARKER = re.compile(rf"[{_BULLETS}*-]|\d{{1,3}}[.)]")
_BOLD = 1.22  # The least width of bold strokes, against the page's usual.
_BOLD_DOT = 1.45  # The least area of a bold dot, against the usual.
_DOTS = {".": 1, ":": 2}
_CELL_GAP = 1.5  # In heights of a line.
_SHORTEST_MEASURED = 4  # Characters. The strokes of a shorter word say little.
# In type without serifs, a capital I looks like a small l or a bar.
_MISREAD_I = re.compile(r"(?<![^\"“(])\|$|^[|l](?=['’](?:m|ve|ll|d)\b)|(?<=\bA)l\b|^l(?=[tfns]$)")


def page_lines(lines: list[Line], ink: _Ink) -> list[PageLine]:
    """Return recognized lines as those of a PDF's page, in pixels from its bottom left corner."""
    if not lines:
        return []
    height = median(line.height for line in lines for _ in line.words)
    lines = _nest_bullets([_with_bullet(line, ink, height) for line in _attach_markers(lines)])
    usual_stroke = np.quantile([_stroke(word, ink) for line in lines for word in line.words], 0.35)
    bold = [_find_bold(line.words, ink, float(usual_stroke)) for line in lines]
    steps = sorted(b.baseline - a.baseline for a, b in pairwise(lines) if b.baseline > a.baseline)
    usual_step = min(steps[len(steps) // 5], 2.2 * height) if steps else height
    # Only a reading can tell whether such a hyphen stays, and it needs all the lines as they were.
    is_hyphenated = any(re.search(r"\w-$", line.words[-1].text) for line in lines)
    full_stop = _usual_full_stop(lines, bold, ink)
    page = []
    for i, line in enumerate(lines):
        is_wrapped = False
        if i + 1 < len(lines) and not is_hyphenated:
            is_close = 0 < lines[i + 1].baseline - line.baseline < 1.2 * usual_step
            is_wrapped = is_close and _is_full(line, lines[i + 1], _column_edge(line, lines))
        page.append(
            PageLine(
                _runs(line, bold[i], ink, full_stop),
                left=min(word.left for word in line.words),
                right=max(word.right for word in line.words),
                bottom=len(ink) - line.baseline,
                height=height,
                is_wrapped=is_wrapped,
            )
        )
    return page


def _attach_markers(lines: list[Line]) -> list[Line]:
    """Put each list's number before its item. Tesseract may take the numbers for a column."""
    attached = list(lines)
    for marker in lines:
        word, *others = marker.words
        if others or len(word.text) > 3 or marker not in attached:
            continue
        for i, line in enumerate(attached):
            is_level = abs(line.baseline - marker.baseline) < line.height / 2
            if is_level and 0 < line.words[0].left - word.right < 2 * line.height:
                attached[i] = line._replace(words=[word, *line.words])
                attached.remove(marker)
                break
    return attached


def _with_bullet(line: Line, ink: _Ink, height: float) -> Line:
    """Give a line its bullet, if it opens with a small round or square spot that stands apart.

    Tesseract skips a bullet, or reads it as a sign or a letter, which it may join to the next word.
    """
    first = line.words[0]
    left = max(0, round(first.left - 2 * height))
    top = max(0, round(line.baseline - height))
    band = ink[top : round(line.baseline + height / 4), left : round(first.left + 2 * height)] > 110
    edges = np.flatnonzero(np.diff(band.any(axis=0), prepend=False, append=False))
    if len(edges) < 4:
        return line
    start, end, following = map(int, edges[:3])
    rows = np.flatnonzero(band[:, start:end].any(axis=1)) + top
    width, spot_height = end - start, rows[-1] + 1 - rows[0]
    is_spot = 0.15 * height < width < 0.55 * height and 0.7 < spot_height / width < 1.4
    is_raised = line.baseline - rows[-1] > 0.08 * height and line.baseline - rows[0] < 0.7 * height
    if not (is_spot and is_raised and following - end > 0.3 * height):
        return line
    words = [word for word in line.words if word.right > left + following + 1]
    if not words:
        return line
    if words[0].left < left + end:
        text = re.sub(r"^[\Weo](?=\w)", "", words[0].text)
        words[0] = words[0]._replace(text=text, left=left + following)
    bullet = Word(_BULLETS[0], left + start, int(rows[0]), left + end, int(rows[-1]) + 1, 100)
    return line._replace(words=[bullet, *words])


def _nest_bullets(lines: list[Line]) -> list[Line]:
    """Give the bullets of a list within a list another shape, which is what shows their depth."""
    indents: list[int] = []
    for line in lines:
        first = line.words[0]
        indents = [indent for indent in indents if indent < first.left - line.height / 2]
        if first.text == _BULLETS[0]:
            line.words[0] = first._replace(text=_BULLETS[len(indents) % len(_BULLETS)])
            indents.append(first.left)
    return lines


def _stroke(word: Word, ink: _Ink) -> float:
    """Return the mean width of a word's strokes: twice their area over their outline's length."""
    box = ink[max(word.top - 2, 0) : word.bottom + 2, max(word.left - 2, 0) : word.right + 2]
    shades = np.pad(box, 1).astype(np.float32)
    outline = np.hypot(*np.gradient(shades)).sum()
    return float(2 * shades.sum() / max(outline, 1))


def _find_bold(words: list[Word], ink: _Ink, usual_stroke: float) -> list[bool]:
    """Return whether each word is bold. A short one is only so beside a longer one that is."""
    strokes = [_stroke(word, ink) / max(usual_stroke, 1) for word in words]
    is_long = [len(word.text) >= _SHORTEST_MEASURED for word in words]
    measured = [i for i in range(len(words)) if is_long[i]]
    bold = []
    for i, stroke in enumerate(strokes):
        if is_long[i]:
            bold.append(stroke > _BOLD)
            continue
        nearest = [j for j in measured if j < i][-1:] + [j for j in measured if j > i][:1]
        beside = sum(strokes[j] > _BOLD for j in nearest)
        bold.append(beside > 0 and (stroke > _BOLD or (beside == 2 and stroke > 1.1)))
    return bold


def _last_sign(word: Word, ink: _Ink) -> float:
    """Return the area of a word's last character, or of the last few if they touch."""
    columns = ink[max(word.top - 2, 0) : word.bottom + 2, word.left : word.right + 2]
    inked = np.flatnonzero(columns.max(axis=0, initial=0) > 127)
    start = inked[1:][np.diff(inked) > 1].max(initial=0)
    return float((columns[:, start:] > 127).sum())


def _usual_full_stop(lines: list[Line], bold: list[list[bool]], ink: _Ink) -> float:
    """Return the area of a full stop that is not bold, or infinity if the page has none."""
    areas = [
        _last_sign(word, ink)
        for line, flags in zip(lines, bold, strict=True)
        for word, is_bold in zip(line.words, flags, strict=True)
        if word.text.endswith(".") and not is_bold
    ]
    return median(areas) if areas else math.inf


def _runs(line: Line, bold: list[bool], ink: _Ink, full_stop: float) -> list[Run]:
    """Return a line's words as runs, with a tab between the cells of a table.

    The colon or full stop after a bold word is bold if its dots are larger than `full_stop`.
    A table's bold head is no emphasis.
    """
    spaces = [*_spaces(line), ""]
    if "\t" in spaces:
        bold = [False] * len(bold)
    is_typed_table = line.words[0].text == line.words[-1].text == "|"
    runs: list[Run] = []
    for i, word in enumerate(line.words):
        text = word.text if is_typed_table else _MISREAD_I.sub("I", word.text)
        stem = text
        if bold[i] and (dots := _DOTS.get(text[-1:])):
            is_bold_sign = _BOLD_DOT < _last_sign(word, ink) / dots / max(full_stop, 1) < 4
            stem = text if is_bold_sign else text[:-1]
        runs += Run(stem, RunStyle(bold=bold[i])), Run(text[len(stem) :] + spaces[i])
    return runs


def _spaces(line: Line) -> list[str]:
    """Return what goes between a line's words: a tab where the gap is far wider than a space."""
    spaces = []
    for word, following in pairwise(line.words):
        gap = max(following.left - word.right, word.left - following.right)
        is_wide = gap > _CELL_GAP * line.height and not _MARKER.fullmatch(word.text)
        spaces.append("\t" if is_wide else " ")
    return spaces


def _column_edge(line: Line, lines: list[Line]) -> int:
    """Return the right edge of a line's column: that of the widest block that starts near it."""
    left = line.words[0].left
    return max(
        each.block_right for each in lines if abs(each.words[0].left - left) < 6 * line.height
    )


def _is_full(line: Line, following: Line, edge: int) -> bool:
    """Return whether a line of prose ends only because the next word did not fit."""
    word = following.words[0]
    if _MARKER.fullmatch(word.text) or len(line.words) < 4 or "\t" in _spaces(line):
        return False
    return line.words[-1].right + line.height + word.right - word.left > edge
