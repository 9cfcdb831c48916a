"""This module puts a line with Arabic, Hebrew or other right-to-left letters into reading order.

A PDF draws such letters from the left, and PDFium turns only some of them round. So the order is
taken from their places alone, and Unicode's bidirectional algorithm is run backwards on that.
"""

import re
import unicodedata
from bisect import bisect_left
from itertools import groupby
from typing import NamedTuple

from spotmark.documents.paragraphs import Run

RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
# A glyph's direction is one letter: L or R, d for a digit, s for a sign that may lie within a
# number, t for one that may go with a number, ( and ) for brackets, and a space for all others.
_DIRECTIONS = {"L": "L", "R": "R", "AL": "R", "EN": "d", "AN": "d", "CS": "s", "ES": "s", "ET": "t"}
_FROM_THE_LEFT = re.compile(r"d*L(?:[^R]*[Ld])?|t*d+(?:sd+)*t*")
_FROM_THE_RIGHT = re.compile("R(?:[^L]*R)?")
_OPENING, _CLOSING = "([{«", ")]}»"
_LAM_ALEF = re.compile("\u0644[\u0622\u0623\u0625\u0627]")
_PRESENTATION_FORM = re.compile("[\ufb1d-\ufdef\ufe70-\ufefc]")
_SPACE = 0.18  # The narrowest gap between words, in heights of a line.


class Glyph(NamedTuple):
    """A glyph is a character, or the several that are drawn as one, with its place on the line."""

    run: Run
    left: float
    right: float

    @property
    def middle(self) -> float:
        """Return the x coordinate of its middle."""
        return (self.left + self.right) / 2

    def with_text(self, text: str) -> "Glyph":
        """Return a copy with other characters."""
        return self._replace(run=self.run._replace(text=text))


def in_reading_order(glyphs: list[Glyph], height: float, *, from_the_right: bool) -> list[Run]:
    """Return a line's glyphs as runs. `from_the_right` is the direction of its paragraph."""
    shown = _with_spaces(_with_marks(_join_ligatures(glyphs)), height)
    if from_the_right:
        ordered = _read_from_the_right(shown)
    else:
        ordered = list(shown)
        for match in _FROM_THE_RIGHT.finditer("".join(map(_direction, shown))):
            ordered[slice(*match.span())] = _read_from_the_right(shown[slice(*match.span())])
    runs = []
    for _, group in groupby(_face_brackets(ordered), lambda run: run[1:]):
        first, *rest = group
        text = first.text + "".join(run.text for run in rest)
        text = _PRESENTATION_FORM.sub(lambda form: unicodedata.normalize("NFKC", form[0]), text)
        runs.append(first._replace(text=text))
    return runs


def _join_ligatures(glyphs: list[Glyph]) -> list[Glyph]:
    """Join the characters that share a place, and undo PDFium's turning of their order."""
    joined = []
    for _, group in groupby(glyphs, lambda glyph: (glyph.left, glyph.right)):
        first, *rest = group
        text = first.run.text + "".join(glyph.run.text for glyph in rest)
        if RIGHT_TO_LEFT.match(text) and not _LAM_ALEF.match(text):
            turned = text[::-1]
            text = "".join(sorted(turned, key=_is_mark))  # Marks follow their letters.
        joined.append(first.with_text(text))
    return joined


def _is_mark(text: str) -> bool:
    """Return whether a text opens with a sign that goes over or under a letter, as vowels do."""
    return unicodedata.category(text[0]) == "Mn"


def _with_marks(glyphs: list[Glyph]) -> list[Glyph]:
    """Return the glyphs from left to right, with each mark joined to the letter that it is on."""
    letters = sorted((g for g in glyphs if not _is_mark(g.run.text)), key=lambda g: g.middle)
    middles = [letter.middle for letter in letters]
    for mark in glyphs:
        if letters and _is_mark(mark.run.text):
            after = bisect_left(middles, mark.middle)
            nearby = range(max(after - 1, 0), min(after + 1, len(letters)))
            i = min(nearby, key=lambda i: _distance(letters[i], mark.middle))
            letters[i] = letters[i].with_text(letters[i].run.text + mark.run.text)
    return letters or glyphs


def _distance(letter: Glyph, x: float) -> tuple[bool, float]:
    """Return how far a place is from a glyph, for sorting. A space is farther than any letter."""
    return letter.run.text.isspace(), max(letter.left - x, x - letter.right)


def _with_spaces(glyphs: list[Glyph], height: float) -> list[Run]:
    """Return one run for each glyph, and one for each space that is drawn, or left as a gap."""
    runs: list[Run] = []
    is_space_due = False
    edge = glyphs[0].right
    for glyph in glyphs:
        if glyph.run.text.isspace():
            is_space_due = True
            continue
        if runs and (is_space_due or glyph.left - edge > _SPACE * height):
            runs.append(runs[-1]._replace(text=" "))
        runs.append(glyph.run)
        is_space_due = False
        edge = max(edge, glyph.right)
    return runs


def _direction(run: Run) -> str:
    """Return the letter that stands for a glyph's direction."""
    if run.text in ("(", ")"):
        return run.text
    return _DIRECTIONS.get(unicodedata.bidirectional(run.text[0]), " ")


def _read_from_the_right(shown: list[Run]) -> list[Run]:
    """Reverse some glyphs, except within numbers and stretches of left-to-right words."""
    ordered = list(shown)
    directions = "".join(map(_direction, shown))
    for match in _FROM_THE_LEFT.finditer(directions):
        start, end = match.span()
        if match[0].count("(") > match[0].count(")") and directions[end : end + 1] == ")":
            end += 1
        ordered[start:end] = shown[start:end][::-1]
    return ordered[::-1]


def _face_brackets(runs: list[Run]) -> list[Run]:
    """Make each bracket face the word that it touches. PDFs differ in which they mirror."""
    texts = [" ", *(run.text for run in runs), " "]
    faced = []
    for run, before, after in zip(runs, texts, texts[2:], strict=False):
        text = run.text
        if text in _CLOSING and before == " " and after[0].isalnum():
            text = _OPENING[_CLOSING.index(text)]
        elif text in _OPENING and before != " " and after in " .,:;!?،؛؟":
            text = _CLOSING[_OPENING.index(text)]
        faced.append(run._replace(text=text))
    return faced
