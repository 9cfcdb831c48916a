"""The report in a terminal. Users' text is only ever passed as `Text`, never as markup."""

from collections.abc import Sequence
from itertools import islice, pairwise

import numpy as np
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from spotmark.report import files, wording
from spotmark.report.document import CheckedDocument
from spotmark.text.display import visible, visible_line

_VERDICT_STYLES = {"watermarked": "bold yellow", "not_found": "bold", "inconclusive": "bold cyan"}
_PASSAGE_STYLE = "black on bright_yellow"
# A longer text is shown as its passages, with a little of what surrounds them.
_LONGEST_IN_FULL = 8000
_KEPT_OF_PASSAGES = 1500  # Characters at each end, which the passages share among them.
_KEPT_OF_GAP = 80  # Characters at each end.
_MOST_QUOTED = 8
_MOST_LISTED = 30


def print_report(console: Console, document: CheckedDocument) -> None:
    """Print the whole report on one document. It is for the reviewer, and may name other files."""
    document = document.for_sharing()
    headline = (wording.headline(document), _VERDICT_STYLES[document.result.verdict])
    console.print(Text.assemble((visible_line(document.name), "bold"), ": ", headline))
    console.print(Text(wording.explanation(document)), end="\n\n")
    findings = wording.findings(document, name_other_files=True)
    figures = wording.figures(document)
    for lines in filter(None, (findings, figures)):
        grid = Table.grid(padding=(0, 2))
        grid.add_column(min_width=max(map(len, findings | figures)))
        for label, value in lines.items():
            grid.add_row(Text(label, style="dim"), Text(visible_line(value)))
        console.print(grid, "")
    if document.passages:
        console.print(_passage_table(document), "")
    underline_legend = wording.underline_legend(document)
    if document.passages or underline_legend or document.undid_hiding:
        console.print(_highlighted_text(document), end="\n\n")
        legend = "Passages stand between ⟦ and ⟧."
        if underline_legend and console.is_terminal:
            legend += f" Underlined: {underline_legend}."
        if document.undid_hiding and console.is_terminal:
            legend += f" In reverse: {wording.HIDDEN_LEGEND}."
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
        if row.in_passages:
            line.append(f" ({row.in_passages})")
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


def _passage_table(document: CheckedDocument) -> Table:
    """Return the table of passages. It has a column of profiles only if several are found."""
    headers = ["Passage", "Place", "Characters", "p", "Begins"]
    if document.several_profiles:
        headers.append("Profile")
    table = Table(*headers, box=None, pad_edge=False, header_style="dim", caption_justify="left")
    for row in islice(wording.passage_rows(document), _MOST_LISTED):
        table.add_row(*map(Text, row[: len(headers)]))
    if (more := len(document.passages) - _MOST_LISTED) > 0:
        table.caption = f"and {more:,} more"
    return table


def _highlighted_text(document: CheckedDocument) -> Text:
    """Return the text with its passages highlighted and in brackets. A long one is abridged."""
    is_abridged = len(document.text) > _LONGEST_IN_FULL
    kept_of_passage = _KEPT_OF_PASSAGES // min(max(len(document.passages), 2), _MOST_QUOTED)
    whole = Text()
    for start, end, passage in document.sections():
        if is_abridged and passage and passage > _MOST_QUOTED:
            whole.append("\n[… --html and --json give the other passages …]", style="dim")
            break
        kept = kept_of_passage if passage else _KEPT_OF_GAP
        if is_abridged and end - start > 3 * kept:
            # Of a gap, only an end that touches a passage is kept.
            head_end = start + kept if passage or start > 0 else start
            tail_start = end - kept if passage or end < len(document.text) else end
            section = _styled_range(document, start, head_end)
            section.append(" […] " if passage else "\n[…]\n", "dim")
            section.append(_styled_range(document, tail_start, end))
        else:
            section = _styled_range(document, start, end)
        if passage:
            section.style = _PASSAGE_STYLE
            profile = visible_line(document.profile_of(passage))
            label = f"{passage}, {profile}:" if document.several_profiles else passage
            section = Text.assemble((f"⟦{label} ", "bold"), section, ("⟧", "bold"))
        whole.append(section)
    whole.rstrip()
    return whole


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
