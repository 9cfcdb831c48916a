"""Reading a stored string that spells its text in JSON escapes or in HTML."""

import html
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from typing import TypeAlias

from spotmark.documents.document import Document
from spotmark.errors import needs_extra

Span: TypeAlias = tuple[int, int]  # A start and an end, as in a slice.
_Layer: TypeAlias = tuple[Document, Callable[[], list[Span]]]  # A text, and its origins on request.

# A word, or else one character: Chinese and Japanese have no spaces, and wrap anywhere.
WORD = re.compile(r"[^\W\u2e80-\u9fff]+|\S")
JSON_CHARACTER = re.compile(
    r'\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\u[0-9a-fA-F]{4}|\\.|[^"]', re.DOTALL
)
_HTML_PIECE = re.compile(
    r"(?P<inline></?(?:a|b|i|u|em|strong|span|font|code|su[bp]|wbr)\b[^<>]*>)"
    r"|(?P<markup><!--.*?-->|<(script|style|title)\b.*?</\3\s*>|<[a-z/!?][^<>]*>)|&#?\w+;|.",
    re.DOTALL | re.IGNORECASE,
)
_EDITORS_HTML = re.compile(
    r"(?i)\s*<(?:p|div|h[1-6]|[ou]l|blockquote|pre|table|span|b|strong|em|article|section|html|body"
    r"|!doctype html)[\s>]"
)
# A page with a script, a style sheet, or much text in a comment or an attribute is code, not prose.
_PROGRAM = re.compile(
    r'(?i)<(?:script|style)\b|<!--[^>]{80}|\s(?!style=|class=|src|href=)[\w-]{1,40}="[^"]{200}'
)
_ESCAPE_BEYOND_ASCII = re.compile(
    r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\u(?!00[0-7])[0-9a-fA-F]{4}|\\\\"
)
# Open WebUI keeps a tool's result in the answer itself, as an attribute of a <details> element.
_TOOL_RESULT = re.compile(r' result="[^"]*"(?=[^<>]*>)')


def read_stored(stored: str, *, is_arguments: bool = False, renders: bool = True) -> Document:
    """Return the text that a stored string spells. Without `renders`, HTML stays as it is."""
    document = Document(stored)
    for document, _ in _layers(stored, is_arguments, renders):  # noqa: B007
        pass
    return document


def origins_in(stored: str, *, is_arguments: bool = False) -> list[Span] | None:
    """List the stored span of each character that is read, or return None if they are the same.

    A character that nothing spells, such as a list's bullet, has an empty span.
    """
    origins = None
    for _, find_origins in _layers(stored, is_arguments, renders=True):
        inner = find_origins()
        if origins is not None:
            inner = [(origins[a][0], origins[b - 1][1]) if a < b else (0, 0) for a, b in inner]
        origins = inner
    return origins


def _layers(text: str, is_arguments: bool, renders: bool) -> Iterator[_Layer]:
    """Undo each spelling of a text in turn, from the outermost."""
    if is_arguments:  # A model writes JSON's other escapes itself, but a logger adds these.
        if "\\u" in text:
            yield _replaced(text, _ESCAPE_BEYOND_ASCII, _unescaped)
        return
    while layer := _unquoted(text):
        yield layer
        text = layer[0].text
    if '<details type="tool_calls"' in text:
        yield _replaced(text, _TOOL_RESULT, lambda _: "")
    elif renders and _EDITORS_HTML.match(text) and "</" in text and not _PROGRAM.search(text):
        yield _rendered(text)


def _unquoted(text: str) -> _Layer | None:
    """Decode a text that is one string of JSON with escapes in it, or else return None."""
    if not (text.startswith('"') and "\\" in text):
        return None
    with suppress(ValueError):
        value = json.loads(text, strict=False)
        return Document(value), lambda: [each.span() for each in JSON_CHARACTER.finditer(text)]
    return None


def _unescaped(escape: str) -> str:
    """Return the character for a `\\u` escape. An escaped backslash stays as it is."""
    return str(json.loads(f'"{escape}"')) if escape[1] == "u" else escape


def _replaced(text: str, pattern: re.Pattern[str], decode: Callable[[str], str]) -> _Layer:
    """Decode each match of a pattern."""

    def find_origins() -> list[Span]:
        """List the span of each character. Those of one match all have the whole match."""
        origins: list[Span] = []
        done = 0
        for match in pattern.finditer(text):
            origins += [(at, at + 1) for at in range(done, match.start())]
            origins += [match.span()] * len(decode(match[0]))
            done = match.end()
        return origins + [(at, at + 1) for at in range(done, len(text))]

    return Document(pattern.sub(lambda match: decode(match[0]), text)), find_origins


def _rendered(markup: str) -> _Layer:
    """Read HTML as a browser shows it. It is kept as a source, which a model may have written."""
    with needs_extra("corpus"):
        from spotmark.documents.html import parse_html
    page = parse_html(markup)
    page = replace(page, formatting=page.formatting._replace(source=markup))
    return page, lambda: _origins_in_html(without_list_markers(page), markup)


def _origins_in_html(text: str, markup: str) -> list[Span]:
    """Find where some HTML spells each character of its text, and each space between two words."""
    visible, spans = strip_markup(markup)
    own = [at for at, character in enumerate(text) if not character.isspace()]
    other = [at for at, character in enumerate(visible) if not character.isspace()]
    if "".join(text.split()) == "".join(visible.split()):
        offsets = dict(zip(own, other, strict=True))
    else:  # Some of it is hidden.
        offsets = {}
        words, other_words = list(WORD.finditer(text)), list(WORD.finditer(visible))
        matcher = SequenceMatcher(None, [w[0] for w in words], [w[0] for w in other_words])
        for i, j, size in matcher.get_matching_blocks():
            for word, twin in zip(words[i : i + size], other_words[j : j + size], strict=True):
                offsets.update(zip(range(*word.span()), range(*twin.span()), strict=True))
    origins = [(0, 0)] * len(text)
    for at, twin_at in offsets.items():
        origins[at] = spans[twin_at]
        if text[at + 1 : at + 2] == " " and visible[twin_at + 1 : twin_at + 2].isspace():
            origins[at + 1] = spans[twin_at + 1]
    return origins


def without_list_markers(document: Document) -> str:
    """Return a text with spaces for the bullets and numbers that its reader added to its lists."""
    characters = list(document.text)
    for block in document.formatting.blocks:
        characters[block.start : block.text_start] = " " * (block.text_start - block.start)
    return "".join(characters)


def strip_markup(markup: str) -> tuple[str, list[Span]]:
    """Return the text of some HTML, and for each of its characters the span that spells it.

    A formula is stored in several forms, so each of its characters has the span of them all.
    """
    with needs_extra("corpus"):
        from spotmark.documents.html import locate_formulas
    formulas = locate_formulas(markup)
    characters: list[str] = []
    origins: list[Span] = []
    position = 0
    while piece := _HTML_PIECE.match(markup, position):
        position = piece.end()
        if piece.start() in formulas:
            position, shown = formulas[piece.start()]
            characters += shown
            origins += [(piece.start(), position)] * len(shown)
        elif piece["markup"]:  # It parts words as a space does, but has nothing to delete.
            characters.append(" ")
            origins.append((0, 0))
        elif not piece["inline"]:
            characters += html.unescape(piece[0])
            origins += [piece.span()] * (len(characters) - len(origins))
    return "".join(characters), origins
