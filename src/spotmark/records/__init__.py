"""Reading a corpus in pieces, each of which a worker can start on by itself."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath

from spotmark.errors import needs_extra
from spotmark.records import delimited, documents, json_lines, mailbox
from spotmark.records.options import InputKind, ReadOptions
from spotmark.records.records import Chunk
from spotmark.records.storage import InputFile
from spotmark.records.streams import CODECS

_KINDS: dict[str, InputKind] = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".csv": "csv",
    ".tsv": "csv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".arrow": "arrow",
    ".feather": "arrow",
    ".wet": "wet",
    ".warc": "wet",
    ".mbox": "mbox",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Piece:
    """Some documents, a whole table, or with an `end` a range of its bytes or row groups."""

    kind: InputKind
    files: tuple[InputFile, ...]
    size: int  # Its share of the files' stored bytes.
    start: int = 0
    end: int | None = None
    line_ends_before: int = 0
    one_shard: bool = False  # Otherwise it is cut into shards as it is read.


def kind_of(file: InputFile, options: ReadOptions) -> InputKind:
    name = PurePath(file.name.lower())
    suffix = (name.with_suffix("") if name.suffix in CODECS else name).suffix
    return _KINDS.get(suffix, options.input_format)


def read_file(file: InputFile, options: ReadOptions) -> Iterator[Chunk]:
    """Read a whole file in chunks, with the reader that its name calls for."""
    return read_piece(Piece(kind=kind_of(file, options), files=(file,), size=file.size), options)


def read_piece(piece: Piece, options: ReadOptions) -> Iterator[Chunk]:
    """Raises InputError where the rest of a table cannot be read."""
    file = piece.files[0]
    if piece.kind == "documents":
        return documents.read_all(piece.files)
    if piece.kind == "parquet":
        with needs_extra("corpus"):
            from spotmark.records.parquet import read_groups

        return read_groups(file, piece.start, piece.end, options)
    if piece.kind == "arrow":
        with needs_extra("corpus"):
            from spotmark.records import arrow

        return arrow.read_whole(file, options)
    if piece.kind == "wet":
        with needs_extra("corpus"):
            from spotmark.records import crawl

        return crawl.read_whole(file, options)
    if piece.kind == "mbox":
        return mailbox.read_whole(file)
    if piece.kind == "csv":
        return delimited.read_whole(file, options)
    if piece.end is None:
        return json_lines.read_whole(file, options)
    return json_lines.read_range(file, piece.start, piece.end, piece.line_ends_before, options)
