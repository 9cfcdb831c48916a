"""The text that Word shows of a .docx file with its changes accepted."""

import posixpath
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

from spotmark.documents.archive import Archive, attribute, beside, tag_of
from spotmark.documents.document import Document
from spotmark.documents.extract import (
    EMBEDDED,
    LARGE_PICTURES,
    Paragraph,
    Run,
    hidden_text,
    join_documents,
    join_paragraphs,
)
from spotmark.documents.hidden_text import Inked, seen
from spotmark.documents.word_styles import Styles, value
from spotmark.errors import InputError
from spotmark.text.formatting import Role

# Tracked deletions, a text box's second copy for older programs, and reading aids above words.
_UNSHOWN = "del", "moveFrom", "Fallback", "rt", "pPr"
_CHARACTERS = {"tab": "\t", "ptab": "\t", "cr": "\n", "br": "\n", "noBreakHyphen": "-"}
_LARGE = 2_500_000  # 7 cm, in Word's units.
_LONGEST_RUNNING_HEAD = 200


class _Relation(NamedTuple):
    kind: str
    target: str


def main_part(archive: Archive) -> str | None:
    """None if the archive is no Word file."""
    names = [each.target for each in _relations(archive, "").values() if "officeDoc" in each.kind]
    found = (name for name in [*names, "word/document.xml"] if name in archive)
    return next((n for n in found if not n.lstrip("/").startswith(("xl/", "ppt/"))), None)


def read_word(archive: Archive, read_embedded: Callable[[bytes, str], Document]) -> Document:
    main = str(main_part(archive))
    relations = _relations(archive, main)

    def parts(*kinds: str) -> list[str]:
        return [name for kind, name in relations.values() if kind in kinds and name in archive]

    styles, numbering = (next(map(archive.xml, parts(k)), None) for k in ("styles", "numbering"))
    reader = _WordReader(archive, Styles(styles, numbering))
    body, names = list(reader.read(main)), (*parts("footnotes"), *parts("endnotes"))
    found = join_paragraphs(
        body + [each.in_zone("notes") for n in names for each in reader.read(n)]
    )
    margins = {"its comments": ("comments",), "its headers and footers": ("header", "footer")}
    for what, kinds in margins.items():
        lengths = [sum(map(len, archive.xml(n).itertext("{*}t"))) for n in parts(*kinds)]
        if max(lengths, default=0) > _LONGEST_RUNNING_HEAD * (len(kinds) > 1):
            reader.unread.append(what)
    found = replace(found, not_checked=(*dict.fromkeys(reader.unread), *hidden_text(reader.hidden)))
    if chunks := parts("aFChunk"):  # Whole files, which Word shows as part of this one.
        found = join_documents([found, *(read_embedded(archive.read(n), n) for n in chunks)])
    if not found.text and parts("image"):
        raise InputError("It has pictures but no text. Run text recognition (OCR) on them.")
    return found


def _relations(archive: Archive, part: str) -> dict[str, _Relation]:
    name = beside(part, f"_rels/{posixpath.basename(part)}.rels")
    relations = {}
    for each in archive.xml(name) if name in archive else ():
        kind, target = each.get("Type", "").rpartition("/")[2], each.get("Target", "")
        relations[each.get("Id")] = _Relation(
            kind, target if kind == "hyperlink" else beside(part, target)
        )
    return relations


class _WordReader:
    def __init__(self, archive: Archive, styles: Styles) -> None:
        self._archive, self._styles = archive, styles
        self.hidden, self.unread = 0, list[str]()

    def read(self, part: str) -> Iterator[Paragraph]:
        root, self._relations = self._archive.xml(part), _relations(self._archive, part)
        for picture in root.iter("{*}pic"):
            if int(attribute(picture.find(".//{*}xfrm/{*}ext"), "cy") or 0) > _LARGE:
                self.unread.append(LARGE_PICTURES)
        if next(root.iter("{*}object", "{*}subDoc"), None) is not None:
            self.unread.append(EMBEDDED)
        return self._paragraphs(root)

    def _paragraphs(self, parent: Any) -> Iterator[Paragraph]:
        """Each paragraph, and then those of any text box or diagram that is anchored in it."""
        inked, anchors = list[Inked](), list[Any]()
        for paragraph, following in pairwise([*_shown(parent, "p"), None]):
            assert paragraph is not None
            paragraph_format = self._styles.of_paragraph(paragraph)
            for run in _shown(paragraph, "r"):
                look, ink = self._styles.of_run(run, paragraph_format)
                if ink is None:
                    self.hidden += len(_text_of(run))
                    continue
                if link := self._relations.get(attribute(run.getparent(), "id")):
                    look = look._replace(link=link.target * (link.kind == "hyperlink"))
                inked.append(Inked(Run(_text_of(run), look), ink))
                anchors += (each for each in run if len(each) and tag_of(each) != "rPr")
            if following is None or paragraph.find("{*}pPr/{*}rPr/{*}del") is None:
                runs, hidden = seen(inked)
                self.hidden += hidden
                role, marker = self._styles.role(paragraph_format)
                found = Paragraph(runs, _in_its_place(paragraph, role, anchors), marker)
                is_in_cell = next(paragraph.iterancestors("{*}tc"), None) is not None
                yield found.in_zone("table") if is_in_cell else found
                for anchor in anchors:
                    yield from self._paragraphs(anchor)
                    yield from self._drawn(anchor)
                inked, anchors = [], []

    def _drawn(self, anchor: Any) -> Iterator[Paragraph]:
        """WordArt has its text in an attribute, and SmartArt and charts in parts of their own."""
        for each in _shown(anchor, "textpath", "relIds", "chart"):
            relation = self._relations.get(attribute(each, "dm") or attribute(each, "id"))
            if relation and relation.target in self._archive:
                yield from self._paragraphs(self._archive.xml(relation.target))
            elif words := each.get("string"):
                yield Paragraph([Run(words)])


def _shown(element: Any, *tags: str) -> Iterator[Any]:
    """The outermost descendants with these tags, in order."""
    for child in element:
        if (tag := tag_of(child)) in tags:
            yield child
        elif tag not in _UNSHOWN:
            yield from _shown(child, *tags)


def _text_of(run: Any) -> str:
    pieces = []
    for child in run:
        if (tag := tag_of(child)) == "t":
            pieces.append(child.text or "")
        elif tag == "ruby":
            pieces += map(_text_of, _shown(child, "r"))
        elif tag in _CHARACTERS and attribute(child, "type") not in ("page", "column"):
            pieces.append(_CHARACTERS[tag])
    return "".join(pieces)


def _in_its_place(paragraph: Any, role: Role, anchors: list[Any]) -> Role:
    if any(attribute(each, "hr") for anchor in anchors for each in anchor):
        return role._replace(ruled=True)
    cell = paragraph.getparent()
    # A cell of several paragraphs is a box on the page, and no Markdown.
    if tag_of(cell) == "tc" and role.kind == "text" and len(cell.findall("{*}p")) == 1:
        return Role("cell", sum(1 for _ in cell.itersiblings("{*}tc", preceding=True)))
    return role._replace(ruled=role.ruled or bool(value(paragraph, "pPr/pBdr/bottom")))
