"""What a reader takes from a file, with paragraphs spaced as a model would have written them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import Literal, NamedTuple

from spotmark.documents.document import Document
from spotmark.text.formatting import Formatting, Inline, Role, TextBlock

LARGE_PICTURES = "any text in its large pictures"
EMBEDDED = "other documents that are embedded in it"
_LEAST_HIDDEN = 20  # Characters. Fewer could neither hold a mark nor break one.


class Look(NamedTuple):
    bold: bool = False
    italic: bool = False
    code: bool = False
    link: str = ""

    def marks(self) -> tuple[str, str]:
        """The Markdown before and after words that look like this."""
        opening = "**" * self.bold + "*" * self.italic + "`" * self.code
        closing = opening[::-1]
        return (f"[{opening}", f"{closing}]({self.link})") if self.link else (opening, closing)


class Run(NamedTuple):
    text: str
    look: Look = Look()


class Paragraph(NamedTuple):
    runs: Sequence[Run]
    role: Role = Role()
    marker: str = ""  # A list item's bullet or number.

    @property
    def text(self) -> str:
        return "".join(run.text for run in self.runs)

    def in_zone(self, zone: Literal["table", "notes"]) -> "Paragraph":
        return self._replace(role=self.role._replace(zone=zone))


def hidden_text(characters: int) -> tuple[str, ...]:
    what = f"{characters:,} characters of hidden text, which a reader does not see at first"
    return (what,) * (characters >= _LEAST_HIDDEN)


def join_paragraphs(paragraphs: Sequence[Paragraph]) -> Document:
    """A blank line between paragraphs, and none between the items of a list or lines of code.

    Plain text that is pasted in keeps its blank lines as empty paragraphs. Then none are added.

    >>> a, b, c, empty = (Paragraph([Run(text)]) for text in ("a", "b", "c", ""))
    >>> join_paragraphs([a, b._replace(marker="1. "), c._replace(marker="2. ")]).text
    'a\\n\\n1. b\\n2. c'
    >>> join_paragraphs([a, empty, b, c]).text
    'a\\n\\nb\\nc'
    """
    paragraphs = list(_with_code_joined(paragraphs))
    filled = [i for i, each in enumerate(paragraphs) if each.text.strip()]
    is_text = [each.role.kind == "text" and not each.role.ruled for each in paragraphs]
    gaps = sum(b - a > 1 and is_text[a] and is_text[a + 1] for a, b in pairwise(filled))
    spaced_by_hand = 5 * gaps >= len(filled)
    pieces, blocks, spans, at = [], [], list[Inline](), 0
    for before, i in pairwise([-1, *filled]):
        (runs, role, marker), text = paragraphs[i], paragraphs[i].text
        if before >= 0:
            close = spaced_by_hand or (marker and paragraphs[before].marker)
            pieces.append("\n" if close and i - before == 1 else "\n\n")
            at += len(pieces[-1])
        ruled = any(each.role.ruled for each in paragraphs[before + 1 : i + 1])
        words = at + len(marker)
        blocks.append(TextBlock(at, words, words + len(text.rstrip()), role._replace(ruled=ruled)))
        spans += spans_of(runs, words) if role.kind != "code" else ()
        pieces += marker, text
        at = words + len(text)
    return Document("".join(pieces), Formatting(blocks, spans))


def _with_code_joined(paragraphs: Iterable[Paragraph]) -> Iterator[Paragraph]:
    """A word processor has a paragraph for each line of code."""
    for is_code, group in groupby(paragraphs, lambda each: each.role.kind == "code"):
        if is_code:
            lines = list(group)
            code = "\n".join(line.text for line in lines).strip("\n")
            yield lines[0]._replace(runs=[Run(code)])
        else:
            yield from group


def spans_of(runs: Sequence[Run], at: int = 0) -> list[Inline]:
    """Markdown's marks touch their words, and go once around all that look alike.

    >>> spans_of([Run("a ", Look(bold=True)), Run(" "), Run("b ", Look(bold=True)), Run("c")])
    [Inline(start=0, end=4, opening='**', closing='**')]
    """
    spans: list[Inline] = []
    latest = Look()
    for text, look in runs:
        for line in text.splitlines(keepends=True):
            if words := line.strip():
                start = at + len(line) - len(line.lstrip())
                if any(look):
                    first = spans.pop().start if look == latest else start
                    spans.append(Inline(first, start + len(words), *look.marks()))
                latest = look
            at += len(line)
            latest = Look() if line.endswith("\n") else latest
    return spans


def join_documents(parts: Iterable[Document]) -> Document:
    """Several documents as one, with a blank line between them."""
    texts, blocks, spans, unread, at = [], list[TextBlock](), list[Inline](), list[str](), 0
    for part in parts:
        text = part.text
        unread += part.not_checked
        if text.strip():
            own = part.formatting
            blocks += (TextBlock(a + at, b + at, c + at, role) for a, b, c, role in own.blocks)
            spans += (Inline(a + at, b + at, *marks) for a, b, *marks in own.spans)
            texts.append(text if text.endswith("\n\n") else text.removesuffix("\n") + "\n\n")
            at += len(texts[-1])
    whole = "".join(texts).removesuffix("\n\n")
    return Document(whole, Formatting(blocks, spans), not_checked=tuple(dict.fromkeys(unread)))
