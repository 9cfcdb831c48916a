"""What becomes of each flagged row in a clean copy."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from spotmark.corpus.cleaning.deletions import Cut, Span, character_edges, json_values
from spotmark.corpus.contents import label_of
from spotmark.corpus.rows import Row
from spotmark.corpus.settings import ScanSettings
from spotmark.records.chats import ARGUMENTS, Steps, strings_in
from spotmark.records.records import Columns

# A passage may run over into a tool's other arguments, which are too short to show a mark.
_FEWEST_CHARACTERS_OF_ANOTHER_ARGUMENT = 200


@dataclass(frozen=True)
class Cleaning:
    """How a copy is made."""

    mode: Literal["drop", "cut"]
    threshold: float | None  # Rows with a p-value up to this are changed. With None, none is.


class Changes:
    """Goes through the rows of one file that are to be dropped or cut, and counts them."""

    def __init__(
        self, read_rows: Callable[[], Iterator[Row]], cleaning: Cleaning, settings: ScanSettings
    ) -> None:
        self.settings = settings
        self.drops = cleaning.mode == "drop"
        self.counts = Counter[str]()
        self.failures: list[str] = []  # Of single rows, which are then left out.
        self._read_rows = read_rows
        self.rewind()

    def rewind(self) -> None:
        """Start again from the file's first row."""
        self.counts.clear()
        self._rows = self._read_rows()
        self._advance()

    def _advance(self) -> None:
        for row in self._rows:
            if self.drops or row.get("passages"):
                self._next: Row | None = row
                return
            self.counts["unplaced"] += 1
        self._next = None

    @property
    def remain(self) -> bool:
        return self._next is not None

    @property
    def next_position(self) -> int | None:
        return None if self._next is None else self._next["position"]

    def take(self) -> list[Row]:
        """Count the next row as changed, and return its passages and their repeats."""
        assert self._next is not None
        spans = (self._next.get("passages") or []) + (self._next.get("repeats") or [])
        self.counts["dropped" if self.drops else "cut"] += 1
        self._advance()
        return spans

    def take_cuts(self, cells: Mapping[str, Any], columns: Columns) -> list[Cut]:
        """Take the next row, which has these cells. Each cut's path begins with a column's name."""
        spans = self.take()
        if self.settings.token_ids_column:
            column = columns.content
            ranges = [(span["token_start"], span["token_end"]) for span in spans]
            return [Cut(column.steps_in(cells[column.name]), ranges, of_token_ids=True)]
        cuts = []
        for option, column in zip(
            self.settings.text_columns, (columns.content, *columns.more), strict=True
        ):
            cell = cells[column.name]
            for string in strings_in(column.within(cell)):
                labels = None, label_of(option, string)
                own = [
                    (each["start"], each["end"]) for each in spans if each.get("column") in labels
                ]
                if not own:
                    continue
                path = (*column.steps_in(cell), *string.steps)
                if path[-1] in ARGUMENTS and string.steps and string.text.lstrip()[:1] in "{[":
                    cuts += _cuts_in_arguments(path, string.text, own)
                else:
                    cuts.append(Cut(path, own))
        return cuts

    def leave_out(self, cause: str) -> None:
        """Count the row that was just taken as dropped, because it could not be cut."""
        self.counts.update(cut=-1, dropped=1)
        self.failures.append(cause)


def _cuts_in_arguments(path: Steps, arguments: str, spans: list[Span]) -> list[Cut]:
    """Turn ranges of a tool's arguments, which are JSON, into cuts within their marked values."""
    cuts = []
    for steps, (start, end) in json_values(arguments).items():
        if arguments[start] == '"':
            starts = character_edges(arguments, start, end)[:-1]
            inside = [
                (bisect_left(starts, first), bisect_left(starts, last)) for first, last in spans
            ]
            cuts.append(Cut((*path, *steps), inside))
    lengths = [sum(last - first for first, last in cut.spans) for cut in cuts]
    least = min(max(lengths, default=0), _FEWEST_CHARACTERS_OF_ANOTHER_ARGUMENT)
    return [cut for cut, length in zip(cuts, lengths, strict=True) if length >= least]
