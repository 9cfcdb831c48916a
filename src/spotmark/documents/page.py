"""From HTML's elements, as they open and close, to the paragraphs that a browser would show."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from spotmark.documents.extract import Look, Paragraph, Run
from spotmark.documents.hidden_text import Inked, ink_of, seen
from spotmark.documents.named_styles import is_fixed_width
from spotmark.errors import InputError
from spotmark.text.formatting import Role
from spotmark.text.limits import MAX_NESTING

# Never text on the page. Formulas carry their source as an annotation.
_UNSHOWN = re.compile("script|style|title|select|iframe|r[tp]|desc|metadata|annotation(-xml)?")
_BLOCKS = re.compile(
    "p|div|h[1-6]|li|[oud]l|d[td]|pre|xmp|blockquote|t[dh]|caption|table|section|article|aside|nav"
    "|header|footer|main|figure|figcaption|address|hr|form|details|summary|textarea|center|svg"
    "|text|fieldset|legend|dialog"
)
_DECLARATION = re.compile(r"([\w-]+)\s*:\s*([^;!]*[^;!\s])")
_SIZE = re.compile(r"(\d*\.?\d+)(px|pt)|0\D*")
_LANGUAGE = re.compile(r"(?:language-|lang-|sourceCode )([\w+#-]+)")
_SPACES = re.compile(r"[ \t\r\n\f]+")
# A line break in the source is no space where words are written without any.
_UNSPACED = "[\u2e80-\u9fff\uff00-\uffef]"
_BREAK_IN_UNSPACED = re.compile(f"(?<={_UNSPACED})[ \t]*[\r\n][ \t\r\n]*(?={_UNSPACED})")


@dataclass(slots=True)
class _Element:
    """With what it passes on to those within it."""

    tag: str = ""
    unshown: bool = False
    hidden: bool = False  # Until a script or a click shows it.
    invisible: bool = False  # Unlike the others, a child can undo this.
    keeps_spaces: bool = False
    colour: str = ""
    background: str = ""
    points: float | None = None
    look: Look = field(default_factory=Look)
    role: Role = field(default_factory=Role)
    count: list[int] = field(default_factory=list)  # The next item or cell. Empty for bullets.


class Page:
    """A target for lxml's parsers."""

    def __init__(self) -> None:
        self.paragraphs: list[Paragraph] = []
        self.hidden = 0  # Characters.
        self._open, self._marker = [_Element()], ""
        self._runs: list[Inked] = []
        self._role, self._space_due = Role(), False

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        if len(self._open) > MAX_NESTING:
            raise InputError(
                f"It is over the limit of {MAX_NESTING:,} nested or unclosed elements."
            )
        parent = self._open[-1]
        element = _styled(replace(parent, tag=tag), attributes)
        self._open.append(element)
        if element.unshown or element.hidden:
            return
        if _BLOCKS.fullmatch(tag):
            self.close()
        zone = "table" if tag in ("td", "th") else element.role.zone
        element.role = self._role_of(element, attributes)._replace(zone=zone)
        if tag == "br":
            self._add("\n")
        elif tag == "hr":
            self.paragraphs.append(Paragraph([], Role(ruled=True)))
        elif tag == "input" and attributes.get("type", "text").lower() == "text":
            self.data(f" {attributes.get('value', '')} ")

    def _role_of(self, element: _Element, attributes: Mapping[str, str]) -> Role:
        tag, role, count = element.tag, element.role, element.count
        if tag in ("ol", "ul"):
            first = attributes.get("start", "")
            element.count = [int(first) if re.fullmatch("[0-9]{1,6}", first) else 1] * (tag == "ol")
            return Role(depth=role.depth + 1)
        if tag == "li":
            self._marker = f"{count[0]}. " if count else "- "
        if tag == "tr":
            element.count = [0]
        elif tag in ("li", "td", "th") and count:
            count[0] += 1
            return role if tag == "li" else Role("cell", count[0] - 1)
        if re.fullmatch("h[1-6]", tag):
            return Role("heading", int(tag[1]))
        if tag in ("pre", "code") and (tag == "pre" or role.kind == "code"):
            named = _LANGUAGE.search(attributes.get("class", ""))
            return Role("code", depth=role.depth, language=named[1] if named else role.language)
        return role._replace(kind="quote") if tag == "blockquote" else role

    def end(self, tag: str, *, kept_empty: bool = False) -> None:
        element = self._open.pop()
        if not (element.unshown or element.hidden) and _BLOCKS.fullmatch(tag):
            if kept_empty and not self._runs:
                self.paragraphs.append(Paragraph([], element.role))
            self.close()
            self._marker *= tag != "li"

    def data(self, text: str) -> None:
        element = self._open[-1]
        if element.unshown or element.hidden or element.invisible:
            self.hidden += 0 if element.unshown else len(text.strip())
            return
        trailing = False
        if not element.keeps_spaces:
            text = _SPACES.sub(" ", _BREAK_IN_UNSPACED.sub("", text))
            self._space_due |= text.startswith(" ")
            trailing, text = text.endswith(" "), text.strip(" ")
        if text:
            if self._space_due and self._runs and self._runs[-1].run.text[-1] != "\n":
                self._runs.append(Inked(Run(" ")))
            self._add(text)
            self._space_due = trailing

    def keep(self, white_space: str) -> None:
        """Add it to the open element as it is."""
        self._open[-1].keeps_spaces = True
        self.data(white_space)

    def _add(self, text: str) -> None:
        element = self._open[-1]
        if text := text if self._runs else text.lstrip("\n"):
            ink = ink_of(element.colour, element.background, element.points)
            self._runs.append(Inked(Run(text, element.look), ink))
            self._role = element.role

    def close(self) -> None:
        """End the paragraph."""
        runs, hidden = seen(self._runs)
        while runs and runs[-1].text.endswith("\n"):
            text, look = runs.pop()
            runs += [Run(text.rstrip("\n"), look)] * bool(text.strip("\n"))
        if runs:
            role = self._role
            if self._marker and role.kind in ("text", "cell"):
                role = Role("item", depth=max(role.depth, 1))
            self.paragraphs.append(Paragraph(runs, role, self._marker))
            self._marker = ""
        self._runs, self.hidden = [], self.hidden + hidden


def _styled(element: _Element, attributes: Mapping[str, str]) -> _Element:
    tag, style = element.tag, dict(_DECLARATION.findall(attributes.get("style", "").lower()))
    element.unshown |= bool(_UNSHOWN.fullmatch(tag))
    inert = tag == "noscript" or (tag == "template" and "shadowrootmode" not in attributes)
    element.hidden |= inert or "hidden" in attributes or style.get("display") == "none"
    if "visibility" in style:
        element.invisible = style["visibility"] == "hidden"
    keeps = style.get("white-space", "").startswith(("pre", "break-spaces"))
    element.keeps_spaces |= keeps or tag in ("pre", "textarea", "xmp")
    element.colour = style.get("color") or attributes.get("color") or element.colour
    background = style.get("background-color") or style.get("background")
    element.background = background or attributes.get("bgcolor") or element.background
    if "font-size" in style:
        size = _SIZE.fullmatch(style["font-size"])
        element.points = size and float(size[1] or 0)
    bold, italic, code, link = element.look
    # Google Docs wraps all that is copied from it in a <b> of normal weight.
    weight = style.get("font-weight", "bold" if bold or tag in ("b", "strong") else "")
    slant = style.get("font-style", "italic" if italic or tag in ("i", "em") else "")
    font = style.get("font-family") or attributes.get("face", "")
    element.look = Look(
        bold=weight.startswith(("bold", "6", "7", "8", "9")),
        italic=slant in ("italic", "oblique"),
        code=code or tag in ("code", "tt") or (tag in ("span", "font") and is_fixed_width(font)),
        link=attributes.get("href", link) if tag == "a" else link,
    )
    return element
