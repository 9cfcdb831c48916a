"""What the experiments share: tables of results, and a way to show progress."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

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
