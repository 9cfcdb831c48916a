"""Reading WET files, which hold the text of a web crawl's pages."""

from collections.abc import Iterator
from typing import IO

from warcio.archiveiterator import ArchiveIterator
from warcio.exceptions import ArchiveLoadFailed

from spotmark.errors import InputError
from spotmark.records import streams
from spotmark.records.records import Chunk, Columns, ReadOptions, Record, in_chunks
from spotmark.records.storage import InputFile
from spotmark.text.limits import MAX_ROW_BYTES, ROW_TOO_LONG

_HEADERS = {
    "id": "WARC-Record-ID",
    "url": "WARC-Target-URI",
    "date": "WARC-Date",
    "language": "WARC-Identified-Content-Language",
}


def read_whole(file: InputFile, options: ReadOptions) -> Iterator[Chunk]:
    """Read a WET file in chunks. Each page is a row, with its text and some of its headers."""
    columns = Columns.among([*_HEADERS, "text"], options).in_table([*_HEADERS, "text"], options)
    with streams.opened(file) as (stream, stored):
        for pages, size in in_chunks(_pages(file.name, stream, columns)):
            yield Chunk(size, stored.tell(), pages.copy)


def _pages(name: str, stream: IO[bytes], columns: Columns) -> Iterator[tuple[Record, int]]:
    """Yield each page as a record, with its size in bytes. Positions count pages from 1."""
    position = 0
    with streams.damage_as_bad_input():
        try:
            for page in ArchiveIterator(stream, no_record_parse=True):
                if page.rec_type in ("response", "resource"):
                    raise InputError("It is a WARC file of raw pages. Scan the crawl's WET files.")
                if page.rec_type != "conversion":
                    continue
                position += 1
                if (page.length or 0) > MAX_ROW_BYTES:
                    yield Record(name, position, error=ROW_TOO_LONG), MAX_ROW_BYTES
                    continue
                content = page.raw_stream.read(MAX_ROW_BYTES)
                if len(content) != page.length:
                    raise InputError("It is damaged or incomplete (a page is cut short).")
                row = {column: page.rec_headers.get_header(_HEADERS[column]) for column in _HEADERS}
                # A crawl's text is in UTF-8, and may be cut off within a character.
                row["text"] = content.decode(errors="replace")
                yield columns.record_in(name, position, row), len(content)
        except ArchiveLoadFailed:  # Its message would quote the file.
            raise InputError("It is no WET file, or is damaged.") from None
