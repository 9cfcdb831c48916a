"""A text with what its file says of its looks, which is what rendering makes of Markdown."""

from collections.abc import Sequence
from typing import Literal, NamedTuple


class Role(NamedTuple):
    """What a paragraph is."""

    kind: Literal["text", "heading", "item", "code", "cell", "quote"] = "text"
    level: int = 0  # A heading's, from 1, or a cell's column, from 0.
    depth: int = 0  # The lists that it is in.
    language: str = ""  # Of code.
    ruled: bool = False  # Whether a horizontal rule comes before it.
    zone: Literal["body", "table", "notes"] = "body"


class TextBlock(NamedTuple):
    """A paragraph. Any bullet or number lies between `start` and `words`."""

    start: int
    words: int
    end: int
    role: Role = Role()


class Inline(NamedTuple):
    """Words in bold, italics or code, or a link, with the Markdown that goes around them."""

    start: int
    end: int
    opening: str
    closing: str


class Formatting(NamedTuple):
    """Blocks and spans are in order, and none overlaps another of its kind."""

    blocks: Sequence[TextBlock] = ()  # None where the file does not tell, as a PDF does not.
    spans: Sequence[Inline] = ()
    source: str = ""  # What the text was typeset from, if a model may have written that itself.


NO_FORMATTING = Formatting()
