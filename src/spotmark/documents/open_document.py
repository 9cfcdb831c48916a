"""OpenDocument text, whose elements are near enough to HTML's to be shown as a page is.

pandoc reads it too, but leaves out text boxes, and in some versions code, without saying so.
"""

import re
from dataclasses import replace
from typing import Any

from spotmark.documents.archive import Archive, attribute, tag_of
from spotmark.documents.document import Document
from spotmark.documents.extract import (
    EMBEDDED,
    LARGE_PICTURES,
    hidden_text,
    join_paragraphs,
)
from spotmark.documents.named_styles import role_named
from spotmark.documents.page import Page
from spotmark.errors import InputError

_AS_HTML = {"list-item": "li", "table-row": "tr", "table-cell": "td", "line-break": "br", "a": "a"}
_BY_ROLE = {"code": "pre", "quote": "blockquote"}
_UNSHOWN = re.compile(
    "tracked-changes|annotation|object.*|binary-data|title|desc|ruby-text|note-citation|number"
    "|.*-source"
)
_UNREAD = {"annotation": "its comments", "object": EMBEDDED, "object-ole": EMBEDDED}
_AS_CSS = {"font-name": "font-family", "fill-color": "background"}
_LARGE = re.compile(r"([7-9]|\d\d+)[.\d]*cm|([3-9]|\d\d+)[.\d]*in|[2-9]\d\d[.\d]*pt")  # About 7 cm.
_MOST_SPACES, _LONGEST_DESCENT, _LONGEST_RUNNING_HEAD = 200, 20, 200


def read_open_document(archive: Archive) -> Document:
    manifest = "META-INF/manifest.xml"
    if manifest in archive and b"encryption-data" in archive.read(manifest):
        raise InputError("It is encrypted. Open it with its password, and save a copy without.")
    return read_roots(*(archive.xml(n) for n in ("content.xml", "styles.xml") if n in archive))


def read_roots(*roots: Any) -> Document:
    """The first has the body. A flat file has no other."""
    reader = _BodyReader(roots)
    reader.asides.append(roots[0].find("{*}body"))
    for each in reader.asides:  # It grows as they are read.
        paragraphs, before = reader.page.paragraphs, len(reader.page.paragraphs)
        reader.show(each)
        reader.page.close()
        if tag_of(each) == "note-body":
            paragraphs[before:] = [one.in_zone("notes") for one in paragraphs[before:]]
    margins = (each for root in roots for each in root.iter("{*}header", "{*}footer"))
    if any(len("".join(each.itertext()).strip()) > _LONGEST_RUNNING_HEAD for each in margins):
        reader.unread.append("its headers and footers")
    unread = *dict.fromkeys(reader.unread), *hidden_text(reader.page.hidden)
    return replace(join_paragraphs(reader.page.paragraphs), not_checked=unread)


class _BodyReader:
    def __init__(self, roots: tuple[Any, ...]) -> None:
        self.page, self.unread, self.asides = Page(), list[str](), list[Any]()
        named = (e for root in roots[::-1] for e in root.iter("{*}style", "{*}list-style"))
        self._styles = {attribute(each, "name"): each for each in named}
        self._known: dict[tuple[str, str], tuple[str, dict[str, str]]] = {}
        self._next_numbers: dict[int, int] = {}

    def show(self, element: Any, lists: tuple[str, ...] = ()) -> None:
        """`lists` has the styles of those that it is in."""
        name, style, page = tag_of(element), attribute(element, "style-name"), self.page
        if (name, style) not in self._known:
            self._known[name, style] = self._as_html(name, style)
        tag, attributes = self._known[name, style]
        if name == "list":
            lists = *lists, style or (lists[-1] if lists else "")
            tag, attributes = self._as_list(element, lists)
        elif name == "h":
            tag = f"h{min(int(attribute(element, 'outline-level') or 1), 6)}"
        elif name == "a":
            attributes = {"href": attribute(element, "href")}
        page.start(tag, attributes)
        spaces = " " * min(int(attribute(element, "c") or 1), _MOST_SPACES) if name == "s" else ""
        if name in ("s", "tab"):
            page.keep(spaces or "\t")
        page.data(element.text or "")
        for child in element:
            self._show_or_note(child, lists)
            page.data(child.tail or "")
        page.end(tag, kept_empty=name == "p")

    def _show_or_note(self, element: Any, lists: tuple[str, ...]) -> None:
        name = tag_of(element)
        self.unread += [_UNREAD[name]] if name in _UNREAD else []
        if name == "image" and _LARGE.fullmatch(attribute(element.getparent(), "height")):
            self.unread.append(LARGE_PICTURES)
        if name in ("note-body", "text-box", "custom-shape"):  # They would break into a sentence.
            self.asides.append(element)
        elif not _UNSHOWN.fullmatch(name):
            self.show(element, lists)

    def _as_list(self, element: Any, lists: tuple[str, ...]) -> tuple[str, dict[str, str]]:
        depth = len(lists)
        levels = (e for e in self._styles.get(lists[-1], ()) if attribute(e, "level") == str(depth))
        if (level := next(levels, None)) is None or not tag_of(level).endswith("number"):
            return "ul", {}
        first = attribute(element.find("{*}list-item"), "start-value")
        if not first and (attribute(element, "continue-numbering") + " ")[0] == "t":
            first = str(self._next_numbers.get(depth, 1))
        first = first or attribute(level, "start-value") or "1"
        self._next_numbers[depth] = int(first) + len(element.findall("{*}list-item"))
        return "ol", {"start": first}

    def _as_html(self, name: str, style: str) -> tuple[str, dict[str, str]]:
        role, css = None, dict[str, str]()
        for descent in range(_LONGEST_DESCENT):
            role = role or role_named(style)
            if (element := self._styles.get(style)) is None:
                break
            # What a whole paragraph's named style does is no emphasis.
            is_named = descent > 0 or tag_of(element.getparent()) == "styles"
            for key, setting in (pair for group in element for pair in group.items()):
                key = key.rpartition("}")[2]
                if not (name in "ph" and is_named and key.startswith("font")):
                    css.setdefault(_AS_CSS.get(key, key), setting)
            style = attribute(element, "parent-style-name")
        tag = _AS_HTML.get(name, "span")
        if name == "p" and role:
            tag = f"h{role.level}" if role.level else _BY_ROLE.get(role.kind, "hr")
        elif name == "p":
            tag = "p"
        return tag, {"style": ";".join(map(":".join, css.items()))}
