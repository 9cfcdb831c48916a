"""This module reads the paragraphs that a browser would show of HTML, and of an EPUB e-book."""

import base64
import html
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from lxml import etree

from spotmark.documents import paragraphs
from spotmark.documents.archive import Archive, resolve_path
from spotmark.documents.document import EMBEDDED, Document, join_documents
from spotmark.documents.embedded_pictures import (
    LARGEST_ICON_BYTES,
    UNREAD_PICTURE,
    PictureReader,
    is_large,
    to_centimetres,
)
from spotmark.documents.html_builder import TAGS_IN_NO_FORMULA, ParagraphBuilder, is_formula
from spotmark.errors import InputError
from spotmark.text.files import decode

# In HTML, <title/> and the like would take in the rest of the page.
_SELF_CLOSED = re.compile(r"<(title|script|style|textarea|iframe)\b[^<>]*/>")
_CDATA = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.DOTALL)
_PROSE_IN_SCRIPT = re.compile(r"(?:[^\W\d]{1,20},? ){12}|[\u2e80-\u9fff]{30}|(?:\\u[4-9]...){30}")
_TAG = re.compile(r"""<(/?)([a-z][\w:-]*+)((?:[^<>"]++|"[^"]*+")*+)>""", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""([\w-]++)(?:\s*+=\s*+("[^"]*"|'[^']*'|\S*))?""")
_TEX_SCRIPT = re.compile(r"\s*<script\b[^<>]*math/tex[^<>]*>(?:[^<]|<(?!/?script))*+</script>")
_SCRIPTS = "any text that its scripts would add"
_SHORT_PAGE = 1000  # Characters. Scripts may supply most of a page that has fewer.


def read_html(content: bytes, pictures: PictureReader) -> Document:
    """Read an HTML file, and refuse it if only its scripts would give it any text."""
    markup = decode(content)
    document = parse_html(_from_xhtml(markup) if markup.startswith("<?xml") else markup, pictures)
    if not document.text and _SCRIPTS in document.not_checked:
        raise InputError("It shows no text until its scripts run. Copy the text from a browser.")
    return document


def parse_html(
    markup: str,
    pictures: PictureReader | None = None,
    read_linked: Callable[[str], Document] = lambda _: UNREAD_PICTURE,
) -> Document:
    """Return the text that a browser shows of some HTML, and name the parts that are not read.

    `pictures` reads those that are in the markup itself. `read_linked` reads any other, given its
    address, from the file that the markup came in.
    """
    page = ParagraphBuilder(partial(_read_image, pictures, read_linked))
    # The text is already decoded, so lxml must not go by a charset that the page declares.
    parser = etree.HTMLParser(target=page, huge_tree=True, encoding="utf-8")
    etree.fromstring(_SELF_CLOSED.sub("", markup).encode(errors="replace") or b" ", parser)
    document = paragraphs.join_paragraphs(page.paragraphs, hidden_characters=page.hidden_characters)
    is_short_with_script = len(document.text) < _SHORT_PAGE and "script" in page.tags
    may_show = {
        "what its frames show": {"iframe", "frame"} & page.tags,
        EMBEDDED: {"object", "embed"} & page.tags,
        _SCRIPTS: is_short_with_script or _PROSE_IN_SCRIPT.search("".join(page.scripts)),
    }
    unread = [part for part, is_present in may_show.items() if is_present]
    unread += dict.fromkeys(page.unread)
    return replace(document, not_checked=(*unread, *document.not_checked))


def read_epub(archive: Archive, pictures: PictureReader) -> Document:
    """Read the chapters of an EPUB, each of which is an HTML file, in the order of its spine."""
    path = archive.xml("META-INF/container.xml").find(".//{*}rootfile").get("full-path")
    package = archive.xml(path)
    items = list(package.iter("{*}item"))
    files = {item.get("id"): item.get("href") for item in items}
    drawn = (i for i in items if re.match("image/(?!svg)", i.get("media-type", "")))
    picture_files = {resolve_path(path, item.get("href")) for item in drawn}
    chapters = [resolve_path(path, files[ref.get("idref")]) for ref in package.iter("{*}itemref")]
    if "META-INF/encryption.xml" in archive:
        encrypted = archive.xml("META-INF/encryption.xml").iter("{*}CipherReference")
        if {resolve_path("", entry.get("URI")) for entry in encrypted} & set(chapters):
            raise InputError("It is an e-book with copy protection. Ask for a copy without.")

    def read_chapter(name: str) -> Document:
        """Read a chapter with its pictures. A comic or a scanned book has a picture for a page."""
        if name in picture_files:
            return pictures.read_member(archive, name)
        markup = _from_xhtml(decode(archive.read(name)))
        return parse_html(
            markup, pictures, lambda link: pictures.read_member(archive, resolve_path(name, link))
        )

    return join_documents(map(read_chapter, chapters))


def locate_formulas(markup: str) -> dict[int, tuple[int, str]]:
    """Map the offset where each formula starts in some HTML to its end and the text it shows."""
    found = {}
    for start, end in _formula_elements(markup):
        document = parse_html(markup[start:end])
        shown = document.text.strip()
        # An element that holds prose too is no mere formula.
        if [each.end - each.start for each in document.formatting.formulas] == [len(shown)]:
            found[start] = end, shown
    return found


def _formula_elements(markup: str) -> Iterator[tuple[int, int]]:
    """Yield the span of each outermost formula, with any script of its TeX that follows it."""
    open_name = ""
    start = depth = 0
    for tag in _TAG.finditer(markup):
        name = tag[2].lower()
        is_end = bool(tag[1])
        if TAGS_IN_NO_FORMULA.fullmatch(name):
            depth = 0
        if not depth and not is_end:
            attributes = {key: value.strip("\"'") for key, value in _ATTRIBUTE.findall(tag[3])}
            if is_formula(name, attributes) or _TEX_SCRIPT.match(markup, tag.start()):
                open_name = name
                start = tag.start()
                depth = 1
        elif depth and name == open_name:
            depth += -1 if is_end else 1
            if not depth:
                script = _TEX_SCRIPT.match(markup, tag.end()) if name != "script" else None
                yield start, (script or tag).end()


def _from_xhtml(markup: str) -> str:
    """Rewrite XML's sections of literal text, which an HTML parser would take for comments."""
    return _CDATA.sub(lambda section: html.escape(section[1], quote=False), markup)


def _read_image(
    pictures: PictureReader | None,
    read_linked: Callable[[str], Document],
    attributes: Mapping[str, str],
) -> Document:
    """Read the picture of an element with these attributes, unless it is too small for prose."""
    sizes = (attributes.get(side, "").removesuffix("px") + "px" for side in ("width", "height"))
    width, height = map(to_centimetres, sizes)
    if height and not is_large(width, height):
        return Document("")
    source = attributes.get("src") or attributes.get("href") or attributes.get("xlink:href", "")
    if not source.startswith("data:"):
        return read_linked(source)
    header, _, encoded = source.partition(",")
    if not height and 3 * len(encoded) < 4 * LARGEST_ICON_BYTES:
        return Document("")
    if pictures is None or not header.endswith(";base64"):
        return UNREAD_PICTURE
    try:
        return pictures.read(base64.b64decode(encoded + "=="))
    except ValueError:
        return UNREAD_PICTURE
