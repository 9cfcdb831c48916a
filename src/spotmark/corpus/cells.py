"""The cells that a scan copies from its input into its rows: ids and kept columns."""

import json
import math
from typing import Any

from spotmark.records.records import Record


def origin_of(record: Record) -> dict[str, Any]:
    """Return a record's id, file and position. One with no id is named by its place."""
    identifier = record.id
    is_nan = isinstance(identifier, float) and math.isnan(identifier)
    if identifier is None or identifier == "" or is_nan:
        identifier = record.place
    elif not isinstance(identifier, int | float):
        identifier = as_string(identifier)
    return {"id": identifier, "file": record.file, "position": record.position}


def as_string(value: Any) -> str:
    """Convert any cell to a string that is valid in UTF-8, so that every output can hold it."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    text = json.dumps(value, default=str) if isinstance(value, list | dict) else str(value)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def as_json(value: Any) -> Any:
    """Return a cell as it is, but with a string for each part that JSON has no type for."""
    if isinstance(value, dict):
        return {as_string(name): as_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_json, value))
    return value if isinstance(value, int | float | None) else as_string(value)
