"""What a reader takes from a file, with paragraphs spaced as a model would have written them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple


class Extract(NamedTuple):
    text: str
    page_starts: tuple[int, ...] = ()
    not_checked: tuple[str, ...] = ()  # Parts of the file whose text could not be read.


class Paragraph(NamedTuple):
    text: str
    marker: str = ""  # A list item's bullet or number.


def join_paragraphs(paragraphs: Sequence[Paragraph]) -> str:
    """A blank line between paragraphs, and none between the items of a list.

    Plain text that is pasted in keeps its blank lines as empty paragraphs. Then none are added.

    >>> join_paragraphs([Paragraph("a"), Paragraph("b", "1. "), Paragraph("c", "2. ")])
    'a\\n\\n1. b\\n2. c'
    >>> join_paragraphs([Paragraph("a"), Paragraph(""), Paragraph("b"), Paragraph("c")])
    'a\\n\\nb\\nc'
    """
    filled = [i for i, each in enumerate(paragraphs) if each.text.strip()]
    spaced_by_hand = 5 * sum(b - a > 1 for a, b in pairwise(filled)) >= len(filled)
    pieces = []
    for before, i in pairwise([-1, *filled]):
        text, marker = paragraphs[i]
        if before >= 0:
            close = spaced_by_hand or (marker and paragraphs[before].marker)
            pieces.append("\n" if close and i - before == 1 else "\n\n")
        pieces += marker, text
    return "".join(pieces)
