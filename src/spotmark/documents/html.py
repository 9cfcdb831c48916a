"""This module reads the paragraphs that a browser would show of HTML, and of an EPUB e-book."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import count

from lxml import etree

from spotmark.documents import paragraphs
from spotmark.documents.archive import Archive, resolve_path
from spotmark.documents.document import EMBEDDED, LARGE_PICTURES, Document, join_documents
from spotmark.documents.paragraphs import Paragraph, Run, RunStyle, classify_visibility
from spotmark.errors import InputError
from spotmark.text.files import decode
from spotmark.text.formatting import Role, Zone
from spotmark.text.limits import MAX_NESTING

# These never put text on the page. Formulas carry their source as an annotation.
_NON_TEXT_TAGS = re.compile(
    "script|style|title|select|iframe|r[tp]|desc|metadata|annotation(-xml)?"
)
_BLOCK_TAGS = re.compile(
    "p|div|h[1-6]|li|[oud]l|d[td]|pre|xmp|blockquote|t[dh]|caption|table|section|article|aside|nav"
    "|header|footer|main|figure|figcaption|address|hr|form|details|summary|textarea|center|svg"
    "|text|fieldset|legend|dialog"
)
# In HTML, <title/> and the like would take in the rest of the page.
_SELF_CLOSED = re.compile(r"<(title|script|style|textarea|iframe)\b[^<>]*/>")
_CSS_DECLARATION = re.compile(r"([\w-]+)\s*:\s*([^;!]*[^;!\s])")
_FONT_SIZE = re.compile(r"(\d*\.?\d+)(px|pt)|0\D*")
_CODE_LANGUAGE = re.compile(r"(?:language-|lang-|sourceCode )([\w+#-]+)")
_SPACES = re.compile(r"[ \t\r\n\f]+")
# Chinese and Japanese have no spaces, so a line break in their source does not stand for one.
_CJK = "[\u2e80-\u9fff\uff00-\uffef]"
_BREAK_IN_CJK = re.compile(f"(?<={_CJK})[ \t]*[\r\n][ \t\r\n]*(?={_CJK})")
_PROSE_IN_SCRIPT = re.compile(r"(?:[^\W\d]{1,20},? ){12}|[\u2e80-\u9fff]{30}|(?:\\u[4-9]...){30}")
_SCRIPTS = "any text that its scripts would add"
_SHORT_PAGE = 1000  # Characters. Scripts may supply most of a page that has fewer.
_LARGE_PICTURE = 265  # Pixels, which make 7 cm.
_LONGEST_ICON = 10_000  # Characters. Any other picture that states no height may be large.


def read_html(content: bytes) -> Document:
    """Read an HTML file, and refuse it if only its scripts would give it any text."""
    document = parse_html(decode(content))
    if not document.text and _SCRIPTS in document.not_checked:
        raise InputError("It shows no text until its scripts run. Copy the text from a browser.")
    return document


def parse_html(markup: str) -> Document:
    """Return the text that a browser shows of some HTML, and name the parts that are not read."""
    page = ParagraphBuilder()
    # The text is already decoded, so lxml must not go by a charset that the page declares.
    parser = etree.HTMLParser(target=page, huge_tree=True, encoding="utf-8")
    etree.fromstring(_SELF_CLOSED.sub("", markup).encode(errors="replace") or b" ", parser)
    document = paragraphs.join_paragraphs(page.paragraphs, hidden_characters=page.hidden_characters)
    is_short_with_script = len(document.text) < _SHORT_PAGE and "script" in page.tags
    may_show = {
        "what its frames show": {"iframe", "frame"} & page.tags,
        EMBEDDED: {"object", "embed"} & page.tags,
        LARGE_PICTURES: page.has_large_picture,
        _SCRIPTS: is_short_with_script or _PROSE_IN_SCRIPT.search("".join(page.scripts)),
    }
    unread = [part for part, is_present in may_show.items() if is_present]
    return replace(document, not_checked=(*unread, *document.not_checked))


def read_epub(archive: Archive) -> Document:
    """Read the chapters of an EPUB, each of which is an HTML file, in the order of its spine."""
    path = archive.xml("META-INF/container.xml").find(".//{*}rootfile").get("full-path")
    package = archive.xml(path)
    files = {item.get("id"): item.get("href") for item in package.iter("{*}item")}
    chapters = [resolve_path(path, files[ref.get("idref")]) for ref in package.iter("{*}itemref")]
    if "META-INF/encryption.xml" in archive:
        encrypted = archive.xml("META-INF/encryption.xml").iter("{*}CipherReference")
        if {resolve_path("", entry.get("URI")) for entry in encrypted} & set(chapters):
            raise InputError("It is an e-book with copy protection. Ask for a copy without.")
    return join_documents(parse_html(decode(archive.read(chapter))) for chapter in chapters)


@dataclass(slots=True)
class _Element:
    """This is an open HTML element, with the state that the elements within it inherit."""

    tag: str = ""
    is_non_text: bool = False  # Such as a script.
    is_hidden: bool = False  # Until a script or a click shows it.
    is_invisible: bool = False  # By `visibility`, which a child can undo.
    keeps_spaces: bool = False
    colour: str = ""
    background: str = ""
    points: float | None = None
    style: RunStyle = field(default_factory=RunStyle)
    role: Role = field(default_factory=Role)
    # The number of the next item or cell. It is in a list so that the children share it, and the
    # list is empty where items have bullets.
    counter: list[int] = field(default_factory=list)

    def apply_style(self, attributes: Mapping[str, str]) -> None:
        """Update the inherited state from the element's own tag, attributes and inline CSS."""
        tag = self.tag
        css = dict(_CSS_DECLARATION.findall(attributes.get("style", "").lower()))
        self.is_non_text |= bool(_NON_TEXT_TAGS.fullmatch(tag))
        is_inert = tag == "noscript" or (tag == "template" and "shadowrootmode" not in attributes)
        self.is_hidden |= is_inert or "hidden" in attributes or css.get("display") == "none"
        if "visibility" in css:
            self.is_invisible = css["visibility"] == "hidden"
        self.keeps_spaces |= css.get("white-space", "").startswith(("pre", "break-spaces"))
        self.keeps_spaces |= tag in ("pre", "textarea", "xmp")
        self.colour = css.get("color") or attributes.get("color") or self.colour
        background = css.get("background-color") or css.get("background")
        self.background = background or attributes.get("bgcolor") or self.background
        if "font-size" in css:
            size = _FONT_SIZE.fullmatch(css["font-size"])
            self.points = float(size[1] or 0) if size else None
        bold, italic, code, link = self.style
        # CSS overrules the tag: Google Docs wraps all that is copied in a <b> of normal weight.
        weight = css.get("font-weight", "bold" if bold or tag in ("b", "strong") else "")
        slant = css.get("font-style", "italic" if italic or tag in ("i", "em") else "")
        font = css.get("font-family") or attributes.get("face", "")
        has_code_font = tag in ("span", "font") and bool(paragraphs.FIXED_WIDTH_FONT.search(font))
        self.style = RunStyle(
            bold=weight.startswith(("bold", "6", "7", "8", "9")),
            italic=slant in ("italic", "oblique"),
            code=code or tag in ("code", "tt") or has_code_font,
            link=attributes.get("href", link) if tag == "a" else link,
        )


class ParagraphBuilder:
    """This collects paragraphs from HTML elements as they open and close.

    It is a target for lxml's parsers, which call `start`, `data`, `end` and `close`. It also
    notes the tags, scripts and pictures that may show text of their own.
    """

    def __init__(self) -> None:
        """Start with no paragraphs."""
        self.paragraphs: list[Paragraph] = []
        self.hidden_characters = 0
        self.tags: set[str] = set()
        self.scripts: list[str] = []
        self.has_large_picture = False
        self._stack = [_Element()]
        self._zone_ids = count(1)
        # The paragraph so far:
        self._runs: list[Run] = []
        self._role = Role()
        self._marker = ""
        self._space_due = False

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        """Open an element. One that is a block ends the paragraph before it."""
        if len(self._stack) > MAX_NESTING:
            limit = f"{MAX_NESTING:,} nested or unclosed elements"
            raise InputError(f"It is over the limit of {limit}.")
        self.tags.add(tag)
        if tag == "script":
            self.scripts.append("\n")  # So that no match runs from one script into the next.
        elif tag in ("img", "image", "canvas"):
            self.has_large_picture |= _is_large_picture(attributes)
        element = replace(self._stack[-1], tag=tag)
        element.apply_style(attributes)
        self._stack.append(element)
        if element.is_non_text or element.is_hidden:
            return
        if _BLOCK_TAGS.fullmatch(tag):
            self.close()
        zone, zone_id = self._assign_zone(element)
        element.role = self._assign_role(element, attributes)._replace(zone=zone, zone_id=zone_id)
        if tag == "br":
            self._add_run("\n")
        elif tag == "hr":
            self.paragraphs.append(Paragraph([], Role(after_rule=True)))
        elif tag == "input" and attributes.get("type", "text").lower() == "text":
            self.data(f" {attributes.get('value', '')} ")

    def _assign_zone(self, element: _Element) -> tuple[Zone, int]:
        """Return a new element's zone and its id. A table within another is a part of that one."""
        zone = element.role.zone
        if element.tag == "svg" and zone != "box":
            return "box", next(self._zone_ids)
        if element.tag == "table" and zone == "body":  # Its caption is still a paragraph.
            return "body", next(self._zone_ids)
        if element.tag in ("td", "th") and zone == "body":
            return "table", element.role.zone_id
        return zone, element.role.zone_id

    def _assign_role(self, element: _Element, attributes: Mapping[str, str]) -> Role:
        """Return the role of a new element, and count it if it is a list item or a cell."""
        tag = element.tag
        role = element.role
        if tag in ("ol", "ul"):
            start = attributes.get("start", "")
            first = int(start) if re.fullmatch("[0-9]{1,6}", start) else 1
            element.counter = [first] if tag == "ol" else []
            return Role(depth=role.depth + 1)
        if tag == "li":
            self._marker = f"{element.counter[0]}. " if element.counter else "- "
        if tag == "tr":
            element.counter = [0]
        elif tag in ("li", "td", "th") and element.counter:
            element.counter[0] += 1
            return role if tag == "li" else Role("cell", element.counter[0] - 1)
        if re.fullmatch("h[1-6]", tag):
            return Role("heading", int(tag[1]))
        if tag == "pre" or (tag == "code" and role.kind == "code"):
            named = _CODE_LANGUAGE.search(attributes.get("class", ""))
            return Role("code", depth=role.depth, language=named[1] if named else role.language)
        return role._replace(kind="quote") if tag == "blockquote" else role

    def end(self, tag: str, *, keep_empty: bool = False) -> None:
        """Close an element. A block ends its paragraph, which is dropped if empty unless kept."""
        element = self._stack.pop()
        if not (element.is_non_text or element.is_hidden) and _BLOCK_TAGS.fullmatch(tag):
            if keep_empty and not self._runs:
                self.paragraphs.append(Paragraph([], element.role))
            self.close()
            if tag == "li":
                self._marker = ""

    def data(self, text: str) -> None:
        """Add text to the open element, with its white space collapsed as a browser does."""
        element = self._stack[-1]
        if element.tag == "script":
            self.scripts.append(text)
        if element.is_non_text:
            return
        if element.is_hidden or element.is_invisible:
            self.hidden_characters += len(text.strip())
            return
        ends_in_space = False
        if not element.keeps_spaces:
            text = _SPACES.sub(" ", _BREAK_IN_CJK.sub("", text))
            self._space_due |= text.startswith(" ")
            ends_in_space = text.endswith(" ")
            text = text.strip(" ")
        if text:
            if self._space_due and self._runs and self._runs[-1].text[-1] != "\n":
                self._runs.append(Run(" "))
            self._add_run(text)
            self._space_due = ends_in_space

    def add_white_space(self, white_space: str) -> None:
        """Add white space to the open element without collapsing it."""
        self._stack[-1].keeps_spaces = True
        self.data(white_space)

    def _add_run(self, text: str) -> None:
        """Add a run in the open element's style. No paragraph starts with a line break."""
        element = self._stack[-1]
        text = text if self._runs else text.lstrip("\n")
        if text:
            visibility = classify_visibility(element.colour, element.background, element.points)
            self._runs.append(Run(text, element.style, visibility))
            self._role = element.role

    def close(self) -> None:
        """End the paragraph, and keep it without its hidden runs and its last line breaks."""
        runs, hidden_characters = paragraphs.drop_hidden_runs(self._runs)
        self.hidden_characters += hidden_characters
        self._runs = []
        while runs and not runs[-1].text.strip("\n"):
            runs.pop()
        if runs:
            runs[-1] = runs[-1]._replace(text=runs[-1].text.rstrip("\n"))
            role = self._role
            if self._marker and role.kind in ("text", "cell"):
                role = role._replace(kind="item", level=0, depth=max(role.depth, 1))
            self.paragraphs.append(Paragraph(runs, role, self._marker))
            self._marker = ""


def _is_large_picture(attributes: Mapping[str, str]) -> bool:
    """Return whether a picture may be large enough to hold prose, going by its attributes."""
    if height := re.match("[0-9]{1,6}", attributes.get("height", "")):
        return int(height[0]) > _LARGE_PICTURE
    source = attributes.get("src", "")
    return not source.startswith("data:") or len(source) >= _LONGEST_ICON
