"""Readings: a few guesses at what the model wrote, from the text as it arrived.

Models write curly quotes, line breaks and odd spaces too, so no repair is safe. The text as
written is always one reading, and each other adds a step of repairs to the one before. They share
out a weight of 1, which depends on the text alone. Dividing a p-value by its reading's weight then
corrects for trying them all.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

from spotmark.text.cleanup import clean
from spotmark.text.repairs import characters, layout, punctuation
from spotmark.text.repairs.look_alikes import look_alikes
from spotmark.text.repairs.wrapping import CountTokens, wrapping
from spotmark.text.rewriting import Edit, Rewritten

AS_WRITTEN = "as_written"

_Repair: TypeAlias = Callable[[str], Iterable[Edit]]

_HIDING: dict[str, _Repair] = {
    "invisible": characters.invisible,
    "odd_spaces": characters.odd_spaces,
    "look_alikes": look_alikes,
}
_CHARACTERS = _HIDING | {
    "ligatures": characters.ligatures,
    "accents": characters.accents,
}
_PUNCTUATION: list[dict[str, _Repair]] = [
    {"quotes": punctuation.quotes},
    {"dashes": punctuation.dashes},
]
_PLAIN_BYTES = bytes([*range(9, 14), *range(32, 127)])
_NOT_EVERYDAY = re.compile("[^¡-¬®-ſ‐-‧€™]")
# Against the text as written, a reading has odds of d / (d + 10), for d edits in 1,000 characters.
_CHARACTERS_AT_HALF_ODDS = 100
_LOWEST_ODDS = 0.05
# An edit wins back about five marks, which is no more than a reading costs.
_FEWEST_EDITS, _ODDS_FOR_FEWER = 3, 0.2


@dataclass(frozen=True, slots=True, eq=False)
class Reading:
    name: str  # AS_WRITTEN, or the repairs that changed something, joined by +.
    rewritten: Rewritten
    log_weight: float = 0.0


@dataclass(frozen=True, slots=True, eq=False)
class Readings:
    each: list[Reading]
    hidden_characters: dict[str, int] | None  # Counts, by names like U+200B.


def as_written(text: str) -> Readings:
    return Readings([Reading(AS_WRITTEN, clean(text))], None)


def find_readings(text: str, count_tokens: CountTokens) -> Readings:
    """Up to five readings. A text with little or nothing to repair has one.

    >>> [(each.name, each.rewritten.text) for each in find_readings("It’s\\u00a0so", len).each]
    [('as_written', 'It’s\\xa0so'), ('odd_spaces', 'It’s so'), ('odd_spaces+quotes', "It's so")]
    """
    current, hidden, applied = clean(text), Counter[str](), []
    readings, odds, length = [Reading(AS_WRITTEN, current)], [1.0], len(current.text)
    for step in _steps(current.text, count_tokens):
        for name, repair in step.items():
            edits = repair(current.text)
            if name in _HIDING:
                edits = _counting(edits, current.text, hidden)
            if (repaired := current.edited(edits)) is not current:
                current = repaired
                applied.append(name)
        if count := current.edits - readings[-1].rewritten.edits:
            these = count / (count + length / _CHARACTERS_AT_HALF_ODDS)
            if count >= _FEWEST_EDITS or these >= _ODDS_FOR_FEWER:
                readings.append(Reading("+".join(applied), current))
                odds.append(max(these, _LOWEST_ODDS))
    if len(readings) > 1:
        weights = [math.log(each / sum(odds)) for each in odds]
        readings = [replace(r, log_weight=w) for r, w in zip(readings, weights, strict=True)]
    return Readings(readings, {f"U+{ord(each):04X}": n for each, n in sorted(hidden.items())})


def _steps(text: str, count_tokens: CountTokens) -> list[dict[str, _Repair]]:
    """From what a model is least likely to have written itself, to the most."""
    spacing: dict[str, _Repair] = {
        "odd_breaks": layout.odd_breaks,
        "reply_marks": layout.reply_marks,
        "wrapping": partial(wrapping, count_tokens=count_tokens),
        "indents": layout.indents,
        "doubled_spaces": layout.doubled_spaces,
        "paragraphs": layout.paragraphs,
    }
    # Most texts have few characters beyond ASCII, and a look at those saves searching it all.
    others = text.encode().translate(None, _PLAIN_BYTES).decode()
    if not others:
        return [spacing]
    steps = [spacing, *_PUNCTUATION]
    return [_CHARACTERS, *steps] if _NOT_EVERYDAY.search(others) else steps


def _counting(edits: Iterable[Edit], text: str, removed: Counter[str]) -> Iterator[Edit]:
    for start, end, replacement in edits:
        for character in text[start:end]:
            if character not in replacement and character != "\n":
                removed[character] += 1
        yield start, end, replacement
