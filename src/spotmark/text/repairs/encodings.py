"""These repairs decode what a program did to a text: a wrong code page, escapes and entities.

Models write backslashes and entities too, in code and formulas. So each repair first looks for
signs that the text itself was encoded.
"""

import html
import re
from collections.abc import Iterator
from functools import cache

from spotmark.text.rewriting import Edit

# The code pages that UTF-8 is commonly mistaken for. Latin-1 is read along with the first.
_CODE_PAGES = "cp1252", "cp1251", "cp1250", "mac_roman"
_LEAST_SHARE_GARBLED = 0.3  # Of the characters beyond ASCII. Real words seldom look like UTF-8.
_FEWEST_SIGNS = 3

_LINE_WITH_BACKSLASH = re.compile(r"^[^\n\\]*+\\.*", re.MULTILINE)
_STRING_ESCAPE = re.compile(
    r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"  # A pair of surrogates.
    r"|\\u(?![dD][89a-fA-F])[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}|\\r\\n|\\[nt\"'/\\]"
)
_SHORT_ESCAPES = {r"\n": "\n", r"\r\n": "\n", r"\t": "\t"}
# A line break, but not LaTeX's \neq or \nu.
_SIGN_OF_A_STRING = re.compile(r"\\(?:u[0-9a-fA-F]{4}|x[c-f][0-9a-f]\\x|n(?![a-z])|\")")
_LONGEST_LINE_OF_CODE = 120
_ESCAPED_PUNCTUATION = re.compile(r"\\([!-/:-@\[-`{-~])")
_SIGN_OF_AN_EXPORTER = re.compile(r"\\(?:[.!](?=\s|$)(?<=\w..)|-(?<=\w..)\w|\*\\\*|#\\#)")
_ENTITY = re.compile(r"&(?:amp;)?(?:#\d{2,6}|#[xX][0-9a-fA-F]{2,5}|[a-zA-Z]{2,8});")


@cache
def _bytes_of_characters(code_page: str) -> dict[str, int]:
    """Return the byte that each character beyond ASCII stands for in a code page."""
    # Where a code page has no character, programs take the one with the byte's number.
    as_latin_1 = {chr(byte): byte for byte in range(0x80, 0xA0)}
    pairs = ((bytes([byte]).decode(code_page, "ignore"), byte) for byte in range(0x80, 0x100))
    return as_latin_1 | {char: byte for char, byte in pairs if char}


@cache
def _garbled_character(code_page: str) -> re.Pattern[str]:
    """Return a pattern for one character's bytes in UTF-8, as a code page shows them."""

    def among(first: int, last: int) -> str:
        """Return the class of the characters for a range of bytes."""
        shown = _bytes_of_characters(code_page)
        return f"[{''.join(char for char in shown if first <= shown[char] <= last)}]"

    rest = among(0x80, 0xBF)
    leads = (0xC2, 0xDF), (0xE0, 0xEF), (0xF0, 0xF4)
    return re.compile("|".join(among(*lead) + rest * n for n, lead in enumerate(leads, 1)))


def may_be_escaped(text: str) -> bool:
    """Take a quick look at a text, for a backslash or an entity."""
    return "\\" in text or ("&" in text and _ENTITY.search(text) is not None)


def may_be_mojibake(beyond_ascii: str) -> bool:
    """Take a quick look at a text's characters beyond ASCII, for any that UTF-8 would give."""
    return any(_garbled_character(code_page).search(beyond_ascii) for code_page in _CODE_PAGES)


def decode_mojibake(text: str) -> Iterator[Edit]:
    """Put back the characters of UTF-8 that was read in an older code page.

    >>> list(decode_mojibake("itâ€™s a cafÃ©"))
    [(2, 5, '’'), (12, 14, 'é')]
    """
    garbled = {
        page: len(text) - len(_garbled_character(page).sub("", text)) for page in _CODE_PAGES
    }
    code_page = max(garbled, key=garbled.__getitem__)
    beyond_ascii = len(text) - len(text.encode("ascii", "ignore"))
    if garbled[code_page] < _LEAST_SHARE_GARBLED * beyond_ascii:
        return
    byte_of = _bytes_of_characters(code_page)
    for match in _garbled_character(code_page).finditer(text):
        if char := bytes(map(byte_of.__getitem__, match[0])).decode(errors="ignore"):
            yield *match.span(), char


def decode_string_escapes(text: str) -> Iterator[Edit]:
    r"""Decode the escapes of JSON's and Python's strings, in lines too long to be code."""
    for line in _LINE_WITH_BACKSLASH.finditer(text) if "\\" in text else ():
        is_long = len(line[0]) > _LONGEST_LINE_OF_CODE
        if is_long and len(_SIGN_OF_A_STRING.findall(line[0])) > 1:
            for escape in _STRING_ESCAPE.finditer(text, *line.span()):
                yield *escape.span(), _unescaped(escape[0])


def _unescaped(escape: str) -> str:
    r"""Return the character of one escape. Bytes of UTF-8 are left for `decode_mojibake`.

    >>> [_unescaped(each) for each in (r"\u00e9", r"\ud83c\udf33", r"\n", r"\/")]
    ['é', '🌳', '\n', '/']
    """
    if escape[1] == "u":
        return bytes.fromhex(escape.replace("\\u", "")).decode("utf-16-be")
    if escape[1] == "x":
        return chr(int(escape[2:], 16))
    return _SHORT_ESCAPES.get(escape, escape[1])


def remove_backslashes(text: str) -> Iterator[Edit]:
    """Remove the backslashes that an exporter to Markdown put before punctuation."""
    if "\\" in text and len(_SIGN_OF_AN_EXPORTER.findall(text)) >= _FEWEST_SIGNS:
        for escape in _ESCAPED_PUNCTUATION.finditer(text):
            yield *escape.span(), escape[1]


def decode_entities(text: str) -> Iterator[Edit]:
    """Decode HTML's entities, such as &#39;, also where they were escaped twice."""
    for entity in _ENTITY.finditer(text) if "&" in text else ():
        decoded = html.unescape(html.unescape(entity[0]))
        if len(decoded) == 1:
            yield *entity.span(), decoded
