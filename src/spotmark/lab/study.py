"""What the experiments share: tables of results, and a way to show progress."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

Table: TypeAlias = list[dict[str, Any]]
_Step = TypeVar("_Step")


class Tracker(Protocol):
    def __call__(self, steps: Sequence[_Step], description: str, /) -> Iterable[_Step]: ...


def silently(steps: Sequence[_Step], description: str) -> Iterable[_Step]:
    return steps


def where(table: Table, **wanted: Any) -> Table:
    return [row for row in table if all(row[name] == value for name, value in wanted.items())]


def column(table: Table, name: str) -> list[Any]:
    return [row[name] for row in table]


def distinct(table: Table, name: str) -> list[Any]:
    """A column's values, each once, in order."""
    return list(dict.fromkeys(column(table, name)))


def to_csv(table: Table) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, table[0])
    writer.writeheader()
    writer.writerows({name: _cell(value) for name, value in row.items()} for row in table)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@")):
        return f"'{value}"  # A model's name is the user's text, and must not become a formula.
    return f"{value:.7g}" if isinstance(value, float) else value
