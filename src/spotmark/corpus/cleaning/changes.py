"""Go through the flagged rows of a file, and work out what to delete from each."""

from bisect import bisect_left
from collections import Counter, defaultdict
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
from spotmark.corpus.cleaning.token_lists import emptying_cuts, names_tokens
from spotmark.corpus.plan import ScanSettings
from spotmark.corpus.rows import PLACE_FIELDS, Row, label_of
from spotmark.errors import InputError
from spotmark.records.chats import Utterance, read_cell
from spotmark.records.log_walk import SpelledObject, Steps
from spotmark.records.records import Columns
from spotmark.records.spellings import origins_in, read_stored, without_list_markers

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
        by_label = defaultdict(list)
        for stretch in stretches:  # In a plain text, it names no column.
            by_label[stretch.get("column") or self.settings.text_columns[0]].append(stretch)
        unused = set(by_label)
        cuts = []
        is_emptied = False
        texts: set[Steps] = set()  # An answer may be JSON with a field called "tokens".
        turns: set[Steps] = set()
        cut_turns: set[Steps] = set()
        text_columns = (columns.content, *columns.more)
        for option, column in zip(self.settings.text_columns, text_columns, strict=True):
            cell = cells[column.name]
            for string in read_cell(column.within(cell)).strings:
                spans = []
                for stored in string.pieces, *string.copies:
                    offset = 0
                    for steps, piece in stored:
                        label = label_of(option, steps)
                        unused.discard(label)
                        texts.add((*column.steps_in(cell), *steps))
                        spans += [(offset + a, offset + b) for a, b in spans_of(by_label[label])]
                        offset += len(piece)
                if string.message:
                    turn = (*column.steps_in(cell), *string.message.steps)
                    (cut_turns if spans else turns).add(turn)
                if spans:
                    deleted, is_whole = _spans_to_cut(string, spans)
                    is_emptied |= is_whole
                    for cut in _cuts_in_pieces(string, deleted):
                        cuts.append(cut._replace(path=(*column.steps_in(cell), *cut.path)))
        if unused:
            raise InputError(
                f"The scan flagged {min(unused)}, which this release does not read as a model's "
                "text. Scan into a new folder."
            )
        if is_emptied:
            self.counts["emptied"] += 1
        text_names = {column.name for column in text_columns}
        for name, cell in cells.items():
            if name in text_names or names_tokens(name):
                cuts += emptying_cuts(name, cell, texts | (turns - cut_turns))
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


def _spans_to_cut(string: Utterance, flagged: list[Span]) -> tuple[list[Span], bool]:
    """Choose what to delete for the flagged spans of a stored string. Say if no text is left.

    Tags, quotation marks and the structure of a tool's arguments stay, and an escape goes whole.
    """
    text = without_list_markers(string.document)
    origins = origins_in(string.stored, is_arguments=string.is_arguments)
    spans = flagged
    if origins is not None:
        spelled = [at for at, (low, high) in enumerate(origins) if low < high]
        starts = [origins[at][0] for at in spelled]
        ranges = [(bisect_left(starts, low), bisect_left(starts, high)) for low, high in flagged]
        spans = [(spelled[first], spelled[last - 1] + 1) for first, last in ranges if first < last]
    if string.is_arguments and text.lstrip()[:1] in "{[":
        spans = _spans_in_arguments(text, spans)
    else:
        spans = with_gaps(text, spans)
    left = without(text, spans)
    if origins is None:
        return spans, not left
    deleted = _joined(origin for start, end in spans for origin in origins[start:end])
    if string.document.formatting.source:
        page_left = without_list_markers(read_stored(without(string.stored, deleted)))
        if "".join(page_left.split()) != "".join(left.split()):
            raise InputError("The HTML in a row cannot be cut without changing the rest.")
    return deleted, not left


def _joined(spans: Iterable[Span]) -> list[Span]:
    """Join the spans that touch, and leave out empty ones. They must come in order."""
    joined: list[Span] = []
    for start, end in spans:
        if start < end and joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], end
        elif start < end:
            joined.append((start, end))
    return joined


def _spans_in_arguments(arguments: str, spans: list[Span]) -> list[Span]:
    """Narrow some spans of a tool's arguments, which are JSON, to their marked values."""
    by_value = []
    lengths = []
    for start, end in json_values(arguments).values():
        if arguments[start] == '"':
            value, offsets = read_string(arguments, start, end)
            starts = offsets[:-1]
            inside = [(bisect_left(starts, low), bisect_left(starts, high)) for low, high in spans]
            inside = with_gaps(value, inside)
            by_value.append([(offsets[low], offsets[high]) for low, high in inside])
            lengths.append(sum(high - low for low, high in inside))
    least = min(max(lengths, default=0), _FEWEST_CHARACTERS_OF_ANOTHER_ARGUMENT)
    pairs = zip(by_value, lengths, strict=True)
    return [span for own, length in pairs if length >= least for span in own]


def _cuts_in_pieces(string: Utterance, spans: list[Span]) -> Iterator[Cut]:
    """Turn spans of a stored string into cuts of its pieces, and of those of each copy of it."""
    for stored in string.pieces, *string.copies:
        by_piece = defaultdict(list)
        for start, end in spans:
            for steps, low, high in string._replace(pieces=stored).pieces_of(start, end):
                by_piece[steps].append((low, high))
        for steps, piece in stored:
            if isinstance(piece, SpelledObject):
                yield from _cuts_in_object(steps, piece, by_piece[steps])
            elif by_piece[steps]:
                yield Cut(steps, by_piece[steps])


def _cuts_in_object(path: Steps, spelled: str, spans: list[Span]) -> Iterator[Cut]:
    """Turn spans of the JSON that stands for an object into cuts of the object's own strings."""
    for steps, (start, end) in json_values(spelled).items():
        if own := [span for span in spans if start < span[0] < end]:
            _, offsets = read_string(spelled, start, end)
            inside = [(bisect_left(offsets, low), bisect_left(offsets, high)) for low, high in own]
            yield Cut((*path, *steps), inside)
