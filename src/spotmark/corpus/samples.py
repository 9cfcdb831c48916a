"""A corpus's rows, as samples to measure on."""

from collections.abc import Iterator

from spotmark.corpus.inputs import find_inputs
from spotmark.corpus.rows import place_of
from spotmark.corpus.settings import ScanSettings
from spotmark.errors import InputError
from spotmark.records import Piece, kind_of, read_piece
from spotmark.records.records import Record


class _SampleSettings(ScanSettings):
    is_scan = False

    @property
    def kept_columns(self) -> tuple[str, ...]:
        return self.keep_column


def rows_in(
    name: str, text: tuple[str, ...], prompt: str | None, wanted: tuple[str, ...]
) -> Iterator[tuple[str, Record]]:
    """Each after its place. A `wanted` column that a table lacks is kept as None."""
    settings = _SampleSettings(text_column=text or "text", prompt_column=prompt, keep_column=wanted)
    for file in find_inputs([name]).files:
        try:
            piece = Piece(kind=kind_of(file, settings), files=(file,), size=file.size)
            for chunk in read_piece(piece, settings):
                yield from ((place_of(record), record) for record in chunk.records())
        except InputError as error:
            raise InputError(f"{file.name}: {error}") from None
