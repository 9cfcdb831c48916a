"""A corpus's texts, as samples to calibrate on."""

from collections.abc import Iterator

from spotmark.corpus.contents import content_of
from spotmark.corpus.inputs import find_files
from spotmark.corpus.readers import Piece, kind_of, read_piece
from spotmark.corpus.rows import place_of
from spotmark.corpus.settings import ScanSettings
from spotmark.errors import InputError
from spotmark.text.limits import MAX_SAMPLES_BYTES, TOO_MANY_SAMPLES


def samples_in(name: str, settings: ScanSettings) -> list[str]:
    """In a chat log, each string that the assistant wrote is one."""
    samples, size = [], 0
    for text in _texts(name, settings):
        samples.append(text)
        if (size := size + len(text)) > MAX_SAMPLES_BYTES:
            raise InputError(f"{name}: It is {TOO_MANY_SAMPLES}")
    return samples


def _texts(name: str, settings: ScanSettings) -> Iterator[str]:
    for file in find_files([name]):
        place = file.name
        try:
            piece = Piece(kind=kind_of(file, settings), files=(file,), size=file.size)
            for record in (r for chunk in read_piece(piece, settings) for r in chunk.records()):
                if isinstance(content := content_of(record, settings), InputError):
                    place = place_of(record)
                    raise content
                yield from [each.text for _, each in content.strings] or [str(content.words)]
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
