"""Going back to finished shards: reading their rows' texts again, and replacing some rows."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import count, islice
from typing import NamedTuple

import pyarrow as pa

from spotmark.corpus.column_types import Types, common_types, packed, unpacked
from spotmark.corpus.folder import Folder, Shard
from spotmark.corpus.output import copy_json_lines, flagged_rows, read_rows, write_rows
from spotmark.corpus.plan import ScanSettings
from spotmark.corpus.rows import Row, RowContent, content_of
from spotmark.corpus.tally import Tally
from spotmark.corpus.worker import Job, ShardReader
from spotmark.errors import InputError
from spotmark.records import Piece
from spotmark.records.records import CHUNK_ROWS


class RowWithText(NamedTuple):
    """A row of the output, with its text as read again from the input."""

    row: Row
    content: RowContent
    place: str


def read_again(
    job: Job, number: int, piece: Piece, largest_p: float = 0.0
) -> Iterator[tuple[Shard, list[RowWithText]]]:
    """Yield each shard of a piece, with its rows that are flagged or within `largest_p`."""
    output_format = job.settings.output_format
    folder = Folder(job.out, output_format)
    reader = None
    for shard in map(partial(Shard, number), count()):
        with folder.opened_shard(shard) as stream:
            selected = flagged_rows(stream, output_format, largest_p)
            wanted = {(row["file"], row["position"]): row for row in selected}
        if piece.one_shard and not wanted:
            return
        if piece.kind == "documents":  # They are slow to read, and can be read singly.
            files = tuple(file for file in piece.files if (file.name, None) in wanted)
            piece = replace(piece, files=files)
        reader = reader or ShardReader(piece, job)
        found = []
        positions = {position for _, position in wanted}
        for chunk in reader.next_shard(Tally()):
            if not wanted:
                if piece.one_shard:
                    break
                continue  # The next shard begins after this one's last chunk.
            records = chunk.records_at(positions) if chunk.records_at else chunk.records()
            for record in records:
                row = wanted.pop((record.file, record.position), None)
                if row is None:
                    continue
                content = content_of(record, job.settings)
                if not isinstance(content, InputError):
                    found.append(RowWithText(row, content, record.place))
        yield shard, found
        if reader.finished or piece.one_shard:
            return


def types_in(stored: tuple[bytes, ...], settings: ScanSettings) -> list[Types]:
    """Return the types that a shard's ledger entry has, or that an earlier release gave it."""
    if not stored and settings.output_format == "parquet":
        return [dict.fromkeys(settings.copied_columns, pa.string())]
    return list(map(unpacked, stored))


def update_shard(
    job: Job,
    shard: Shard,
    changes: Mapping[tuple[str, int | None], Row],
    types: Types | None = None,
) -> None:
    """Write a shard again in today's form, and then its entry in the ledger.

    `changes` has the new values of some flagged rows' fields, by each row's file and position.
    `types` widens the id and kept columns. After a kill between the two writes, their sizes
    disagree, and the shard is scanned anew.
    """
    settings = job.settings
    folder = Folder(job.out, settings.output_format)
    entry = folder.entry_of(shard)
    keeps_lines = types is None and settings.output_format == "jsonl"
    types = types or common_types(settings.copied_columns, types_in(entry.column_types, settings))

    def batches() -> Iterator[list[Row]]:
        """Yield the shard's rows in their new form."""
        with folder.opened_shard(shard) as stream:
            rows = read_rows(stream, settings.output_format)
            while batch := list(islice(rows, CHUNK_ROWS)):
                yield list(map(replaced, batch))

    def replaced(old: Row) -> Row:
        """Return a row's new form, and correct the tally for it."""
        fields = changes.get((old["file"], old["position"]))
        if fields is None:
            return old
        new = old | fields
        if new["verdict"] != "watermarked":
            entry.tally.set_aside += 1
        for row, times in (old, -1), (new, 1):
            entry.tally.count_verdict(row, times)
            if settings.group_by:
                entry.tally.count_group(row, settings.group_by, times)
        return new

    written = entry.column_types
    with folder.shard_file(shard) as out:
        if keeps_lines:
            with folder.opened_shard(shard) as stream:
                copy_json_lines(stream, out, replaced)
        else:
            written = tuple(map(packed, write_rows(batches(), out, settings, types)))
    folder.record(replace(entry, bytes_written=folder.shard_size(shard), column_types=written))
