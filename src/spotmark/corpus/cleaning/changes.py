"""Go through the flagged rows of a file, and work out what to delete from each."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from spotmark._base.secrets import SecretFinder
from spotmark.corpus.cleaning.deletions import (
    Cut,
    Span,
    json_values,
    read_string,
    with_gaps,
    without,
)
from spotmark.corpus.plan import ScanSettings
from spotmark.corpus.rows import PLACE_FIELDS, Row, label_of
from spotmark.errors import InputError
from spotmark.records.chats import ARGUMENTS, Steps, strings_in
from spotmark.records.records import Columns

# A stretch may run over into a tool's other arguments, which are too short to show a mark.
_FEWEST_CHARACTERS_OF_ANOTHER_ARGUMENT = 200


@dataclass
class Changes:
    """This is a cursor over the rows of one file that are to be dropped or cut.

    The function that copies the file calls `take` or `take_cuts` when it comes to `next_position`.

    Attributes:
        read_rows: Starts a new pass over the scan's results for those rows, in the file's order.
        drops: Whether the rows are dropped. Otherwise their passages and undecided text are cut.
        settings: The settings of the scan.
        finder: Finds the secrets that must stay out of the copy.
        counts: How many rows were "dropped", "cut", or kept as "unplaced" for lack of places.
            A cut row in which a text is left empty also counts as "emptied".
        failures: Why single rows had to be left out.
    """

    read_rows: Callable[[], Iterator[Row]]
    drops: bool
    settings: ScanSettings
    finder: SecretFinder

    def __post_init__(self) -> None:
        """Start at the first row."""
        self.failures: list[str] = []
        self.rewind()

    def rewind(self) -> None:
        """Start again from the file's first row."""
        self.counts = Counter(emptied=0)  # Stored even if 0, to show that they were counted.
        self._rows = self.read_rows()
        self._advance()

    def _advance(self) -> None:
        """Move `next_row` to the next row that can be changed, or to None at the end."""
        self.next_row = next(self._rows, None)
        while self.next_row and not (self.drops or _can_be_cut(self.next_row)):
            self.counts["unplaced"] += 1
            self.next_row = next(self._rows, None)

    @property
    def next_position(self) -> int | None:
        """Return the position in the file of the next row to change, or None if none is left."""
        return None if self.next_row is None else self.next_row["position"]

    def take(self) -> list[Row]:
        """Count the next row as changed, and return the stretches of it that are to go."""
        assert self.next_row is not None
        stretches = _stretches_of(self.next_row)
        self.counts["dropped" if self.drops else "cut"] += 1
        self._advance()
        return stretches

    def take_cuts(self, cells: Mapping[str, Any], columns: Columns) -> list[Cut]:
        """Take the next row, which has these cells, and return what to delete from them.

        The path of each cut begins with the name of a column.
        """
        row = self.next_row
        assert row is not None
        stretches = self.take()
        if self.settings.token_ids_column:
            column = columns.content
            spans = [(stretch["token_start"], stretch["token_end"]) for stretch in stretches]
            if not without(list(range(row["n_tokens"])), spans):
                self.counts["emptied"] += 1
            return [Cut(column.steps_in(cells[column.name]), spans, of_token_ids=True)]
        cuts = []
        is_emptied = False
        text_columns = (columns.content, *columns.more)
        for option, column in zip(self.settings.text_columns, text_columns, strict=True):
            cell = cells[column.name]
            for string in strings_in(column.within(cell)):
                labels = (None, label_of(option, string))
                spans = spans_of(each for each in stretches if each.get("column") in labels)
                if not spans:
                    continue
                for steps in string.steps, *string.copies:
                    path = (*column.steps_in(cell), *steps)
                    if path[-1] in ARGUMENTS and steps and string.text.lstrip()[:1] in "{[":
                        cuts += _cuts_in_arguments(path, string.text, spans)
                    else:
                        cut = Cut(path, with_gaps(string.text, spans))
                        cuts.append(cut)
                        if not without(string.text, cut.spans):
                            is_emptied = True
        if is_emptied:
            self.counts["emptied"] += 1
        return cuts


def _stretches_of(row: Row) -> list[Row]:
    """List the stretches of a row's text that carry the mark, or may."""
    return [stretch for name in PLACE_FIELDS for stretch in row.get(name) or ()]


def _can_be_cut(row: Row) -> bool:
    """Return whether a row says where its mark may be. Its passages alone do not say that."""
    return row.get("undecided") is not None and bool(_stretches_of(row))


@contextmanager
def noting_failure(name: str, failures: list[str]) -> Iterator[None]:
    """Add the cause to `failures` if the named file or mail cannot be copied, and go on."""
    try:
        yield
    except (InputError, FileNotFoundError, PermissionError) as error:
        failures.append(f"{name}: {getattr(error, 'strerror', error)}")


def spans_of(stretches: Iterable[Row]) -> list[Span]:
    """Return the range of characters that each stretch covers."""
    return [(stretch["start"], stretch["end"]) for stretch in stretches]


def _cuts_in_arguments(path: Steps, arguments: str, spans: list[Span]) -> list[Cut]:
    """Turn ranges of a tool's arguments, which are JSON, into cuts within their marked values."""
    cuts = []
    for steps, (start, end) in json_values(arguments).items():
        if arguments[start] == '"':
            value, offsets = read_string(arguments, start, end)
            starts = offsets[:-1]
            inside = [(bisect_left(starts, low), bisect_left(starts, high)) for low, high in spans]
            cuts.append(Cut((*path, *steps), with_gaps(value, inside)))
    lengths = [sum(high - low for low, high in cut.spans) for cut in cuts]
    least = min(max(lengths, default=0), _FEWEST_CHARACTERS_OF_ANOTHER_ARGUMENT)
    return [cut for cut, length in zip(cuts, lengths, strict=True) if length >= least]
