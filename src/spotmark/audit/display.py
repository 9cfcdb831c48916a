"""An audit in a terminal, and as one HTML file that loads nothing and runs nothing."""

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from spotmark.audit import wording
from spotmark.audit.findings import Findings
from spotmark.report.html import render_page
from spotmark.stats.proportions import Rate
from spotmark.text.display import visible_line


def render_audit(findings: Findings) -> str:
    """Return the findings as an HTML page."""
    return render_page("spotmark.audit", "audit.html", findings=findings, wording=wording)


def print_audit(console: Console, findings: Findings) -> None:
    """Print the findings to a terminal: the headline, the conditions, and each section."""

    def indented(part: Text | Table) -> None:
        """Print a part of a section, indented under its question."""
        console.print(Padding(part, (0, 0, 0, 3), expand=False))

    console.print(Text(wording.headline(findings), "bold"))
    console.print(_label_grid(wording.conditions(findings)))
    for note in findings.notes:
        console.print(_text(note))
    for number, section in enumerate(wording.sections(findings), 1):
        console.print(Text(f"\n{number}. {section.question}", "bold"))
        indented(_text(section.answer))
        for cause in section.causes:
            indented(_label_grid({"Cause": cause.finding, "Fix": cause.fix}, "bold yellow"))
        if section.rows:
            table = Table(*section.headings, box=None, pad_edge=False, header_style="dim")
            for row in section.rows:
                table.add_row(*map(_text, row))
            indented(table)
        if section.note:
            indented(_text(section.note, "dim"))


def _label_grid(pairs: dict[str, str], style: str = "dim") -> Table:
    """Return a grid of labels, in `style`, beside their values."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column()
    grid.add_column(overflow="fold")
    for label, value in pairs.items():
        grid.add_row(Text(label, style), _text(value))
    return grid


def _text(cell: str | Rate, style: str = "") -> Text:
    """Return a string with its control characters made visible, or a rate with its interval."""
    if isinstance(cell, str):
        return Text(visible_line(cell), style)
    details = f" ({wording.interval(cell)}; {cell.texts:,})"
    return Text.assemble(f"{wording.percent(cell.rate):>4}", (details, "dim"))
