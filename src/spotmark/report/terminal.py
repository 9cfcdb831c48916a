"""The report in a terminal. Users' text is only ever passed as `Text`, never as markup."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from spotmark.report.document import Document, Span, visible_line
from spotmark.report.wording import Summary, summarize

_VERDICT_STYLES = {"watermarked": "bold yellow", "not_found": "bold", "inconclusive": "bold cyan"}
_PASSAGE_STYLE = "black on bright_yellow"
# A longer text is shown as its passages, with a little of what surrounds them.
_LONGEST_IN_FULL = 8000
_KEPT_OF_PASSAGE, _KEPT_OF_GAP = 1200, 160
_MOST_PASSAGES = 50


def print_report(console: Console, document: Document) -> None:
    summary = summarize(document)
    headline = (summary.headline, _VERDICT_STYLES[document.result.verdict])
    console.print(Text.assemble((visible_line(document.name), "bold"), ": ", headline))
    console.print(Text(summary.explanation))
    console.print()
    facts = Table.grid(padding=(0, 2))
    for label, value in summary.facts.items():
        facts.add_row(Text(label, style="dim"), Text(value))
    console.print(facts)
    console.print()
    if summary.passages:
        console.print(_passage_table(summary))
        console.print()
    if summary.passages or summary.underline_means:
        console.print(_highlighted(document))
        console.print()
        legend = "Passages stand between ⟦ and ⟧."
        if summary.underline_means and console.is_terminal:
            legend += f" Underlined: {summary.underline_means}."
        console.print(Text(legend, style="dim"))
    console.print(Text(summary.caveat, style="dim"))


def print_truth(console: Console, document: Document, truth: Sequence[Span]) -> None:
    """Two bars across the length of the text: where the model wrote, and what was found."""
    cells = max(10, min(console.width, 80) - 32)
    middles = [(cell + 0.5) * len(document.text) / cells for cell in range(cells)]
    bars = Table.grid(padding=(0, 2))
    for label, spans in ("Truth", truth), ("Found", document.passage_spans()):
        bar = "".join("█" if any(a <= at < b for a, b in spans) else "·" for at in middles)
        where = ", ".join(f"{start:,}–{end:,}" for start, end in spans)
        bars.add_row(Text(label, style="bold"), Text(bar), Text(f"characters {where or 'none'}"))
    console.print(bars)


def _passage_table(summary: Summary) -> Table:
    table = Table(
        "Passage",
        "Lines",
        "Characters",
        "p",
        "Begins",
        box=None,
        pad_edge=False,
        header_style="dim",
    )
    if summary.several_profiles:
        table.add_column("Profile")
    for row in summary.passages[:_MOST_PASSAGES]:
        cells = str(row.number), row.lines, row.characters, row.p_value, row.opening
        table.add_row(*map(Text, cells + (row.profile,) * summary.several_profiles))
    return table


def _highlighted(document: Document) -> Text:
    whole = Text()
    for part in document.parts():
        if part.number and part.number > _MOST_PASSAGES:
            whole.append("\n[… --html and --json give the other passages …]", style="dim")
            break
        text = Text(style=_PASSAGE_STYLE if part.number else "")
        for piece in part.pieces:
            text.append(piece.text, style="underline" if piece.underlined else None)
        kept = _KEPT_OF_PASSAGE if part.number else _KEPT_OF_GAP
        if len(document.text) > _LONGEST_IN_FULL and len(text) > 3 * kept:
            gap = (f" [… {len(text) - 2 * kept:,} characters …] ", "dim")
            text = Text.assemble(text[:kept], gap, text[-kept:])
        if part.number:
            text = Text.assemble((f"⟦{part.number} ", "bold"), text, ("⟧", "bold"))
        whole.append(text)
    whole.rstrip()
    return whole
