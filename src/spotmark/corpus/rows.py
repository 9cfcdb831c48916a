"""This module turns a record into what is checked, and a result into a scan's output row."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

from spotmark.assist.prompts import Messages, as_messages, messages_in
from spotmark.corpus.plan import ScanSettings
from spotmark.documents.document import Document
from spotmark.errors import InputError
from spotmark.pipeline.inputs import Content, Prompt, Turn
from spotmark.records.chats import (
    BETWEEN_STRINGS,
    Utterance,
    as_prompt,
    decoded,
    joined_turns,
    read_cell,
    reading_order,
)
from spotmark.records.log_walk import Steps
from spotmark.records.records import Record
from spotmark.records.spellings import origins_in
from spotmark.result import Result, rounded_dict
from spotmark.text.formatting import NO_FORMATTING, Formatting, join_formatting
from spotmark.text.limits import as_text
from spotmark.text.token_ids import as_token_ids

_LIST_OF_NUMBERS = re.compile(r"\[?[\d\s,]*\]?", re.ASCII)
# A string that opens in any other way is plain prose: no JSON, stream of events or HTML.
_MAY_BE_ENCODED = re.compile(r'\s*(?:[\[{"<]|data:|event:|: )')
Row: TypeAlias = dict[str, Any]
PLACE_FIELDS = "passages", "undecided", "repeats"  # Each lists stretches of a row's text.


class RowContent(NamedTuple):
    """This is what is checked of one row, with what is needed to build its prompt."""

    content: Content
    messages: Messages  # From the prompt column.
    # If the text is not simply one cell's: the strings that it was joined from, by column.
    strings: Sequence[tuple[str, Utterance]] = ()

    def prompt(self) -> Prompt:
        """Return what an assist is told. In a chat, a turn's prompt is the turns before it."""
        turns = []
        start = 0
        for turn in joined_turns(self.strings):
            messages = as_messages(as_prompt(turn.earlier())) or self.messages
            turns += reading_order(turn.text, messages, turn.reasoning, start)
            start += len(turn.text) + len(BETWEEN_STRINGS)
        return Prompt.of_turns(turns or [Turn(0, self.messages)])


def content_of(record: Record, settings: ScanSettings) -> RowContent | InputError:
    """Return what a record holds to be checked, or else the error that says why it cannot be."""
    try:
        if record.error is not None:
            raise InputError(record.error)
        if record.content is None and all(cell is None for cell in record.more):
            raise InputError("It has null, or nothing, where its content should be.")
        prompt = () if record.prompt is None else messages_in(decoded(record.prompt))
        content = decoded(record.content)
        if settings.token_ids_column is not None:
            cell = content.text if isinstance(content, Document) else content
            return RowContent(as_token_ids(_parse_token_ids(cell), "Its content"), prompt)
        if isinstance(content, Document):
            return RowContent(content, prompt)
        if isinstance(content, str) and not record.more and not _MAY_BE_ENCODED.match(content):
            return RowContent(Document(as_text(content, "Its text")), prompt)
        return _read_cells(settings.text_columns, (content, *record.more), prompt)
    except InputError as error:
        return error


def _read_cells(columns: Sequence[str], cells: Sequence[Any], prompt: Messages) -> RowContent:
    """Join the model's strings in a row's cells, and name what is of no known author."""
    strings: list[tuple[str, Utterance]] = []
    unattributed: list[str] = []
    for column, cell in zip(columns, cells, strict=True):
        read = read_cell(cell)
        strings += [(column, string) for string in read.strings]
        unattributed += [label_of(column, steps) for steps in read.unattributed]
    unread = [part for _, string in strings for part in string.document.not_checked]
    if unattributed:
        others = f" and {len(unattributed) - 1:,} more" if len(unattributed) > 1 else ""
        unread.append(f"text whose author cannot be told, at {unattributed[0]}{others}")
    text = as_text(BETWEEN_STRINGS.join(string.text for _, string in strings), "Its text")
    formatting = _joined_formatting([string.document for _, string in strings])
    document = Document(text, formatting, not_checked=tuple(dict.fromkeys(unread)))
    is_plain = len(cells) == 1 and all(s.message is None and s.text == s.stored for _, s in strings)
    return RowContent(document, prompt, () if is_plain else strings)


def _joined_formatting(parts: list[Document]) -> Formatting:
    """Return the formatting of some texts once they are joined. Only those from HTML have any."""
    if not any(part.formatting.source for part in parts):
        return NO_FORMATTING
    offsets = accumulate((len(part.text) + len(BETWEEN_STRINGS) for part in parts), initial=0)
    joined = join_formatting(zip(offsets, (part.formatting for part in parts), strict=False))
    source = BETWEEN_STRINGS.join(part.formatting.source or part.text for part in parts)
    return joined._replace(source=source)


def label_of(column: str, steps: Steps) -> str:
    """Return the path to a string of a chat as --text-column has it, like messages.3.content."""
    return ".".join((column, *map(str, steps)))


def _parse_token_ids(cell: Any) -> Any:
    """Parse a cell that spells a list of numbers, as in CSV. Return any other cell as it is."""
    if isinstance(cell, dict):
        raise InputError("Its content has fields. Name the column like COLUMN.FIELD.")
    if isinstance(cell, str) and _LIST_OF_NUMBERS.fullmatch(cell.strip()):
        # Twenty digits are out of range already, and Python refuses to convert thousands.
        return [int(digits[:20]) for digits in re.findall(r"\d+", cell)]
    return cell


def result_fields(result: Result, content: RowContent) -> Row:
    """Give a result as a row has it: rounded, and with its places given in a chat's own strings."""
    fields = rounded_dict(result)
    if content.strings and result.verdict == "watermarked":
        for name in PLACE_FIELDS:
            fields[name] = list(_placed_in_strings(fields[name], content))
    return fields


def _placed_in_strings(spans: list[Row], content: RowContent) -> Iterator[Row]:
    """Split spans of a row's joined text into parts that each lie in one stored string.

    A part's offsets count from the start of its string, which it names by column and turn.
    """
    strings = content.strings
    starts = [0, *accumulate(len(string.text) + len(BETWEEN_STRINGS) for _, string in strings)]
    locate = cache(lambda i: _locator(strings[i][1]))
    for span in spans:
        first = bisect_right(starts, span["start"]) - 1
        after_last = bisect_right(starts, span["end"] - 1)
        for i in range(first, after_last):
            column, string = strings[i]
            start = max(span["start"] - starts[i], 0)
            end = min(span["end"] - starts[i], len(string.text))
            if string.text[start:end].strip():
                turn = string.message.number if string.message else None
                for steps, low, high in locate(i)(start, end):
                    label = label_of(column, steps)
                    yield span | {"start": low, "end": high, "column": label, "turn": turn}


def _locator(string: Utterance) -> Callable[[int, int], Iterator[tuple[Steps, int, int]]]:
    """Return a function that finds a span of a string's text in the pieces that are stored."""
    origins = origins_in(string.stored, is_arguments=string.is_arguments)

    def locate(start: int, end: int) -> Iterator[tuple[Steps, int, int]]:
        """Yield the path to each piece that the span touches, and its offsets there."""
        if origins is not None:
            spelled = [(low, high) for low, high in origins[start:end] if low < high]
            start, end = (spelled[0][0], spelled[-1][1]) if spelled else (0, 0)
        return string.pieces_of(start, end)

    return locate
