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
    return render_page("spotmark.audit", "audit.html", findings=findings, wording=wording)


def print_audit(console: Console, findings: Findings) -> None:
    def indented(part: Text | Table) -> None:
        console.print(Padding(part, (0, 0, 0, 3), expand=False))

    console.print(Text(wording.headline(findings), "bold"))
    console.print(_pairs(wording.conditions(findings)))
    for note in findings.notes:
        console.print(_text(note))
    for number, section in enumerate(wording.sections(findings), 1):
        console.print(Text(f"\n{number}. {section.question}", "bold"))
        indented(_text(section.answer))
        for cause in section.causes:
            indented(_pairs({"Cause": cause.finding, "Fix": cause.fix}, "bold yellow"))
        if section.rows:
            table = Table(*section.headings, box=None, pad_edge=False, header_style="dim")
            for row in section.rows:
                table.add_row(*map(_text, row))
            indented(table)
        if section.note:
            indented(_text(section.note, "dim"))


def _pairs(pairs: dict[str, str], style: str = "dim") -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column()
    grid.add_column(overflow="fold")
    for label, value in pairs.items():
        grid.add_row(Text(label, style), _text(value))
    return grid


def _text(cell: str | Rate, style: str = "") -> Text:
    if isinstance(cell, str):
        return Text(visible_line(cell), style)
    around = f" ({wording.interval(cell)}; {cell.texts:,})"
    return Text.assemble(f"{wording.percent(cell.rate):>4}", (around, "dim"))
