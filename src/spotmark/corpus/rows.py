"""The fields of a scan's output row: where it came from, and its result."""

import json
import math
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, TypeAlias

from spotmark.corpus.contents import RowContent, label_of
from spotmark.records.chats import BETWEEN_STRINGS
from spotmark.records.records import Record
from spotmark.result import Result, rounded

Row: TypeAlias = dict[str, Any]


def origin_of(record: Record) -> Row:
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


def result_fields(result: Result, content: RowContent) -> Row:
    """Give a result as a row has it: rounded, and with passages placed in a chat's own strings."""
    fields = rounded(result).to_dict()
    if content.strings and result.verdict == "watermarked":
        for name in "passages", "repeats":
            fields[name] = list(_placed_in_strings(fields[name], content))
    return fields


def _placed_in_strings(spans: list[Row], content: RowContent) -> Iterator[Row]:
    """Split spans of a chat's joined text into parts that each lie in one of its strings.

    A part's offsets count from the start of its string, which it names by column and turn.
    """
    strings = content.strings
    starts = [0, *accumulate(len(string.text) + len(BETWEEN_STRINGS) for _, string in strings)]
    for span in spans:
        first = bisect_right(starts, span["start"]) - 1
        after_last = bisect_right(starts, span["end"] - 1)
        for i in range(first, after_last):
            column, string = strings[i]
            start = max(span["start"] - starts[i], 0)
            end = min(span["end"] - starts[i], len(string.text))
            if string.text[start:end].strip():
                label = label_of(column, string)
                yield span | {"start": start, "end": end, "column": label, "turn": string.turn}
