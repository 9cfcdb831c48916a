"""A corpus's rows, as samples to measure on."""

from collections.abc import Iterator

from spotmark.corpus.rows import place_of
from spotmark.errors import InputError
from spotmark.records import Piece, kind_of, read_piece
from spotmark.records.inputs import find_inputs
from spotmark.records.options import ReadOptions
from spotmark.records.records import Record


def rows_in(
    name: str, text: tuple[str, ...], prompt: str | None, wanted: tuple[str, ...]
) -> Iterator[tuple[str, Record]]:
    """Each after its place. A `wanted` column that a table lacks is kept as None."""
    settings = ReadOptions(
        text_columns=text or ("text",), prompt_column=prompt, kept_columns=wanted, is_scan=False
    )
    for file in find_inputs([name]).files:
        try:
            piece = Piece(kind=kind_of(file, settings), files=(file,), size=file.size)
            for chunk in read_piece(piece, settings):
                yield from ((place_of(record), record) for record in chunk.records())
        except InputError as error:
            raise InputError(f"{file.name}: {error}") from None
