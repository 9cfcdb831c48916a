"""This module reads OpenDocument text, by passing its elements on as the nearest ones in HTML.

pandoc reads it too, but leaves out text boxes, and in some versions code, without saying so.
"""

import re
from typing import Any

from spotmark.documents import document
from spotmark.documents.archive import Archive, attribute, tag_of
from spotmark.documents.document import COMMENTS, EMBEDDED, Document
from spotmark.documents.file_types import ENCRYPTED
from spotmark.documents.html import ParagraphBuilder
from spotmark.documents.paragraphs import join_paragraphs, role_from_style_name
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
# A height of about 7 cm or more.
_LARGE_HEIGHT = re.compile(r"([7-9]|\d\d+)[.\d]*cm|([3-9]|\d\d+)[.\d]*in|[2-9]\d\d[.\d]*pt")
_MAX_SPACES = 200
_MAX_STYLE_DEPTH = 20  # Styles may be based on each other in a circle.


def read_odt(archive: Archive) -> Document:
    """Read a zipped OpenDocument text, and refuse it if it is encrypted."""
    manifest = "META-INF/manifest.xml"
    if manifest in archive and b"encryption-data" in archive.read(manifest):
        raise InputError(ENCRYPTED)
    names = [name for name in ("content.xml", "styles.xml") if name in archive]
    return read_xml(*map(archive.xml, names))


def read_xml(*roots: Any) -> Document:
    """Read an OpenDocument text from its XML. The first root has the body, and any other styles.

    Notes and text boxes come after the body, since in place they would break into a sentence.
    """
    reader = _BodyReader(roots)
    paragraphs = reader.builder.paragraphs
    for number, element in enumerate(reader.queue):  # It grows as notes and text boxes are found.
        first = len(paragraphs)
        reader.read(element)
        reader.builder.close()
        if tag_of(element) == "note-body":
            paragraphs[first:] = [each.in_zone("notes") for each in paragraphs[first:]]
        elif tag_of(element) != "body":
            paragraphs[first:] = [each.in_zone("box", number) for each in paragraphs[first:]]
    headers = (header for root in roots for header in root.iter("{*}header", "{*}footer"))
    if any(len("".join(header.itertext()).strip()) > document.LONGEST_HEADER for header in headers):
        reader.unread.append(document.HEADERS)
    return join_paragraphs(paragraphs, reader.unread, reader.builder.hidden_characters)


class _BodyReader:
    """This feeds OpenDocument elements to a `ParagraphBuilder`, and records what it leaves out."""

    def __init__(self, roots: tuple[Any, ...]) -> None:
        """Index the styles of all the roots, and queue the body of the first."""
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
        if name in _UNREAD_TAGS:
            self.unread.append(_UNREAD_TAGS[name])
        if name == "image" and _LARGE_HEIGHT.fullmatch(attribute(element.getparent(), "height")):
            self.unread.append(document.LARGE_PICTURES)
        if name == "note-body" or _BOX_TAGS.fullmatch(name):
            self.queue.append(element)
        elif not _SKIPPED_TAGS.fullmatch(name):
            self.read(element, list_styles)

    def _list_to_html(self, element: Any, styles: tuple[str, ...]) -> tuple[str, dict[str, str]]:
        """Return the HTML tag and attributes of a list: `ul`, or `ol` with its first number."""
        depth = len(styles)
        levels = self._styles.get(styles[-1], ())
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
                if not (name in ("p", "h") and is_named and key.startswith("font")):
                    css.setdefault(_AS_CSS.get(key, key), value)
            style = attribute(element, "parent-style-name")
        tag = "p" if name == "p" else _AS_HTML.get(name, "span")
        if name == "p" and role:
            tag = f"h{role.level}" if role.level else _TAG_BY_ROLE.get(role.kind, "hr")
        return tag, {"style": ";".join(f"{key}:{value}" for key, value in css.items())}
