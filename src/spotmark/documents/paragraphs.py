"""Readers produce paragraphs of styled runs, which this module joins into a document.

It also tells which runs cannot be seen, and what the names of styles and fonts mean.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from io import StringIO
from itertools import groupby, pairwise
from typing import Literal, NamedTuple, TypeAlias

from spotmark.documents.document import Document, describe_hidden_text
from spotmark.text.formatting import Formatting, Formula, InlineSpan, Role, TextBlock, Zone

Visibility: TypeAlias = Literal["visible", "white", "tiny", "hidden"]

FIXED_WIDTH_FONT = re.compile(r"mono|courier|consolas|menlo|monaco|lucida console|cmtt", re.I)
_HEADING_STYLE = re.compile(r"heading(?: |_20_)?([1-6])|title", re.I)
_OTHER_STYLES = {
    re.compile(r"source.*code|preformatted|^code|macro text", re.I): Role("code"),
    re.compile(r"quot|block ?text", re.I): Role("quote"),
    re.compile(r"^horizontal.*line", re.I): Role(after_rule=True),
}
_WHITE = re.compile(
    r"white|transparent|#?(f[\da-f]){3}|#?fff|rgba?\((25\d\W+){3}.*|rgba\(.*[ ,]0\)", re.I
)
_LARGEST_TINY = 2.0  # Points.
# No real font, colour or style has a longer name. Each is looked at again for every run.
LONGEST_PROPERTY = 200
_LONGEST_LINK = 2000  # It is written again after each line of its text.
_NUMBERS = r"\d{1,3}(?: ?[,;–-] ?\d{1,3})*"
_NOTE_MARK = re.compile(rf"(?:(?:\[{_NUMBERS}\]|\[[a-z]\]|\({_NUMBERS}\)),? ?)+|{_NUMBERS}|[*†‡§]+")
_LONGEST_NOTE_MARK = 40
_LONGEST_CITATION = 200
_BASE_OF_POWER = re.compile(r"(?:\d|\b[A-Za-z]|\b[ck]m)\Z")  # As in 10³, x² and km².


class RunStyle(NamedTuple):
    """This is the part of a run's formatting that Markdown can express."""

    bold: bool = False
    italic: bool = False
    code: bool = False
    link: str = ""

    def delimiters(self) -> tuple[str, str]:
        """Return the Markdown that goes before and after words in this style."""
        syntax = (self.bold, "**"), (self.italic, "*"), (self.code, "`")
        opening = "".join(delimiter for applies, delimiter in syntax if applies)
        closing = opening[::-1]
        if self.link:
            return f"[{opening}", f"{closing}]({self.link[:_LONGEST_LINK]})"
        return opening, closing


class Run(NamedTuple):
    """A run is a stretch of text that is formatted alike throughout.

    Attributes:
        is_raised: Whether it is a superscript.
        is_citation: Whether its file says that it points to a note or a source.
        formula: Its TeX, if the run is a whole formula. The offsets in it are not yet set.
    """

    text: str
    style: RunStyle = RunStyle()
    visibility: Visibility = "visible"
    is_raised: bool = False
    is_citation: bool = False
    formula: Formula | None = None


class Paragraph(NamedTuple):
    """A paragraph has runs, a role such as heading, and a list item's bullet or number."""

    runs: Sequence[Run]
    role: Role = Role()
    marker: str = ""

    @property
    def text(self) -> str:
        """Return the paragraph's text, without its bullet or number."""
        return "".join(run.text for run in self.runs)

    def in_zone(self, zone: Zone, zone_id: int = 0) -> "Paragraph":
        """Return a copy whose role says that it lies in a table, a text box or the notes."""
        return self._replace(role=self.role._replace(zone=zone, zone_id=zone_id))


def picture_paragraphs(picture: Document, zone_id: int) -> list[Paragraph]:
    """Return the text that was recognized in a picture as the paragraphs of a text box."""
    role = Role(zone="box", zone_id=zone_id)
    return [Paragraph([Run(text)], role) for text in picture.text.split("\n\n") if text.strip()]


def role_from_style_name(name: str) -> Role | None:
    """Return the role that a word processor's style, such as "Heading 2", stands for, if any."""
    name = name[:LONGEST_PROPERTY]
    if heading := _HEADING_STYLE.fullmatch(name):
        return Role("heading", int(heading[1] or 1))
    return next((role for regex, role in _OTHER_STYLES.items() if regex.search(name)), None)


def classify_visibility(colour: str, background: str, points: float | None) -> Visibility:
    """Return whether letters of this colour and size are too small, white on white, or visible."""
    if points is not None and points <= _LARGEST_TINY:
        return "tiny"
    on_white = background.lower() in ("", "auto", "none") or _WHITE.fullmatch(background.strip())
    return "white" if on_white and _WHITE.fullmatch(colour.strip()) else "visible"


def drop_hidden_runs(runs: Sequence[Run]) -> tuple[list[Run], int]:
    """Return the runs of a paragraph that can be seen, and the number of characters dropped.

    White letters leave a space, and tiny ones none. A paragraph that is all white or all tiny is
    kept: it may lie on a dark shape, or be magnified.
    """
    if not any(run.visibility == "visible" and run.text.strip() for run in runs):
        return list(runs), 0
    kept: list[Run] = []
    dropped = 0
    space_due = False
    for run in runs:
        if run.visibility != "visible" and run.text.strip():
            dropped += len(run.text)
            space_due |= run.visibility == "white"
        elif run.text:
            if space_due and kept and not (kept[-1].text[-1].isspace() or run.text[0].isspace()):
                kept.append(Run(" "))
            kept.append(run)
            space_due = False
    return kept, dropped


def join_paragraphs(
    paragraphs: Iterable[Paragraph], unread: Iterable[str] = (), hidden_characters: int = 0
) -> Document:
    """Join paragraphs into a document, spaced as a model would have written them.

    A blank line goes between paragraphs, but not between the items of a list or lines of code.
    Plain text that is pasted in keeps its blank lines as empty paragraphs. Then none are added.
    `unread` and `hidden_characters` say what the reader left out, for `Document.not_checked`.

    >>> a, b, c, empty = (Paragraph([Run(text)]) for text in ("a", "b", "c", ""))
    >>> join_paragraphs([a, b._replace(marker="1. "), c._replace(marker="2. ")]).text
    'a\\n\\n1. b\\n2. c'
    >>> join_paragraphs([a, empty, b, c]).text
    'a\\n\\nb\\nc'
    """
    merged = list(_merge_code_lines(paragraphs))
    filled = [i for i, paragraph in enumerate(merged) if paragraph.text.strip()]
    is_prose = [role.kind == "text" and not role.after_rule for _, role, _ in merged]
    blank_lines = sum(j - i > 1 and is_prose[i] and is_prose[i + 1] for i, j in pairwise(filled))
    spaced_by_hand = 5 * blank_lines >= len(filled)
    out = StringIO(newline="")
    blocks: list[TextBlock] = []
    spans: list[InlineSpan] = []
    formulas: list[Formula] = []
    note_marks: list[tuple[int, int]] = []
    for previous, i in pairwise([-1, *filled]):
        runs, role, marker = merged[i]
        if previous >= 0:
            is_tight = spaced_by_hand or (marker and merged[previous].marker)
            out.write("\n" if is_tight and i - previous == 1 else "\n\n")
        after_rule = any(skipped.role.after_rule for skipped in merged[previous + 1 : i + 1])
        text_start = out.tell() + len(marker)
        end = text_start + len(merged[i].text.rstrip())
        blocks.append(TextBlock(out.tell(), text_start, end, role._replace(after_rule=after_rule)))
        if role.kind != "code":
            spans += inline_spans(runs, text_start)
            formulas += _formulas(runs, text_start)
            note_marks += _note_marks(runs, text_start)
        out.write(marker + merged[i].text)
    not_checked = *dict.fromkeys(unread), *describe_hidden_text(hidden_characters)
    formatting = Formatting(blocks, spans, "", formulas, note_marks)
    return Document(out.getvalue(), formatting, not_checked=not_checked)


def _formulas(runs: Sequence[Run], offset: int) -> Iterator[Formula]:
    """Yield the formulas in runs that start at `offset`."""
    for run in runs:
        if run.formula:
            yield run.formula._replace(start=offset, end=offset + len(run.text))
        offset += len(run.text)


def _note_marks(runs: Sequence[Run], offset: int) -> Iterator[tuple[int, int]]:
    """Yield the ranges of note marks and citations, each with any space that was added with it.

    >>> list(_note_marks([Run("It is so. "), Run("[2]", is_raised=True), Run(" And")], 0))
    [(9, 13)]
    """
    text = "".join(run.text for run in runs)
    end = done = 0
    for (is_citation, may_be_mark), group in groupby(runs, _note_signs):
        start = end
        end += sum(len(run.text) for run in group)
        mark = text[start:end].strip()
        if is_citation:
            is_mark = len(mark) <= _LONGEST_CITATION
        else:
            is_mark = may_be_mark and len(mark) <= _LONGEST_NOTE_MARK
            is_mark = is_mark and bool(_NOTE_MARK.fullmatch(mark))
            is_power = mark.isdecimal() and _BASE_OF_POWER.search(text, max(start - 2, 0), start)
            is_mark = is_mark and not is_power
        if is_mark and mark and start:
            first = start
            last = start + len(text[start:end].rstrip())
            if first > done and text[first - 1] == " " and not text[last : last + 1].isalnum():
                first -= 1
            yield offset + first, offset + last
            done = last


def _note_signs(run: Run) -> tuple[bool, bool]:
    """Return whether a run is surely a citation, and else whether it is set as note marks are."""
    return run.is_citation, not run.is_citation and (run.is_raised or bool(run.style.link))


def _merge_code_lines(paragraphs: Iterable[Paragraph]) -> Iterator[Paragraph]:
    """Merge each run of code paragraphs into one. A word processor has one for every line."""
    groups = groupby(paragraphs, lambda each: (each.role.kind == "code", each.role.zone_id))
    for (is_code, _), group in groups:
        if is_code:
            lines = list(group)
            code = "\n".join(line.text for line in lines).strip("\n")
            yield lines[0]._replace(runs=[Run(code)])
        else:
            yield from group


def inline_spans(runs: Sequence[Run], offset: int = 0) -> list[InlineSpan]:
    """Return the spans of emphasis, code and links in runs that start at `offset`.

    As in Markdown, a span has no white space at its ends, does not cross a line break, and covers
    all neighbouring words of one style.

    >>> bold = RunStyle(bold=True)
    >>> inline_spans([Run("a ", bold), Run(" "), Run("b ", bold), Run("c")])
    [InlineSpan(start=0, end=4, opening='**', closing='**')]
    """
    spans: list[InlineSpan] = []
    previous_style = RunStyle()
    for text, style, *_ in runs:
        for line in text.splitlines(keepends=True):
            if words := line.strip():
                start = offset + len(line) - len(line.lstrip())
                if any(style):
                    span_start = spans.pop().start if style == previous_style else start
                    spans.append(InlineSpan(span_start, start + len(words), *style.delimiters()))
                previous_style = style
            offset += len(line)
            if line.endswith("\n"):
                previous_style = RunStyle()
    return spans
