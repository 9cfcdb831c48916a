"""Turn the cells of a record into the text or the token ids that are checked."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from spotmark.assist.prompts import Messages, as_messages, messages_in
from spotmark.corpus.settings import ScanSettings
from spotmark.documents.document import Document
from spotmark.errors import InputError
from spotmark.pipeline.inputs import Content, Prompt, Turn
from spotmark.records.chats import BETWEEN_STRINGS, Utterance, as_prompt, decoded, strings_in
from spotmark.records.records import Record
from spotmark.text.limits import as_text
from spotmark.text.token_ids import as_token_ids

_LIST_OF_NUMBERS = re.compile(r"\[?[\d\s,]*\]?", re.ASCII)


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
        for _, group in groupby(self.strings, lambda pair: (pair[0], pair[1].turn)):
            strings = [string for _, string in group]
            turns.append(Turn(start, as_messages(as_prompt(strings[0].earlier)) or self.messages))
            start += sum(len(string.text) + len(BETWEEN_STRINGS) for string in strings)
        first, *later = turns or [Turn(0, self.messages)]
        return Prompt(messages=first.messages, later_turns=tuple(later))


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
