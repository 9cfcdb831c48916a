"""This module turns the lines of a PDF's pages into running text.

It drops headers, footers and line numbers, puts the lines in reading order, and finds where
paragraphs end. Most programs draw in reading order, and know a table from columns better than a
guess can. So the order changes only where the page contradicts it.

Lines arrive in the order in which the PDF *draws* them. A *run* is a stretch of text in one style.
Coordinates rise up the page, so the higher of two lines has the larger `bottom`.
"""

import re
from collections import Counter, defaultdict
from itertools import pairwise

from spotmark.documents.document import LONGEST_HEADER
from spotmark.documents.paragraphs import Run
from spotmark.documents.pdf.lines import PageLine

_PAGE_NUMBER = re.compile(r"\W*(page )?(0|[ivx]{1,5})( ?(of|/) ?0)?\W*")  # 0 is any number.
_SENTENCE_END = re.compile(r"[.!?:。][\"'”’)]*$")
_MOST_HEADER_ROWS = 3
_FEWEST_LINE_NUMBERS = 3
_FEWEST_IN_A_COLUMN = 3
_MOST_BLOCKS = 500  # Sorting takes their square. A page with more is a map or a table.


def lay_out(pages: list[list[PageLine]]) -> list[list[Run]]:
    """Return each page's runs in reading order, with line breaks and blank lines among them."""
    ordered = []
    for lines in _drop_headers_and_footers([_drop_line_numbers(lines) for lines in pages]):
        upright = _sort_downwards(_separate_columns([line for line in lines if line.is_upright]))
        ordered.append(_merge_rows(upright) + [line for line in lines if not line.is_upright])
    spacing = _usual_line_spacing(ordered)
    return [_join_lines(lines, spacing) for lines in ordered]


def _drop_headers_and_footers(pages: list[list[PageLine]]) -> list[list[PageLine]]:
    """Drop each line at a page's top or bottom that is a page number, or recurs on other pages."""
    # For each page, its outer lines with their text, in which every number is replaced by 0.
    candidates = [
        {line: re.sub(r"\d+", "0", line.text.lower()) for line in _outer_lines(lines)}
        for lines in pages
    ]
    counts = Counter(text for page in candidates for text in set(page.values()))
    dropped = {text for text, count in counts.items() if count > 1 or _PAGE_NUMBER.fullmatch(text)}
    return [
        [line for line in lines if texts.get(line) not in dropped]
        for lines, texts in zip(pages, candidates, strict=True)
    ]


def _outer_lines(lines: list[PageLine]) -> list[PageLine]:
    """Return the few short lines at a page's top and bottom that a gap parts from the rest."""
    outer = []
    downwards = sorted(lines, key=lambda line: -line.bottom)
    for inwards in downwards, downwards[::-1]:
        rows = before_gap = 0
        for count, (line, following) in enumerate(pairwise(inwards), 1):
            step = abs(line.bottom - following.bottom) / min(line.height, following.height)
            rows += step > 0.5
            if rows > _MOST_HEADER_ROWS:
                break
            if step > 1.5:
                before_gap = count
        outer += inwards[:before_gap]
    return [line for line in outer if len(line.text) <= LONGEST_HEADER]


def _drop_line_numbers(lines: list[PageLine]) -> list[PageLine]:
    """Drop the numbers that rise evenly down a margin of their own."""
    margins: defaultdict[int, list[PageLine]] = defaultdict(list)
    for line in lines:
        if len(line.text) < 6 and line.text.isdecimal():
            margin = next((x for x in margins if abs(x - line.left) < 20), int(line.left))
            margins[margin].append(line)
    for numbers in margins.values():
        numbers.sort(key=lambda line: -line.bottom)
        steps = Counter(int(lower.text) - int(upper.text) for upper, lower in pairwise(numbers))
        step = max(steps, key=steps.__getitem__, default=0)
        if step > 0 and steps[step] + 1 >= max(_FEWEST_LINE_NUMBERS, 0.8 * len(numbers)):
            dropped = set(numbers)
            others = [line for line in lines if line not in dropped]
            if 10 * sum(line.overlaps(numbers[-1]) for line in others) <= len(others):
                lines = others
    return lines


def _separate_columns(lines: list[PageLine]) -> list[PageLine]:
    """Put columns that were drawn a row at a time one after the other.

    The *gutter* is the x coordinate of the gap between two columns. A line that crosses it, such as
    a title, cuts the page into horizontal *bands*, each of which is ordered on its own.
    """
    lefts = Counter(round(line.left) for line in lines if _looks_like_prose(line))
    for gutter in sorted(x - 2 for x, n in lefts.most_common(8) if n >= _FEWEST_IN_A_COLUMN):
        bands: list[list[PageLine]] = [[]]
        for line in lines:
            if line.left < gutter < line.right:
                bands += [line], []
            else:
                bands[-1].append(line)
        if any(_is_drawn_by_rows(band, gutter) for band in bands):
            return [line for band in bands for line in _split_band(band, gutter)]
    return lines


def _split_band(band: list[PageLine], gutter: float) -> list[PageLine]:
    """Return a band's lines with those left of the gutter first, if it was drawn by rows."""
    if not _is_drawn_by_rows(band, gutter):
        return band
    left = _separate_columns([line for line in band if line.left < gutter])
    return left + _separate_columns([line for line in band if line.left >= gutter])


def _is_drawn_by_rows(band: list[PageLine], gutter: float) -> bool:
    """Return whether a band's prose is drawn left and right of the gutter by turns.

    Only lines that look like prose count, so that a table is not taken for columns.
    """
    pairs = [(before, line) for before, line in pairwise(band) if _looks_like_prose(line)]
    to_left = sum(line.left < gutter <= before.left for before, line in pairs)
    to_right = sum(before.left < gutter <= line.left for before, line in pairs)
    return min(to_left, to_right) >= _FEWEST_IN_A_COLUMN and to_left + to_right > len(pairs) / 2


def _looks_like_prose(line: PageLine) -> bool:
    """Return whether a line is long and starts with a letter that is no capital, unlike a cell."""
    first = line.text[0]
    return first.isalpha() and not first.isupper() and line.right - line.left > 6 * line.height


def _sort_downwards(lines: list[PageLine]) -> list[PageLine]:
    """Move each block of consecutive lines before any that was drawn earlier but lies below it."""
    blocks: list[list[PageLine]] = []
    for line in lines:
        last = blocks[-1][-1] if blocks else None
        if not (last and (last.is_beside(line) or 0 < last.bottom - line.bottom < 2 * line.height)):
            blocks.append([])
        blocks[-1].append(line)
    if len(blocks) > _MOST_BLOCKS:
        return lines
    ordered: list[list[PageLine]] = []
    for block in blocks:
        widest = max(block, key=lambda line: line.right - line.left)
        for index, other in enumerate(ordered):
            is_lower = other[0].bottom < block[-1].bottom - widest.height / 2
            if is_lower and any(map(widest.overlaps, other)):
                ordered.insert(index, block)
                break
        else:
            ordered.append(block)
    return [line for block in ordered for line in block]


def _merge_rows(lines: list[PageLine]) -> list[PageLine]:
    """Merge consecutive lines that lie side by side, which only a wide space had parted."""
    rows: list[list[PageLine]] = []
    for line in lines:
        if not (rows and rows[-1][-1].is_beside(line)):
            rows.append([])
        rows[-1].append(line)
    return [PageLine.merge(row) for row in rows]


def _usual_line_spacing(pages: list[list[PageLine]]) -> float:
    """Return the step from line to line within a paragraph, in heights of a line."""
    steps = ((a.bottom - b.bottom) / b.height for lines in pages for a, b in pairwise(lines))
    downward = sorted(step for step in steps if step > 0.5)
    return downward[len(downward) // 4] if downward else 1.0


def _join_lines(lines: list[PageLine], spacing: float) -> list[Run]:
    """Return the runs of these lines, with a break after each and a blank line after paragraphs."""
    runs: list[Run] = []
    for line, following in zip(lines, [*lines[1:], None], strict=False):
        ends_paragraph = following is not None and _starts_paragraph(following, line, spacing)
        if line.is_wrapped and following is not None and not ends_paragraph:
            runs += *line.runs, Run(" ")
        else:
            runs += *line.runs, Run("\n\n" if ends_paragraph else "\n")
    return runs


def _starts_paragraph(line: PageLine, before: PageLine, spacing: float) -> bool:
    """Return whether a line follows a wide gap, or is indented and starts a new sentence."""
    if "\t" in line.text and "\t" in before.text:  # They are rows of a recognized table.
        return False
    if before.bottom - line.bottom > 1.2 * spacing * line.height:
        return True
    is_indented = 0.8 < (line.left - before.left) / before.height < 5
    return is_indented and line.text[0].isupper() and bool(_SENTENCE_END.search(before.text[-8:]))
