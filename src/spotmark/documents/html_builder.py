"""This module makes paragraphs of HTML's elements, as a browser lays them out."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple, TypeAlias, cast
from xml.etree.ElementTree import TreeBuilder

from spotmark.documents import formulas, paragraphs
from spotmark.documents.document import Document
from spotmark.documents.paragraphs import Paragraph, Run, RunStyle, classify_visibility
from spotmark.errors import InputError
from spotmark.text.formatting import Role, Zone
from spotmark.text.limits import MAX_NESTING

# This returns the text of a picture, given its element's attributes.
ReadImage: TypeAlias = Callable[[Mapping[str, str]], Document]

# These never put text on the page. Formulas carry their source as an annotation.
_NON_TEXT_TAGS = re.compile(
    "script|style|title|select|iframe|r[tp]|desc|metadata|annotation(-xml)?"
)
_BLOCK_TAGS = re.compile(
    "p|div|h[1-6]|li|[oud]l|d[td]|pre|xmp|blockquote|t[dh]|caption|table|section|article|aside|nav"
    "|header|footer|main|figure|figcaption|address|hr|form|details|summary|textarea|center|svg"
    "|text|fieldset|legend|dialog"
)
_CODE_LANGUAGE = re.compile(r"(?:language-|lang-|sourceCode )([\w+#-]+)")
_SPACES = re.compile(r"[ \t\r\n\f]+")
# Chinese and Japanese have no spaces, so a line break in their source does not stand for one.
_CJK = "[\u2e80-\u9fff\uff00-\uffef]"
_BREAK_IN_CJK = re.compile(f"(?<={_CJK})[ \t]*[\r\n][ \t\r\n]*(?={_CJK})")
_FONT_SIZE = re.compile(r"(\d+|\d*\.\d+)(px|pt)|0\D*")
# MathML, and what KaTeX, MathJax and MediaWiki put around it. Each shows a formula twice.
_FORMULA_TAGS = "math", "mjx-container"
_FORMULA_CLASSES = {"katex", "katex-display", "MathJax", "MathJax_CHTML", "MathJax_SVG"} | {
    "MathJax_Display",
    "mwe-math-element",
}
_DISPLAY_CLASSES = {"katex-display", "MathJax_Display", "math-block"}
_MOST_DRAWN = 4  # Characters in all the forms of a formula, for each that its MathML shows.
TAGS_IN_NO_FORMULA = re.compile("p|li|h[1-6]|pre")  # One of these shows that it was never closed.
# The marks of notes in web pages and e-books, and the citations of chat windows.
_CITATION_TAGS = "source-footnote", "sources-carousel-inline", "source-inline-chip"
_CITATION_ATTRIBUTES = "class", "role", "epub:type", "data-testid"
_CITATION = re.compile("citation|noteref|footnote-?ref", re.IGNORECASE)
_ONLY_NUMBERS = re.compile(r"[\d\s]+[.:]?\s?")
# The classes that the usual highlighters give to the numbers of lines.
_LINE_NUMBER = re.compile(r"line-?(number|num|no)|\b(lnt?|gutter|blob-num)\b", re.IGNORECASE)


@dataclass(slots=True)
class _Element:
    """This is an open HTML element, with the state that the elements within it inherit."""

    tag: str = ""
    is_non_text: bool = False  # Such as a script.
    is_hidden: bool = False  # Until a script or a click shows it.
    is_invisible: bool = False  # By `visibility`, which a child can undo.
    keeps_spaces: bool = False
    is_raised: bool = False
    is_citation: bool = False
    may_number_lines: bool = False
    tex_type: str = ""  # The `type` of a script that holds a formula.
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
        css = _parse_css(attributes.get("style", ""))
        self.is_non_text |= bool(_NON_TEXT_TAGS.fullmatch(tag))
        media_type = attributes.get("type", "")
        self.tex_type = media_type if tag == "script" and media_type.startswith("math/tex") else ""
        is_inert = tag == "noscript" or (tag == "template" and "shadowrootmode" not in attributes)
        self.is_hidden |= is_inert or "hidden" in attributes or css.get("display") == "none"
        if "visibility" in css:
            self.is_invisible = css["visibility"] == "hidden"
        self.keeps_spaces |= css.get("white-space", "").startswith(("pre", "break-spaces"))
        self.keeps_spaces |= tag in ("pre", "textarea", "xmp")
        colour = css.get("color") or attributes.get("color") or self.colour
        self.colour = colour[: paragraphs.LONGEST_PROPERTY]
        background = css.get("background-color") or css.get("background")
        background = background or attributes.get("bgcolor") or self.background
        self.background = background[: paragraphs.LONGEST_PROPERTY]
        self.is_raised |= tag == "sup" or css.get("vertical-align") == "super"
        if _BLOCK_TAGS.fullmatch(tag) and tag != "td":
            self.is_citation &= tag == "div"
        else:
            labels = " ".join(attributes.get(name, "") for name in _CITATION_ATTRIBUTES)
            self.is_citation |= tag in _CITATION_TAGS or bool(_CITATION.search(labels))
        if tag in ("span", "a", "td"):  # On a whole block, such a class only asks for numbers.
            self.may_number_lines |= bool(_LINE_NUMBER.search(attributes.get("class", "")))
            self.may_number_lines |= self.role.kind == "code" and css.get("user-select") == "none"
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


class _OpenFormula(NamedTuple):
    """This is a formula whose elements are still arriving, with the state from before it began."""

    tree: TreeBuilder
    depth: int
    first_run: int
    hidden_characters: int
    space_due: bool


class ParagraphBuilder:
    """This collects paragraphs from HTML elements as they open and close.

    It is a target for lxml's parsers, which call `start`, `data`, `end` and `close`. It also
    notes the tags and scripts that may show text of their own, and the pictures that are unread.
    """

    def __init__(self, read_image: ReadImage | None = None) -> None:
        """Start with no paragraphs. Without `read_image`, the caller sees to any pictures."""
        self._read_image = read_image
        self.paragraphs: list[Paragraph] = []
        self.hidden_characters = 0
        self.tags: set[str] = set()
        self.scripts: list[str] = []
        self.unread: list[str] = []
        self._stack = [_Element()]
        self._zone_ids = count(1)
        # The paragraph so far:
        self._runs: list[Run] = []
        self._role = Role()
        self._marker = ""
        self._space_due = False
        self._pictures: list[Paragraph] = []  # They follow it, so as not to break into a sentence.
        self._formula: _OpenFormula | None = None
        self._follows_formula = False

    @property
    def is_hidden(self) -> bool:
        """Return whether the open element is hidden."""
        return self._stack[-1].is_hidden

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        """Open an element. One that is a block ends the paragraph before it."""
        if len(self._stack) > MAX_NESTING:
            limit = f"{MAX_NESTING:,} nested or unclosed elements"
            raise InputError(f"It is over the limit of {limit}.")
        element = replace(self._stack[-1], tag=tag)
        element.apply_style(attributes)
        self._stack.append(element)
        if not element.tex_type:
            self.tags.add(tag)
        if tag == "script":
            self.scripts.append("\n")  # So that no match runs from one script into the next.
        self._start_in_formula(element, attributes)
        if self._formula:
            return
        if tag in ("img", "image", "canvas") and self._read_image:
            self.add_picture(self._read_image(attributes))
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

    def _start_in_formula(self, element: _Element, attributes: Mapping[str, str]) -> None:
        """Begin a formula if the new element is one, and add the element to any open formula."""
        if TAGS_IN_NO_FORMULA.fullmatch(element.tag):
            self._formula = None
        may_begin = not (self._formula or element.is_hidden or element.is_non_text)
        if may_begin and is_formula(element.tag, attributes):
            if _BLOCK_TAGS.fullmatch(element.tag):
                self.close()
            before = len(self._runs), self.hidden_characters, self._space_due
            self._formula = _OpenFormula(TreeBuilder(), len(self._stack), *before)
        if self._formula:
            self._formula.tree.start(element.tag, dict(attributes))

    def _end_formula(self, formula: _OpenFormula) -> None:
        """Replace the runs of a formula with one run, which shows it once and has its TeX."""
        root = formula.tree.close()
        math = next(root.iter("math"), None)
        shown = "".join(run.text for run in self._runs[formula.first_run :])
        tex = root.get("data-math", "")
        is_display = not _DISPLAY_CLASSES.isdisjoint(root.get("class", "").split())
        if math is not None:
            drawn, shown = shown, formulas.mathml_text(math)
            if len(drawn) > _MOST_DRAWN * (len(shown) + 10):
                return  # The element holds prose too, so it stays as it was read.
            tex = tex or formulas.annotated_tex(math)
            is_display |= math.get("display") == "block"
            self.hidden_characters = formula.hidden_characters
        del self._runs[formula.first_run :]
        self._space_due = formula.space_due
        shown = shown.replace("\u200b", "").strip()
        source = tex or ("" if math is None else math)
        self.add_formula(formulas.formula_run(shown, source, RunStyle(), is_display=is_display))

    def _set_last_tex(self, tex: str, *, is_display: bool) -> None:
        """Give the last formula its TeX, which MathJax 2 keeps in a script after what it drew."""
        runs = self._runs
        if self._follows_formula and not runs and self.paragraphs:
            runs = cast(list[Run], self.paragraphs[-1].runs)
        if self._follows_formula and runs:
            run = formulas.formula_run(runs[-1].text, tex, RunStyle(), is_display=is_display)
            runs[-1] = runs[-1]._replace(formula=run.formula)
        elif not self.is_hidden:  # It was saved before it was drawn.
            tex = tex.strip()
            self.add_formula(formulas.formula_run(tex, tex, RunStyle(), is_display=is_display))
        self._follows_formula = False

    def add_formula(self, run: Run) -> None:
        """Add a formula, in the open element's style."""
        element = self._stack[-1]
        if element.is_hidden or element.is_invisible:
            self.hidden_characters += len(run.text)
        elif run.text:
            self._add_due_space()
            self._add_run(run.text)
            self._runs[-1] = self._runs[-1]._replace(formula=run.formula)
            self._follows_formula = True

    def add_picture(self, picture: Document) -> None:
        """Add the text that was recognized in a picture, and note what could not be read of it."""
        self.unread += picture.not_checked
        if self.is_hidden:
            self.hidden_characters += len(picture.text)
        elif picture.text:
            self._pictures += paragraphs.picture_paragraphs(picture, self.new_zone_id())

    def new_zone_id(self) -> int:
        """Return a number that no table, text box or picture has yet."""
        return next(self._zone_ids)

    def _assign_zone(self, element: _Element) -> tuple[Zone, int]:
        """Return a new element's zone and its id. A table within another is a part of that one."""
        zone = element.role.zone
        if element.tag == "svg" and zone != "box":
            return "box", self.new_zone_id()
        if element.tag == "table" and zone == "body":  # Its caption is still a paragraph.
            return "body", self.new_zone_id()
        if element.tag in ("td", "th") and zone == "body":
            return "table", element.role.zone_id
        return zone, element.role.zone_id

    def _assign_role(self, element: _Element, attributes: Mapping[str, str]) -> Role:
        """Return the role of a new element, and count it if it is a list item or a cell."""
        tag = element.tag
        role = element.role
        if role.kind == "code" and tag in ("ol", "ul", "li", "td"):
            return role  # A highlighter's way to number the lines.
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
        if formula := self._formula:
            formula.tree.end(tag)
            if len(self._stack) > formula.depth:
                self._stack.pop()
                return
            self._formula = None
            self._end_formula(formula)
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
            if element.tex_type:
                self._set_last_tex(text, is_display="display" in element.tex_type)
        if self._formula:
            self._formula.tree.data(text)
        if element.is_non_text:
            return
        if element.may_number_lines and text.strip() and _ONLY_NUMBERS.fullmatch(text):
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
            self._add_due_space()
            self._add_run(text)
            self._space_due = ends_in_space

    def _add_due_space(self) -> None:
        """Add the one space that stands for any white space since the last run."""
        if self._space_due and self._runs and self._runs[-1].text[-1] != "\n":
            last = self._runs[-1]
            # A space within a citation is a part of it.
            self._runs.append(
                Run(" ", is_citation=last.is_citation and self._stack[-1].is_citation)
            )
        self._space_due = False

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
            run = Run(text, element.style, visibility, element.is_raised, element.is_citation)
            self._runs.append(run)
            self._role = element.role
            self._follows_formula = False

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
        self.paragraphs += self._pictures
        self._pictures = []


def is_formula(tag: str, attributes: Mapping[str, str]) -> bool:
    """Return whether an element is a formula, or what a typesetting library puts around one."""
    has_class = not _FORMULA_CLASSES.isdisjoint(attributes.get("class", "").split())
    return has_class or tag in _FORMULA_TAGS or "data-math" in attributes


def _parse_css(style: str) -> dict[str, str]:
    """Return the values in a `style` attribute by their properties, without any "!important"."""
    css = {}
    for declaration in style.lower().split(";"):
        name, _, value = declaration.partition(":")
        if value := value.partition("!")[0].strip():
            css[name.rpartition("*/")[2].strip()] = value[: paragraphs.LONGEST_PROPERTY]
    return css
