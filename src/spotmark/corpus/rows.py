"""The fields of a row that say where it came from, and where its passages are."""

import json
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
    identifier = record.id
    if identifier is None or identifier == "" or identifier != identifier:  # The last is NaN.
        identifier = record.place
    elif not isinstance(identifier, int | float):
        identifier = as_string(identifier)
    return {"id": identifier, "file": record.file, "position": record.position}


def as_string(value: Any) -> str:
    """One that any output can hold."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    text = json.dumps(value, default=str) if isinstance(value, list | dict) else str(value)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def as_json(value: Any) -> Any:
    """The value itself, less what JSON has no form for."""
    if isinstance(value, dict):
        return {as_string(name): as_json(each) for name, each in value.items()}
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
    """Passages or repeats of the joined text, each cut to one string, and counted from it."""
    strings = content.strings
    starts = [0, *accumulate(len(each.text) + len(BETWEEN_STRINGS) for _, each in strings)]
    for span in spans:
        for i in range(
            bisect_right(starts, span["start"]) - 1, bisect_right(starts, span["end"] - 1)
        ):
            column, string = strings[i]
            start, end = (
                max(span["start"] - starts[i], 0),
                min(span["end"] - starts[i], len(string.text)),
            )
            if string.text[start:end].strip():
                yield span | {
                    "start": start,
                    "end": end,
                    "column": label_of(column, string),
                    "turn": string.turn,
                }
