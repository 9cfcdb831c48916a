"""Mailboxes in the mbox format, in which each mail is one row."""

import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import IO

from spotmark.documents import parse_document
from spotmark.errors import InputError
from spotmark.records import streams
from spotmark.records.records import MAX_ROW_BYTES, ROW_TOO_LONG, Chunk, Record, in_chunks
from spotmark.records.storage import InputFile

MAIL_NAME = "mail.eml"  # Tells the document reader what it is given.
_SEPARATOR = re.compile(rb"From \S+ +\w{3} \w{3} ")


def numbered_lines(stream: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield each line after the number of its mail, from 1."""
    number = 1
    has_begun = False
    while line := stream.readline(MAX_ROW_BYTES):
        if has_begun and _SEPARATOR.match(line):
            number += 1
        has_begun = has_begun or not line.isspace()
        yield number, line


def holds_several_mails(content: bytes) -> bool:
    if not _SEPARATOR.match(content.lstrip()):
        return False
    return any(number > 1 for number, _ in numbered_lines(io.BytesIO(content)))


def read_whole(file: InputFile) -> Iterator[Chunk]:
    with streams.opened(file) as (stream, stored):
        for mails, size in in_chunks(_mails(stream)):
            yield Chunk(size, stored.tell(), partial(_records, file.name, mails))


def _mails(stream: IO[bytes]) -> Iterator[tuple[tuple[int, bytes], int]]:
    """Yield each mail with its number, and its size. Of a huge one, only the opening is kept."""
    with streams.damage_as_bad_input():
        for number, lines in groupby(numbered_lines(stream), itemgetter(0)):
            content = bytearray()
            for _, line in lines:
                if len(content) <= MAX_ROW_BYTES:
                    content += line
            yield (number, bytes(content)), len(content)


def _records(name: str, mails: list[tuple[int, bytes]]) -> list[Record]:
    records = []
    for number, content in mails:
        try:
            if len(content) > MAX_ROW_BYTES:
                raise InputError(ROW_TOO_LONG)
            document = parse_document(content, MAIL_NAME)
            records.append(Record(name, number, content=document))
        except InputError as error:
            records.append(Record(name, number, error=str(error)))
    return records
