"""The report in a terminal. Users' text is only ever passed as `Text`, never as markup."""

from collections.abc import Sequence
from itertools import islice, pairwise

import numpy as np
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from spotmark.report import files, groups, places, wording
from spotmark.report.document import CheckedDocument
from spotmark.report.figures import figures
from spotmark.report.hidden import HIDDEN_LEGEND
from spotmark.result import GroupResult
from spotmark.text.display import visible, visible_line

_VERDICT_STYLES = {"watermarked": "bold yellow", "not_found": "bold", "inconclusive": "bold cyan"}
# A stretch's brackets and style. The brackets tell the kinds apart where there is no colour.
_STRETCHES = {
    "passage": ("⟦", "⟧", "black on bright_yellow"),
    "undecided": ("⟨", "⟩", "italic"),
    "plain": ("", "", ""),
}
# A longer text is shown as its places, with a little of what surrounds them.
_LONGEST_IN_FULL = 8000
_KEPT_OF_PLACES = 1500  # Characters at each end, which the places share among them.
_KEPT_OF_GAP = 80  # Characters at each end.
_MOST_QUOTED = 8
_MOST_LISTED = 30


def print_report(console: Console, document: CheckedDocument) -> None:
    """Print the whole report on one document. It is for the reviewer, and may name other files."""
    document = document.for_sharing()
    headline = (wording.headline(document), _VERDICT_STYLES[document.result.verdict])
    console.print(Text.assemble((visible_line(document.name), "bold"), ": ", headline))
    if caution := wording.caution(document):
        console.print(Text(caution, "bold red"))
    console.print(Text(wording.explanation(document)), end="\n\n")
    findings = wording.findings(document, name_other_files=True)
    details = figures(document)
    for lines in filter(None, (findings, details)):
        grid = Table.grid(padding=(0, 2))
        grid.add_column(min_width=max(map(len, findings | details)))
        for label, value in lines.items():
            grid.add_row(Text(label, style="dim"), Text(visible_line(value)))
        console.print(grid, "")
    if document.places:
        console.print(_table_of_places(document), "")
    is_shaded = document.places or document.undecided_spans
    if is_shaded or wording.underline_legend(document) or document.undid_hiding:
        console.print(_highlighted_text(document), end="\n\n")
        if legend := _legend(document, has_styles=console.is_terminal):
            console.print(Text(legend, style="dim"))
    console.print(Text(" ".join(wording.caveats(document)), style="dim"))


def print_files(console: Console, rows: Sequence[files.FileRow], *, suggest_details: bool) -> None:
    """Print a line for each file, and then a summary.

    The flagged files come first, and are named again at the end, which is what stays on a screen.
    """
    width = min(max(cell_len(visible_line(row.name)) for row in rows), console.width // 2)
    for row in files.ranked(rows):
        name = visible_line(row.name)
        padding = " " * (max(width - cell_len(name), 0) + 2)
        style = _VERDICT_STYLES["watermarked"] if row.is_found else ""
        line = Text.assemble(name, padding, (row.result, style))
        if row.extent:
            line.append(f" ({row.extent_and_places})")
        if row.not_checked:
            opening = ". Not checked: " if row.is_found else ": "
            line.append(opening + visible_line(row.not_checked))
        console.print(line, soft_wrap=True)
    console.print()
    console.print(Text(files.headline(rows), "bold"))
    for sentence in [files.tally(rows), *files.remarks(rows)]:
        console.print(Text(sentence))
    advice = " To see the passages, add --html OUT or --details." if suggest_details else ""
    console.print(Text(f"No result shows that a person wrote a text.{advice}", style="dim"))


def print_group(console: Console, result: GroupResult) -> None:
    """Print the one verdict on some files."""
    console.print(Text(groups.headline(result), _VERDICT_STYLES[result.verdict]))
    for sentence in groups.explanation(result):
        console.print(Text(visible_line(sentence)))


def print_truth(console: Console, document: CheckedDocument) -> None:
    """Print two bars as long as the text: where the model really wrote, and what was found."""
    cells = max(10, min(console.width, 80) - 32)
    middles = [(cell + 0.5) * len(document.text) / cells for cell in range(cells)]
    bars = Table.grid(padding=(0, 2))
    for label, spans in ("Truth", document.truth or []), ("Found", document.passage_spans):
        covered = [any(start <= middle < end for start, end in spans) for middle in middles]
        bar = "".join("█" if is_covered else "·" for is_covered in covered)
        where = ", ".join(f"{start:,}–{end:,}" for start, end in spans)
        bars.add_row(Text(label, style="bold"), Text(bar), Text(f"characters {where or 'none'}"))
    console.print(bars)


def _table_of_places(document: CheckedDocument) -> Table:
    """Return the table of places. It has a column of profiles only if several are found."""
    headers = ["Place", "Where", "Characters", "Passages", "Evidence", "Begins"]
    if document.several_profiles:
        headers.append("Profile")
    table = Table(*headers, box=None, pad_edge=False, header_style="dim", caption_justify="left")
    for row in islice(places.rows(document), _MOST_LISTED):
        table.add_row(*map(Text, row[: len(headers)]))
    if (more := len(document.places) - _MOST_LISTED) > 0:
        table.caption = f"and {more:,} more"
    return table


def _legend(document: CheckedDocument, *, has_styles: bool) -> str:
    """Say what the brackets in the text stand for, and the styles if the terminal shows them."""
    sentences = []
    if document.places:
        sentences.append(f"Between ⟦ and ⟧: {places.PASSAGE_LEGEND}. A number starts a place.")
    if document.undecided_spans:
        sentences.append(f"Between ⟨ and ⟩: {places.UNDECIDED_LEGEND}.")
    if has_styles and (underline_legend := wording.underline_legend(document)):
        sentences.append(f"Underlined: {underline_legend}.")
    if has_styles and document.shows_hidden:
        sentences.append(f"In reverse: {HIDDEN_LEGEND}.")
    return " ".join(sentences)


def _highlighted_text(document: CheckedDocument) -> Text:
    """Return the text with its passages and undecided parts in brackets. A long one is abridged."""
    is_abridged = len(document.text) > _LONGEST_IN_FULL
    kept_of_place = _KEPT_OF_PLACES // min(max(len(document.places), 2), _MOST_QUOTED)
    whole = Text()
    for start, end, place in document.sections():
        if is_abridged and place and place > _MOST_QUOTED:
            whole.append("\n[… --html and --json give the other places …]", style="dim")
            break
        label = f"{places.label_of(document, place)} " if place else ""
        kept = kept_of_place if place else _KEPT_OF_GAP
        if is_abridged and end - start > 3 * kept:
            # Of a gap, only an end that touches a place is kept.
            head_end = start + kept if place or start > 0 else start
            tail_start = end - kept if place or end < len(document.text) else end
            whole.append(_bracketed_range(document, start, head_end, label))
            whole.append(" […] " if place else "\n[…]\n", "dim")
            whole.append(_bracketed_range(document, tail_start, end))
        else:
            whole.append(_bracketed_range(document, start, end, label))
    whole.rstrip()
    return whole


def _bracketed_range(document: CheckedDocument, start: int, end: int, label: str = "") -> Text:
    """Return a range of the text with each stretch in its brackets. `label` opens the first."""
    bracketed = Text()
    for left, right, kind in document.stretches(start, end):
        opening, closing, style = _STRETCHES[kind]
        words = _styled_range(document, left, right)
        words.style = style
        bracketed.append(Text.assemble((opening + label, "bold"), words, (closing, "bold")))
        label = ""
    return bracketed


def _styled_range(document: CheckedDocument, start: int, end: int) -> Text:
    """Return a range of the text, styled for the terminal.

    Marked tokens (or the model's true words) are underlined, and hidden characters are highlighted.
    Pages and paragraphs are numbered. Lines are not, since a file's lines are easy to count.
    """
    numbering = document.numbering
    labels = {}
    if numbering.noun != "line":
        first, last = numbering.indices(start, end)
        labels = {numbering.starts[i]: numbering.label(i) for i in range(first, last + 1)}
    changes = np.diff(document.underlined[start:end]) | np.diff(document.hidden[start:end])
    cuts = {start, end, *(start + 1 + np.flatnonzero(changes)).tolist(), *labels}
    styled = Text()
    for left, right in pairwise(sorted(cut for cut in cuts if start <= cut <= end)):
        if left in labels:
            styled.append(f"({labels[left]}) ", "dim")
        styles = {"underline": document.underlined[left], "reverse": document.hidden[left]}
        style = " ".join(name for name, applies in styles.items() if applies)
        styled.append(visible(document.text, left, right), style)
    return styled
