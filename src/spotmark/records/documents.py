"""Documents, each of which is one row."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import BinaryIO, cast

from spotmark.documents import load_document
from spotmark.errors import InputError
from spotmark.records.records import Chunk, Record, in_chunks
from spotmark.records.storage import InputFile

# Word files and PDFs are packed, so their sizes do not bound their text.
_LEAST_SIZE = 16_000


def size_of(file: InputFile) -> int:
    """What reading it counts for."""
    return max(file.size, _LEAST_SIZE)


def read_all(files: Sequence[InputFile]) -> Iterator[Chunk]:
    read = 0
    for chunk, size in in_chunks((file, size_of(file)) for file in files):
        read += sum(file.size for file in chunk)
        yield Chunk(size, read, partial(_records, chunk))


def _records(files: list[InputFile]) -> list[Record]:
    return [_record(file) for file in files]


def _record(file: InputFile) -> Record:
    try:
        with file.open() as stream:
            document = load_document(cast(BinaryIO, stream), file.name)
    except (FileNotFoundError, PermissionError) as error:
        return Record(file.name, None, error=f"Cannot read it: {error.strerror}.")
    except InputError as error:
        return Record(file.name, None, error=str(error))
    return Record(file.name, None, content=document)
