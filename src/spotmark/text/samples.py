"""Files of many short texts, such as prompts or samples of traffic."""

import json
import re
import warnings
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeAlias

from spotmark.errors import InputError, SpotmarkWarning
from spotmark.text.files import read_text
from spotmark.text.limits import MAX_CHARACTERS, MAX_SAMPLES_BYTES, TOO_LONG, TOO_MANY_SAMPLES

LineRow: TypeAlias = dict[str, Any] | InputError


def read_samples(path: Path, *, of_prompts: bool = False) -> list[str]:
    fields = ("prompt", "text") if of_prompts else ("text", "prompt")
    rows = read_rows(path, of_prompts=of_prompts)
    return [_field(row, fields, f"{path}: Line {number}") for number, row in rows]


def read_rows(path: Path, *, of_prompts: bool = False) -> list[tuple[int, LineRow]]:
    """Each line that is not blank, after its number. A plain line is a row's `text`."""
    try:
        if path.suffix.lower() in (".csv", ".tsv"):
            raise InputError("A table is not read. Save JSON Lines, or one text a line.")
        lines = enumerate(
            re.split("\r\n?|\n", read_text(path, (MAX_SAMPLES_BYTES, TOO_MANY_SAMPLES))), 1
        )
        filled = [(number, line.strip()) for number, line in lines if line.strip()]
        if not filled:
            raise InputError("It holds no text.")
        if long := next((number for number, line in filled if len(line) > MAX_CHARACTERS), None):
            raise InputError(f"Line {long} is {TOO_LONG}")
        if path.suffix.lower() in (".json", ".jsonl", ".ndjson") or filled[0][1].startswith('{"'):
            return [(number, _row(line)) for number, line in filled]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    # Blank lines may part an answer's paragraphs, but between all prompts they are just spacing.
    apart = [after - before > 1 for (before, _), (after, _) in pairwise(filled)]
    if (any(apart) and not (of_prompts and all(apart))) or '{"' in filled[0][1]:
        message = (
            f"Each line of {path} is taken as one plain text. For longer ones, use JSON Lines."
        )
        warnings.warn(message, SpotmarkWarning, stacklevel=1)
    return [(number, {"text": line}) for number, line in filled]


def _row(line: str) -> LineRow:
    with suppress(ValueError, RecursionError):
        if isinstance(row := json.loads(line), dict):
            return row
    return InputError("It is not JSON. Write one whole object a line.")


def _field(row: LineRow, fields: tuple[str, ...], place: str) -> str:
    if isinstance(row, InputError):
        raise InputError(f"{place}: {row}")
    for name in fields:
        if isinstance(row.get(name), str):
            return str(row[name])
    raise InputError(f"{place} has no string {' or '.join(map(repr, fields))}.")
