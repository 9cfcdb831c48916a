"""The types that describe a text's formatting: its headings, lists, code, emphasis and links.

The readers of files produce them, and `text.markdown` turns them back into Markdown.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

Zone: TypeAlias = Literal["body", "table", "box", "notes"]


class Role(NamedTuple):
    """A role says what sort of paragraph this is, and where it lies in its document.

    Attributes:
        kind: The sort of paragraph. An "item" belongs to a list, and a "cell" to a table.
        level: A heading's level, from 1, or a cell's column, from 0.
        depth: The number of lists that the paragraph is in.
        language: The programming language of a block of code.
        after_rule: Whether a horizontal rule comes before the paragraph.
        zone: Whether it is in the body, a table, a text box, or the footnotes and endnotes.
        zone_id: A number that tells its table or text box from the document's others.
    """

    kind: Literal["text", "heading", "item", "code", "cell", "quote"] = "text"
    level: int = 0
    depth: int = 0
    language: str = ""
    after_rule: bool = False
    zone: Zone = "body"
    zone_id: int = 0


class TextBlock(NamedTuple):
    """A block gives a paragraph's offsets. Any bullet or number ends at `text_start`."""

    start: int
    text_start: int
    end: int
    role: Role = Role()


class InlineSpan(NamedTuple):
    """A span is a range in bold, italics or code, or a link, with the Markdown around it."""

    start: int
    end: int
    opening: str
    closing: str


class Formatting(NamedTuple):
    """This holds all that a file says about the formatting of its text.

    Attributes:
        blocks: The paragraphs, in order and without overlaps. There are none if the file does
            not record paragraphs, as a PDF does not.
        spans: The emphasis and links, in order and without overlaps.
        source: The LaTeX or HTML behind the text, which a model may have written itself.
    """

    blocks: Sequence[TextBlock] = ()
    spans: Sequence[InlineSpan] = ()
    source: str = ""


NO_FORMATTING = Formatting()
