"""What the experiments share: tables of results, and a way to show progress."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

from spotmark.text.display import visible_line

Row: TypeAlias = dict[str, Any]  # From each column's name to its value.
Table: TypeAlias = list[Row]
_Step = TypeVar("_Step")


class Tracker(Protocol):
    """A function that shows the progress of a loop."""

    def __call__(self, steps: Sequence[_Step], description: str, /) -> Iterable[_Step]:
        """Yield the steps, and show under this description how many are done."""


def silently(steps: Sequence[_Step], description: str) -> Iterable[_Step]:
    """Return the steps as they are. This is the `Tracker` that shows nothing."""
    return steps


def where(table: Table, **wanted: Any) -> Table:
    """Return the rows that have these values in these columns."""
    return [row for row in table if all(row[name] == value for name, value in wanted.items())]


def column(table: Table, name: str) -> list[Any]:
    """Return a column's values, one for each row."""
    return [row[name] for row in table]


def distinct(table: Table, name: str) -> list[Any]:
    """Return a column's values, each once, in order of first appearance."""
    return list(dict.fromkeys(column(table, name)))


def format_label(value: Any) -> str:
    """Format a value as the name of a row or a column."""
    return f"{value:g}" if isinstance(value, float) else visible_line(str(value))


def format_table(
    title: str, table: Table, labels: Sequence[str], method: str, figure: Sequence[str]
) -> str:
    """Lay a table out as text, with a column for each method and a row for each set of labels.

    `figure` names the columns of a value and of its interval's ends, which go on a second line.
    An empty table gives an empty string.
    """
    if not table:
        return ""
    methods = distinct(table, method)
    cells: dict[tuple[Any, ...], dict[str, list[float]]] = {}
    for row in table:
        by_method = cells.setdefault(tuple(row[name] for name in labels), {})
        by_method[row[method]] = [row[name] for name in figure]
    lines = [[*labels, *map(format_label, methods)]]
    for values, by_method in cells.items():
        pairs = zip(labels, values, strict=True)
        names = ["" if pair == ("amount", 0) else format_label(pair[1]) for pair in pairs]
        figures = [by_method[name] for name in methods]
        lines.append(names + [f"{value:.3g}" for value, _, _ in figures])
        lines.append([""] * len(names) + [f"{low:.2g}–{high:.2g}" for _, low, high in figures])
    widths = [max(map(len, cells_of_column)) for cells_of_column in zip(*lines, strict=True)]
    padded = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
    return f"{title}, with 95% intervals\n\n" + "\n".join(padded) + "\n"


def to_csv(table: Table) -> str:
    """Return a table as CSV, under a header of its first row's column names."""
    text = io.StringIO()
    writer = csv.DictWriter(text, table[0])
    writer.writeheader()
    writer.writerows({name: _csv_cell(value) for name, value in row.items()} for row in table)
    return text.getvalue()


def _csv_cell(value: Any) -> Any:
    """Round a float to seven digits, and quote a text that a spreadsheet would run as a formula."""
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@")):
        return f"'{value}"  # A model's name is the user's text.
    return f"{value:.7g}" if isinstance(value, float) else value
