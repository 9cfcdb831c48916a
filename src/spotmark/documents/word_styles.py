"""A Word file's styles and lists, which it keeps outside the text."""

from collections import defaultdict
from typing import Any, TypeAlias

from spotmark.documents.archive import attribute, tag_of
from spotmark.documents.extract import Look
from spotmark.documents.hidden_text import Ink, ink_of
from spotmark.documents.named_styles import is_fixed_width, role_named
from spotmark.text.formatting import Role

Properties: TypeAlias = dict[str, str]

_OFF = "0", "false", "off"
_TELLING = {"shd": "fill", "rFonts": "ascii", "latin": "typeface"}  # For the rest it is `val`.
_LONGEST_DESCENT = 20


def value(element: Any, path: str) -> str:
    return attribute(element.find("{*}" + path.replace("/", "/{*}")), "val")


class Styles:
    def __init__(self, styles: Any, numbering: Any) -> None:
        listed = () if styles is None else styles.iter("{*}style")
        self._elements = {attribute(each, "styleId"): each for each in listed}
        self._known: dict[str, Properties] = {}
        self._levels: dict[tuple[str, str], Any] = {}
        self._starts: dict[tuple[str, str], str] = {}
        self._counts: defaultdict[str, dict[int, int]] = defaultdict(dict)
        if numbering is not None:
            kinds = {attribute(e, "abstractNumId"): e for e in numbering.iter("{*}abstractNum")}
            for each in numbering.iter("{*}num"):
                kind = kinds.get(value(each, "abstractNumId"), each)
                for level in [*kind.findall("{*}lvl")[:9], *each.findall("{*}lvlOverride")]:
                    place = attribute(each, "numId"), attribute(level, "ilvl")
                    self._levels.setdefault(place, level)
                    if start := value(level, "start") or value(level, "startOverride"):
                        self._starts[place] = start

    def of_paragraph(self, paragraph: Any) -> Properties:
        """What its runs inherit, and the list that it is in."""
        own, cell = _properties(paragraph, "pPr"), paragraph.getparent()
        background = _properties(cell, "tcPr") if tag_of(cell) == "tc" else {}
        return background | self._of_style(own.get("pStyle", "")) | own

    def of_run(self, run: Any, inherited: Properties) -> tuple[Look, Ink | None]:
        """Its ink is None if it is set to be hidden."""
        own = _properties(run, "rPr")
        own = self._of_style(own.get("rStyle", "")) | own
        whole = inherited | own
        fill = whole.get("highlight") or whole.get("shd", "")
        size = whole.get("sz", "")
        ink = ink_of(whole.get("color", ""), fill, int(size) / 2 if size.isdecimal() else None)
        # What a whole paragraph's style does is no emphasis.
        bold, italic = (own.get(name, "0") not in _OFF for name in "bi")
        look = Look(bold, italic, is_fixed_width(own.get("rFonts", "")))
        return look, ink if whole.get("vanish", "0") in _OFF else None

    def role(self, properties: Properties) -> tuple[Role, str]:
        """With its bullet or number. Call it once for each paragraph, in order."""
        role = role_named(properties.get("name") or properties.get("pStyle", "")) or Role()
        place = properties.get("numId", ""), properties.get("ilvl") or "0"
        if (level := self._levels.get(place)) is None or value(level, "numFmt") in ("", "none"):
            return role, ""
        depth, counts = int(place[1]), self._counts[place[0]]
        if value(level, "lvlText").isspace():  # How a list's item goes on after a blank line.
            return role._replace(depth=depth + 1), ""
        counts[depth] = counts.get(depth, int(self._starts.get(place, 1)) - 1) + 1
        for deeper in [each for each in counts if each > depth]:
            del counts[deeper]
        marker = "- " if value(level, "numFmt") == "bullet" else f"{counts[depth]}. "
        return role if role.kind == "heading" else Role("item", depth=depth + 1), marker

    def _of_style(self, name: str, descent: int = 0) -> Properties:
        if name not in self._elements or descent > _LONGEST_DESCENT:
            return {}
        if name not in self._known:
            style = self._elements[name]
            own = _properties(style, "pPr") | _properties(style, "rPr")
            inherited = self._of_style(value(style, "basedOn"), descent + 1)
            self._known[name] = inherited | own | {"name": value(style, "name")}
        return self._known[name]


def _properties(element: Any, group: str) -> Properties:
    found: Properties = {}
    for parent in element.iterchildren("{*}" + group):
        for child in parent:
            if (tag := tag_of(child)) == "numPr":
                found |= _properties(parent, tag)
            else:
                found[tag] = attribute(child, _TELLING.get(tag, "val"))
    return found
