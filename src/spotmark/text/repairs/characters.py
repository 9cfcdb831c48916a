"""Characters that cannot be seen, or that look the same as what the model wrote."""

import re
import unicodedata
from collections.abc import Iterator

from spotmark.text.rewriting import Edit, replacing

# Joiners, direction marks, variation selectors and tags.
_SHAPING = "\u061c\u180e\u200c-\u200f\u202a-\u202e\u2066-\u2069\ufe00-\ufe0f\U000e0000-\U000e01ef"
_CONTROLS = "\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f"
_INVISIBLE = re.compile(
    f"\u00ad\n|[{_SHAPING}{_CONTROLS}\u00ad\u034f\u200b\u2060-\u2064\u206a-\u206f\ufeff]+"
)
_NOT_SHAPING = re.compile(f"[^{_SHAPING}]")
# Hebrew to Mongolian, with Arabic and the scripts of India, and then emoji, use those.
_IS_SHAPED = re.compile(
    "[\u0590-\u1cff\ufb1d-\ufdff\ufe70-\ufefc©®\u203c\u2049\u20e3-\u2bff\U0001f000-\U0001faff]"
)
# Thai, Lao, Tibetan, Burmese and Khmer part their words with zero-width spaces.
_IS_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff]")

BLANKS = "\u2800\u3164\uffa0"  # Braille's blank and Hangul's fillers.
_ODD_SPACE = re.compile(
    f"[{BLANKS}\u00a0\u2000-\u200a\u202f\u205f]|\u3000(?<=[!-~！-～].)(?=[!-~Ａ-ｚ])"
)
_LIGATURES = {chr(code): unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
_LIGATURE = re.compile(f"[{''.join(_LIGATURES)}]")
# Accents, Arabic hamza, Hangul vowels and finals, and kana voicing.
_COMBINING = re.compile("[\u0300-\u036f\u0653-\u0655\u1161-\u11c2\u3099\u309a]+")
_MOST_ACCENTS = 8


def invisible(text: str) -> Iterator[Edit]:
    """Drop what has no width, unless the script or the emoji beside it needs it."""
    for run in _INVISIBLE.finditer(text):
        start, end = run.span()
        beside, kept = text[max(start - 1, 0) : start] + text[end : end + 1], ""
        if not beside.isascii() and _IS_SHAPED.search(beside):
            kept = run[0] if _IS_UNSPACED.search(beside) else _NOT_SHAPING.sub("", run[0])
        if kept != run[0]:
            yield start, end, kept


def odd_spaces(text: str) -> Iterator[Edit]:
    return replacing(_ODD_SPACE, text, " ")


def ligatures(text: str) -> Iterator[Edit]:
    return replacing(_LIGATURE, text, _LIGATURES)


def accents(text: str) -> Iterator[Edit]:
    """Compose a letter with its accents, as models write them."""
    for marks in _COMBINING.finditer(text, 1):
        start, end = marks.start() - 1, min(marks.end(), marks.start() + _MOST_ACCENTS)
        if (composed := unicodedata.normalize("NFC", text[start:end])) != text[start:end]:
            yield start, end, composed
