"""Readings: a few guesses at what the model wrote, from the text as it arrived.

Models write curly quotes, line breaks and odd spaces too, so no repair is safe. The text as
written is always one reading. Each of the next adds a step of repairs to the one before, and the
last put back Markdown or LaTeX. They share out a weight of 1, which depends on the text alone.
Dividing a p-value by its reading's weight then corrects for trying them all.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spotmark._base.arrays import Mask
from spotmark._base.kernels import kernel
from spotmark.text.alignment import edits_between
from spotmark.text.cleanup import clean
from spotmark.text.formatting import NO_FORMATTING, Formatting
from spotmark.text.markdown.restoring import may_be_rendered, restore
from spotmark.text.repairs import characters, layout, punctuation
from spotmark.text.repairs.ligatures import ligatures
from spotmark.text.repairs.look_alikes import look_alikes
from spotmark.text.repairs.wrapping import CountTokens, wrapping
from spotmark.text.rewriting import Edit, Rewritten

AS_WRITTEN = "as_written"

_Repair: TypeAlias = Callable[[str], Iterable[Edit]]

_HIDING: dict[str, _Repair] = {
    "invisible": characters.invisible,
    "odd_spaces": characters.odd_spaces,
    "compatibility": characters.compatibility,
    "look_alikes": look_alikes,
}
_QUOTES: dict[str, _Repair] = {"quotes": punctuation.quotes}
_DASHES: dict[str, _Repair] = {"dashes": punctuation.dashes}
_PLAIN_BYTES = bytes([*range(9, 14), *range(32, 127)])
_SINGLE_BREAK = re.compile(r"\n(?:>|(?<!\n\n)(?!\n))")  # Or one that opens a quoted mail.
_NOT_EVERYDAY = re.compile("[^¡-¬®-ŋō-ž‐-‧€™]")
# Against the text as written, a reading has odds of d / (d + 10), for d edits in 1,000 characters.
_CHARACTERS_AT_HALF_ODDS = 100
_LOWEST_ODDS = 0.05
# An edit wins back about five marks, which is no more than a reading costs.
_FEWEST_EDITS, _ODDS_FOR_FEWER = 3, 0.2
# Markdown's odds against the other readings together are d for d edits in 1,000 characters, within
# these bounds. The lower costs the others 0.1 in log10 p, and is all that a text gets which may be
# as a model wrote it.
_MARKDOWN_ODDS = 0.26, 12.0
_LONGEST_LINE = 200  # Between breaks, on average, in a text that was wrapped throughout.
_SOURCE_ODDS = 0.26


@dataclass(frozen=True, slots=True, eq=False)
class Reading:
    name: str  # AS_WRITTEN, or the repairs that changed something, joined by +.
    rewritten: Rewritten
    # The same before any markup was put back. It has the paragraphs that a reader sees.
    unmarked: Rewritten
    log_weight: float = 0.0


@dataclass(frozen=True, slots=True, eq=False)
class Readings:
    each: list[Reading]
    hidden_characters: dict[str, int] | None  # Counts, by names like U+200B.


class _Repaired(NamedTuple):
    rewritten: Rewritten
    names: tuple[str, ...] = ()

    def reading(self, edits: Iterable[Edit] = (), *more: str) -> Reading:
        name = "+".join((*self.names, *more)) or AS_WRITTEN
        return Reading(name, self.rewritten.edited(edits), self.rewritten)


def as_written(text: str) -> Readings:
    return Readings([_Repaired(clean(text)).reading()], None)


def find_readings(
    text: str, count_tokens: CountTokens, formatting: Formatting = NO_FORMATTING
) -> Readings:
    """Prose with little or nothing to repair has one reading.

    >>> [(each.name, each.rewritten.text) for each in find_readings("It’s\\u00a0so", len).each]
    [('as_written', 'It’s\\xa0so'), ('odd_spaces', 'It’s so'), ('odd_spaces+quotes', "It's so")]
    """
    if not any(formatting) and _is_plain_prose(text):
        return Readings([Reading(AS_WRITTEN, unedited := Rewritten(text), unedited)], {})
    hidden = Counter[str]()
    written = current = plainest = _Repaired(clean(text))
    odds = {written.reading(): 1.0}
    edits, length = written.rewritten.edits, len(written.rewritten.text)
    for step in _steps(current.rewritten.text, formatting, count_tokens):
        current = _repaired(current, step, hidden)
        plainest = plainest if step is _DASHES else current  # Many models write dashes.
        if (count := current.rewritten.edits - edits) and _earns_a_reading(count, length):
            odds[current.reading()] = max(_odds_of(count, length), _LOWEST_ODDS)
            edits += count
    if may_be_rendered(written.rewritten.text, formatting):
        _add(odds, _in_markdown(plainest, formatting))
    if formatting.source:
        source = edits_between(written.rewritten.text, formatting.source)
        _add(odds, [(written.reading(source, "source"), _SOURCE_ODDS)])
    readings, total = list(odds), sum(odds.values())
    if len(readings) > 1:
        readings = [replace(each, log_weight=math.log(odds[each] / total)) for each in readings]
    counts = {f"U+{ord(each):04X}": count for each, count in sorted(hidden.items())}
    return Readings(readings, counts)


def undoes_hiding(reading: str | None) -> bool:
    return not _HIDING.keys().isdisjoint((reading or "").split("+"))


def hiding_places(text: str) -> Mask:
    """The characters that `hidden_characters` counts.

    >>> hiding_places("a\\r\\n\\u200bb\\u0430t").nonzero()[0].tolist()
    [3, 5]
    """
    places, current = np.zeros(len(text), dtype=np.bool_), clean(text)
    for repair in _HIDING.values():
        edits = list(repair(current.text))
        ends = np.array([at + 1 for start, end, _ in edits for at in range(start, end)], np.int64)
        places[current.original_ends(ends) - 1] = True
        current = current.edited(edits)
    return places


def _is_plain_prose(text: str) -> bool:
    """A quick way to tell of much of a corpus that no repair would earn it a second reading."""
    if not text.isascii():
        return False
    controls, doubled = _controls_and_doubled_spaces(np.frombuffer(text.encode(), np.uint8))
    if controls or (doubled and _earns_a_reading(doubled, len(text))):
        return False
    return not (
        "\n" in text and (_SINGLE_BREAK.search(text) or may_be_rendered(text, NO_FORMATTING))
    )


@kernel
def _controls_and_doubled_spaces(codes: NDArray[np.uint8]) -> tuple[int, int]:
    """The control characters other than line feeds, and the spaces that follow a space."""
    controls, doubled = 0, 0
    for t in range(len(codes)):
        controls += ((codes[t] < 32) & (codes[t] != 10)) | (codes[t] == 127)
    for t in range(len(codes) - 1):
        doubled += (codes[t] == 32) & (codes[t + 1] == 32)
    return controls, doubled


def _odds_of(edits: int, length: int) -> float:
    return edits / (edits + length / _CHARACTERS_AT_HALF_ODDS)


def _earns_a_reading(edits: int, length: int) -> bool:
    return edits >= _FEWEST_EDITS or _odds_of(edits, length) >= _ODDS_FOR_FEWER


def _repaired(text: _Repaired, step: dict[str, _Repair], hidden: Counter[str]) -> _Repaired:
    for name, repair in step.items():
        edits = repair(text.rewritten.text)
        if name in _HIDING:
            edits = _counting(edits, text.rewritten.text, hidden)
        if (repaired := text.rewritten.edited(edits)) is not text.rewritten:
            text = _Repaired(repaired, (*text.names, name))
    return text


def _in_markdown(plain: _Repaired, formatting: Formatting) -> Iterator[tuple[Reading, float]]:
    text = plain.rewritten.text
    styles, is_rendered = restore(plain.rewritten, formatting)
    is_rendered |= "wrapping" in plain.names and plain.rewritten.edits > len(text) / _LONGEST_LINE
    for edits, chance in styles:
        density = 1000 * len(styles[0][0]) / len(text) * is_rendered
        odds = min(max(density, _MARKDOWN_ODDS[0]), _MARKDOWN_ODDS[1])
        yield plain.reading(edits, *["markdown"] * bool(edits)), odds * chance


def _add(odds: dict[Reading, float], more: Iterable[tuple[Reading, float]]) -> None:
    """Their odds are against all the readings so far. One that is there already gains them."""
    total = sum(odds.values())
    for reading, these in more:
        same = next((r for r in odds if r.rewritten.text == reading.rewritten.text), reading)
        odds[same] = odds.get(same, 0) + these * total


def _steps(text: str, formatting: Formatting, count: CountTokens) -> list[dict[str, _Repair]]:
    """From what a model is least likely to have written itself, to the most."""
    # Most texts have few characters beyond ASCII, and a look at those saves searching it all.
    others = text.encode().translate(None, _PLAIN_BYTES).decode()
    is_odd = bool(others and _NOT_EVERYDAY.search(others))
    spacing: dict[str, _Repair] = {
        "odd_breaks": layout.odd_breaks,
        "reply_marks": layout.reply_marks,
        "tables": layout.tables,
        "wrapping": partial(wrapping, count_tokens=count),
        "indents": layout.indents,
        "doubled_spaces": layout.doubled_spaces,
        "paragraphs": layout.paragraphs,
    }
    if formatting.blocks and any(block.role.kind == "code" for block in formatting.blocks):
        spacing = {}  # Code has its own, and a file that sets it apart has kept the prose's too.
    steps = [spacing, _QUOTES, _DASHES] if others else [spacing]
    if is_odd:
        joined: dict[str, _Repair] = {"ligatures": partial(ligatures, count_tokens=count)}
        steps.insert(0, joined | _HIDING | {"accents": characters.accents})
    return steps


def _counting(edits: Iterable[Edit], text: str, removed: Counter[str]) -> Iterator[Edit]:
    for start, end, replacement in edits:
        for character in text[start:end]:
            if character not in replacement and character != "\n":
                removed[character] += 1
        yield start, end, replacement
