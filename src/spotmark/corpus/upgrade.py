"""Bringing up to date the shards that an earlier release wrote, or whose types are too narrow."""

from concurrent.futures import Executor
from functools import partial
from itertools import chain

import pyarrow as pa

from spotmark.corpus.column_types import Types, common_types, written_type
from spotmark.corpus.folder import Folder, Progress, Shard
from spotmark.corpus.output import flagged_rows, has_earlier_schema
from spotmark.corpus.plan import Plan
from spotmark.corpus.rewriting import read_again, types_in, update_shard
from spotmark.corpus.rows import Row
from spotmark.corpus.worker import Job, checker_of
from spotmark.records import Piece


def add_missing_columns(job: Job, shards: list[Shard], executor: Executor) -> None:
    """Give finished Parquet shards the columns that new ones will have, filled with nulls.

    Arrow takes a folder's columns from its first file, and other readers refuse files that differ.
    """
    if job.settings.output_format == "parquet":
        list(executor.map(partial(_add_columns, job), shards))


def _add_columns(job: Job, shard: Shard) -> None:
    """On a worker, write a Parquet shard again if it lacks some columns."""
    with Folder(job.out, "parquet").opened_shard(shard) as stream:
        is_earlier = has_earlier_schema(stream, job.settings)
    if is_earlier:
        update_shard(job, shard, {})


def widen_columns(plan: Plan, job: Job, progress: Progress, executor: Executor) -> None:
    """Write again each shard whose id or kept columns have other types than the whole scan needs.

    A value may not fit the wider type, and make its column one of strings. So this is repeated.
    """
    settings = job.settings
    while True:
        found = {stored: types_in(stored, settings) for stored in progress.shards_by_types}
        common = common_types(settings.copied_columns, chain.from_iterable(found.values()))
        wanted = _as_written(common, job)
        shards = [
            shard
            for stored, several in found.items()
            if any(_as_written(types, job) != wanted for types in several)
            for shard in progress.shards_by_types[stored]
        ]
        if not shards:
            return
        list(executor.map(partial(update_shard, job, changes={}, types=common), shards))
        progress = Progress(plan)
        progress.add(Folder(job.out, settings.output_format).new_entries(set()))


def _as_written(types: Types, job: Job) -> list[object]:
    """Return what of these types shows in a shard. In JSON Lines, it is only which are strings."""
    written = list(map(written_type, types.values()))
    if job.settings.output_format == "parquet":
        return written
    return [dtype == pa.string() for dtype in written]


def locate_earlier_rows(plan: Plan, job: Job, progress: Progress, executor: Executor) -> None:
    """Check again the flagged rows that do not say what is undecided, so that they can be cut."""
    numbers = sorted(progress.flagged_pieces)
    pieces = [plan.pieces[number] for number in numbers]
    shards = [progress.shards_of(number) for number in numbers]
    list(executor.map(partial(_locate_in_piece, job), numbers, pieces, shards))


def _locate_in_piece(job: Job, number: int, piece: Piece, shards: list[Shard]) -> None:
    """On a worker, give such rows of one piece their places. Without any, no input is read."""
    if not any(_has_earlier_rows(job, shard) for shard in shards):
        return
    checker = checker_of(job)
    for shard, flagged in read_again(job, number, piece):
        changes = {}
        for row, content, _ in flagged:
            if _lacks_undecided(row) and (fields := checker.locate(content)):
                changes[row["file"], row["position"]] = fields
        if changes:
            update_shard(job, shard, changes)


def _has_earlier_rows(job: Job, shard: Shard) -> bool:
    """Return whether a shard has a flagged row that does not say what is undecided."""
    output_format = job.settings.output_format
    with Folder(job.out, output_format).opened_shard(shard) as stream:
        return any(map(_lacks_undecided, flagged_rows(stream, output_format)))


def _lacks_undecided(row: Row) -> bool:
    """Return whether a row is flagged, and was written before results had undecided text."""
    return row["verdict"] == "watermarked" and row.get("undecided") is None
