"""This module turns a record into what is checked, and a result into a scan's output row."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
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
    reading_order,
    strings_in,
)
from spotmark.records.records import Record
from spotmark.result import Result, rounded
from spotmark.text.limits import as_text
from spotmark.text.token_ids import as_token_ids

_LIST_OF_NUMBERS = re.compile(r"\[?[\d\s,]*\]?", re.ASCII)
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
        if isinstance(content, str) and not record.more and content[:1] not in "[{":
            return RowContent(Document(as_text(content, "Its text")), prompt)
        cells = zip(settings.text_columns, (content, *record.more), strict=True)
        strings = [(name, string) for name, cell in cells for string in strings_in(cell)]
        text = as_text(BETWEEN_STRINGS.join(string.text for _, string in strings), "Its text")
        is_plain = not record.more and all(string.turn is None for _, string in strings)
        return RowContent(Document(text), prompt, () if is_plain else strings)
    except InputError as error:
        return error


def label_of(column: str, string: Utterance) -> str:
    """Return the path to a string of a chat as --text-column has it, like messages.3.content."""
    return ".".join((column, *map(str, string.steps)))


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
    fields = rounded(result).to_dict()
    if content.strings and result.verdict == "watermarked":
        for name in PLACE_FIELDS:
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
