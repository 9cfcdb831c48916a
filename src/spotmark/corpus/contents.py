"""From whatever a record holds to a text or token ids."""

import re

from spotmark.corpus.readers.records import Record
from spotmark.corpus.settings import ScanSettings
from spotmark.errors import InputError
from spotmark.pipeline.tokens import TextOrIds
from spotmark.text.files import decode
from spotmark.text.limits import as_text
from spotmark.text.token_ids import as_token_ids

_LIST_OF_NUMBERS = re.compile(r"\[?([\d\s,]*)\]?", re.ASCII)


def content_of(record: Record, settings: ScanSettings) -> TextOrIds | InputError:
    try:
        if record.error is not None:
            raise InputError(record.error)
        if record.content is None:
            raise InputError("It has null, or nothing, where its content should be.")
        if isinstance(record.content, dict):
            raise InputError("Its content has fields. Name the column like COLUMN.FIELD.")
        content = decode(record.content) if type(record.content) is bytes else record.content
        if settings.token_ids_column is None:
            return as_text(content, "Its text")
        numbers = isinstance(content, str) and _LIST_OF_NUMBERS.fullmatch(content.strip())
        if numbers:  # As a CSV cell has them.
            content = [int(each[:20]) for each in numbers[1].replace(",", " ").split()]
        return as_token_ids(content, "Its content")
    except InputError as error:
        return error
