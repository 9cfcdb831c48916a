"""WET files, the text of a web crawl's pages, through warcio."""

from collections.abc import Iterator
from functools import partial
from typing import IO, Any

from warcio.archiveiterator import ArchiveIterator
from warcio.exceptions import ArchiveLoadFailed

from spotmark.errors import InputError
from spotmark.records import streams
from spotmark.records.options import ReadOptions
from spotmark.records.records import (
    MAX_ROW_BYTES,
    ROW_TOO_LONG,
    Chunk,
    Columns,
    Record,
    in_chunks,
)
from spotmark.records.storage import InputFile

_HEADERS = {
    "id": "WARC-Record-ID",
    "url": "WARC-Target-URI",
    "date": "WARC-Date",
    "language": "WARC-Identified-Content-Language",
}


def read_whole(file: InputFile, options: ReadOptions) -> Iterator[Chunk]:
    columns = Columns.among([*_HEADERS, "text"], options).in_table([*_HEADERS, "text"], options)
    with streams.opened(file) as (stream, stored):
        for pages, size in in_chunks(_pages(file.name, stream, columns)):
            yield Chunk(size, stored.tell(), partial(list, pages))


def records_in(stream: IO[bytes]) -> Iterator[tuple[int | None, Any]]:
    """Each page's has its position, from 1."""
    pages = 0
    try:
        for record in ArchiveIterator(stream, no_record_parse=True):
            if record.rec_type in ("response", "resource"):
                raise InputError("It is a WARC file of raw pages. Scan the crawl's WET files.")
            pages += (is_page := record.rec_type == "conversion")
            yield pages if is_page else None, record
    except ArchiveLoadFailed:  # Its message would quote the file.
        raise InputError("It is no WET file, or is damaged.") from None


def fields_of(record: Any, content: bytes) -> dict[str, Any]:
    """A crawl's text is in UTF-8, and may be cut off within a character."""
    headers = {name: record.rec_headers.get_header(header) for name, header in _HEADERS.items()}
    return headers | {"text": content.decode(errors="replace")}


def _pages(name: str, stream: IO[bytes], columns: Columns) -> Iterator[tuple[Record, int]]:
    with streams.damage_as_bad_input():
        for position, record in records_in(stream):
            if position is not None and (record.length or 0) > MAX_ROW_BYTES:
                yield Record(name, position, error=ROW_TOO_LONG), MAX_ROW_BYTES
            elif position is not None:
                content = record.raw_stream.read(MAX_ROW_BYTES)
                if len(content) != record.length:
                    raise InputError("It is damaged or incomplete (a page is cut short).")
                yield columns.record_in(name, position, fields_of(record, content)), len(content)
