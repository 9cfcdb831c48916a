"""This module reads a .doc file, the format of Word 97 to 2003, as Microsoft's MS-DOC describes it.

The text lies in *pieces* within the main stream, and a second stream has the tables that locate
them and their formatting. LibreOffice reads the format too, but asks other hosts for a file's
linked pictures even when its settings forbid that.
"""

import re
import struct
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import TypeAlias

from spotmark.documents import document, paragraphs
from spotmark.documents.compound import CompoundFile, integer
from spotmark.documents.document import Document
from spotmark.documents.file_types import ENCRYPTED, SAVE_AS
from spotmark.documents.paragraphs import Paragraph, Run, RunStyle
from spotmark.errors import InputError
from spotmark.text import limits
from spotmark.text.formatting import Role, Zone

_Properties: TypeAlias = dict[int, int]  # Formatting, by the codes below.

# Each table's position in the header's list of them.
_STYLES, _CHARACTER_PAGES, _PARAGRAPH_PAGES, _FONTS = 1, 12, 13, 15
_PIECES, _SHAPES, _LISTS, _LIST_INSTANCES = 33, 40, 73, 74
# The codes of properties. The format has none for a paragraph's style.
_DELETED, _BOLD, _ITALIC, _HIDDEN = 0x0800, 0x0835, 0x0836, 0x083C
_CHARACTER_STYLE, _FONT, _SIZE, _PICTURE = 0x4A30, 0x4A4F, 0x4A43, 0x6A03
_COLOUR, _COLOUR_INDEX, _HIGHLIGHT, _SHADING = 0x6870, 0x2A42, 0x2A0C, 0xCA71
_STYLE, _IN_TABLE, _ENDS_ROW, _LIST, _LIST_LEVEL = 0, 0x2416, 0x2417, 0x460B, 0x260A
_VALUE_SIZES = 1, 1, 2, 4, 2, 2, 0, 3  # By a code's top three bits. With 0, the value gives it.
_BULLET, _NO_MARKER = 23, 255  # Among a list's styles of numbering.
_WHITE_INDEX = 8
# The text is these *stories* in a row: the body, footnotes, headers, one that is unused, comments,
# endnotes and text boxes.
_STORY_ZONES: tuple[Zone | None, ...] = "body", "notes", None, None, None, "notes", "box"
_HEADERS, _COMMENTS = 2, 4
# A field has an instruction, and then the result that is shown.
_FIELD_START, _FIELD_RESULT, _FIELD_END = "\x13", "\x14", "\x15"
_STRUCTURE = re.compile("([\r\x07\x13-\x15])")  # The first two end a paragraph and a cell.
_CONTROLS = dict.fromkeys(range(32), "") | {9: "\t", 11: "\n", 12: "\n", 14: "\n", 30: "-"}
_LARGE_PICTURE = 4000  # 7 cm, in twentieths of a point.
_PAGE = 512  # Bytes in a page of formatting.


def read_doc(file: CompoundFile, deadline: float) -> Document:
    """Read the body with tracked changes accepted, and then the notes and the text boxes."""
    word = _WordFile(file)
    reader = _StoryReader(word, deadline)
    lengths = struct.unpack_from("<7I", word.main, 0x4C)
    if sum(lengths) > 2 * limits.MAX_CHARACTERS:  # Some are fields and deletions.
        raise InputError(f"Its text is {limits.TOO_LONG}")
    stories = list(pairwise(accumulate(lengths, initial=0)))
    shown = [
        paragraph
        for story, zone in zip(stories, _STORY_ZONES, strict=True)
        if zone
        for paragraph in reader.read(*story, zone)
    ]
    hidden_characters = reader.hidden_characters
    headers = reader.read(*stories[_HEADERS], "body")
    is_unread = {
        document.HEADERS: sum(map(len, {each.text for each in headers})) > document.LONGEST_HEADER,
        document.COMMENTS: lengths[_COMMENTS] > 0,
        document.LARGE_PICTURES: reader.has_large_picture or word.has_large_floating_picture(),
        document.EMBEDDED: bool(file.names(("ObjectPool",))),
    }
    unread = [part for part, applies in is_unread.items() if applies]
    return paragraphs.join_paragraphs(shown, unread, hidden_characters)


class _WordFile:
    """This finds the text of a range of characters, and the formatting at a place in the stream."""

    def __init__(self, file: CompoundFile) -> None:
        """Read the streams, and index their tables."""
        self.main = file.read("WordDocument")
        if integer(self.main, 0x0A, 2) & 0x100:
            raise InputError(ENCRYPTED)
        if integer(self.main, 0, 2) != 0xA5EC:
            raise InputError(f"It is a file of Word 95 or earlier. {SAVE_AS}")
        self.data = file.read("Data")
        self._tables = file.read("1Table" if integer(self.main, 0x0A, 2) & 0x200 else "0Table")
        self._page_tables = {
            number: _split_table(self._table(number), 4)
            for number in (_CHARACTER_PAGES, _PARAGRAPH_PAGES)
        }
        self.style_names = defaultdict(str, enumerate(self._style_names()))
        self.font_names = defaultdict(str, enumerate(self._font_names()))
        self.list_levels = self._list_levels()

    def runs(self, start: int, end: int) -> Iterator[tuple[str, int, _Properties]]:
        """Yield a range's text, with where in the stream each part ends and its formatting."""
        table = self._table(_PIECES)
        position = 0
        while table[position] == 1:  # Formatting comes before the pieces.
            position += 3 + integer(table, position + 1, 2)
        bounds, pieces = _split_table(table[position + 5 :], 8)
        for (first, last), piece in zip(pairwise(bounds), pieces, strict=True):
            is_narrow, offset = divmod(integer(piece, 2), 1 << 30)
            width, offset = (1, offset // 2) if is_narrow else (2, offset)
            position = offset + width * (max(first, start) - first)
            stop = offset + width * (min(last, end) - first)
            if position < stop > len(self.main):
                raise ValueError("A piece lies outside the stream.")
            while position < stop:
                properties, run_end = self.formatting(_CHARACTER_PAGES, position)
                stored = self.main[position : min(run_end, stop)]
                for part in _STRUCTURE.split(
                    stored.decode("cp1252" if is_narrow else "utf-16-le", "replace")
                ):
                    position += len(part) if is_narrow else len(part.encode("utf-16-le"))
                    if part:
                        yield part, position, properties

    def formatting(self, table: int, position: int) -> tuple[_Properties, int]:
        """Return the properties of the character or paragraph at a position, and where they end."""
        bounds, pages = self._page_tables[table]
        index = bisect_right(bounds, position) - 1
        if not 0 <= index < len(pages):
            return {}, bounds[0] if index < 0 else len(self.main)
        page_start = _PAGE * (integer(pages[index], 0) & 0x3FFFFF)
        page = self.main[page_start : page_start + _PAGE]
        ends = struct.unpack_from(f"<{page[-1]}I", page, 4)
        index = bisect_right(ends, position)
        if index == len(ends):
            return {}, position + 2
        entry_size = 1 if table == _CHARACTER_PAGES else 13
        offset = 2 * page[4 * (len(ends) + 1) + entry_size * index]
        if not offset:
            return {}, ends[index]
        size, rest = page[offset], page[offset + 1 :]
        if table == _CHARACTER_PAGES:
            return _parse_properties(rest[:size]), ends[index]
        stored = rest[: 2 * size - 1] if size else rest[1 : 1 + 2 * rest[0]]
        return {_STYLE: integer(stored, 0, 2)} | _parse_properties(stored[2:]), ends[index]

    def has_large_floating_picture(self) -> bool:
        """Return whether the file has a picture outside its lines, and a shape that is tall."""
        _, shapes = _split_table(self._table(_SHAPES), 26)
        edges = (struct.unpack_from("<8xi4xi", shape) for shape in shapes)
        is_tall = any(bottom - top >= _LARGE_PICTURE for top, bottom in edges)
        return is_tall and (b"\x89PNG" in self.main or b"\xff\xd8\xff" in self.main)

    def _table(self, number: int) -> bytes:
        """Return one of the tables that the header lists."""
        start, size = struct.unpack_from("<II", self.main, 0x9A + 8 * number)
        return self._tables[start : start + size]

    def _style_names(self) -> Iterator[str]:
        """Yield the name of each style, in the order of their numbers."""
        table = self._table(_STYLES)
        position = 2 + integer(table, 0, 2)
        for _ in range(integer(table, 2, 2)):
            size = integer(table, position, 2)
            name = table[position + 2 : position + 2 + size][integer(table, 4, 2) :]
            yield name[2 : 2 + 2 * integer(name, 0, 2)].decode("utf-16-le", "replace")
            position += 2 + size + size % 2

    def _font_names(self) -> Iterator[str]:
        """Yield the name of each font, in the order of their numbers."""
        table = self._table(_FONTS)
        position = 4
        for _ in range(integer(table, 0, 2)):
            end = position + 1 + integer(table, position, 1)
            yield table[position + 40 : end].decode("utf-16-le", "replace").partition("\0")[0]
            position = end

    def _list_levels(self) -> dict[int, list[tuple[int, int]]]:
        """Return each level's first number and style of numbering, by the number of its list."""
        lists = self._table(_LISTS)
        position = integer(self.main, 0x9A + 8 * _LISTS) + len(lists)  # The levels follow them.
        levels = defaultdict(list)
        for list_id, flags in struct.iter_unpack("<I22xBx", lists[2:][: 28 * integer(lists, 0, 2)]):
            for _ in range(1 if flags & 1 else 9):
                level = self._tables[position : position + 28]
                levels[list_id].append((integer(level, 0), integer(level, 4, 1)))
                position += 28 + sum(level[24:26])
                position += 2 + 2 * integer(self._tables, position, 2)
        instances = self._table(_LIST_INSTANCES)
        ids = struct.iter_unpack("<I12x", instances[4:][: 16 * min(integer(instances, 0), 2**15)])
        return {number: levels[list_id] for number, (list_id,) in enumerate(ids, 1)}


class _StoryReader:
    """This makes paragraphs of one story after another, and records what it leaves out."""

    def __init__(self, word: _WordFile, deadline: float) -> None:
        """Prepare to read stories of this file by a monotonic time."""
        self.hidden_characters = 0
        self.has_large_picture = False
        self._word = word
        self._deadline = deadline
        self._counts: defaultdict[int, dict[int, int]] = defaultdict(dict)  # By list and level.

    def read(self, start: int, end: int, zone: Zone) -> Iterator[Paragraph]:
        """Yield the paragraphs in a range of characters."""
        runs: list[Run] = []
        fields: list[bool] = []  # For each open field, whether its result has begun.
        column = 0
        table_number = 1
        cell_is_open = False  # Whether a paragraph has ended within the present cell.
        for text, position, character in self._word.runs(start, end):
            if time.monotonic() > self._deadline:
                raise InputError(limits.too_slow())
            if text == _FIELD_START:
                fields.append(False)
            elif text == _FIELD_RESULT:
                fields[-1:] = [True]
            elif text == _FIELD_END:
                del fields[-1:]
            elif character.get(_DELETED, 0) & 1 or not all(fields[-20:]):
                continue
            elif text in "\r\x07":
                properties, _ = self._word.formatting(_PARAGRAPH_PAGES, position - 1)
                paragraph = self._paragraph(runs, properties)
                in_table = text == "\x07" or bool(properties.get(_IN_TABLE))
                if text == "\x07":
                    # A cell of several paragraphs is a box on the page, and no Markdown.
                    if not cell_is_open and paragraph.role.kind == "text":
                        paragraph = paragraph._replace(role=Role("cell", column))
                    column = 0 if properties.get(_ENDS_ROW) else column + 1
                cell_is_open = in_table and text == "\r"
                if zone == "body" and in_table:
                    paragraph = paragraph.in_zone("table", table_number)
                elif zone == "body":
                    table_number += 1
                else:
                    paragraph = paragraph.in_zone(zone)
                if runs or not properties.get(_ENDS_ROW):  # A row ends with an empty cell.
                    yield paragraph
                runs = []
            elif character.get(_HIDDEN, 0) & 1:
                self.hidden_characters += len(text)
            else:
                run = self._run(text, character)
                if zone == "notes" and not runs:  # A space parts a note from its number.
                    run = run._replace(text=run.text.lstrip())
                if run.text:
                    runs.append(run)
        if runs:
            yield self._paragraph(runs, {})

    def _run(self, text: str, properties: _Properties) -> Run:
        """Return some text with its style and visibility, and note if it is a large picture."""
        if text == "\x01" and (picture := properties.get(_PICTURE)) is not None:
            height, scale = (integer(self._word.data, picture + at, 2) for at in (30, 34))
            self.has_large_picture |= height * scale / 1000 >= _LARGE_PICTURE
        name = self._word.style_names[properties.get(_CHARACTER_STYLE, -1)]
        font = self._word.font_names[properties.get(_FONT, -1)]
        style = RunStyle(
            bold=bool(properties.get(_BOLD, name.startswith("Strong")) & 1),
            italic=bool(properties.get(_ITALIC, name == "Emphasis") & 1),
            code=bool(paragraphs.FIXED_WIDTH_FONT.search(font)) or name == "Source Text",
        )
        is_white = (
            properties.get(_COLOUR) == 0xFFFFFF or properties.get(_COLOUR_INDEX) == _WHITE_INDEX
        )
        background = "shaded" if properties.get(_HIGHLIGHT) or _SHADING in properties else ""
        points = properties[_SIZE] / 2 if _SIZE in properties else None
        visibility = paragraphs.classify_visibility("white" if is_white else "", background, points)
        return Run(text.translate(_CONTROLS), style, visibility)

    def _paragraph(self, runs: list[Run], properties: _Properties) -> Paragraph:
        """Return a paragraph with its role, and with its bullet or number if it is a list item."""
        runs, hidden_characters = paragraphs.drop_hidden_runs(runs)
        self.hidden_characters += hidden_characters
        style = properties.get(_STYLE, 0)
        # The headings have the same numbers in every language.
        name = f"heading {style}" if 1 <= style <= 6 else self._word.style_names[style]
        role = paragraphs.role_from_style_name(name) or Role()
        list_number = properties.get(_LIST, 0)
        levels = self._word.list_levels.get(list_number, [])
        depth = properties.get(_LIST_LEVEL, 0)
        if depth >= len(levels) or levels[depth][1] == _NO_MARKER:
            return Paragraph(runs, role)
        first, numbering = levels[depth]
        counts = self._counts[list_number]
        number = counts.get(depth, first - 1) + 1
        # Deeper levels start again under this item.
        self._counts[list_number] = {d: n for d, n in counts.items() if d < depth} | {depth: number}
        if role.kind != "heading":
            role = Role("item", depth=depth + 1)
        return Paragraph(runs, role, "- " if numbering == _BULLET else f"{number}. ")


def _split_table(table: bytes, entry_size: int) -> tuple[tuple[int, ...], list[bytes]]:
    """Split a table into the bounds of some ranges, and the entry that it has for each range."""
    if not table:
        return (0,), []
    count = (len(table) - 4) // (4 + entry_size)
    starts = range(4 * (count + 1), len(table), entry_size)[:count]
    return struct.unpack_from(f"<{count + 1}I", table), [table[i : i + entry_size] for i in starts]


def _parse_properties(stored: bytes) -> _Properties:
    """Return the properties in a list of codes and values."""
    properties = {}
    position = 0
    while position + 2 < len(stored):
        code = integer(stored, position, 2)
        size = _VALUE_SIZES[code >> 13] or 1 + stored[position + 2]
        properties[code] = integer(stored, position + 2, size)
        position += 2 + size
    return properties
