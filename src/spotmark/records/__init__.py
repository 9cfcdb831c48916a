"""Reading tables, logs, chats and documents as records, in pieces that workers can share out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from typing import BinaryIO, cast

from spotmark.documents import load_document
from spotmark.errors import InputError, needs_extra
from spotmark.records import delimited, json_lines, mailbox
from spotmark.records.records import Chunk, InputFormat, ReadOptions, Record, in_chunks
from spotmark.records.storage import InputFile
from spotmark.records.streams import CODECS

_SUFFIXES: dict[InputFormat, tuple[str, ...]] = {
    "jsonl": (".jsonl", ".ndjson", ".json"),
    "csv": (".csv", ".tsv"),
    "parquet": (".parquet", ".pq"),
    "arrow": (".arrow", ".feather"),
    "wet": (".wet", ".warc"),
    "mbox": (".mbox",),
}
_LEAST_DOCUMENT_SIZE = 16_000  # Word files and PDFs are packed, so size does not bound their text.


@dataclass(frozen=True, slots=True, kw_only=True)
class Piece:
    """A part of the input that one worker can read by itself.

    It is some documents, a whole table, or with an `end` a range of a table's bytes (JSON Lines) or
    row groups (Parquet).
    """

    kind: InputFormat  # The stored plan has it under this name.
    files: tuple[InputFile, ...]
    size: int  # Its share of the files' stored bytes.
    start: int = 0
    end: int | None = None
    line_ends_before: int = 0
    one_shard: bool = False  # Otherwise it is cut into shards as it is read.


def format_of(file: InputFile, options: ReadOptions) -> InputFormat:
    """Return the format that a file's suffix calls for, looking past any suffix for compression."""
    path = PurePath(file.name.lower())
    suffix = (path.with_suffix("") if path.suffix in CODECS else path).suffix
    return next((name for name in _SUFFIXES if suffix in _SUFFIXES[name]), options.input_format)


def read_file(file: InputFile, options: ReadOptions) -> Iterator[Chunk]:
    """Read a whole file in chunks, with the reader that its name calls for."""
    return read_piece(Piece(kind=format_of(file, options), files=(file,), size=file.size), options)


def read_piece(piece: Piece, options: ReadOptions) -> Iterator[Chunk]:
    """Read a piece in chunks. Raise InputError where the rest of a table cannot be read."""
    file = piece.files[0]
    if piece.kind == "documents":
        return _read_documents(piece.files, options)
    if piece.kind == "mbox":
        return mailbox.read_whole(file, options)
    if piece.kind == "csv":
        return delimited.read_whole(file, options)
    if piece.kind == "jsonl" and piece.end is not None:
        return json_lines.read_range(file, piece.start, piece.end, piece.line_ends_before, options)
    if piece.kind == "jsonl":
        return json_lines.read_whole(file, options)
    with needs_extra("corpus"):
        if piece.kind == "wet":
            from spotmark.records import crawl

            return crawl.read_whole(file, options)
        from spotmark.records import arrow
    if piece.kind == "parquet":
        return arrow.read_row_groups(file, piece.start, piece.end, options)
    return arrow.read_whole(file, options)


def with_sizes(documents: Sequence[InputFile]) -> list[tuple[InputFile, int]]:
    """Pair each document with the number of bytes that it counts for in a chunk or a piece."""
    return [(file, max(file.size, _LEAST_DOCUMENT_SIZE)) for file in documents]


def _read_documents(files: Sequence[InputFile], options: ReadOptions) -> Iterator[Chunk]:
    """Read documents in chunks. Each document is one record."""
    bytes_read = 0
    for batch, size in in_chunks(with_sizes(files)):
        bytes_read += sum(file.size for file in batch)
        yield Chunk(size, bytes_read, partial(_document_records, batch, options.ocr_language))


def _document_records(files: list[InputFile], ocr_language: str | None) -> list[Record]:
    """Return a record for each file, with its document or the reason why it cannot be read."""
    records = []
    for file in files:
        try:
            with file.open() as stream:
                document = load_document(
                    cast(BinaryIO, stream), file.name, ocr_language=ocr_language
                )
            records.append(Record(file.name, None, content=document))
        except (FileNotFoundError, PermissionError) as error:
            records.append(Record(file.name, None, error=f"Cannot read it: {error.strerror}."))
        except InputError as error:
            records.append(Record(file.name, None, error=str(error)))
    return records
