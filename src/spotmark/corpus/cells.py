"""The cells that a scan copies from its input into its rows: ids and kept columns."""

import json
import math
from typing import Any

from spotmark._base.secrets import NOT_SHOWN
from spotmark.records.records import ArrowCell, Record


def origin_of(record: Record) -> dict[str, Any]:
    """Return a record's id, file and position. One with no id is named by its place."""
    value = value_of(record.id)
    is_missing = value is None or value == "" or (isinstance(value, float) and math.isnan(value))
    identifier = record.place if is_missing else as_cell(record.id)
    return {"id": identifier, "file": record.file, "position": record.position}


def value_of(cell: Any) -> Any:
    """Return a cell's value in Python, whether or not it comes with its Arrow type."""
    return cell.value if isinstance(cell, ArrowCell) else cell


def as_cell(cell: Any) -> Any:
    """Return a cell as a row holds it: with its Arrow type if it has one, and else as JSON."""
    return cell if isinstance(cell, ArrowCell) else as_json(cell)


def as_string(value: Any) -> str:
    """Convert any cell to a string that is valid in UTF-8, so that every output can hold it."""
    value = value_of(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    text = json.dumps(value, default=str) if isinstance(value, list | dict) else str(value)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def group_name(cell: Any) -> str | None:
    """Return the name of the group that a cell puts its row in, or None if it shows none."""
    value = value_of(cell)
    if isinstance(value, float):  # pandas writes integers so, in a column with a missing value.
        if math.isnan(value):
            return None
        value = int(value) if value.is_integer() and abs(value) <= 2**53 else value
    return None if value is None or value in ("", NOT_SHOWN) else as_string(value)


def as_json(value: Any) -> Any:
    """Return a cell as it is, but with a string for each part that JSON has no type for."""
    if isinstance(value, list) and value and isinstance(value[0], tuple):  # Arrow's map.
        value = {as_string(name): item for name, item in value}
    if isinstance(value, dict):
        return {as_string(name): as_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_json, value))
    return value if isinstance(value, int | float | None) else as_string(value)
