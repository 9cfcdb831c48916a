"""HTML files and the e-books that are made of them, through lxml."""

import re
from collections.abc import Mapping
from dataclasses import replace

from lxml import etree

from spotmark.documents.archive import Archive, beside
from spotmark.documents.document import Document
from spotmark.documents.extract import (
    EMBEDDED,
    LARGE_PICTURES,
    hidden_text,
    join_documents,
    join_paragraphs,
)
from spotmark.documents.page import Page
from spotmark.errors import InputError
from spotmark.text.files import decode

_SHORT_PAGE = 1000
_LARGE = 265  # Pixels, which make 7 cm.
_LONGEST_ICON = 10_000  # Characters. Any other picture that states no height may be large.
_SCRIPTED_PROSE = re.compile(r"(?:[^\W\d]{1,20},? ){12}|[\u2e80-\u9fff]{30}|(?:\\u[4-9]...){30}")
# In HTML, <title/> and the like would take in the rest of the page.
_EMPTY_ELEMENT = re.compile(r"<(title|script|style|textarea|iframe)\b[^<>]*/>")


def read_web_page(content: bytes) -> Document:
    found = read_markup(decode(content))
    if not found.text and _Watcher.SCRIPTS in found.not_checked:
        raise InputError("It shows no text until its scripts run. Copy the text from a browser.")
    return found


def read_markup(markup: str) -> Document:
    page = _Watcher()
    parser = etree.HTMLParser(target=page, huge_tree=True, encoding="utf-8")
    etree.fromstring(_EMPTY_ELEMENT.sub("", markup).encode(errors="replace") or b" ", parser)
    document = join_paragraphs(page.paragraphs)
    is_short = len(document.text) < _SHORT_PAGE
    unread = {
        "what its frames show": {"iframe", "frame"} & page.tags,
        EMBEDDED: {"object", "embed"} & page.tags,
        LARGE_PICTURES: page.has_large_picture,
        page.SCRIPTS: page.has_scripted_prose or (is_short and "script" in page.tags),
    }
    named = *(what for what, found in unread.items() if found), *hidden_text(page.hidden)
    return replace(document, not_checked=named)


def read_book(archive: Archive) -> Document:
    """An EPUB's chapters, in the order of its spine."""
    name = archive.xml("META-INF/container.xml").find(".//{*}rootfile").get("full-path")
    package, locks = archive.xml(name), "META-INF/encryption.xml"
    files = {each.get("id"): each.get("href") for each in package.iter("{*}item")}
    chapters = [beside(name, files[each.get("idref")]) for each in package.iter("{*}itemref")]
    locked = archive.xml(locks).iter("{*}CipherReference") if locks in archive else ()
    if {beside("", each.get("URI")) for each in locked} & set(chapters):
        raise InputError("It is an e-book with copy protection. Ask for a copy without.")
    return join_documents(read_markup(decode(archive.read(each))) for each in chapters)


class _Watcher(Page):
    """Also notes what a page may show that is not in its text."""

    SCRIPTS = "any text that its scripts would add"

    def __init__(self) -> None:
        super().__init__()
        self.tags, self._script = set[str](), list[str]()
        self.has_large_picture = self.has_scripted_prose = False

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self.tags.add(tag)
        self._script = [""] * (tag == "script")
        if tag in ("img", "image", "canvas"):
            height = re.match("[0-9]{1,6}", attributes.get("height", ""))
            source = attributes.get("src", "")
            is_icon = source.startswith("data:") and len(source) < _LONGEST_ICON
            self.has_large_picture |= int(height[0]) > _LARGE if height else not is_icon
        super().start(tag, attributes)

    def data(self, text: str) -> None:
        self._script += [text] * bool(self._script)
        super().data(text)

    def end(self, tag: str, *, kept_empty: bool = False) -> None:
        self.has_scripted_prose |= bool(_SCRIPTED_PROSE.search("".join(self._script)))
        self._script = []
        super().end(tag)
