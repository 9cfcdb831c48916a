"""This module reads what slides and spreadsheets share: shapes with text, on numbered pages.

Office's files describe a shape in DrawingML, and OpenDocument files in their usual paragraphs.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from spotmark.documents import document, paragraphs
from spotmark.documents.archive import Archive, Relationship, attribute, read_relationships, tag_of
from spotmark.documents.document import Document, join_documents
from spotmark.documents.embedded_pictures import (
    UNREAD_PICTURE,
    PictureReader,
    is_large,
    to_centimetres,
)
from spotmark.documents.paragraphs import Paragraph, Run, RunStyle
from spotmark.errors import InputError
from spotmark.text import limits
from spotmark.text.formatting import Role

# Placeholders that repeat on every slide, as Office and as OpenDocument name them.
_FURNITURE = "sldNum", "dt", "ftr", "hdr", "page-number", "date-time", "footer", "header"
_UNITS_PER_CENTIMETRE = 360_000  # In DrawingML.
_MAX_SPACES = 200


def join_pages(pages: Iterable[Iterable[Paragraph]], unread: list[str]) -> Document:
    """Join slides or sheets, and record where each starts. `unread` may grow as they are read."""
    parts = []
    starts: list[int] = []
    offset = 0
    for page in pages:
        if len(starts) == limits.MAX_PAGES:
            raise InputError(f"It is over the limit of {limits.MAX_PAGES:,} slides or sheets.")
        starts.append(offset)
        part = paragraphs.join_paragraphs(_within(page, limits.MAX_CHARACTERS - offset))
        if part.text.strip():
            parts.append(replace(part, text=part.text.rstrip() + "\n\n"))
            offset += len(parts[-1].text)
    if not parts and document.LARGE_PICTURES in unread:
        raise InputError("It has pictures but no text. Save it as a PDF, and check that.")
    joined = join_documents(parts)
    page_starts = tuple(min(start, len(joined.text)) for start in starts)
    return replace(joined, page_starts=page_starts, not_checked=tuple(dict.fromkeys(unread)))


def _within(page: Iterable[Paragraph], characters: int) -> Iterator[Paragraph]:
    """Yield the paragraphs that have text, and stop at the limit: cells can repeat one string."""
    for paragraph in page:
        if (text := paragraph.text).strip():
            characters -= len(text) + 2
            if characters < 0:
                raise InputError(f"Its text is {limits.TOO_LONG}")
            yield paragraph


def read_drawing(
    archive: Archive, part: str, pictures: PictureReader, unread: list[str]
) -> Iterator[Paragraph]:
    """Yield the paragraphs of a DrawingML part, such as a slide, with its SmartArt and charts."""
    relationships = read_relationships(archive, part)
    note_unread_parts(relationships, unread)
    root = archive.xml(part)
    for fallback in list(root.iter("{*}Fallback")):  # A second copy, for older programs.
        fallback.clear()
    for element in root.iter("{*}txBody", "{*}relIds", "{*}chart", "{*}pic"):
        inner = relationships.get(attribute(element, "dm") or attribute(element, "id"))
        if tag_of(element) == "txBody":
            yield from _read_text_body(element, relationships)
        elif tag_of(element) == "pic":
            size = element.find(".//{*}xfrm/{*}ext")  # A placeholder's is in the slide's layout.
            sides = (
                int(attribute(size, side) or 0) / _UNITS_PER_CENTIMETRE for side in ("cx", "cy")
            )
            if size is None or is_large(*sides):
                image = relationships.get(attribute(element.find(".//{*}blip"), "embed"))
                picture = pictures.read_member(archive, image.target) if image else UNREAD_PICTURE
                yield from _picture_paragraphs(picture, unread)
        elif inner and inner.target in archive:
            for paragraph in archive.xml(inner.target).iter("{*}p"):
                yield Paragraph(list(_drawing_runs(paragraph, {})))


def _picture_paragraphs(picture: Document, unread: list[str]) -> list[Paragraph]:
    """Return the text that was recognized in a picture, and add to `unread` what was not."""
    unread += picture.not_checked
    return [Paragraph([Run(text)]) for text in picture.text.split("\n\n")]


def note_unread_parts(relationships: dict[str, Relationship], unread: list[str]) -> None:
    """Add to `unread` any comments and embedded documents that a slide or a sheet refers to."""
    types = {relationship.type for relationship in relationships.values()}
    if types & {"comments", "threadedComment"}:
        unread.append(document.COMMENTS)
    if types & {"oleObject", "package"}:
        unread.append(document.EMBEDDED)


def _read_text_body(body: Any, relationships: dict[str, Relationship]) -> Iterator[Paragraph]:
    """Yield the paragraphs of one shape or table cell."""
    shape = body.getparent()
    placeholder = shape.find("{*}nvSpPr/{*}nvPr/{*}ph")
    purpose = attribute(placeholder, "type")
    if purpose in _FURNITURE:
        return
    # The body of a slide has bullets unless it says otherwise, and that of its notes has none.
    is_notes = tag_of(shape.getroottree().getroot()) == "notes"
    has_bullets = placeholder is not None and purpose in ("", "body", "obj") and not is_notes
    elements = body.findall("{*}p")
    numbers: dict[int, int] = {}  # Of the latest item at each depth.
    for element in elements:
        runs = list(_drawing_runs(element, relationships))
        depth = min(int(attribute(element.find("{*}pPr"), "lvl") or 0), 8) + 1
        settings = {tag_of(child): child for child in element.iterfind("{*}pPr/*")}
        previous_number = numbers.get(depth)
        numbers = {level: number for level, number in numbers.items() if level < depth}
        if purpose in ("title", "ctrTitle"):
            yield Paragraph(runs, Role("heading", 2))
        elif "buAutoNum" in settings:
            first = int(settings["buAutoNum"].get("startAt", 1))
            numbers[depth] = first if previous_number is None else previous_number + 1
            yield Paragraph(runs, Role("item", depth=depth), f"{numbers[depth]}. ")
        elif "buChar" in settings or (has_bullets and "buNone" not in settings):
            yield Paragraph(runs, Role("item", depth=depth), "- ")
        elif tag_of(shape) == "tc" and len(elements) == 1:
            yield Paragraph(runs, Role("cell", shape.getparent().index(shape)))
        else:
            yield Paragraph(runs)


def _drawing_runs(paragraph: Any, relationships: dict[str, Relationship]) -> Iterator[Run]:
    """Yield the runs of a DrawingML paragraph."""
    for element in paragraph.iter("{*}t", "{*}br"):
        if tag_of(element) == "br":
            yield Run("\n")
            continue
        run = element.getparent()
        bold, italic = (attribute(run.find("{*}rPr"), name) in ("1", "true") for name in "bi")
        font = attribute(run.find("{*}rPr/{*}latin"), "typeface")
        link = relationships.get(attribute(run.find("{*}rPr/{*}hlinkClick"), "id"))
        url = link.target if link and link.type == "hyperlink" else ""
        is_code = bool(paragraphs.FIXED_WIDTH_FONT.search(font))
        yield Run(element.text or "", RunStyle(bold, italic, is_code, url))


class OpenShapes:
    """This reads the shapes and cells of an OpenDocument file, and records what it leaves out."""

    def __init__(self, root: Any, pictures: PictureReader, archive: Archive | None) -> None:
        """Index the styles that the file's content defines. A flat file has no archive."""
        self._pictures = pictures
        self._archive = archive
        self.unread: list[str] = []
        self._styles = {
            attribute(style, "name"): style for style in root.iter("{*}style", "{*}list-style")
        }

    def read(self, parent: Any, role: Role | None = None) -> Iterator[Paragraph]:
        """Yield the paragraphs within an element, in a role that the elements around them give."""
        for position, element in enumerate(parent):
            tag = tag_of(element)
            purpose = attribute(element, "class")
            if tag in ("p", "h"):
                yield Paragraph(list(self._runs(element, RunStyle())), role or Role())
            elif tag == "list":
                yield from self._read_list(element, role or Role())
            elif tag == "table-cell" and len(element.findall("{*}p")) == 1:
                yield from self.read(element, Role("cell", position))
            elif tag == "annotation":
                self.unread.append(document.COMMENTS)
            elif tag in ("object", "object-ole"):
                self.unread.append(document.EMBEDDED)
            elif purpose not in _FURNITURE:
                if tag == "image":
                    yield from _picture_paragraphs(self._read_picture(element), self.unread)
                yield from self.read(element, Role("heading", 2) if purpose == "title" else role)

    def _read_picture(self, image: Any) -> Document:
        """Read a picture if it is large, and is not just a preview of the table in its frame."""
        frame = image.getparent()
        sides = (to_centimetres(attribute(frame, side)) for side in ("width", "height"))
        if not is_large(*sides) or tag_of(frame[0]) != "image":
            return Document("")
        if self._archive is None:
            return UNREAD_PICTURE
        return self._pictures.read_member(self._archive, attribute(image, "href"))

    def _read_list(self, element: Any, outer: Role) -> Iterator[Paragraph]:
        """Yield a list's items, each with its bullet or number."""
        outermost = [element, *element.iterancestors("{*}list")][-1]
        levels = self._styles.get(attribute(outermost, "style-name"), ())
        depth = outer.depth + 1
        is_numbered = len(levels) >= depth and tag_of(levels[depth - 1]).endswith("number")
        for number, item in enumerate(element, 1):
            marker = f"{number}. " if is_numbered else "- "
            if tag_of(item) == "list-header":  # This is how a paragraph is left without a bullet.
                marker = ""
            for paragraph in self.read(item, Role("item" if marker else "text", depth=depth)):
                yield paragraph._replace(marker=paragraph.marker or marker)
                marker = ""

    def _runs(self, element: Any, style: RunStyle) -> Iterator[Run]:
        """Yield the runs of a paragraph, or of a span or link within one."""
        tag = tag_of(element)
        if tag == "s":
            yield Run(" " * min(int(attribute(element, "c") or 1), _MAX_SPACES))
        elif tag in ("tab", "line-break"):
            yield Run("\t" if tag == "tab" else "\n")
        elif tag == "a":
            style = style._replace(link=attribute(element, "href"))
        elif tag == "span":
            for font in self._styles.get(attribute(element, "style-name"), ()):
                style = style._replace(
                    bold=attribute(font, "font-weight") == "bold",
                    italic=attribute(font, "font-style") == "italic",
                    code=bool(paragraphs.FIXED_WIDTH_FONT.search(attribute(font, "font-name"))),
                )
        yield Run(element.text or "", style)
        for child in element:
            yield from self._runs(child, style)
            yield Run(child.tail or "", style)
