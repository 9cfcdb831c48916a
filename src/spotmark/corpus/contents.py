"""From whatever a record holds to a text or token ids."""

import re
from typing import Any, NamedTuple

from spotmark.assist.prompts import Messages, messages_in
from spotmark.corpus.readers.records import Record
from spotmark.corpus.settings import ScanSettings
from spotmark.errors import InputError
from spotmark.pipeline.tokens import TextOrIds
from spotmark.text.files import decode
from spotmark.text.limits import as_text
from spotmark.text.token_ids import as_token_ids

_LIST_OF_NUMBERS = re.compile(r"\[?([\d\s,]*)\]?", re.ASCII)


class RowContent(NamedTuple):
    words: TextOrIds
    prompt: Messages


def content_of(record: Record, settings: ScanSettings) -> RowContent | InputError:
    try:
        if record.error is not None:
            raise InputError(record.error)
        if record.content is None:
            raise InputError("It has null, or nothing, where its content should be.")
        if isinstance(record.content, dict):
            raise InputError("Its content has fields. Name the column like COLUMN.FIELD.")
        content = _decoded(record.content)
        prompt = () if record.prompt is None else messages_in(_decoded(record.prompt))
        if settings.token_ids_column is None:
            return RowContent(as_text(content, "Its text"), prompt)
        numbers = isinstance(content, str) and _LIST_OF_NUMBERS.fullmatch(content.strip())
        if numbers:  # As a CSV cell has them.
            content = [int(each[:20]) for each in numbers[1].replace(",", " ").split()]
        return RowContent(as_token_ids(content, "Its content"), prompt)
    except InputError as error:
        return error


def _decoded(cell: Any) -> Any:
    return decode(cell) if type(cell) is bytes else cell
