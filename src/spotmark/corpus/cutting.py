"""What becomes of a flagged row in a cleaned copy."""

import json
import re
from collections import Counter
from collections.abc import Iterator, MutableMapping
from dataclasses import dataclass
from typing import Any, Literal

from spotmark.corpus.contents import label_of, token_ids_in
from spotmark.corpus.readers.records import Columns
from spotmark.corpus.rows import Row
from spotmark.corpus.settings import ScanSettings
from spotmark.corpus.turns import ARGUMENTS, strings_in, with_text

_JSON_STRING = re.compile(r'"((?:[^"\\]++|\\.)*+)(?:"(\s*:)?|\\?\Z)', re.DOTALL)
_JSON_CHARACTER = re.compile(r"\\u[dD][89abAB]..\\u....|\\u....|\\.|.", re.DOTALL)


@dataclass(frozen=True)
class Cleaning:
    """How a copy is made."""

    mode: Literal["drop", "cut"]
    threshold: float | None  # Rows with a p-value up to this are changed. With None, none is.


class Cutter:
    """Follows one file's rows, in order."""

    def __init__(self, flagged: Iterator[Row], cleaning: Cleaning, settings: ScanSettings) -> None:
        self._flagged, self._cuts, self._settings = flagged, cleaning.mode == "cut", settings
        self._next, self.counts = next(flagged, None), Counter[str]()

    @property
    def has_rows(self) -> bool:
        return self._next is not None

    @property
    def next_position(self) -> float:
        """Of the next flagged row."""
        return float("inf") if self._next is None else self._next["position"]

    def cleaned(self, cells: MutableMapping[str, Any] | None, columns: Columns) -> bool | None:
        """Deals with that row: True if its `cells` were cut, False if it stays, None to drop it.

        `cells` is None for a row that cannot be rewritten.
        """
        row, self._next = self._next, next(self._flagged, None)
        assert row is not None
        spans = (row.get("passages") or []) + (row.get("repeats") or [])
        outcome = "dropped"
        if self._cuts and not spans:
            outcome = "unplaced"
        elif self._cuts and cells is not None and self._cut(cells, columns, spans):
            outcome = "cut"
        self.counts[outcome] += 1
        return {"cut": True, "unplaced": False}.get(outcome)

    def _cut(self, cells: MutableMapping[str, Any], columns: Columns, spans: list[Row]) -> bool:
        if self._settings.token_ids_column:
            name, path = columns.content
            ids = columns.content.within(cells[name])
            left = _without(token_ids_in(ids), [(s["token_start"], s["token_end"]) for s in spans])
            cells[name] = with_text(
                cells[name], (*path,), json.dumps(left) if isinstance(ids, str) else left
            )
            return True
        texts = zip(self._settings.text_columns, (columns.content, *columns.more), strict=False)
        # All are found before any is changed, since two options may name the same cell.
        strings = [
            (label_of(n, s), c, s) for n, c in texts for s in strings_in(c.within(cells[c.name]))
        ]
        for label, (name, path), string in strings:
            if own := [(s["start"], s["end"]) for s in spans if s.get("column") in (None, label)]:
                steps = (*path, *string.steps)
                if steps and steps[-1] in ARGUMENTS and string.text.lstrip().startswith(("{", "[")):
                    own = list(_within_json_strings(string.text, own))
                try:
                    cells[name] = with_text(cells[name], steps, _without(string.text, own))
                except LookupError:  # As in a tool's arguments, which are no string.
                    return False
        return True


def _within_json_strings(text: str, ranges: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Only whole characters of the values, so that a tool's arguments stay valid JSON."""
    is_cut = bytearray(len(text))
    for start, end in ranges:
        is_cut[start:end] = b"\1" * (end - start)
    for value in (each for each in _JSON_STRING.finditer(text) if not each[2]):
        characters = _JSON_CHARACTER.finditer(text, *value.span(1))
        yield from (each.span() for each in characters if is_cut[each.start()])


def _without(items: Any, ranges: list[tuple[int, int]]) -> Any:
    left, done = items[:0], 0
    for start, end in sorted(ranges):
        left += items[done:start]
        done = max(done, end)
    return left + items[done:]
