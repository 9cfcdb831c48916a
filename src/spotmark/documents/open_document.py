"""This module reads OpenDocument text, by passing its elements on as the nearest ones in HTML.

pandoc reads it too, but leaves out text boxes, and in some versions code, without saying so.
"""

import base64
import re
from typing import Any

from spotmark.documents import document, formulas
from spotmark.documents.archive import Archive, attribute, tag_of
from spotmark.documents.document import COMMENTS, EMBEDDED, Document
from spotmark.documents.embedded_pictures import (
    UNREAD_PICTURE,
    PictureReader,
    is_large,
    to_centimetres,
)
from spotmark.documents.file_types import ENCRYPTED
from spotmark.documents.html_builder import ParagraphBuilder
from spotmark.documents.paragraphs import (
    LONGEST_PROPERTY,
    RunStyle,
    join_paragraphs,
    role_from_style_name,
)
from spotmark.errors import InputError

_AS_HTML = {
    "list-item": "li",
    "table": "table",
    "table-row": "tr",
    "table-cell": "td",
    "line-break": "br",
    "a": "a",
}
# Any shape may hold paragraphs, as a text box does.
_BOX_TAGS = re.compile(
    "text-box|custom-shape|image|rect|circle|ellipse|(regular-)?polygon|(poly)?line|path|connector"
    "|caption|measure"
)
_TAG_BY_ROLE = {"code": "pre", "quote": "blockquote"}
_AS_CSS = {"font-name": "font-family", "fill-color": "background"}
_SKIPPED_TAGS = re.compile(
    "tracked-changes|annotation|object.*|binary-data|title|desc|ruby-text|note-citation|number"
    "|.*-source"
)
_UNREAD_TAGS = {"annotation": COMMENTS, "object": EMBEDDED, "object-ole": EMBEDDED}
# The properties that bear on the text. A style may have any number of others.
_READ_CSS = re.compile(
    "font-(family|size|weight|style)|color|background(-color)?|display|vertical-align"
)
_RAISED = re.compile("super|[1-9]")  # How a `text-position` above the line begins.
_MAX_SPACES = 200
_MAX_LIST_LEVELS = 10
_MAX_STYLE_DEPTH = 20  # Styles may be based on each other in a circle.


def read_odt(archive: Archive, pictures: PictureReader) -> Document:
    """Read a zipped OpenDocument text."""
    content = read_content(archive)
    styles = [archive.xml("styles.xml")] if "styles.xml" in archive else []
    return read_xml(content, *styles, pictures=pictures, archive=archive)


def read_content(archive: Archive) -> Any:
    """Return the root of an OpenDocument file's content, or refuse the file if it is encrypted."""
    manifest = "META-INF/manifest.xml"
    if manifest in archive and b"encryption-data" in archive.read(manifest):
        raise InputError(ENCRYPTED)
    return archive.xml("content.xml")


def read_xml(*roots: Any, pictures: PictureReader, archive: Archive | None = None) -> Document:
    """Read an OpenDocument text from its XML. The first root has the body, and any other styles.

    Notes and text boxes come after the body, since in place they would break into a sentence.
    """
    reader = _BodyReader(roots, pictures, archive)
    paragraphs = reader.builder.paragraphs
    for element in reader.queue:  # It grows as notes and text boxes are found.
        first = len(paragraphs)
        reader.read(element)
        reader.builder.close()
        if tag_of(element) == "note-body":
            paragraphs[first:] = [each.in_zone("notes") for each in paragraphs[first:]]
        elif tag_of(element) != "body":
            number = reader.builder.new_zone_id()
            paragraphs[first:] = [each.in_zone("box", number) for each in paragraphs[first:]]
    headers = (header for root in roots for header in root.iter("{*}header", "{*}footer"))
    if any(len("".join(header.itertext()).strip()) > document.LONGEST_HEADER for header in headers):
        reader.unread.append(document.HEADERS)
    unread = reader.unread + reader.builder.unread
    return join_paragraphs(paragraphs, unread, reader.builder.hidden_characters)


class _BodyReader:
    """This feeds OpenDocument elements to a `ParagraphBuilder`, and records what it leaves out."""

    def __init__(
        self, roots: tuple[Any, ...], pictures: PictureReader, archive: Archive | None
    ) -> None:
        """Index the styles of all the roots, and queue the body of the first."""
        self._pictures = pictures
        self._archive = archive
        self.builder = ParagraphBuilder()
        self.queue = [roots[0].find("{*}body")]
        self.unread: list[str] = []
        styles = (style for root in roots[::-1] for style in root.iter("{*}style", "{*}list-style"))
        self._styles = {attribute(style, "name"): style for style in styles}
        self._cache: dict[tuple[str, str], tuple[str, dict[str, str]]] = {}
        self._next_numbers: dict[int, int] = {}  # By a list's depth.

    def read(self, element: Any, list_styles: tuple[str, ...] = ()) -> None:
        """Read an element and its children. `list_styles` has an entry for each list around it."""
        name = tag_of(element)
        style = attribute(element, "style-name")
        if (name, style) not in self._cache:
            self._cache[name, style] = self._to_html(name, style)
        tag, attributes = self._cache[name, style]
        if name == "list":
            inherited = list_styles[-1] if list_styles else ""
            list_styles = *list_styles, style or inherited
            tag, attributes = self._list_to_html(element, list_styles)
        elif name == "h":
            tag = f"h{min(int(attribute(element, 'outline-level') or 1), 6)}"
        elif name == "a":
            attributes = {"href": attribute(element, "href")}
        if _is_hidden(element):
            attributes = attributes | {"hidden": ""}
        self.builder.start(tag, attributes)
        if name == "s":
            self.builder.add_white_space(" " * min(int(attribute(element, "c") or 1), _MAX_SPACES))
        elif name == "tab":
            self.builder.add_white_space("\t")
        self.builder.data(element.text or "")
        for child in element:
            self._read_child(child, list_styles)
            self.builder.data(child.tail or "")
        self.builder.end(tag, keep_empty=name == "p")

    def _read_child(self, element: Any, list_styles: tuple[str, ...]) -> None:
        """Read an element now, queue it for after the body, or record that it is not read."""
        name = tag_of(element)
        if name == "frame":
            if (math := self._find_formula(element)) is not None:
                self._read_formula(math, element)
                return  # All else in its frame is a picture of it.
            self._read_picture(element)
        if name in _UNREAD_TAGS:
            self.unread.append(_UNREAD_TAGS[name])
        if (name == "note-body" or _BOX_TAGS.fullmatch(name)) and not self.builder.is_hidden:
            self.queue.append(element)
        elif not _SKIPPED_TAGS.fullmatch(name):
            self.read(element, list_styles)

    def _find_formula(self, frame: Any) -> Any:
        """Return the MathML that a frame holds or links to, or None if it is no formula."""
        embedded = frame.find("{*}object")
        if embedded is None:
            return None
        name = f"{attribute(embedded, 'href')}/content.xml"
        if not attribute(embedded, "href") or not self._archive or name not in self._archive:
            return embedded.find("{*}math")
        root = self._archive.xml(name)
        return root if tag_of(root) == "math" else None

    def _read_formula(self, math: Any, frame: Any) -> None:
        """Add a formula. It counts as set apart if it is all that its paragraph holds."""
        is_first = frame.getprevious() is None and not (frame.getparent().text or "").strip()
        is_last = frame.getnext() is None and not (frame.tail or "").strip()
        shown = formulas.mathml_text(math)
        source = formulas.annotated_tex(math) or math
        run = formulas.formula_run(shown, source, RunStyle(), is_display=is_first and is_last)
        self.builder.add_formula(run)

    def _read_picture(self, frame: Any) -> None:
        """Add the text of a frame's picture, if it is large. The last of its forms is a bitmap."""
        images = frame.findall("{*}image")
        size = (to_centimetres(attribute(frame, side)) for side in ("width", "height"))
        if not images or not is_large(*size):
            return
        picture = UNREAD_PICTURE
        if encoded := images[-1].findtext("{*}binary-data"):
            picture = self._pictures.read(base64.b64decode(encoded))
        elif self._archive:
            picture = self._pictures.read_member(self._archive, attribute(images[-1], "href"))
        self.builder.add_picture(picture)

    def _list_to_html(self, element: Any, styles: tuple[str, ...]) -> tuple[str, dict[str, str]]:
        """Return the HTML tag and attributes of a list: `ul`, or `ol` with its first number."""
        depth = len(styles)
        levels = self._styles.get(styles[-1], ())[:_MAX_LIST_LEVELS]
        level = next((level for level in levels if attribute(level, "level") == str(depth)), None)
        if level is None or not tag_of(level).endswith("number"):
            return "ul", {}
        first = attribute(element.find("{*}list-item"), "start-value")
        if not first and attribute(element, "continue-numbering") == "true":
            first = str(self._next_numbers.get(depth, 1))
        first = first or attribute(level, "start-value") or "1"
        self._next_numbers[depth] = int(first) + len(element.findall("{*}list-item"))
        return "ol", {"start": first}

    def _to_html(self, name: str, style: str) -> tuple[str, dict[str, str]]:
        """Return the HTML tag and the inline CSS for an element of this name and style."""
        role = None
        css: dict[str, str] = {}
        for depth in range(_MAX_STYLE_DEPTH):
            role = role or role_from_style_name(style)
            if (element := self._styles.get(style)) is None:
                break
            # The font of a whole paragraph's named style is no emphasis: a heading's bold is none.
            is_named = depth > 0 or tag_of(element.getparent()) == "styles"
            for qualified_key, value in (pair for group in element for pair in group.items()):
                key = qualified_key.rpartition("}")[2]
                if key == "text-position":
                    css.setdefault("vertical-align", "super" if _RAISED.match(value) else "")
                elif not (name in ("p", "h") and is_named and key.startswith("font")):
                    css.setdefault(_AS_CSS.get(key, key), value[:LONGEST_PROPERTY])
            style = attribute(element, "parent-style-name")
        tag = "p" if name == "p" else _AS_HTML.get(name, "span")
        if name == "p" and role:
            tag = f"h{role.level}" if role.level else _TAG_BY_ROLE.get(role.kind, "hr")
        declarations = (f"{key}:{value}" for key, value in css.items() if _READ_CSS.fullmatch(key))
        return tag, {"style": ";".join(declarations)}


def _is_hidden(element: Any) -> bool:
    """Return whether an element is a section or a paragraph that is set not to be shown."""
    if tag_of(element) == "section":
        return attribute(element, "display") == "none" or attribute(element, "is-hidden") == "true"
    is_paragraph = tag_of(element) in ("p", "h")
    return is_paragraph and attribute(element.find("{*}hidden-paragraph"), "is-hidden") == "true"
