"""The types that describe a text's formatting: its headings, lists, emphasis, links and formulas.

The readers of files produce them, and `text.markdown` turns them back into Markdown.
"""

from collections.abc import Iterable, Sequence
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


class Formula(NamedTuple):
    """A formula is a range that shows mathematics, which a model would have written as TeX.

    Attributes:
        spellings: Its TeX without delimiters. There is one if the file kept the TeX, and else
            there are guesses, of which the likeliest is first.
        is_display: Whether it is set on a line of its own.
    """

    start: int
    end: int
    spellings: tuple[str, ...]
    is_display: bool = False


class Formatting(NamedTuple):
    """This holds all that a file says about the formatting of its text.

    Attributes:
        blocks: The paragraphs, in order and without overlaps. There are none if the file does
            not record paragraphs, as a PDF does not.
        spans: The emphasis and links, in order and without overlaps.
        source: The LaTeX or HTML behind the text, which a model may have written itself.
        formulas: The formulas, in order and without overlaps.
        note_marks: The ranges of note numbers and citations, which a person or a chat window may
            have put among the model's words. They too are in order and without overlaps.
    """

    blocks: Sequence[TextBlock] = ()
    spans: Sequence[InlineSpan] = ()
    source: str = ""
    formulas: Sequence[Formula] = ()
    note_marks: Sequence[tuple[int, int]] = ()


NO_FORMATTING = Formatting()


def join_formatting(parts: Iterable[tuple[int, Formatting]]) -> Formatting:
    """Join the formatting of some texts, each of which now starts at the offset given with it."""
    blocks: list[TextBlock] = []
    spans: list[InlineSpan] = []
    formulas: list[Formula] = []
    note_marks: list[tuple[int, int]] = []
    first_zone_id = 0
    for offset, part in parts:
        for start, text_start, end, role in part.blocks:
            role = role._replace(zone_id=first_zone_id + role.zone_id)
            blocks.append(TextBlock(offset + start, offset + text_start, offset + end, role))
        first_zone_id += max((block.role.zone_id for block in part.blocks), default=0) + 1
        spans += (s._replace(start=offset + s.start, end=offset + s.end) for s in part.spans)
        formulas += (f._replace(start=offset + f.start, end=offset + f.end) for f in part.formulas)
        note_marks += ((offset + start, offset + end) for start, end in part.note_marks)
    return Formatting(blocks, spans, "", formulas, note_marks)
