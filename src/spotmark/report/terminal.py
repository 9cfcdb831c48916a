"""The report in a terminal. Users' text is only ever passed as `Text`, never as markup."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from spotmark._base.arrays import Mask
from spotmark.report.document import CheckedDocument, Span
from spotmark.report.files import FileRow, in_order, overall, tally, which_stand
from spotmark.report.wording import Wording, wording_of
from spotmark.text.display import visible, visible_line

_VERDICT_STYLES = {"watermarked": "bold yellow", "not_found": "bold", "inconclusive": "bold cyan"}
_PASSAGE_STYLE = "black on bright_yellow"
# A longer text is shown as its passages, with a little of what surrounds them.
_LONGEST_IN_FULL = 8000
_KEPT_OF_PASSAGES, _KEPT_OF_GAP = 1500, 80  # At each end; the passages share theirs.
_MOST_QUOTED, _MOST_LISTED = 8, 30


def print_report(console: Console, document: CheckedDocument) -> None:
    summary = wording_of(document)
    headline = (summary.headline, _VERDICT_STYLES[document.result.verdict])
    console.print(Text.assemble((visible_line(document.name), "bold"), ": ", headline))
    console.print(Text(summary.explanation))
    for pairs in filter(None, (summary.findings, summary.facts)):
        grid = Table.grid(padding=(0, 2))
        grid.add_column(min_width=max(map(len, summary.findings | summary.facts)))
        for label, value in pairs.items():
            grid.add_row(Text(label, style="dim"), Text(visible_line(value)))
        console.print()
        console.print(grid)
    console.print()
    if summary.passages:
        console.print(_passage_table(summary))
        console.print()
    if summary.passages or summary.underline_means or summary.boxed_means:
        console.print(_highlighted(document))
        console.print()
        legend = "Passages stand between ⟦ and ⟧."
        if summary.underline_means and console.is_terminal:
            legend += f" Underlined: {summary.underline_means}."
        if summary.boxed_means and console.is_terminal:
            legend += f" In reverse: {summary.boxed_means}."
        console.print(Text(legend, style="dim"))
    console.print(Text(" ".join(summary.limits), style="dim"))


def print_files(console: Console, rows: Sequence[FileRow], *, advises: bool) -> None:
    """The flagged files come first, and again at the end, which is what stays on a screen."""
    names = [visible_line(row.name) for row in in_order(rows)]
    width = min(max(map(cell_len, names)), console.width // 2)
    for name, row in zip(names, in_order(rows), strict=True):
        style = _VERDICT_STYLES["watermarked"] if row.verdict == "watermarked" else ""
        line = Text.assemble(name, " " * (max(width - cell_len(name), 0) + 2), (row.result, style))
        if row.in_passages:
            line.append(f" ({row.in_passages})")
        if row.not_checked:
            opening = ". Not checked: " if row.verdict == "watermarked" else ": "
            line.append(opening + visible_line(row.not_checked))
        console.print(line, soft_wrap=True)
    console.print()
    console.print(Text(overall(rows), "bold"))
    console.print(Text(tally(rows)))
    for sentence in which_stand(rows):
        console.print(Text(sentence))
    advice = " To see the passages, add --html OUT or --details." * advises
    console.print(Text(f"No result shows that a person wrote a text.{advice}", style="dim"))


def print_truth(console: Console, document: CheckedDocument, truth: Sequence[Span]) -> None:
    """Two bars across the length of the text: where the model wrote, and what was found."""
    cells = max(10, min(console.width, 80) - 32)
    middles = [(cell + 0.5) * len(document.text) / cells for cell in range(cells)]
    bars = Table.grid(padding=(0, 2))
    for label, spans in ("Truth", truth), ("Found", document.passage_spans):
        bar = "".join("█" if any(a <= at < b for a, b in spans) else "·" for at in middles)
        where = ", ".join(f"{start:,}–{end:,}" for start, end in spans)
        bars.add_row(Text(label, style="bold"), Text(bar), Text(f"characters {where or 'none'}"))
    console.print(bars)


def _passage_table(summary: Wording) -> Table:
    table = Table(
        "Passage",
        "Place",
        "Characters",
        "p",
        "Begins",
        box=None,
        pad_edge=False,
        header_style="dim",
    )
    if summary.several_profiles:
        table.add_column("Profile")
    for row in summary.passages[:_MOST_LISTED]:
        cells = str(row.number), row.place, row.characters, row.p_value, row.opening
        table.add_row(*map(Text, cells + (row.profile,) * summary.several_profiles))
    if (more := len(summary.passages) - _MOST_LISTED) > 0:
        table.caption, table.caption_justify = f"and {more:,} more", "left"
    return table


def _highlighted(document: CheckedDocument) -> Text:
    whole, underlined = Text(), document.underlined()
    abridged = len(document.text) > _LONGEST_IN_FULL
    quoted = min(max(len(document.passage_spans), 2), _MOST_QUOTED)
    for start, end, number in document.sections():
        if abridged and number and number > _MOST_QUOTED:
            whole.append("\n[… --html and --json give the other passages …]", style="dim")
            break
        kept = _KEPT_OF_PASSAGES // quoted if number else _KEPT_OF_GAP
        if abridged and end - start > 3 * kept:
            head = start + kept * (bool(number) or start > 0)
            tail = end - kept * (bool(number) or end < len(underlined))
            text = Text.assemble(
                _styled(document, underlined, start, head),
                (" […] " if number else "\n[…]\n", "dim"),
                _styled(document, underlined, tail, end),
            )
        else:
            text = _styled(document, underlined, start, end)
        if number:
            text.style = _PASSAGE_STYLE
            whose = f", {visible_line(document.profile_of(number))}:" * (len(document.profiles) > 1)
            text = Text.assemble((f"⟦{number}{whose} ", "bold"), text, ("⟧", "bold"))
        whole.append(text)
    whole.rstrip()
    return whole


def _styled(document: CheckedDocument, underlined: Mask, start: int, end: int) -> Text:
    """With the number of each page or paragraph. A file's lines are easy to count without."""
    units, styled = document.units, Text()
    first, last = units.indices(start, end)
    labels = {
        units.starts[i]: units.label(i) for i in range(first, last + 1) if units.noun != "line"
    }
    changes = np.diff(underlined[start:end]) | np.diff(document.hidden[start:end])
    cuts = {start, end, *(start + 1 + changes.nonzero()[0]).tolist(), *labels}
    for left, right in pairwise(sorted(cut for cut in cuts if start <= cut <= end)):
        if left in labels:
            styled.append(f"({labels[left]}) ", "dim")
        style = "underline " * int(underlined[left]) + "reverse" * int(document.hidden[left])
        styled.append(visible(document.text, left, right), style.strip())
    return styled
