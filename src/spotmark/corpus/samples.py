"""A corpus's rows, as samples to measure on."""

from collections.abc import Iterator

from spotmark.corpus.inputs import find_files
from spotmark.corpus.readers import Piece, kind_of, read_piece
from spotmark.corpus.readers.records import Record
from spotmark.corpus.rows import place_of
from spotmark.corpus.settings import ScanSettings
from spotmark.errors import InputError


class _SampleSettings(ScanSettings):
    requires_kept = False

    @property
    def kept_columns(self) -> tuple[str, ...]:
        return self.keep_column


def rows_in(
    name: str, text: tuple[str, ...], prompt: str | None, wanted: tuple[str, ...]
) -> Iterator[tuple[str, Record]]:
    """Each after its place. A `wanted` column that a table lacks is kept as None."""
    settings = _SampleSettings(text_column=text or "text", prompt_column=prompt, keep_column=wanted)
    for file in find_files([name]):
        place = file.name
        try:
            piece = Piece(kind=kind_of(file, settings), files=(file,), size=file.size)
            for record in (r for chunk in read_piece(piece, settings) for r in chunk.records()):
                if record.error is not None:
                    place = place_of(record)
                    raise InputError(record.error)
                yield place_of(record), record
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
