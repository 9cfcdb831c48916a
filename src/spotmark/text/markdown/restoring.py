"""The likeliest ways in which a text was written, if it was written in Markdown."""

import math
import re
from itertools import groupby, product
from typing import Any, NamedTuple

import numpy as np

from spotmark.text.formatting import Formatting, InlineSpan, TextBlock
from spotmark.text.markdown.guesses import guess
from spotmark.text.markdown.outline import Line, outline
from spotmark.text.markdown.styles import CHANCES, Style
from spotmark.text.markdown.writing import MarkdownWriter
from spotmark.text.rewriting import Edit, Rewritten

# A line that opens with a bullet, a number or a title, or that is short and has no full stop.
_CUE = re.compile(
    r"\n(?!\n)[ \t]*+(?:[-*+•◦▪■●○‣–·o§][ \t]|\d{1,3}[.)]\s"
    r"|[^\n:：.,，。]{2,60}+[:：]|.{1,80}+(?<![.!?\"”。！？])\n)"
)
_STILL_MARKDOWN = re.compile(r"\*\*\w|```|^#{2,6} |^\|", re.MULTILINE)
_AS_A_MODEL_TYPES = re.compile(r" *(?:[-*] |\d+[.)] {1,2})|\* {3}")
_FEWEST_CUES, _FEWEST_EDITS, _FEWEST_DIFFERENCES = 2, 4, 4
_FEWEST_SIGNS = 3
_MOST_STYLES, _MOST_CHARACTERS = 6, 2_000_000  # The last is for all styles together.
_LEAST_CHANCE = 0.1  # Beside the likeliest style's.


class Restored(NamedTuple):
    styles: list[tuple[list[Edit], float]]  # Each one's edits, and its chance among them.
    is_rendered: bool = False  # Whether it shows that it is not as a model wrote it.


def may_be_rendered(text: str, formatting: Formatting) -> bool:
    """A quick look. Prose is not, and nor is plain text that still has its Markdown."""
    if _has_looks(formatting):
        return True
    return len(_CUE.findall(text)) >= _FEWEST_CUES and not _STILL_MARKDOWN.search(text)


def restore(repaired: Rewritten, formatting: Formatting) -> Restored:
    text, formatting = repaired.text, _moved(formatting, repaired)
    lines, spans = outline(text, formatting)
    guess(text, lines, formatting)
    spaced = any(line.apart for line in lines) and not formatting.blocks
    writer = MarkdownWriter(text, lines, spans, spaced=spaced)
    choices = [_choices(writer, field) for field in CHANCES]
    ranked = sorted(
        (
            (math.prod(chance for _, chance in each), [v for v, _ in each])
            for each in product(*choices)
        ),
        key=lambda each: -each[0],
    )
    most = max(1, min(_MOST_STYLES, _MOST_CHARACTERS // (len(text) + 1)))
    kept = [each for each in ranked[:most] if each[0] >= _LEAST_CHANCE * ranked[0][0]]
    styles = [(writer.edits(Style(*values)), chance) for chance, values in kept]
    if max(len(edits) for edits, _ in styles) < _FEWEST_EDITS:
        return Restored([])
    total = sum(chance for _, chance in styles)
    is_rendered = _has_looks(formatting) or _shows_rendering(text, lines)
    return Restored([(edits, chance / total) for edits, chance in styles], is_rendered)


def _has_looks(formatting: Formatting) -> bool:
    return bool(formatting.spans) or any(each.role.kind != "text" for each in formatting.blocks)


def _moved(formatting: Formatting, text: Rewritten) -> Formatting:
    """For the text as it is after its repairs."""
    blocks, spans, _ = formatting
    if not text.edits or not (blocks or spans):
        return formatting
    edges = np.array([block[:3] for block in blocks] + [(*span[:2], 0) for span in spans])
    moved = iter(text.places_of(edges.ravel()).reshape(-1, 3).tolist())
    blocks = [TextBlock._make((*next(moved), block.role)) for block in blocks]
    spans = [
        InlineSpan(a, b, *span[2:]) for span, (a, b, _) in zip(spans, moved, strict=True) if a < b
    ]
    return Formatting(blocks, spans)


def _choices(writer: MarkdownWriter, field: str) -> list[tuple[Any, float]]:
    """A field's values with their chances. Those that give nearly the same text count as one."""
    distinct: list[tuple[Any, set[Edit]]] = []
    chances: dict[Any, float] = {}
    usual = {getattr(Style(), field): 1 - sum(CHANCES[field].values())}
    for value, chance in (usual | CHANCES[field]).items():
        edits = set(writer.edits(Style()._replace(**{field: value})))
        alike = (v for v, e in distinct if len({a for a, _, _ in e ^ edits}) < _FEWEST_DIFFERENCES)
        if (same := next(alike, value)) is value:
            distinct.append((value, edits))
        chances[same] = chances.get(same, 0) + chance
    return list(chances.items())


def _shows_rendering(text: str, lines: list[Line]) -> bool:
    """By bullets that no model types, or by a list that is announced and then has none."""
    signs, is_announced = 0, False
    for is_list, group in groupby(lines, lambda line: line.role.kind == "item"):
        own = list(group)
        if is_list:
            typed = (_AS_A_MODEL_TYPES.fullmatch(text, line.start, line.words) for line in own)
            is_lost = is_announced and len(own) >= _FEWEST_SIGNS
            signs += sum(not found for found in typed) if is_lost or not own[0].is_guess else 0
        is_announced = text[own[-1].end - 1] in ":：" or own[-1].is_guess
    return signs >= _FEWEST_SIGNS
