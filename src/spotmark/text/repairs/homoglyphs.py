"""This repair undoes homoglyphs: letters swapped for their twins in another alphabet."""

import re
from collections.abc import Iterator
from typing import Literal, TypeAlias

from spotmark.text.rewriting import Edit

_Script: TypeAlias = Literal["latin", "other"]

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


def replace_homoglyphs(text: str) -> Iterator[Edit]:
    """Put earlier word back in its alphabet, if any word of the text mixes two.

    A word belongs to the alphabet of its letters that have no twin. If it has none, it belongs
    to that of the words around it. So real Russian or Greek stays as it is.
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
