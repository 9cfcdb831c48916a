"""This module puts back the TeX that a model wrote, where a file shows a typeset formula."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from spotmark.text.formatting import Formula
from spotmark.text.rewriting import Edit, Rewritten

# How models delimit a formula within a line and one that is set apart, with the chance of each.
_DELIMITERS = {
    ("${}$", "$${}$$"): 0.3,
    ("\\( {} \\)", "\\[\n{}\n\\]"): 0.2,
    ("\\({}\\)", "\\[ {} \\]"): 0.17,
    ("${}$", "$$\n{}\n$$"): 0.13,
    ("\\( {} \\)", "\\[ {} \\]"): 0.1,
    ("\\({}\\)", "\\[\n{}\n\\]"): 0.1,
}
_SPELLING_CHANCES = 0.6, 0.4  # Of the first and the second guess at the TeX.

TexStyle = tuple[tuple[str, str], int]  # A pair of delimiters, and the index of a spelling.


def tex_styles(formulas: Sequence[Formula]) -> dict[TexStyle, float]:
    """Return the chance of each style in which these formulas would give a different text."""
    has_inline = any(not formula.is_display for formula in formulas)
    has_display = any(formula.is_display for formula in formulas)
    last_spelling = max(len(formula.spellings) for formula in formulas) - 1
    styles: dict[TexStyle, float] = {}
    choices = product(_DELIMITERS.items(), enumerate(_SPELLING_CHANCES))
    for ((inline, display), chance), (spelling, spelling_chance) in choices:
        delimiters = inline if has_inline else "", display if has_display else ""
        style = delimiters, min(spelling, last_spelling)
        styles[style] = styles.get(style, 0) + chance * spelling_chance
    return styles


def restore_tex(edited: Rewritten, formulas: Sequence[Formula], style: TexStyle) -> Iterator[Edit]:
    """Yield the edits that write formulas as TeX. They have the offsets of the unedited text."""
    (inline, display), spelling = style
    offsets = edited.map_offsets(np.array([(f.start, f.end - 1, f.end) for f in formulas]))
    done = 0
    for formula, (start, last, end) in zip(formulas, offsets.tolist(), strict=True):
        end = min(last + 1, end)  # Markdown that was put just after the formula stays.
        if done <= start < end:
            tex = formula.spellings[min(spelling, len(formula.spellings) - 1)]
            yield start, end, (display if formula.is_display else inline).format(tex)
            done = end
