"""Read mailboxes in the mbox format, in which each mail is one row."""

import io
from collections.abc import Iterator
from functools import partial
from typing import IO

from spotmark.documents import parse_document
from spotmark.documents.mail_parts import MAIL_SEPARATOR
from spotmark.errors import InputError
from spotmark.records import streams
from spotmark.records.records import Chunk, ReadOptions, Record, in_chunks
from spotmark.records.storage import InputFile
from spotmark.text.limits import MAX_DOCUMENT_BYTES, MAX_ROW_BYTES, ROW_TOO_LONG

MAIL_NAME = "mail.eml"  # Tells the document reader what it is given.


def read_mails(stream: IO[bytes]) -> Iterator[bytes]:
    """Yield each mail as it is stored. Lines may end in LF, CR LF or CR.

    A mail is cut off soon after `MAX_DOCUMENT_BYTES`, so that memory stays bounded.
    """
    mail = bytearray()
    lines = io.TextIOWrapper(stream, "latin-1", newline="")  # It maps every byte to itself.
    with streams.damage_as_bad_input():
        while line := lines.readline(MAX_ROW_BYTES).encode("latin-1"):
            if MAIL_SEPARATOR.match(line) and mail.strip():
                yield bytes(mail)
                mail.clear()
            if len(mail) <= MAX_DOCUMENT_BYTES:
                mail += line
    lines.detach()  # Otherwise it would close the caller's stream.
    if mail:
        yield bytes(mail)


def read_whole(file: InputFile, options: ReadOptions) -> Iterator[Chunk]:
    """Read a mailbox from start to end, in chunks of mails."""
    with streams.opened(file) as (stream, stored):
        sized = (((number, mail), len(mail)) for number, mail in enumerate(read_mails(stream), 1))
        for mails, size in in_chunks(sized):
            yield Chunk(size, stored.tell(), partial(_parse_records, file.name, mails, options))


def _parse_records(name: str, mails: list[tuple[int, bytes]], options: ReadOptions) -> list[Record]:
    """Turn each numbered mail into a record that holds its document, or else its error."""
    records = []
    for number, content in mails:
        try:
            if len(content) > MAX_ROW_BYTES:
                raise InputError(ROW_TOO_LONG)
            document = parse_document(content, MAIL_NAME, ocr_language=options.ocr_language)
            records.append(Record(name, number, content=document))
        except InputError as error:
            records.append(Record(name, number, error=str(error)))
    return records
