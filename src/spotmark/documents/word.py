"""This module reads the text that Word shows of a .docx file, with its tracked changes accepted.

A .docx file is an archive of XML files, called parts, which refer to each other by relationships.
"""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

from spotmark.documents import document, paragraphs
from spotmark.documents.archive import Archive, attribute, resolve_path, tag_of
from spotmark.documents.document import Document, join_documents
from spotmark.documents.paragraphs import Paragraph, Run, RunStyle
from spotmark.errors import InputError
from spotmark.text.formatting import Role

_Properties: TypeAlias = dict[str, str]  # Formatting, by the tags that Word has for it.

# Tracked deletions, a text box's second copy for older programs, and reading aids above words.
_SKIPPED_TAGS = "del", "moveFrom", "Fallback", "rt", "pPr"
_CHARACTER_TAGS = {"tab": "\t", "ptab": "\t", "cr": "\n", "br": "\n", "noBreakHyphen": "-"}
_VALUE_ATTRIBUTES = {"shd": "fill", "rFonts": "ascii", "latin": "typeface"}  # Others use `val`.
_FALSE = "0", "false", "off"
_LARGE_PICTURE = 2_500_000  # 7 cm, in Word's units.
_MAX_STYLE_DEPTH = 20  # Styles may be based on each other in a circle.


class _Relationship(NamedTuple):
    """A relationship points from a part to another part, or to a hyperlink's URL."""

    type: str
    target: str


def find_main_part(archive: Archive) -> str | None:
    """Return the name of the part that holds the body, or None if the archive is no Word file."""
    relationships = _read_relationships(archive, "").values()
    declared = [part.target for part in relationships if "officeDoc" in part.type]
    for name in [*declared, "word/document.xml"]:
        if name in archive and not name.lstrip("/").startswith(("xl/", "ppt/")):
            return name
    return None


def read_docx(
    archive: Archive, main_part: str, read_embedded: Callable[[bytes, str], Document]
) -> Document:
    """Read a Word file's body, then its notes, and then any whole files that it takes in."""
    relationships = _read_relationships(archive, main_part).values()

    def parts(*types: str) -> list[str]:
        """Return the names of the parts of these types that the body refers to."""
        return [p.target for p in relationships if p.type in types and p.target in archive]

    def longest_text(*types: str) -> int:
        """Return the number of characters in the longest part of these types."""
        texts = ("".join(archive.xml(name).itertext("{*}t")) for name in parts(*types))
        return max(map(len, texts), default=0)

    styles = next(map(archive.xml, parts("styles")), None)
    numbering = next(map(archive.xml, parts("numbering")), None)
    reader = _PartReader(archive, _Styles(styles, numbering))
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
        raise InputError("It has pictures but no text. Run text recognition (OCR) on them.")
    return result


def _read_relationships(archive: Archive, part: str) -> dict[str, _Relationship]:
    """Return a part's relationships by their ids. The part "" stands for the whole archive."""
    name = resolve_path(part, f"_rels/{posixpath.basename(part)}.rels")
    relationships = {}
    for element in archive.xml(name) if name in archive else ():
        type_name = element.get("Type", "").rpartition("/")[2]
        target = element.get("Target", "")
        resolved = target if type_name == "hyperlink" else resolve_path(part, target)
        relationships[element.get("Id")] = _Relationship(type_name, resolved)
    return relationships


class _PartReader:
    """This reads the paragraphs of one part after another, and records what it leaves out."""

    def __init__(self, archive: Archive, styles: "_Styles") -> None:
        """Prepare to read parts of this archive."""
        self._archive = archive
        self._styles = styles
        self._zone_ids: dict[Any, int] = {}  # By the element of a table or a text box.
        self.hidden_characters = 0
        self.unread: list[str] = []

    def read(self, part: str) -> Iterator[Paragraph]:
        """Return a part's paragraphs, and note any large pictures and embedded documents in it."""
        root = self._archive.xml(part)
        self._relationships = _read_relationships(self._archive, part)
        for picture in root.iter("{*}pic"):
            if int(attribute(picture.find(".//{*}xfrm/{*}ext"), "cy") or 0) > _LARGE_PICTURE:
                self.unread.append(document.LARGE_PICTURES)
        if any(True for _ in root.iter("{*}object", "{*}subDoc")):
            self.unread.append(document.EMBEDDED)
        return self._read_paragraphs(root)

    def _read_paragraphs(self, parent: Any) -> Iterator[Paragraph]:
        """Yield each paragraph, and then those of any text box or drawing anchored in it."""
        runs: list[Run] = []
        anchors: list[Any] = []
        elements = list(_find_shown(parent, "p"))
        for element in elements:
            properties = self._styles.paragraph_properties(element)
            for run_element in _find_shown(element, "r"):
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
            visible, hidden_characters = paragraphs.drop_hidden_runs(runs)
            self.hidden_characters += hidden_characters
            role, marker = self._styles.role_and_marker(properties)
            paragraph = Paragraph(visible, _adjust_role(element, role, anchors), marker)
            if tables := list(element.iterancestors("{*}tbl")):
                paragraph = paragraph.in_zone("table", self._zone_id(tables[-1]))
            yield paragraph
            for anchor in anchors:
                for inner in chain(self._read_paragraphs(anchor), self._read_drawings(anchor)):
                    yield inner.in_zone("box", self._zone_id(anchor))
            runs = []
            anchors = []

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

    def paragraph_properties(self, paragraph: Any) -> _Properties:
        """Return a paragraph's properties, with those of its style and of its table cell."""
        direct = _read_properties(paragraph, "pPr")
        parent = paragraph.getparent()
        from_cell = _read_properties(parent, "tcPr") if tag_of(parent) == "tc" else {}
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
        return Run(_run_text(run), RunStyle(bold, italic, is_code), visibility)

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
    """Return a run's text, with its tabs and line breaks but no page or column breaks."""
    pieces = []
    for child in run:
        tag = tag_of(child)
        if tag == "t":
            pieces.append(child.text or "")
        elif tag == "ruby":
            pieces += map(_run_text, _find_shown(child, "r"))
        elif tag in _CHARACTER_TAGS and attribute(child, "type") not in ("page", "column"):
            pieces.append(_CHARACTER_TAGS[tag])
    return "".join(pieces)


def _adjust_role(paragraph: Any, role: Role, anchors: list[Any]) -> Role:
    """Return a paragraph's role, changed if it draws a horizontal rule or fills a table cell."""
    if any(attribute(shape, "hr") for anchor in anchors for shape in anchor):
        return role._replace(after_rule=True)
    cell = paragraph.getparent()
    # A cell of several paragraphs is a box on the page, and no Markdown.
    if tag_of(cell) == "tc" and role.kind == "text" and len(cell.findall("{*}p")) == 1:
        return Role("cell", sum(1 for _ in cell.itersiblings("{*}tc", preceding=True)))
    return role._replace(after_rule=True) if _value_at(paragraph, "pPr/pBdr/bottom") else role


def _read_properties(element: Any, group_tag: str) -> _Properties:
    """Return the properties that an element sets in its children of one tag, such as `rPr`."""
    properties: _Properties = {}
    for group in element.iterchildren("{*}" + group_tag):
        for child in group:
            tag = tag_of(child)
            if tag == "numPr":
                properties |= _read_properties(group, tag)
            else:
                properties[tag] = attribute(child, _VALUE_ATTRIBUTES.get(tag, "val"))
    return properties


def _value_at(element: Any, path: str) -> str:
    """Return the `val` attribute of the descendant at a path such as `pPr/pBdr`, if any."""
    return attribute(element.find("{*}" + path.replace("/", "/{*}")), "val")
