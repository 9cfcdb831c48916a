"""From the order in which a page's lines are drawn to the order in which they are read.

Most programs draw in reading order, and know a table from columns better than a guess can. So the
order changes only where the page contradicts it.
"""

import re
from collections import Counter
from itertools import pairwise

from spotmark.documents.extract import Run
from spotmark.documents.pdf.lines import PageLine

_SENTENCE_END = re.compile(r"[.!?:。][\"'”’)]*$")
_FEWEST_IN_A_COLUMN = 3
_MOST_STRETCHES = 500  # Sorting takes their square. A page with more is a map or a table.


def in_reading_order(lines: list[PageLine]) -> list[PageLine]:
    upright = [line for line in lines if line.is_upright]
    turned = [line for line in lines if not line.is_upright]
    return _in_rows(_from_the_top(_by_columns(upright))) + turned


def _by_columns(lines: list[PageLine]) -> list[PageLine]:
    """Part columns that were drawn a row at a time. A line across them ends a band of the page."""
    edges = Counter(round(line.left) for line in lines if _goes_on(line))
    for edge in sorted(x for x, count in edges.most_common(8) if count >= _FEWEST_IN_A_COLUMN):
        gutter, bands = edge - 2, [list[PageLine]()]
        for line in lines:
            if line.left < gutter < line.right:
                bands += [line], []
            else:
                bands[-1].append(line)
        if any(_alternates(band, gutter) for band in bands):
            return [line for band in bands for line in _parted(band, gutter)]
    return lines


def _parted(band: list[PageLine], gutter: float) -> list[PageLine]:
    if not _alternates(band, gutter):
        return band
    left = [line for line in band if line.left < gutter]
    return _by_columns(left) + _by_columns([line for line in band if line.left >= gutter])


def _alternates(band: list[PageLine], gutter: float) -> bool:
    """Whether running text on both sides is drawn by turns. A table's cell is drawn whole."""
    turns = Counter(
        (line.left < gutter, (before.left < gutter) != (line.left < gutter))
        for before, line in pairwise(band)
        if _goes_on(line)
    )
    fewest = min(turns[True, True], turns[False, True])
    return (
        fewest >= _FEWEST_IN_A_COLUMN
        and turns[True, False] + turns[False, False] < turns.total() / 2
    )


def _goes_on(line: PageLine) -> bool:
    """Whether it seems to continue a sentence, as the cell of a table does not."""
    first = line.text[0]
    return first.isalpha() and not first.isupper() and line.right - line.left > 6 * line.height


def _from_the_top(lines: list[PageLine]) -> list[PageLine]:
    """Move each stretch of lines before any that was drawn earlier, but lies beneath it."""
    stretches: list[list[PageLine]] = []
    for line in lines:
        last = stretches[-1][-1] if stretches else None
        if not (last and (last.is_beside(line) or 0 < last.bottom - line.bottom < 2 * line.height)):
            stretches.append([])
        stretches[-1].append(line)
    if len(stretches) > _MOST_STRETCHES:
        return lines
    ordered: list[list[PageLine]] = []
    for own in stretches:
        widest = max(own, key=lambda line: line.right - line.left)
        beneath = (
            at
            for at, other in enumerate(ordered)
            if other[0].bottom < own[-1].bottom - widest.height / 2
            and any(map(widest.overlaps, other))
        )
        ordered.insert(next(beneath, len(ordered)), own)
    return [line for own in ordered for line in own]


def _in_rows(lines: list[PageLine]) -> list[PageLine]:
    """Join again what only a wide space parted."""
    rows: list[list[PageLine]] = []
    for line in lines:
        if not (rows and rows[-1][-1].is_beside(line)):
            rows.append([])
        rows[-1].append(line)
    return list(map(PageLine.across, rows))


def usual_pitch(pages: list[list[PageLine]]) -> float:
    """The step from line to line within a paragraph, in heights of a line."""
    steps = ((a.bottom - b.bottom) / b.height for lines in pages for a, b in pairwise(lines))
    downward = sorted(step for step in steps if step > 0.5)
    return downward[len(downward) // 4] if downward else 1.0


def joined(lines: list[PageLine], pitch: float) -> list[Run]:
    """A blank line goes where a wider gap, or an indent after a full stop, starts a paragraph."""
    runs: list[Run] = []
    for line, following in pairwise([*lines, None]):
        assert line is not None
        apart = following is not None and (
            line.bottom - following.bottom > 1.2 * pitch * following.height
            or (0.8 < (following.left - line.left) / line.height < 5 and _opens(line, following))
        )
        runs += *line.runs, Run("\n\n" if apart else "\n")
    return runs


def _opens(line: PageLine, following: PageLine) -> bool:
    return bool(_SENTENCE_END.search(line.text[-8:])) and following.text[0].isupper()
