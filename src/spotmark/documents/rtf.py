"""This module reads the text that a word processor shows of an RTF file.

RTF is a stream of control words and text, in nested groups. A group inherits the formatting of the
one around it, and a *destination* is a control word that says what its group's text is for.
pandoc reads RTF too, but misreads code pages, and drops nested tables and notes without saying so.
"""

import codecs
import re
import time
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count, groupby
from typing import NamedTuple

from spotmark.documents import document, paragraphs
from spotmark.documents.document import Document
from spotmark.documents.paragraphs import Paragraph, Run, RunStyle
from spotmark.errors import InputError
from spotmark.text import limits
from spotmark.text.formatting import Role, Zone

_TOKEN = re.compile(
    rb"\\(?P<word>[a-zA-Z]{1,32})(?P<number>-?\d{1,10})? ?|(?P<hex>(?:\\'[\da-fA-F]{2})++)"
    rb"|\\(?P<escaped>[\\{}])|\\(?P<symbol>.)|(?P<brace>[{}])|(?P<text>[^\\{}\r\n\0]+)",
    re.DOTALL,
)
_CHARACTERS = {
    **{"tab": "\t", "line": "\n", "emdash": "—", "endash": "\u2013", "bullet": "•"},
    **{"lquote": "\u2018", "rquote": "\u2019", "ldblquote": "“", "rdblquote": "”"},
    **{"emspace": "\u2003", "enspace": "\u2002", "qmspace": "\u2005", "~": "\xa0", "_": "-"},
    **{"zwj": "\u200d", "zwnj": "\u200c"},
}
# Windows' code pages, by the numbers that a font gives for its character set.
_CODE_PAGES = {
    **{0: 1252, 77: 10000, 128: 932, 129: 949, 130: 1361, 134: 936, 136: 950, 161: 1253},
    **{162: 1254, 163: 1258, 177: 1255, 178: 1256, 186: 1257, 204: 1251, 222: 874, 238: 1250},
    **{254: 437, 255: 850},
}
_DOCUMENT_CODE_PAGES = {"mac": 10000, "pc": 437, "pca": 850}
_MAC_ENCODINGS = {
    10000: "mac_roman",
    10006: "mac_greek",
    10007: "mac_cyrillic",
    10029: "mac_latin2",
}
# Destinations with nothing to read: data, the copies for older programs, and a formula's layout.
_SKIPPED = re.compile(
    "info|pict|sp|shprslt|nonshppict|nonesttables|list(override)?table|revtbl|xe|tc|pn"
    "|a?ftn(sepc?|cn)|m[a-zA-Z]+Pr|mmathPict|objdata|txfieldtext"
)
# A destination after `\*` is skipped unless it is known. These only hold what is read.
_CONTAINERS = "shpinst", "do", "nesttableprops", "moMath", "moMathPara", "cs"
_ZONES: dict[str, Zone] = {"footnote": "notes", "shptxt": "box", "dptxbxtext": "box"}
_HEADER = re.compile("(head|foot)er[lrf]?")
_PARAGRAPH_WORDS = "s", "outlinelevel", "intbl", "itap", "ls", "ilvl", "li", "cbpat", "brdrb"
_CHARACTER_WORDS = "b", "i", "v", "deleted", "f", "fs", "cf", "cb", "chcbpat", "highlight"
_TYPED_MARKER = re.compile(r"([•\u2013]|\d{1,4}\.)\t")
_LARGE_PICTURE = 4000  # 7 cm, in twentieths of a point.
_INDENT = 360  # Of one level of a list, in the same unit.


@dataclass
class _Story:
    """A story is a flow of paragraphs: the body, a note, a text box or a header."""

    zone: Zone = "body"
    zone_id: int = 0  # Of the text box, or of the body's latest table.
    paragraphs: list[Paragraph] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)  # Of the paragraph that has not yet ended.
    marker: str = ""
    column: int = 0
    cell_is_open: bool = False  # Whether a paragraph has ended within the present cell.


class _Group(NamedTuple):
    """This is what holds within a pair of braces. Its dictionaries are replaced, never changed."""

    story: _Story
    character: dict[str, int]
    paragraph: dict[str, int]
    instruction: list[str]  # Of the field that the group is in.
    destination: str = "text"
    link: str = ""
    fallback_length: int = 1  # How many bytes follow a Unicode character, for older programs.


def read_rtf(content: bytes) -> Document:
    """Read an RTF file's body with tracked changes accepted, and then its notes and text boxes."""
    reader = _Reader()
    reader.read(content)
    shown = [paragraph for story in reader.stories for paragraph in story.paragraphs]
    for header in reader.headers:
        if sum(len(paragraph.text) for paragraph in header.paragraphs) > document.LONGEST_HEADER:
            reader.unread.append(document.HEADERS)
    return paragraphs.join_paragraphs(shown, reader.unread, reader.hidden_characters)


class _Reader:
    """This follows a file's tokens, and gathers its stories and what it leaves out."""

    def __init__(self) -> None:
        """Start outside any group."""
        self.stories = [_Story()]
        self.headers: list[_Story] = []
        self.unread: list[str] = []
        self.hidden_characters = 0
        self._group = _Group(self.stories[0], {}, {}, [])
        self._outer_groups: list[_Group] = []
        self._bytes = bytearray()  # Not yet decoded, since a character may take two tokens.
        self._fallback_left = 0
        self._is_optional = False  # Whether the last control word was `\*`.
        self._code_page = 1252
        self._default_font = 0
        self._font_code_pages: dict[int, int] = {}
        self._font_names: defaultdict[int, str] = defaultdict(str)
        self._style_names: defaultdict[int, str] = defaultdict(str)
        self._colours: list[str] = []
        self._colour: dict[str, int] = {}  # The entry of the colour table that is being read.
        self._row_shading = 0  # The colour of any cell in the present row of a table.
        self._zone_ids = count(1)

    def read(self, content: bytes) -> None:
        """Read a whole file, within the limit on time."""
        deadline = time.monotonic() + limits.MAX_READING_SECONDS
        # Some programs write UTF-8 as it is, whatever code page they declare.
        is_utf8 = content.decode(errors="ignore").encode() == content
        # A stray brace may close the file early. What follows its last paragraph is padding.
        last_paragraph = content.rfind(b"\\par")
        position = content.index(b"{")
        while token := _TOKEN.search(content, position):
            position = token.end()
            if text := token["text"] or token["escaped"]:
                if is_utf8 and not text.isascii():
                    self._decode_bytes()
                    self._add_text(text.decode(errors="replace"))
                else:
                    self._add_bytes(text)
            elif token["hex"]:
                self._add_bytes(bytes.fromhex(token["hex"].replace(b"\\'", b"").decode()))
            elif token["word"] == b"bin":
                position += max(int(token["number"] or 0), 0)
            elif token["brace"]:
                self._brace(token["brace"])
                if not self._outer_groups and position > last_paragraph:
                    break
            else:
                word = (token["word"] or token["symbol"]).decode("latin-1")
                self._control_word(word, int(token["number"] or 1))
            if time.monotonic() > deadline:
                raise InputError(limits.too_slow())
        if self._outer_groups:
            self.unread.append("whatever is missing from its end, since the file is cut short")
        while self._outer_groups:
            self._brace(b"}")
        self._decode_bytes()
        self._end_paragraph()

    def _brace(self, brace: bytes) -> None:
        """Open or close a group."""
        self._decode_bytes()
        self._fallback_left = 0
        if brace == b"{":
            self._outer_groups.append(self._group)
            if len(self._outer_groups) > limits.MAX_NESTING:
                raise InputError(f"It is over the limit of {limits.MAX_NESTING:,} nested groups.")
        elif len(self._outer_groups) == 1:  # The file's own formatting outlasts a stray brace.
            self._outer_groups.pop()
        elif self._outer_groups:
            if self._group.story is not self._outer_groups[-1].story and self._group.story.runs:
                self._end_paragraph()
            self._group = self._outer_groups.pop()

    def _control_word(self, word: str, number: int) -> None:
        """Obey a control word. One that has no number is given 1."""
        self._decode_bytes()
        group = self._group
        is_optional = self._is_optional
        self._is_optional = word == "*"
        if word == "pichgoal" and number >= _LARGE_PICTURE:
            self.unread.append(document.LARGE_PICTURES)
        if group.destination == "skipped" or word == "*":
            return
        if self._fallback_left and (word in _CHARACTERS or word == "-"):
            self._fallback_left -= 1
        elif word == "u":
            self._add_text(chr(number % 0x10000 if number < 0 else min(number, 0x10FFFF)))
            self._fallback_left = group.fallback_length
        elif word in _CHARACTERS:
            self._add_text(_CHARACTERS[word])
        elif word in _CHARACTER_WORDS:
            self._group = group._replace(character=group.character | {word: number})
        elif word in _PARAGRAPH_WORDS:
            self._group = group._replace(paragraph=group.paragraph | {word: number})
        elif word == "plain":
            self._group = group._replace(character={})
        elif word == "pard":
            self._group = group._replace(paragraph={})
        elif word == "uc":
            self._group = group._replace(fallback_length=max(number, 0))
        elif word in ("par", "\n", "\r", "sect", "cell", "nestcell", "row", "nestrow", "page"):
            if group.destination == "text":
                self._break(word)
        elif not self._open_destination(word):
            if is_optional and word not in _CONTAINERS:
                self._group = group._replace(destination="skipped")
            else:
                self._declare(word, number)

    def _open_destination(self, word: str) -> bool:
        """Send the group's text where a control word says, and return whether it says so."""
        group = self._group
        if word in _ZONES:
            zone = _ZONES[word]
            self.stories.append(_Story(zone, next(self._zone_ids) if zone == "box" else 0))
            self._group = group._replace(story=self.stories[-1], paragraph={}, link="")
        elif _HEADER.fullmatch(word):
            self.headers.append(_Story())
            self._group = group._replace(story=self.headers[-1], paragraph={})
        elif word in ("fonttbl", "colortbl", "stylesheet", "fldinst", "listtext", "pntext", "upr"):
            self._group = group._replace(destination=word)
        elif word == "ud" and group.destination == "upr":  # The Unicode one of two copies.
            self._group = group._replace(destination="text")
        elif word == "field":
            self._group = group._replace(instruction=[])
        elif word == "fldrslt":
            link = re.match(r'\s*HYPERLINK\s+"([^"]+)"', "".join(group.instruction[:100]))
            self._group = group._replace(link=link[1] if link else group.link)
        elif word == "annotation":
            self.unread.append(document.COMMENTS)
            self._group = group._replace(destination="skipped")
        elif _SKIPPED.fullmatch(word):
            self._group = group._replace(destination="skipped")
        else:
            return False
        return True

    def _declare(self, word: str, number: int) -> None:
        """Record what a control word says of the whole file, a font or a colour."""
        if word == "ansicpg" or word in _DOCUMENT_CODE_PAGES:
            self._code_page = _DOCUMENT_CODE_PAGES.get(word, number)
        elif word == "deff":
            self._default_font = number
        elif word == "fcharset" and number in _CODE_PAGES:
            self._font_code_pages[self._font()] = _CODE_PAGES[number]
        elif word == "cpg":
            self._font_code_pages[self._font()] = number
        elif word in ("red", "green", "blue"):
            self._colour[word] = number
        elif word == "objemb":
            self.unread.append(document.EMBEDDED)
        elif word == "clcbpat" and number:
            self._row_shading = number
        elif word == "trowd":
            self._row_shading = 0

    def _font(self) -> int:
        """Return the number of the present font."""
        return self._group.character.get("f", self._default_font)

    def _add_bytes(self, data: bytes) -> None:
        """Keep some text for decoding, less what only repeats a Unicode character."""
        if self._group.destination != "skipped":
            self._bytes += data[self._fallback_left :]
        self._fallback_left = max(self._fallback_left - len(data), 0)

    def _decode_bytes(self) -> None:
        """Decode the waiting text in the code page of its font, or else of the file."""
        if not self._bytes:
            return
        code_page = self._font_code_pages.get(self._font(), self._code_page) or 1252
        encoding = _MAC_ENCODINGS.get(code_page, f"cp{code_page}")
        try:
            codecs.lookup(encoding)
        except LookupError:
            encoding = "ascii"
            if not self._bytes.isascii():
                self.unread.append(f"its letters in the unknown code page {code_page}")
        self._add_text(self._bytes.decode(encoding, "replace"))
        self._bytes.clear()

    def _add_text(self, text: str) -> None:
        """Give some text to the group's destination."""
        group = self._group
        if group.destination == "text" and not group.character.get("deleted"):
            if group.character.get("v"):
                self.hidden_characters += len(text)
                return
            if group.story.zone == "notes" and not group.story.runs:
                text = text.lstrip()  # A space parts a note from its number.
            if text:
                group.story.runs.append(self._styled(text))
        elif group.destination in ("listtext", "pntext"):
            group.story.marker = (group.story.marker + text)[:40]
        elif group.destination == "fldinst":
            group.instruction.append(text)
        elif group.destination == "fonttbl":
            self._font_names[self._font()] = (self._font_names[self._font()] + text)[:100]
        elif group.destination == "stylesheet" and "s" in group.paragraph:
            number = group.paragraph["s"]
            self._style_names[number] = (self._style_names[number] + text.rstrip(";"))[:100]
        elif group.destination == "colortbl":
            for _ in range(text.count(";")):
                self._colours.append("".join(f"{part:02x}" for part in self._colour.values()))
                self._colour = {}

    def _styled(self, text: str) -> Run:
        """Return a run of some text in the group's formatting."""
        group = self._group
        character = group.character
        is_code = bool(paragraphs.FIXED_WIDTH_FONT.search(self._font_names[self._font()]))
        style = RunStyle(bool(character.get("b")), bool(character.get("i")), is_code, group.link)
        shading = character.get("highlight") or character.get("chcbpat") or character.get("cb")
        shading = shading or group.paragraph.get("cbpat", 0)
        if not shading and "intbl" in group.paragraph:
            shading = self._row_shading
        colour, background = (
            self._colours[number] if 0 < number < len(self._colours) else ""
            for number in (character.get("cf", 0), shading)
        )
        points = character["fs"] / 2 if character.get("fs") else None
        return Run(text, style, paragraphs.classify_visibility(colour, background, points))

    def _break(self, word: str) -> None:
        """End a paragraph, a cell, a row or a page."""
        story = self._group.story
        if word == "page":
            if story.runs and not story.runs[-1].text[-1].isspace():
                self._add_text(" ")
        elif word in ("row", "nestrow"):
            story.column = 0
        elif word in ("cell", "nestcell"):
            self._end_paragraph(ends_cell=True)
            story.column += 1
        elif not self._group.character.get("deleted"):
            self._end_paragraph()

    def _end_paragraph(self, ends_cell: bool = False) -> None:
        """Make a paragraph of the story's waiting runs."""
        story = self._group.story
        properties = self._group.paragraph
        runs, hidden_characters = paragraphs.drop_hidden_runs(_merge_runs(story.runs))
        self.hidden_characters += hidden_characters
        style_name = self._style_names[properties.get("s", 0)].strip()
        paragraph = _with_role(runs, style_name, properties, story.marker.strip())
        in_table = ends_cell or bool(properties.get("intbl") or properties.get("itap"))
        # A cell of several paragraphs is a box on the page, and no Markdown.
        if ends_cell and not story.cell_is_open and paragraph.role.kind == "text":
            paragraph = paragraph._replace(role=Role("cell", story.column))
        if story.zone != "body":
            paragraph = paragraph.in_zone(story.zone, story.zone_id)
        elif in_table:
            if not story.paragraphs or story.paragraphs[-1].role.zone != "table":
                story.zone_id = next(self._zone_ids)
            paragraph = paragraph.in_zone("table", story.zone_id)
        story.paragraphs.append(paragraph)
        story.cell_is_open = in_table and not ends_cell
        story.runs = []
        story.marker = ""


def _merge_runs(runs: list[Run]) -> list[Run]:
    """Merge neighbouring runs of one style, and the two halves in which an emoji is written."""
    merged = []
    for (style, visibility), alike in groupby(runs, lambda run: (run.style, run.visibility)):
        halves = "".join(run.text for run in alike).encode("utf-16", "surrogatepass")
        merged.append(Run(halves.decode("utf-16", "replace"), style, visibility))
    return merged


def _with_role(
    runs: list[Run], style_name: str, properties: dict[str, int], marker: str
) -> Paragraph:
    """Return a paragraph as a heading, a list item or the like, by its style and its marker."""
    role = paragraphs.role_from_style_name(style_name) or Role(after_rule="brdrb" in properties)
    if 0 <= properties.get("outlinelevel", -1) < 6:
        role = Role("heading", properties["outlinelevel"] + 1)
    if role.kind == "heading":  # RTF repeats a style's bold in the text, where it is no emphasis.
        runs = [run._replace(style=run.style._replace(bold=False)) for run in runs]
    depth = properties.get("ilvl", 0) + 1
    if not marker and runs and role.kind == "text" and (typed := _TYPED_MARKER.match(runs[0].text)):
        marker = typed[1]
        runs = [runs[0]._replace(text=runs[0].text[typed.end() :]), *runs[1:]]
        depth = properties.get("li", 0) // _INDENT
    if not marker:
        return Paragraph(runs, role)
    if role.kind != "heading":
        role = Role("item", depth=min(max(depth, 1), 9))
    if marker.isdecimal():
        marker += "."
    return Paragraph(runs, role, f"{marker} " if len(marker) > 1 else "- ")
