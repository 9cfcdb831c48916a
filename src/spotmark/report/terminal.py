"""The report in a terminal. Users' text is only ever passed as `Text`, never as markup."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from spotmark._base.arrays import Mask, runs_of
from spotmark.report.document import Document, Span
from spotmark.report.wording import Wording, wording_of
from spotmark.text.display import visible, visible_line

_VERDICT_STYLES = {"watermarked": "bold yellow", "not_found": "bold", "inconclusive": "bold cyan"}
_PASSAGE_STYLE = "black on bright_yellow"
# A longer text is shown as its passages, with a little of what surrounds them.
_LONGEST_IN_FULL = 8000
_KEPT_OF_PASSAGES, _KEPT_OF_GAP = 1500, 80  # At each end; the passages share theirs.
_MOST_QUOTED, _MOST_LISTED = 8, 30


def print_report(console: Console, document: Document) -> None:
    summary = wording_of(document)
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
        console.print(_passage_table(summary, document.unit))
        console.print()
    if summary.passages or summary.underline_means:
        console.print(_highlighted(document))
        console.print()
        legend = "Passages stand between ⟦ and ⟧."
        if summary.underline_means and console.is_terminal:
            legend += f" Underlined: {summary.underline_means}."
        console.print(Text(legend, style="dim"))
    console.print(Text(" ".join(summary.limits), style="dim"))


def print_truth(console: Console, document: Document, truth: Sequence[Span]) -> None:
    """Two bars across the length of the text: where the model wrote, and what was found."""
    cells = max(10, min(console.width, 80) - 32)
    middles = [(cell + 0.5) * len(document.text) / cells for cell in range(cells)]
    bars = Table.grid(padding=(0, 2))
    for label, spans in ("Truth", truth), ("Found", document.passage_spans):
        bar = "".join("█" if any(a <= at < b for a, b in spans) else "·" for at in middles)
        where = ", ".join(f"{start:,}–{end:,}" for start, end in spans)
        bars.add_row(Text(label, style="bold"), Text(bar), Text(f"characters {where or 'none'}"))
    console.print(bars)


def _passage_table(summary: Wording, unit: str) -> Table:
    table = Table(
        "Passage",
        unit,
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


def _highlighted(document: Document) -> Text:
    whole, underlined = Text(), document.underlined()
    abridged = len(document.text) > _LONGEST_IN_FULL
    quoted = min(max(len(document.passage_spans), 2), _MOST_QUOTED)
    for start, end, number in document.sections():
        if abridged and number and number > _MOST_QUOTED:
            whole.append("\n[… --html and --json give the other passages …]", style="dim")
            break
        kept = _KEPT_OF_PASSAGES // quoted if number else _KEPT_OF_GAP
        if abridged and end - start > 3 * kept:
            text = Text.assemble(
                _styled(
                    document.text, underlined, start, start + kept * (bool(number) or start > 0)
                ),
                (" […] " if number else "\n[…]\n", "dim"),
                _styled(
                    document.text,
                    underlined,
                    end - kept * (bool(number) or end < len(underlined)),
                    end,
                ),
            )
        else:
            text = _styled(document.text, underlined, start, end)
        if number:
            text.style = _PASSAGE_STYLE
            text = Text.assemble((f"⟦{number} ", "bold"), text, ("⟧", "bold"))
        whole.append(text)
    whole.rstrip()
    return whole


def _styled(text: str, underlined: Mask, start: int, end: int) -> Text:
    styled, done = Text(), start
    for left, right in (start + runs_of(underlined[start:end])).tolist():
        styled.append(visible(text, done, left)).append(visible(text, left, right), "underline")
        done = right
    return styled.append(visible(text, done, end))
