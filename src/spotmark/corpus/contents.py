"""From whatever a record holds to a text or token ids."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from spotmark.assist.prompts import Messages, messages_in
from spotmark.corpus.settings import ScanSettings
from spotmark.errors import InputError
from spotmark.pipeline.tokens import TextOrIds
from spotmark.records.chats import BETWEEN_STRINGS, Utterance, decoded, strings_in
from spotmark.records.records import Record
from spotmark.text.limits import as_text
from spotmark.text.token_ids import as_token_ids

_LIST_OF_NUMBERS = re.compile(r"\[?([\d\s,]*)\]?", re.ASCII)


class RowContent(NamedTuple):
    words: TextOrIds
    prompt: Messages
    # If the words are not simply one cell's: the strings that they were joined from, by column.
    strings: Sequence[tuple[str, Utterance]] = ()


def content_of(record: Record, settings: ScanSettings) -> RowContent | InputError:
    try:
        if record.error is not None:
            raise InputError(record.error)
        if record.content is None and all(cell is None for cell in record.more):
            raise InputError("It has null, or nothing, where its content should be.")
        prompt = () if record.prompt is None else messages_in(decoded(record.prompt))
        content = decoded(record.content)
        if settings.token_ids_column is not None:
            return RowContent(as_token_ids(token_ids_in(content), "Its content"), prompt)
        if (
            isinstance(content, str)
            and not record.more
            and (record.is_document or content[:1] not in "[{")
        ):
            return RowContent(as_text(content, "Its text"), prompt)
        cells = zip(settings.text_columns, (content, *record.more), strict=True)
        strings = [(name, each) for name, cell in cells for each in strings_in(cell)]
        words = as_text(BETWEEN_STRINGS.join(each.text for _, each in strings), "Its text")
        is_plain = not record.more and all(each.turn is None for _, each in strings)
        return RowContent(words, prompt, () if is_plain else strings)
    except InputError as error:
        return error


def label_of(column: str, string: Utterance) -> str:
    """As --text-column would name it."""
    return ".".join((column, *map(str, string.steps)))


def token_ids_in(cell: Any) -> Any:
    """A CSV cell has them as text."""
    if isinstance(cell, dict):
        raise InputError("Its content has fields. Name the column like COLUMN.FIELD.")
    numbers = isinstance(cell, str) and _LIST_OF_NUMBERS.fullmatch(cell.strip())
    return [int(each[:20]) for each in numbers[1].replace(",", " ").split()] if numbers else cell
