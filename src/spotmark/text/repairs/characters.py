"""These repairs mend characters that cannot be seen, or that stand for what a model wrote."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Literal, TypeAlias

from spotmark.text.rewriting import Edit, Substitution

_Script: TypeAlias = Literal["latin", "other"]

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
# Models write these signs themselves, such as ² and ½.
_SIGN = re.compile("[\xa0-\xff\u02b0-\u02ff\u0e33\u0eb3\u1d2c-\u1dbf\u2070-\u2122\u2150-\u215f①-⑳]")
_WIDE_PUNCTUATION = re.compile("[\u3000！-／：-＠［-｀｛-～\ufe50-\ufe6b]")
_CJK = re.compile("[\u2e80-\u2fdf\u3001-\u9fff\uac00-\ud7af]")
# Accents, Arabic hamza, Hangul vowels and finals, and kana voicing.
_COMBINING = re.compile("[\u0300-\u036f\u0653-\u0655\u1161-\u11c2\u3099\u309a]+")
_MOST_ACCENTS = 8

_LIGATURES = {chr(code): unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
_JOINED_LETTERS = "fi", "fl", "ff", "ffi", "ffl", "ti", "tt", "ft", "tf", "tti", "Th", "st", "ct"
# What a PDF gives for a ligature that it has no letters for: a control, a private code, or
# whichever letter has the glyph's number.
_STAND_IN = "[\x01-\x08\x0b\x0c\x0e-\x1f\u0100-\u024f\ue000-\uf8ff\ufffd]"
_STAND_IN_IN_WORD = re.compile(f"(?<![^\\W\\d])([A-Za-z]{{0,20}}+)({_STAND_IN})([a-z]*+)(?!\\w)")
_MOST_SAMPLED = 12  # Of stand-ins, and of words for each.
_MOST_TOKENS = 1.5  # A common word's, on average.

# Homoglyphs, with the Latin letters that they look like.
_RUSSIAN = dict(zip("асеорхуАВСЕНКМОРТХ", "aceopxyABCEHKMOPTX", strict=True))
# Any of these beside a Latin letter shows a swap. They are Cyrillic, Greek and Armenian.
_TELLING = _RUSSIAN | dict(zip("іјѕԁһӏԛԝІЈЅԚԜҮ", "ijsdhlqwIJSQWY", strict=True))
_TELLING |= zip("οϲϳΑΒΕΖΗΙΚΜΝΟΡΤΥΧ", "ocjABEZHIKMNOPTYX", strict=True)
_TELLING |= zip("օսոհɑɡ", "ounhag", strict=True)
# Alone these show no swap: science writes TNFα, and Turkish has ı.
_TO_LATIN = _TELLING | dict(zip("αινρυı", "aivpui", strict=True))
_TO_CYRILLIC = {latin: cyrillic for cyrillic, latin in _RUSSIAN.items()}

_MIXED = re.compile(
    f"[{''.join(_TELLING)}](?:(?=[A-Za-z])|(?<=[A-Za-z].))|[а-я](?:(?=[aceopxy])|(?<=[aceopxy].))"
)
_WORD = re.compile(r"[^\W\d_]+")
_CYRILLIC = re.compile("[\u0400-\u04ff]")

# What a word processor makes of quotes, dashes, bullets and ellipses as they are typed or pasted.
_QUOTES = dict.fromkeys("‘’‚‛ʼ", "'") | dict.fromkeys("“”„‟", '"')
_DASHES = dict.fromkeys("‐‑‒–−•", "-") | {"—": "--", " — ": " - ", "…": "..."}
straighten_quotes = Substitution(re.compile(f"[{''.join(_QUOTES)}]"), _QUOTES, _QUOTES)
simplify_dashes = Substitution(re.compile("|".join(_DASHES)), _DASHES, "‐‑‒–−•—…")
replace_odd_spaces = Substitution(re.compile(f"[{BLANKS}\u00a0\u2000-\u200a\u202f\u205f]"), " ")


def remove_invisible(text: str) -> Iterator[Edit]:
    """Remove the characters that have no width, unless the script or emoji beside them needs it."""
    for run in _INVISIBLE.finditer(text):
        start, end = run.span()
        beside = text[max(start - 1, 0) : start] + text[end : end + 1]
        if beside.isascii() or not _IS_SHAPED.search(beside):
            yield start, end, ""
        elif _NOT_SHAPING.search(run[0]) and not _IS_UNSPACED.search(beside):
            yield start, end, _NOT_SHAPING.sub("", run[0])


def normalize_compatibility_forms(text: str) -> Iterator[Edit]:
    """Replace wide, styled, circled and other forms with plain characters, by Unicode's NFKC.

    Signs such as ² stay unless they spell a word, and so does wide punctuation in Chinese.
    """
    forms = {char: unicodedata.normalize("NFKC", char) for char in set(text)}
    # Of those that would start with a space, such as a lone accent, only the wide space is taken.
    plain = {c: new for c, new in forms.items() if new != c and (new[0] != " " or c == "\u3000")}
    if not plain:
        return
    signs = {char for char in plain if _SIGN.match(char) or not plain[char].isalnum()}
    wide = {char for char in plain if _WIDE_PUNCTUATION.match(char)}
    for run in re.finditer(f"[{''.join(plain)}]+", text):
        start, end = run.span()
        is_word = end - start > 2 and all(plain[char].isalpha() for char in run[0][:3])
        if is_word or set(run[0]) - signs or run[0][0] in wide:
            in_cjk = _CJK.search(text, max(start - 8, 0), end + 8)
            for index, char in enumerate(run[0], start):
                stays = in_cjk if char in wide else (char in signs and not is_word)
                if not stays:
                    yield index, index + 1, plain[char]


def compose_accents(text: str) -> Iterator[Edit]:
    """Compose a letter with its accents into one character, as models write them."""
    for accents in _COMBINING.finditer(text, 1):
        start, end = accents.start() - 1, min(accents.end(), accents.start() + _MOST_ACCENTS)
        if (composed := unicodedata.normalize("NFC", text[start:end])) != text[start:end]:
            yield start, end, composed


def expand_ligatures(text: str, count_tokens: Callable[[str], int]) -> Iterator[Edit]:
    """Replace ligatures, such as ﬁ, and the characters that stand in for them, with their letters.

    A stand-in is taken for the letters that make its words common ones, if any letters do.
    """
    samples: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)
    if re.search(_STAND_IN, text):
        for left, stand_in, right in _STAND_IN_IN_WORD.findall(text):
            if len(left + right) > 1 and len(samples[stand_in]) < _MOST_SAMPLED:
                samples[stand_in].add((left, right))
    letters = dict(_LIGATURES)
    for stand_in, halves in list(samples.items())[:_MOST_SAMPLED]:
        # It may as well be a letter of its own, or nothing.
        guesses = stand_in, unicodedata.normalize("NFD", stand_in)[0].lower(), "", *_JOINED_LETTERS
        costs = [sum(count_tokens(f" {a}{guess}{b}") for a, b in halves) for guess in guesses]
        best = guesses[costs.index(min(costs))]
        if best in _JOINED_LETTERS and min(costs) <= _MOST_TOKENS * len(halves):
            letters[stand_in] = best
    return Substitution(re.compile(f"[{''.join(letters)}]"), letters)(text)


def replace_homoglyphs(text: str) -> Iterator[Edit]:
    """Put each word back in its alphabet, if any word of the text mixes two.

    Homoglyphs, or twins, are letters of different alphabets that look the same. A word belongs to
    the alphabet of its letters that have no twin. If it has none, it belongs to that of the words
    around it. So real Russian or Greek stays as it is.
    """
    if not _MIXED.search(text):
        return
    before: _Script | None = None
    ambiguous: list[re.Match[str]] = []
    for word in _WORD.finditer(text):
        if (script := _script_of(word[0])) is None:
            ambiguous.append(word)
            continue
        for earlier in ambiguous:
            around = script if before in (script, None) else _majority_script(earlier[0])
            yield from _swap_letters(earlier, around, word[0])
        yield from _swap_letters(word, script)
        before = script
        ambiguous = []
    for word in ambiguous:
        yield from _swap_letters(word, before or "latin")


def _script_of(word: str) -> _Script | None:
    """Return the alphabet of a word's letters that have no twin, or None if all have one."""
    sure = [letter for letter in word if letter not in _TO_LATIN and letter not in _TO_CYRILLIC]
    if not sure:
        return None
    return "latin" if all(map(_is_latin, sure)) else "other"


def _majority_script(word: str) -> _Script:
    """Return the alphabet of most of a word's letters."""
    return "latin" if 2 * sum(map(_is_latin, word)) >= len(word) else "other"


def _is_latin(letter: str) -> bool:
    """Return whether a letter is in the Latin alphabet, with or without accents."""
    return letter < "\u0370" or "\u1e00" <= letter <= "\u1eff"


def _swap_letters(word: re.Match[str], script: _Script, next_word: str = "") -> Iterator[Edit]:
    """Yield the edits that put a word wholly in Latin, or in Cyrillic if it or the next has any."""
    twins = _TO_LATIN if script == "latin" else _TO_CYRILLIC
    has_twins = all(letter in twins for letter in word[0] if _is_latin(letter))
    if script == "latin" or (has_twins and _CYRILLIC.search(word[0] + next_word)):
        for index, letter in enumerate(word[0], word.start()):
            if letter in twins:
                yield index, index + 1, twins[letter]
