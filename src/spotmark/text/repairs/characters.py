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
_ODD_SPACE = re.compile(f"[{BLANKS}\u00a0\u2000-\u200a\u202f\u205f]")
_OWN_SIGN = re.compile(
    "[\xa0-\xff\u02b0-\u02ff\u0e33\u0eb3\u1d2c-\u1dbf\u2070-\u2122\u2150-\u215f①-⑳]"
)
_WIDE_PUNCTUATION = re.compile("[\u3000！-／：-＠［-｀｛-～\ufe50-\ufe6b]")
_CHINESE = re.compile("[\u2e80-\u2fdf\u3001-\u9fff\uac00-\ud7af]")  # And Japanese and Korean.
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


def compatibility(text: str) -> Iterator[Edit]:
    """Wide, styled, circled and other forms of plain characters, by Unicode's own tables.

    Models write some signs themselves, such as ² and ½, and wide punctuation in Chinese.
    """
    plain = {c: p for c in set(text) if (p := unicodedata.normalize("NFKC", c)) != c}
    plain = {c: p for c, p in plain.items() if p[0] != " " or c == "\u3000"}
    if not plain:
        return
    signs = {c for c in plain if _OWN_SIGN.match(c) or not plain[c].isalnum()}
    wide = {c for c in plain if _WIDE_PUNCTUATION.match(c)}
    for run in re.finditer(f"[{''.join(plain)}]+", text):
        start, end = run.span()
        is_word = end - start > 2 and all(plain[c].isalpha() for c in run[0][:3])
        if not (is_word or set(run[0]) - signs or run[0][0] in wide):
            continue
        in_unspaced = _CHINESE.search(text, max(start - 8, 0), end + 8)
        for at, character in enumerate(run[0], start):
            if not in_unspaced if character in wide else is_word or character not in signs:
                yield at, at + 1, plain[character]


def accents(text: str) -> Iterator[Edit]:
    """Compose a letter with its accents, as models write them."""
    for marks in _COMBINING.finditer(text, 1):
        start, end = marks.start() - 1, min(marks.end(), marks.start() + _MOST_ACCENTS)
        if (composed := unicodedata.normalize("NFC", text[start:end])) != text[start:end]:
            yield start, end, composed
