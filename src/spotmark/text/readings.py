"""A reading is a guess at what the model wrote, made from the text as it arrived.

Models write curly quotes, line breaks and odd spaces too, so no repair is safe. The text as
written is always one reading. Each of the next adds a step of repairs to the one before, and the
last put back Markdown or LaTeX. They share out a weight of 1, which depends on the text alone.
Dividing a p-value by its reading's weight then corrects for trying them all.

A *repair* undoes one kind of change, such as curled quotes, and an *edit* is one replacement that
it makes. A reading's *odds* are its weight before the weights are scaled to sum to 1.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from spotmark._base.arrays import Mask
from spotmark._base.kernels import kernel
from spotmark.text.formatting import NO_FORMATTING, Formatting
from spotmark.text.markdown import may_be_rendered, restore_markdown
from spotmark.text.markdown.formulas import restore_tex, tex_styles
from spotmark.text.repairs import characters, encodings, numbers, whitespace
from spotmark.text.rewriting import Edit, Rewritten, clean, edits_between

AS_WRITTEN = "as_written"

# A step is some repairs that make one reading together, by the names that a result gives them.
_Step: TypeAlias = dict[str, Callable[[str], Iterable[Edit]]]

# These undo the ways in which people hide a watermark on purpose.
_HIDING: _Step = {
    "invisible": characters.remove_invisible,
    "odd_spaces": characters.replace_odd_spaces,
    "compatibility": characters.normalize_compatibility_forms,
    "look_alikes": characters.replace_homoglyphs,
}
_ESCAPES: _Step = {
    "string_escapes": encodings.decode_string_escapes,
    "backslashes": encodings.remove_backslashes,
    "entities": encodings.decode_entities,
}
_MOJIBAKE: _Step = {"mojibake": encodings.decode_mojibake}
_QUOTES: _Step = {"quotes": characters.straighten_quotes}
_DASHES: _Step = {"dashes": characters.simplify_dashes}
_PLAIN_BYTES = bytes([*range(9, 14), *range(32, 127)])
_SINGLE_BREAK = re.compile(r"\n(?:>|(?<!\n\n)(?!\n))")  # Or one that opens a quoted mail.
_NOTE_SIGN = re.compile("[⁰¹²³⁴-⁹†]")
_NOT_EVERYDAY = re.compile("[^¡-¬®-ŋō-ž‐-‧€™]")  # All but common Latin letters and signs.
# Against the text as written, a reading has odds of d / (d + 10), for d edits in 1,000 characters.
_CHARACTERS_AT_HALF_ODDS = 100
_LOWEST_ODDS = 0.05
# An edit wins back about five marked tokens, which is no more than a reading costs.
_FEWEST_EDITS = 3
_ODDS_FOR_FEWER = 0.2
# Markdown's odds against the other readings together are d for d edits in 1,000 characters, within
# these bounds. The lower costs the others 0.1 in log10 p, and is all that a text gets which may be
# as a model wrote it.
_LOWEST_MARKDOWN_ODDS, _HIGHEST_MARKDOWN_ODDS = 0.26, 12.0
_LONGEST_LINE = 200  # Between breaks, on average, in a text that was wrapped throughout.
_SOURCE_ODDS = 0.26  # Against the other readings together.
_HIGHEST_TEX_ODDS = 4.0  # Likewise, for a text that is full of formulas.
_MOST_TEX_READINGS = 16
_MOST_TEX_CHARACTERS = 2_000_000  # For all those readings together.


@dataclass(frozen=True, slots=True, eq=False)
class Reading:
    """A reading is one guess at what the model wrote.

    Attributes:
        rewritten: The guess, with the way back to the offsets of the text as it arrived.
        without_markup: The same before any Markdown or LaTeX was put back. It has the paragraphs
            that a reader sees.
        repairs: The names of the repairs that changed something.
        log_weight: The natural log of its share of the weight of all the text's readings.
    """

    rewritten: Rewritten
    without_markup: Rewritten
    repairs: tuple[str, ...] = ()
    log_weight: float = 0.0

    @property
    def name(self) -> str:
        """Return the names of the repairs joined by +, or `AS_WRITTEN` if there are none."""
        return "+".join(self.repairs) or AS_WRITTEN

    def with_markup(self, edits: Iterable[Edit], name: str) -> "Reading":
        """Return a new reading, in which these edits have put markup back."""
        return Reading(self.rewritten.edited(edits), self.rewritten, (*self.repairs, name))


@dataclass(frozen=True, slots=True, eq=False)
class Readings:
    """This holds all the readings of one text, of which the first is the text as written."""

    alternatives: list[Reading]
    # What the repairs of hiding removed, counted by names like U+200B. None if they did not run.
    hidden_characters: dict[str, int] | None


def as_written(text: str) -> Readings:
    """Return the text as its only reading, with only the changes of `clean`, such as line ends."""
    cleaned = clean(text)
    return Readings([Reading(cleaned, cleaned)], None)


def find_readings(
    text: str, count_tokens: Callable[[str], int], formatting: Formatting = NO_FORMATTING
) -> Readings:
    """Return the readings of a text, with their weights. Prose with little to repair has one.

    `count_tokens` tells the repairs which words are common: those that take few tokens.

    >>> [(r.name, r.rewritten.text) for r in find_readings("It’s\\u00a0so", len).alternatives]
    [('as_written', 'It’s\\xa0so'), ('odd_spaces', 'It’s so'), ('odd_spaces+quotes', "It's so")]
    """
    if not any(formatting) and _is_plain_prose(text):
        unedited = Rewritten(text)
        return Readings([Reading(unedited, unedited)], {})
    cleaned = clean(text)
    written = Reading(cleaned, cleaned)
    odds = {written: 1.0}
    hidden: Counter[str] = Counter()
    latest = before_dashes = _decoded(written)
    # The first step is usually empty, so that the decoded text may earn a reading by itself.
    first_step = _note_marks_step(latest.rewritten, formatting)
    for step in first_step, *_choose_steps(latest.rewritten.text, formatting, count_tokens):
        latest = _apply_step(latest, step, hidden)
        if step is not _DASHES:  # Many models write dashes, so Markdown is restored with them.
            before_dashes = latest
        new_edits = latest.rewritten.edits - list(odds)[-1].rewritten.edits
        if new_edits and _earns_a_reading(new_edits, len(cleaned.text)):
            odds[latest] = max(_odds_of(new_edits, len(cleaned.text)), _LOWEST_ODDS)
    if may_be_rendered(cleaned.text, formatting):
        _add_readings(odds, _markdown_readings(before_dashes, formatting))
    if formatting.formulas:
        _add_readings(odds, _tex_readings(odds, formatting))
    if formatting.source:
        to_source = edits_between(cleaned.text, formatting.source)
        _add_readings(odds, [(written.with_markup(to_source, "source"), _SOURCE_ODDS)])
    total = sum(odds.values())
    weighted = [replace(reading, log_weight=math.log(odds[reading] / total)) for reading in odds]
    return Readings(weighted, {f"U+{ord(char):04X}": hidden[char] for char in sorted(hidden)})


def undoes_hiding(reading_name: str | None) -> bool:
    """Return whether the reading of this name removed invisible or disguised characters."""
    return not _HIDING.keys().isdisjoint((reading_name or "").split("+"))


def hiding_mask(text: str) -> Mask:
    """Return a mask over a text that is true at the characters that `hidden_characters` counts.

    >>> hiding_mask("a\\r\\n\\u200bb\\u0430t").nonzero()[0].tolist()
    [3, 5]
    """
    mask = np.zeros(len(text), dtype=np.bool_)
    current = clean(text)
    for repair in _HIDING.values():
        edits = list(repair(current.text))
        ends = np.array([i + 1 for start, end, _ in edits for i in range(start, end)], np.int64)
        mask[current.original_ends(ends) - 1] = True
        current = current.edited(edits)
    return mask


def _is_plain_prose(text: str) -> bool:
    """Return True if a quick look shows that no repair would earn the text a second reading."""
    if not text.isascii():
        return False
    controls, doubled, notes = _count_signs(np.frombuffer(text.encode(), np.uint8))
    if controls or notes >= numbers.FEWEST_NOTES or encodings.may_be_escaped(text):
        return False
    if doubled and _earns_a_reading(doubled, len(text)):
        return False
    has_lines = "\n" in text
    return not (has_lines and (_SINGLE_BREAK.search(text) or may_be_rendered(text, NO_FORMATTING)))


@kernel
def _count_signs(codes: NDArray[np.uint8]) -> tuple[int, int, int]:
    """Count three signs that some repair is needed, in a text's UTF-8.

    They are control characters other than line feeds, spaces that follow a space, and what may be
    notes' numbers: digits after [ or ^, or after a small letter and a sign.
    """
    controls = doubled = notes = 0
    for t in range(len(codes)):
        controls += ((codes[t] < 32) & (codes[t] != 10)) | (codes[t] == 127)
    for t in range(len(codes) - 2):
        first, second, third = codes[t], codes[t + 1], codes[t + 2]
        doubled += (second == 32) & (third == 32)
        opens = (second == 91) | (second == 94)
        ends_word = (first >= 97) & (second > 32) & (second < 64) & (second != 45)
        notes += (
            (opens | ends_word) & (third >= 48) & (third < 58) & ((second < 48) | (second > 57))
        )
    return controls, doubled, notes


def _odds_of(edits: int, length: int) -> float:
    """Return the odds of a reading with this many edits, against the text as written."""
    return edits / (edits + length / _CHARACTERS_AT_HALF_ODDS)


def _earns_a_reading(edits: int, length: int) -> bool:
    """Return whether this many edits, in a text of this length, are worth a new reading."""
    return edits >= _FEWEST_EDITS or _odds_of(edits, length) >= _ODDS_FOR_FEWER


def _beyond_ascii(text: str) -> str:
    """Return a text's unusual characters. Most have few, and a look at those saves a search."""
    return text.encode().translate(None, _PLAIN_BYTES).decode()


def _decoded(written: Reading) -> Reading:
    """Undo any escapes and wrong code pages, which would mislead all the other repairs."""
    reading = written
    if encodings.may_be_escaped(written.rewritten.text):
        reading = _apply_step(written, _ESCAPES, Counter())
    for _ in range(2):  # A text can be read wrongly, and saved, twice over.
        text = reading.rewritten.text
        if text.isascii() or not encodings.may_be_mojibake(_beyond_ascii(text)):
            break
        reading = _apply_step(reading, _MOJIBAKE, Counter())
    return reading


def _note_marks_step(edited: Rewritten, formatting: Formatting) -> _Step:
    """Return the step that removes from this very text what its file shows to be note marks."""
    if not formatting.note_marks:
        return {}
    marks = edited.map_offsets(np.array(formatting.note_marks)).tolist()
    return {"note_marks": lambda _: ((start, end, "") for start, end in marks)}


def _choose_steps(text: str, formatting: Formatting, count: Callable[[str], int]) -> list[_Step]:
    """Return the steps that a text may need. First is what a model is least likely to write."""
    spacing: _Step = {
        "odd_breaks": whitespace.replace_odd_breaks,
        "reply_marks": whitespace.remove_reply_quoting,
        "tables": whitespace.restore_tables,
        "wrapping": partial(whitespace.unwrap_lines, count_tokens=count),
        "indents": whitespace.remove_indents,
        "doubled_spaces": whitespace.collapse_spaces,
        "paragraphs": whitespace.separate_paragraphs,
    }
    if any(block.role.kind == "code" for block in formatting.blocks):
        spacing = {}  # Code has its own, and a file that sets it apart has kept the prose's too.
    unusual = _beyond_ascii(text)
    added: _Step = {"line_numbers": numbers.remove_line_numbers}
    _, _, notes = _count_signs(np.frombuffer(text.encode(), np.uint8))
    if notes + len(_NOTE_SIGN.findall(unusual)) >= numbers.FEWEST_NOTES:
        added["note_numbers"] = numbers.remove_note_numbers
    steps = [added, spacing, _QUOTES, _DASHES] if unusual else [added, spacing]
    if _NOT_EVERYDAY.search(unusual):
        ligatures: _Step = {"ligatures": partial(characters.expand_ligatures, count_tokens=count)}
        steps.insert(0, ligatures | _HIDING | {"accents": characters.compose_accents})
    return steps


def _apply_step(reading: Reading, step: _Step, hidden: Counter[str]) -> Reading:
    """Apply a step's repairs in order, and count in `hidden` what those of hiding remove."""
    for name, repair in step.items():
        edits = repair(reading.rewritten.text)
        if name in _HIDING:
            edits = _count_removed(edits, reading.rewritten.text, hidden)
        repaired = reading.rewritten.edited(edits)
        if repaired is not reading.rewritten:
            reading = Reading(repaired, repaired, tuple(dict.fromkeys((*reading.repairs, name))))
    return reading


def _count_removed(edits: Iterable[Edit], text: str, removed: Counter[str]) -> Iterator[Edit]:
    """Yield the same edits, and count in `removed` the characters that they take out of a text."""
    for start, end, replacement in edits:
        for char in text[start:end]:
            if char not in replacement and char != "\n":
                removed[char] += 1
        yield start, end, replacement


def _markdown_readings(base: Reading, formatting: Formatting) -> Iterator[tuple[Reading, float]]:
    """Yield a reading for each likely style of Markdown, with its odds against all the others."""
    length = len(base.rewritten.text)
    styles, is_rendered = restore_markdown(base.rewritten, formatting)
    was_wrapped = "wrapping" in base.repairs and base.rewritten.edits > length / _LONGEST_LINE
    for edits, chance in styles:
        likeliest_edits, _ = styles[0]
        density = 1000 * len(likeliest_edits) / length if is_rendered or was_wrapped else 0
        odds = min(max(density, _LOWEST_MARKDOWN_ODDS), _HIGHEST_MARKDOWN_ODDS)
        yield base.with_markup(edits, "markdown") if edits else base, odds * chance


def _tex_readings(
    odds: dict[Reading, float], formatting: Formatting
) -> list[tuple[Reading, float]]:
    """Return the likeliest pairs of a reading so far and a style of TeX, with their odds."""
    formulas = formatting.formulas
    length = len(next(iter(odds)).rewritten.text)
    styles = tex_styles(formulas)
    chances = {(base, style): odds[base] * styles[style] for base, style in product(odds, styles)}
    most = max(1, min(_MOST_TEX_READINGS, _MOST_TEX_CHARACTERS // (length + 1)))
    likeliest = sorted(chances, key=chances.__getitem__, reverse=True)[:most]
    tex_odds = min(1000 * len(formulas) / (length + 1), _HIGHEST_TEX_ODDS)
    scale = max(tex_odds, _SOURCE_ODDS) / sum(chances[pair] for pair in likeliest)
    readings = []
    for base, style in likeliest:
        rewritten = base.rewritten.edited(restore_tex(base.rewritten, formulas, style))
        reading = Reading(rewritten, base.without_markup, (*base.repairs, "formulas"))
        readings.append((reading, scale * chances[base, style]))
    return readings


def _add_readings(odds: dict[Reading, float], new: Iterable[tuple[Reading, float]]) -> None:
    """Add readings whose odds are against all those so far. Two with the same text become one."""
    total = sum(odds.values())
    for reading, relative_odds in new:
        same = next((r for r in odds if r.rewritten.text == reading.rewritten.text), reading)
        odds[same] = odds.get(same, 0) + relative_odds * total
