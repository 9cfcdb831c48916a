"""The text that a browser would show of an HTML file, through lxml."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from bs4.dammit import EncodingDetector
from lxml import etree

from spotmark.errors import InputError
from spotmark.text.files import decode
from spotmark.text.limits import MAX_NESTING
from spotmark.text.readers.extract import Extract, Paragraph, join_paragraphs

_UNSHOWN = {"script", "style", "template", "title", "noscript", "svg", "select", "iframe", "rt"}
_BLOCKS = re.compile(
    "p|div|h[1-6]|li|[oud]l|d[td]|pre|blockquote|t[dh]|caption|table|section|article|aside|nav"
    "|header|footer|main|figure|figcaption|address|hr|form|details|summary|textarea|center"
)
_HIDING_STYLE = re.compile(r"(?<![\w-])display\s*:\s*none", re.IGNORECASE)
_VISIBILITY = re.compile(r"(?<![\w-])visibility\s*:\s*(?:(hidden)|visible)", re.IGNORECASE)
_KEEPING_STYLE = re.compile(r"white-space\s*:\s*(pre|break-spaces)", re.IGNORECASE)
_SPACES = re.compile(r"[ \t\r\n\f]+")
_SHORT_PAGE = 1000
_READ_AS_WINDOWS = None, "iso-8859-1", "latin1", "us-ascii", "ascii", "utf-8", "utf-16"


def read_web_page(content: bytes) -> Extract:
    declared = EncodingDetector.find_declared_encoding(content[:4096], is_html=True)
    markup = decode(content) if declared in _READ_AS_WINDOWS else decode(content, str(declared))
    page = _Page()
    parser = etree.HTMLParser(target=page, huge_tree=True, encoding="utf-8")
    etree.fromstring(markup.encode() or b" ", parser)
    text = join_paragraphs(page.paragraphs)
    if not text and "script" in page.tags:
        raise InputError("It shows no text until its scripts run. Copy the text from a browser.")
    unread = {
        "what its frames show": {"iframe", "frame"} & page.tags,
        "any text that its scripts would add": "script" in page.tags and len(text) < _SHORT_PAGE,
    }
    return Extract(text, not_checked=tuple(what for what, found in unread.items() if found))


@dataclass(slots=True)
class _Element:
    tag: str = ""
    hidden: bool = False
    keeps_spaces: bool = False
    invisible: bool = False  # Unlike `hidden`, a child can undo this.
    next_item: int = 1


class _Page:
    """Takes the parser's events."""

    def __init__(self) -> None:
        self.paragraphs: list[Paragraph] = []
        self.tags: set[str] = set()
        self._open, self._marker = [_Element()], ""
        self._pieces: list[str] = []
        self._space_due = False

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if len(self._open) > MAX_NESTING:
            raise InputError(f"Its elements are nested over the limit of {MAX_NESTING:,} deep.")
        parent, style = self._open[-1], attributes.get("style", "")
        self.tags.add(tag)
        unshown = tag in _UNSHOWN and "shadowrootmode" not in attributes
        hidden = unshown or "hidden" in attributes or bool(_HIDING_STYLE.search(style))
        keeps = tag in ("pre", "textarea") or bool(_KEEPING_STYLE.search(style))
        element = _Element(tag, parent.hidden or hidden, parent.keeps_spaces or keeps)
        visibility = _VISIBILITY.search(style)
        element.invisible = bool(visibility[1]) if visibility else parent.invisible
        self._open.append(element)
        if element.hidden:
            return
        if _BLOCKS.fullmatch(tag):
            self.close()
        if tag == "br":
            self._pieces.append("\n")
        elif tag == "ol" and re.fullmatch("[0-9]{1,6}", attributes.get("start", "")):
            element.next_item = int(attributes["start"])
        elif tag == "li":
            self._marker = f"{parent.next_item}. " if parent.tag == "ol" else "- "
            parent.next_item += 1

    def end(self, tag: str) -> None:
        if not self._open.pop().hidden and _BLOCKS.fullmatch(tag):
            self.close()
            self._marker *= tag != "li"

    def data(self, text: str) -> None:
        if self._open[-1].hidden or self._open[-1].invisible:
            return
        trailing = False
        if not self._open[-1].keeps_spaces:
            text = _SPACES.sub(" ", text)
            self._space_due |= text.startswith(" ")
            trailing, text = text.endswith(" "), text.strip(" ")
        if text:
            if self._space_due and self._pieces and self._pieces[-1][-1] != "\n":
                self._pieces.append(" ")
            self._pieces.append(text)
            self._space_due = trailing

    def close(self) -> None:
        """End the paragraph."""
        if self._pieces:
            self.paragraphs.append(Paragraph("".join(self._pieces).strip("\n"), self._marker))
            self._pieces, self._marker = [], ""
