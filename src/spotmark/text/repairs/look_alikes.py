"""Letters swapped for their twins in another alphabet."""

import re
from collections.abc import Iterator
from typing import Literal, TypeAlias

from spotmark.text.rewriting import Edit

_Script: TypeAlias = Literal["latin", "other"]

_RUSSIAN = dict(zip("асеорхуАВСЕНКМОРТХ", "aceopxyABCEHKMOPTX", strict=True))
_TELLING = _RUSSIAN | dict(
    zip(
        "іјѕԁһӏԛԝІЈЅԚԜҮ" + "οϲϳΑΒΕΖΗΙΚΜΝΟΡΤΥΧ" + "օսոհɑɡ",
        "ijsdhlqwIJSQWY" + "ocjABEZHIKMNOPTYX" + "ounhag",
        strict=True,
    )
)
# Alone these show no swap: science writes TNFα, and Turkish has ı.
_TO_LATIN = _TELLING | dict(zip("αινρυı", "aivpui", strict=True))
_TO_CYRILLIC = {latin: cyrillic for cyrillic, latin in _RUSSIAN.items()}

_MIXED = re.compile(
    f"[{''.join(_TELLING)}](?:(?=[A-Za-z])|(?<=[A-Za-z].))|[а-я](?:(?=[aceopxy])|(?<=[aceopxy].))"
)
_WORD = re.compile(r"[^\W\d_]+")
_CYRILLIC = re.compile("[\u0400-\u04ff]")


def look_alikes(text: str) -> Iterator[Edit]:
    """Put each word back in its alphabet, if any word of the text mixes two.

    A word belongs to the alphabet of its letters that have no twin. If it has none, it belongs
    to that of the words around it. So real Russian or Greek stays as it is.
    """
    if not _MIXED.search(text):
        return
    before: _Script | None = None
    doubtful: list[re.Match[str]] = []
    for word in _WORD.finditer(text):
        if (script := _script_of(word[0])) is None:
            doubtful.append(word)
            continue
        for each in doubtful:
            around = script if before in (script, None) else _script_of_most(each[0])
            yield from _swaps(each, around, bool(_CYRILLIC.search(word[0] + each[0])))
        yield from _swaps(word, script, bool(_CYRILLIC.search(word[0])))
        before, doubtful = script, []
    for each in doubtful:
        yield from _swaps(each, before or "latin", bool(_CYRILLIC.search(each[0])))


def _script_of(word: str) -> _Script | None:
    """None if every letter has a twin."""
    sure = [letter for letter in word if letter not in _TO_LATIN and letter not in _TO_CYRILLIC]
    if not sure:
        return None
    return "latin" if all(map(_is_latin, sure)) else "other"


def _script_of_most(word: str) -> _Script:
    return "latin" if 2 * sum(map(_is_latin, word)) >= len(word) else "other"


def _is_latin(letter: str) -> bool:
    return letter < "\u0370" or "\u1e00" <= letter <= "\u1eff"


def _swaps(word: re.Match[str], script: _Script, cyrillic: bool) -> Iterator[Edit]:
    letters = word[0]
    if script == "latin":
        twins = _TO_LATIN
    elif cyrillic and all(letter in _TO_CYRILLIC for letter in letters if _is_latin(letter)):
        twins = _TO_CYRILLIC
    else:
        return
    for at, letter in enumerate(letters, word.start()):
        if letter in twins:
            yield at, at + 1, twins[letter]
