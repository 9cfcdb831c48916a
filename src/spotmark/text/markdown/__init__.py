"""This package guesses the Markdown that a model wrote, from the text that rendering made of it.

`outline` works out what each line is, and `writer` writes those lines in one style of Markdown.
This module chooses the styles. `formulas` puts back the TeX within the Markdown.
"""

import math
import re
from itertools import groupby, product
from typing import Any

import numpy as np

from spotmark.text.formatting import Formatting, InlineSpan, TextBlock
from spotmark.text.markdown.outline import Line, parse_outline
from spotmark.text.markdown.writer import CHANCES, MarkdownWriter, Style
from spotmark.text.rewriting import Edit, Rewritten

# A line that opens with a bullet, a number or a title, or that is short and has no full stop.
_CUE = re.compile(
    r"\n(?!\n)[ \t]*+(?:[-*+•◦▪■●○‣–·o§][ \t]|\d{1,3}[.)]\s"
    r"|[^\n:：.,，。]{2,60}+[:：]|.{1,80}+(?<![.!?\"”。！？])\n)"
)
_STILL_MARKDOWN = re.compile(r"\*\*\w|```|^#{2,6} |^\|", re.MULTILINE)
_MODEL_MARKER = re.compile(r" *(?:[-*] |\d+[.)] {1,2})|\* {3}")  # As models type bullets.
_FEWEST_CUES = 2
_FEWEST_EDITS = 4  # With fewer, two texts count as the same.
_FEWEST_SIGNS = 3
_MOST_STYLES = 6
_MOST_CHARACTERS = 2_000_000  # For all styles together.
_LEAST_CHANCE = 0.1  # Beside the likeliest style's.


def may_be_rendered(text: str, formatting: Formatting) -> bool:
    """Return whether a text may be rendered Markdown. Prose is not, nor is raw Markdown."""
    if _is_formatted(formatting):
        return True
    return len(_CUE.findall(text)) >= _FEWEST_CUES and not _STILL_MARKDOWN.search(text)


def restore_markdown(
    repaired: Rewritten, formatting: Formatting
) -> tuple[list[tuple[list[Edit], float]], bool]:
    """Return the likeliest ways to write a text in Markdown, and whether it was surely rendered.

    Each way is a list of edits with its chance, and the likeliest is first. There are none if all
    would change too little. `formatting` has the offsets of the text before its repairs.
    """
    text = repaired.text
    formatting = _move_formatting(formatting, repaired)
    lines, spans = parse_outline(text, formatting)
    keeps_blank_lines = any(line.after_blank for line in lines) and not formatting.blocks
    writer = MarkdownWriter(text, lines, spans, keeps_blank_lines)
    chances = {}
    for choices in product(*(_distinct_values(writer, field).items() for field in CHANCES)):
        values, their_chances = zip(*choices, strict=True)
        chances[Style(*values)] = math.prod(their_chances)
    most = max(1, min(_MOST_STYLES, _MOST_CHARACTERS // (len(text) + 1)))
    ranked = sorted(chances, key=chances.__getitem__, reverse=True)[:most]
    styles = [style for style in ranked if chances[style] >= _LEAST_CHANCE * chances[ranked[0]]]
    total = sum(chances[style] for style in styles)
    ways = [(writer.edits(style), chances[style] / total) for style in styles]
    if all(len(edits) < _FEWEST_EDITS for edits, _ in ways):
        return [], False
    return ways, _is_formatted(formatting) or _lists_show_rendering(text, lines)


def _is_formatted(formatting: Formatting) -> bool:
    """Return whether a file has any emphasis, or any paragraph that is not ordinary text."""
    return bool(formatting.spans) or any(block.role.kind != "text" for block in formatting.blocks)


def _move_formatting(formatting: Formatting, repaired: Rewritten) -> Formatting:
    """Move the offsets of the formatting to the repaired text. Spans that are now empty go."""
    blocks, spans, *_ = formatting
    if not repaired.edits:
        return formatting
    block_offsets = repaired.map_offsets(np.array([b[:3] for b in blocks], np.int64)).tolist()
    span_offsets = repaired.map_offsets(np.array([s[:2] for s in spans], np.int64)).tolist()
    blocks = [TextBlock._make((*new, b.role)) for new, b in zip(block_offsets, blocks, strict=True)]
    spans = [InlineSpan._make((*new, *s[2:])) for new, s in zip(span_offsets, spans, strict=True)]
    return Formatting(blocks, [span for span in spans if span.start < span.end])


def _distinct_values(writer: MarkdownWriter, field: str) -> dict[Any, float]:
    """Return the chances of a `Style` field's values. Values of nearly one text are merged."""
    usual = {getattr(Style(), field): 1 - sum(CHANCES[field].values())}
    edits_of: dict[Any, set[Edit]] = {}
    chances: dict[Any, float] = {}
    for value, chance in (usual | CHANCES[field]).items():
        edits = edits_of[value] = set(writer.edits(Style()._replace(**{field: value})))
        # For each value that is kept, the offsets at which its text differs from this one's.
        differences = {kept: {edit[0] for edit in edits ^ edits_of[kept]} for kept in chances}
        same = next((kept for kept in chances if len(differences[kept]) < _FEWEST_EDITS), value)
        chances[same] = chances.get(same, 0) + chance
    return chances


def _lists_show_rendering(text: str, lines: list[Line]) -> bool:
    """Return whether lists have bullets that no model types, or are announced and have none."""
    signs = 0
    is_announced = False
    for is_list, group in groupby(lines, lambda line: line.role.kind == "item"):
        run = list(group)
        if is_list and (not run[0].is_guess or (is_announced and len(run) >= _FEWEST_SIGNS)):
            signs += sum(not _MODEL_MARKER.fullmatch(text, ln.start, ln.text_start) for ln in run)
        is_announced = text[run[-1].end - 1] in ":：" or run[-1].is_guess
    return signs >= _FEWEST_SIGNS
