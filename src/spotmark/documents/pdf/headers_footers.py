"""Running heads, page numbers and line numbers, which are not the text."""

import re
from collections import Counter, defaultdict
from itertools import pairwise

from spotmark.documents.pdf.lines import PageLine

_PAGE_NUMBER = re.compile(r"\W*(page )?(0|[ivx]{1,5})( ?(of|/) ?0)?\W*")
_LONGEST_HEAD, _MOST_ROWS = 200, 3
_FEWEST_LINE_NUMBERS = 3


def without_furniture(pages: list[list[PageLine]]) -> list[list[PageLine]]:
    """A line is a running head if it stands apart at a page's edge, as it does on other pages."""
    pages = [_without_line_numbers(lines) for lines in pages]
    edges = [{line: _pattern(line) for line in _at_the_edges(lines)} for lines in pages]
    counts = Counter(pattern for page in edges for pattern in set(page.values()))

    def is_furniture(pattern: str | None) -> bool:
        return pattern is not None and bool(counts[pattern] > 1 or _PAGE_NUMBER.fullmatch(pattern))

    return [
        [line for line in lines if not is_furniture(patterns.get(line))]
        for lines, patterns in zip(pages, edges, strict=True)
    ]


def _pattern(line: PageLine) -> str:
    return re.sub(r"\d+", "0", line.text.lower())


def _at_the_edges(lines: list[PageLine]) -> list[PageLine]:
    """The few rows at the top, and at the bottom, that a gap parts from the rest."""
    found, downward = [], sorted(lines, key=lambda line: -line.bottom)
    for inward in downward, downward[::-1]:
        rows, apart = 0, 0
        for count, (line, following) in enumerate(pairwise(inward), 1):
            step = abs(line.bottom - following.bottom) / min(line.height, following.height)
            if (rows := rows + (step > 0.5)) > _MOST_ROWS:
                break
            apart = count if step > 1.5 else apart
        found += inward[:apart]
    return [line for line in found if len(line.text) <= _LONGEST_HEAD]


def _without_line_numbers(lines: list[PageLine]) -> list[PageLine]:
    """They rise evenly down a margin of their own."""
    margins: defaultdict[int, list[PageLine]] = defaultdict(list)
    for line in lines:
        if len(line.text) < 6 and line.text.isdecimal():
            margins[next((x for x in margins if abs(x - line.left) < 20), int(line.left))] += [line]
    for numbers in margins.values():
        numbers.sort(key=lambda line: -line.bottom)
        steps = Counter(int(b.text) - int(a.text) for a, b in pairwise(numbers))
        step, count = max(steps.items(), key=lambda each: each[1], default=(0, 0))
        if step > 0 and count + 1 >= max(_FEWEST_LINE_NUMBERS, 0.8 * len(numbers)):
            these = set(numbers)
            others = [line for line in lines if line not in these]
            if 10 * sum(line.overlaps(numbers[-1]) for line in others) <= len(others):
                lines = others
    return lines
