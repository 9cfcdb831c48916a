"""Letters that a font joins into one shape."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator

from spotmark.text.repairs.wrapping import CountTokens
from spotmark.text.rewriting import Edit, replacing

_KNOWN = {chr(code): unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
_JOINED = "fi", "fl", "ff", "ffi", "ffl", "ti", "tt", "ft", "tf", "tti", "Th", "st", "ct"
# What a PDF gives for a shape that it has no letters for: a control, a private code, or whichever
# letter has the shape's number.
_STAND_IN = "[\x01-\x08\x0b\x0c\x0e-\x1f\u0100-\u024f\ue000-\uf8ff\ufffd]"
_IN_A_WORD = re.compile(f"(?<![^\\W\\d])([A-Za-z]{{0,20}}+)({_STAND_IN})([a-z]*+)(?!\\w)")
_SAMPLED_WORDS, _MOST_STAND_INS = 12, 12
_MOST_TOKENS = 1.5  # A word's, on average.


def ligatures(text: str, count_tokens: CountTokens) -> Iterator[Edit]:
    """A stand-in is taken for the letters that make its words common ones, if any do."""
    letters = dict(_KNOWN)
    if re.search(_STAND_IN, text):
        words: defaultdict[str, dict[tuple[str, str], None]] = defaultdict(dict)
        for left, stand_in, right in (found.groups() for found in _IN_A_WORD.finditer(text)):
            if len(left + right) > 1 and len(words[stand_in]) < _SAMPLED_WORDS:
                words[stand_in][left, right] = None
        for stand_in, halves in list(words.items())[:_MOST_STAND_INS]:
            # It may as well be a letter of its own, or nothing.
            meanings = stand_in, unicodedata.normalize("NFD", stand_in)[0].lower(), "", *_JOINED
            costs = [sum(count_tokens(f" {a}{m}{b}") for a, b in halves) for m in meanings]
            best = meanings[costs.index(min(costs))]
            if best in _JOINED and min(costs) <= _MOST_TOKENS * len(halves):
                letters[stand_in] = best
    return replacing(re.compile(f"[{''.join(letters)}]"), text, letters)
