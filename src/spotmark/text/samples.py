"""Files of many short texts, such as prompts or samples of traffic."""

import json
import re
from pathlib import Path

from spotmark.errors import InputError
from spotmark.text.files import read_text
from spotmark.text.limits import MAX_CHARACTERS, MAX_SAMPLES_BYTES, TOO_LONG, TOO_MANY_SAMPLES

_FIELDS = "text", "prompt"


def read_samples(path: Path, fields: tuple[str, ...] = _FIELDS) -> list[str]:
    """One text a line: JSON Lines with one of `fields`, or else plain. Blank lines are skipped."""
    try:
        if path.suffix.lower() in (".csv", ".tsv"):
            raise InputError('A table is not read. Save JSON Lines, such as {"text": "..."}.')
        lines = enumerate(
            re.split("\r\n?|\n", read_text(path, (MAX_SAMPLES_BYTES, TOO_MANY_SAMPLES))), 1
        )
        filled = [(number, line.strip()) for number, line in lines if line.strip()]
        if not filled:
            raise InputError("It holds no text.")
        if long := next((number for number, line in filled if len(line) > MAX_CHARACTERS), None):
            raise InputError(f"Line {long} is {TOO_LONG}")
        if path.suffix.lower() in (".json", ".jsonl", ".ndjson") or filled[0][1].startswith('{"'):
            return [_field(line, number, fields) for number, line in filled]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return [line for _, line in filled]


def _field(line: str, number: int, fields: tuple[str, ...]) -> str:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError):
        raise InputError(f"Line {number} is not JSON. Write one whole object a line.") from None
    for name in fields:
        if isinstance(row, dict) and isinstance(row.get(name), str):
            return str(row[name])
    raise InputError(
        f"Line {number} is not an object with a string {' or '.join(map(repr, fields))}."
    )
