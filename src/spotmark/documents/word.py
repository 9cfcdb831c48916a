"""This module reads the text that Word shows of a .docx file, with its tracked changes accepted.

A .docx file is an archive of XML files, called parts, which refer to each other by relationships.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

from spotmark.documents import document, formulas, paragraphs
from spotmark.documents.archive import Archive, attribute, read_relationships, tag_of
from spotmark.documents.document import Document, join_documents
from spotmark.documents.embedded_pictures import (
    UNREAD_PICTURE,
    PictureReader,
    is_large,
    to_centimetres,
)
from spotmark.documents.paragraphs import Paragraph, Run, RunStyle
from spotmark.errors import InputError
from spotmark.text.formatting import Role

_Properties: TypeAlias = dict[str, str]  # Formatting, by the tags that Word has for it.

# Tracked deletions, a text box's second copy for older programs, and reading aids above words.
_SKIPPED_TAGS = "del", "moveFrom", "Fallback", "rt", "pPr"
_CHARACTER_TAGS = {"tab": "\t", "ptab": "\t", "cr": "\n", "br": "\n", "noBreakHyphen": "-"}
_VALUE_ATTRIBUTES = {"shd": "fill", "rFonts": "ascii", "latin": "typeface"}  # Others use `val`.
_FALSE = "0", "false", "off"
_UNITS_PER_CM = 360_000
_PAGE_BREAK = "\f"  # XML has no such character, so it is in no text.
_SYMBOL_CODE = re.compile("[0-9A-Fa-f]{1,5}")
_MAX_STYLE_DEPTH = 20  # Styles may be based on each other in a circle.


class _Cell(NamedTuple):
    """This is a table's cell. One of several paragraphs is a box on the page, and no Markdown."""

    column: int
    is_box: bool
    properties: _Properties


def find_main_part(archive: Archive) -> str | None:
    """Return the name of the part that holds the body, or None if the archive is no Word file."""
    relationships = read_relationships(archive, "").values()
    declared = [part.target for part in relationships if "officeDoc" in part.type]
    for name in [*declared, "word/document.xml"]:
        if name in archive and not name.lstrip("/").startswith(("xl/", "ppt/")):
            return name
    return None


def read_docx(
    archive: Archive,
    main_part: str,
    read_embedded: Callable[[bytes, str], Document],
    pictures: PictureReader,
) -> Document:
    """Read a Word file's body, then its notes, and then any whole files that it takes in."""
    relationships = read_relationships(archive, main_part).values()

    def parts(*types: str) -> list[str]:
        """Return the names of the parts of these types that the body refers to."""
        return [p.target for p in relationships if p.type in types and p.target in archive]

    def longest_text(*types: str) -> int:
        """Return the number of characters in the longest part of these types."""
        texts = ("".join(archive.xml(name).itertext("{*}t")) for name in parts(*types))
        return max(map(len, texts), default=0)

    styles = next(map(archive.xml, parts("styles")), None)
    numbering = next(map(archive.xml, parts("numbering")), None)
    reader = _PartReader(archive, _Styles(styles, numbering), pictures)
    shown = list(reader.read(main_part))
    for name in parts("footnotes") + parts("endnotes"):
        shown += [paragraph.in_zone("notes") for paragraph in reader.read(name)]
    if longest_text("comments") > 0:
        reader.unread.append(document.COMMENTS)
    if longest_text("header", "footer") > document.LONGEST_HEADER:
        reader.unread.append(document.HEADERS)
    result = paragraphs.join_paragraphs(shown, reader.unread, reader.hidden_characters)
    if chunks := parts("aFChunk"):  # Whole files, which Word shows as part of this one.
        result = join_documents([result, *(read_embedded(archive.read(n), n) for n in chunks)])
    if not result.text and parts("image"):
        raise InputError("It has pictures but no text, and none could be recognized in them.")
    return result


class _PartReader:
    """This reads the paragraphs of one part after another, and records what it leaves out."""

    def __init__(self, archive: Archive, styles: "_Styles", pictures: PictureReader) -> None:
        """Prepare to read parts of this archive."""
        self._archive = archive
        self._styles = styles
        self._pictures = pictures
        self._cells: dict[Any, _Cell] = {}
        self._zone_ids: dict[Any, int] = {}  # By the element of a table or a text box.
        self.hidden_characters = 0
        self.unread: list[str] = []

    def read(self, part: str) -> Iterator[Paragraph]:
        """Return a part's paragraphs, and note any embedded documents in it."""
        root = self._archive.xml(part)
        self._relationships = read_relationships(self._archive, part)
        if any(True for _ in root.iter("{*}object", "{*}subDoc")):
            self.unread.append(document.EMBEDDED)
        return self._read_paragraphs(root)

    def _read_paragraphs(self, parent: Any) -> Iterator[Paragraph]:
        """Yield each paragraph, and then those of any text box or drawing anchored in it."""
        runs: list[Run] = []
        anchors: list[Any] = []
        elements = list(_find_shown(parent, "p"))
        for element in elements:
            cell = self._cell_of(element)
            properties = self._styles.paragraph_properties(element, cell)
            for run_element in _find_shown(element, "r", "oMath"):
                if tag_of(run_element) == "oMath":
                    runs.append(self._read_formula(run_element, properties))
                    continue
                run = self._styles.read_run(run_element, properties)
                if run.visibility == "hidden":
                    self.hidden_characters += len(run.text)
                    continue
                link = self._relationships.get(attribute(run_element.getparent(), "id"))
                if link and link.type == "hyperlink":
                    run = run._replace(style=run.style._replace(link=link.target))
                runs.append(run)
                anchors += [child for child in run_element if len(child) and tag_of(child) != "rPr"]
            if element is not elements[-1] and element.find("{*}pPr/{*}rPr/{*}del") is not None:
                continue  # The paragraph's end was deleted, so it goes on in the next.
            visible, hidden_characters = paragraphs.drop_hidden_runs(_without_page_breaks(runs))
            self.hidden_characters += hidden_characters
            role, marker = self._styles.role_and_marker(properties)
            paragraph = Paragraph(visible, _adjust_role(element, role, anchors, cell), marker)
            if tables := list(element.iterancestors("{*}tbl")):
                paragraph = paragraph.in_zone("table", self._zone_id(tables[-1]))
            yield paragraph
            for anchor in anchors:
                for inner in chain(self._read_paragraphs(anchor), self._read_drawings(anchor)):
                    yield inner.in_zone("box", self._zone_id(anchor))
                yield from self._read_pictures(anchor)
            runs = []
            anchors = []

    def _cell_of(self, paragraph: Any) -> _Cell | None:
        """Return the table cell that holds a paragraph, if any. Each row is looked at only once."""
        cell = paragraph.getparent()
        if tag_of(cell) != "tc":
            return None
        if cell not in self._cells:
            row = cell.getparent()
            for column, each in enumerate([cell] if row is None else row.iterchildren("{*}tc")):
                is_box = len(each.findall("{*}p")) > 1
                self._cells[each] = _Cell(column, is_box, _read_properties(each, "tcPr"))
        return self._cells[cell]

    def _read_formula(self, formula: Any, properties: _Properties) -> Run:
        """Return a formula as one run. One with parts that cannot be seen gets no TeX."""
        runs = list(self._formula_runs(formula, properties))
        shown = "".join(run.text for run in runs if run.visibility == "visible")
        if hidden := sum(len(run.text) for run in runs) - len(shown):
            self.hidden_characters += hidden
            return Run(shown)
        is_display = tag_of(formula.getparent()) == "oMathPara"
        return formulas.formula_run(shown, formula, RunStyle(), is_display=is_display)

    def _formula_runs(self, parent: Any, properties: _Properties) -> Iterator[Run]:
        """Yield the runs within a formula, and the brackets and large signs that Word draws."""
        for element in _find_shown(parent, "r", "d", "nary"):
            if tag_of(element) == "r":
                yield self._styles.read_run(element, properties)
            else:
                opening, closing = formulas.word_signs(element)
                yield from (Run(opening), *self._formula_runs(element, properties), Run(closing))

    def _read_pictures(self, anchor: Any) -> Iterator[Paragraph]:
        """Yield the text of a drawing's large pictures, and note those that cannot be read."""
        for element in _find_shown(anchor, "pic", "imagedata", "p"):
            if tag_of(element) == "p" or not is_large(*_picture_size(element)):
                continue  # A text box's paragraphs have had their pictures read.
            key = attribute(element.find(".//{*}blip"), "embed") or attribute(element, "id")
            picture = UNREAD_PICTURE
            if part := self._relationships.get(key):
                picture = self._pictures.read_member(self._archive, part.target)
            self.unread += picture.not_checked
            yield from paragraphs.picture_paragraphs(picture, self._zone_id(element))

    def _zone_id(self, element: Any) -> int:
        """Return the number that tells a table or a text box from the others."""
        return self._zone_ids.setdefault(element, len(self._zone_ids) + 1)

    def _read_drawings(self, anchor: Any) -> Iterator[Paragraph]:
        """Yield the text of SmartArt and charts, which is in other parts, and of WordArt."""
        for drawing in _find_shown(anchor, "textpath", "relIds", "chart"):
            part = self._relationships.get(attribute(drawing, "dm") or attribute(drawing, "id"))
            if part and part.target in self._archive:
                yield from self._read_paragraphs(self._archive.xml(part.target))
            elif text := drawing.get("string"):
                yield Paragraph([Run(text)])


class _Styles:
    """This holds a Word file's named styles and list definitions, and counts its list items."""

    def __init__(self, styles: Any, numbering: Any) -> None:
        """Index the root elements of the styles part and the numbering part. Either may be None."""
        elements = () if styles is None else styles.iter("{*}style")
        self._elements = {attribute(style, "styleId"): style for style in elements}
        self._cache: dict[str, _Properties] = {}
        # By a list's id and a level: that level's definition, and its first number.
        self._levels: dict[tuple[str, str], Any] = {}
        self._starts: dict[tuple[str, str], str] = {}
        self._counts: defaultdict[str, dict[int, int]] = defaultdict(dict)
        if numbering is not None:
            templates = {attribute(e, "abstractNumId"): e for e in numbering.iter("{*}abstractNum")}
            for instance in numbering.iter("{*}num"):
                template = templates.get(_value_at(instance, "abstractNumId"), instance)
                for level in template.findall("{*}lvl")[:9] + instance.findall("{*}lvlOverride"):
                    key = attribute(instance, "numId"), attribute(level, "ilvl")
                    self._levels.setdefault(key, level)
                    if start := _value_at(level, "start") or _value_at(level, "startOverride"):
                        self._starts[key] = start

    def paragraph_properties(self, paragraph: Any, cell: _Cell | None) -> _Properties:
        """Return a paragraph's properties, with those of its style and of its table cell."""
        direct = _read_properties(paragraph, "pPr")
        from_cell = cell.properties if cell else {}
        return from_cell | self._style_properties(direct.get("pStyle", "")) | direct

    def read_run(self, run: Any, inherited: _Properties) -> Run:
        """Return a run's text, style and visibility, given the properties of its paragraph."""
        direct = _read_properties(run, "rPr")
        own = self._style_properties(direct.get("rStyle", "")) | direct
        # Only the run's own properties count as emphasis: a heading's bold is none.
        bold, italic = (own.get(name, "0") not in _FALSE for name in ("b", "i"))
        is_code = bool(paragraphs.FIXED_WIDTH_FONT.search(own.get("rFonts", "")))
        properties = inherited | own
        if properties.get("vanish", "0") not in _FALSE:
            return Run(_run_text(run), visibility="hidden")
        background = properties.get("highlight") or properties.get("shd", "")
        points = int(properties["sz"]) / 2 if properties.get("sz", "").isdecimal() else None
        visibility = paragraphs.classify_visibility(properties.get("color", ""), background, points)
        is_raised = own.get("vertAlign") == "superscript"
        return Run(_run_text(run), RunStyle(bold, italic, is_code), visibility, is_raised)

    def role_and_marker(self, properties: _Properties) -> tuple[Role, str]:
        """Return a paragraph's role, and its bullet or number if it is a list item.

        This counts the items, so call it once for each paragraph, in order.
        """
        style_name = properties.get("name") or properties.get("pStyle", "")
        role = paragraphs.role_from_style_name(style_name) or Role()
        key = properties.get("numId", ""), properties.get("ilvl") or "0"
        level = self._levels.get(key)
        if level is None or _value_at(level, "numFmt") in ("", "none"):
            return role, ""
        depth = int(key[1])
        if _value_at(level, "lvlText").isspace():  # How a list item goes on after a blank line.
            return role._replace(depth=depth + 1), ""
        counts = self._counts[key[0]]
        number = counts[depth] + 1 if depth in counts else int(self._starts.get(key, 1))
        # Deeper levels start again under this item.
        self._counts[key[0]] = {d: n for d, n in counts.items() if d < depth} | {depth: number}
        marker = "- " if _value_at(level, "numFmt") == "bullet" else f"{number}. "
        return (role if role.kind == "heading" else Role("item", depth=depth + 1)), marker

    def _style_properties(self, style_id: str, depth: int = 0) -> _Properties:
        """Return a named style's properties, with those of the styles that it is based on."""
        if style_id not in self._elements or depth > _MAX_STYLE_DEPTH:
            return {}
        if style_id not in self._cache:
            style = self._elements[style_id]
            own = _read_properties(style, "pPr") | _read_properties(style, "rPr")
            inherited = self._style_properties(_value_at(style, "basedOn"), depth + 1)
            self._cache[style_id] = inherited | own | {"name": _value_at(style, "name")}
        return self._cache[style_id]


def _find_shown(element: Any, *tags: str) -> Iterator[Any]:
    """Yield the outermost descendants with these tags, in order, but none that Word hides."""
    for child in element:
        tag = tag_of(child)
        if tag in tags:
            yield child
        elif tag not in _SKIPPED_TAGS:
            yield from _find_shown(child, *tags)


def _run_text(run: Any) -> str:
    """Return a run's text, with its tabs, symbols and breaks."""
    pieces = []
    for child in run:
        tag = tag_of(child)
        if tag == "t":
            pieces.append(child.text or "")
        elif tag == "ruby":
            pieces += map(_run_text, _find_shown(child, "r"))
        elif tag == "AlternateContent":  # An emoji, in a form for each age of Word.
            pieces.append(next(filter(None, map(_run_text, child)), ""))
        elif tag in ("sym", "symEx") and _SYMBOL_CODE.fullmatch(attribute(child, "char")):
            symbol = chr(int(attribute(child, "char"), 16))
            # A font such as Wingdings has private codes, which stand for no character.
            pieces.append("" if "\ud800" <= symbol <= "\uf8ff" or symbol < " " else symbol)
        elif tag == "br" and attribute(child, "type") in ("page", "column"):
            pieces.append(_PAGE_BREAK)
        elif tag in _CHARACTER_TAGS:
            pieces.append(_CHARACTER_TAGS[tag])
    return "".join(pieces)


def _without_page_breaks(runs: list[Run]) -> list[Run]:
    """Replace each page break with a space where nothing else parts the words around it."""
    kept = []
    last = " "
    is_broken = False
    for run in runs:
        for i, text in enumerate(run.text.split(_PAGE_BREAK)):
            is_broken |= i > 0
            if text:
                if is_broken and not (last.isspace() or text[0].isspace()):
                    kept.append(Run(" "))
                kept.append(run._replace(text=text))
                last = text[-1]
                is_broken = False
    return kept


def _picture_size(picture: Any) -> tuple[float, float]:
    """Return the width and height at which a picture is shown, in centimetres."""
    if tag_of(picture) == "imagedata":  # Word's older form has the size in its shape's CSS.
        style = attribute(picture.getparent(), "style")
        sizes = (re.search(rf"(?<!-){side}:([^;]*)", style) for side in ("width", "height"))
        width, height = (to_centimetres(size[1]) if size else 0.0 for size in sizes)
        return width, height
    extent = picture.find(".//{*}xfrm/{*}ext")
    width, height = (int(attribute(extent, side) or 0) / _UNITS_PER_CM for side in ("cx", "cy"))
    return width, height


def _adjust_role(paragraph: Any, role: Role, anchors: list[Any], cell: _Cell | None) -> Role:
    """Return a paragraph's role, changed if it draws a horizontal rule or fills a table cell."""
    if any(attribute(shape, "hr") for anchor in anchors for shape in anchor):
        return role._replace(after_rule=True)
    if cell and role.kind == "text" and not cell.is_box:
        return Role("cell", cell.column)
    return role._replace(after_rule=True) if _value_at(paragraph, "pPr/pBdr/bottom") else role


def _read_properties(element: Any, group_tag: str) -> _Properties:
    """Return the properties that an element sets in its children of one tag, such as `rPr`."""
    properties: _Properties = {}
    for group in element.iterchildren("{*}" + group_tag):
        for child in group:
            tag = tag_of(child)
            if tag == "numPr":
                properties |= {tag_of(each): attribute(each, "val") for each in child}
            else:
                value = attribute(child, _VALUE_ATTRIBUTES.get(tag, "val"))
                properties[tag] = value[: paragraphs.LONGEST_PROPERTY]
    return properties


def _value_at(element: Any, path: str) -> str:
    """Return the `val` attribute of the descendant at a path such as `pPr/pBdr`, if any."""
    return attribute(element.find("{*}" + path.replace("/", "/{*}")), "val")
