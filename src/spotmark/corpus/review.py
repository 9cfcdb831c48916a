"""A second look at a scan's flagged rows, for text that several of them share.

Their texts are read again, since the output keeps nothing of them: once to count their phrases,
and once more to judge them. Only the shards in which a row changes are written again.
"""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice
from typing import NamedTuple

import msgspec

from spotmark.corpus.contents import RowContent, content_of
from spotmark.corpus.folder import Folder, Shard
from spotmark.corpus.output import flagged_rows, read_rows, write_rows
from spotmark.corpus.plan import Plan
from spotmark.corpus.progress import Progress
from spotmark.corpus.rows import Row
from spotmark.corpus.summary import Boilerplate
from spotmark.corpus.tally import Tally
from spotmark.corpus.worker import Job, ShardReader, checker_of
from spotmark.errors import InputError
from spotmark.pipeline.shared_text import FEWEST_SHARING, PhraseCounter, PhraseCounts
from spotmark.records import Piece
from spotmark.records.records import CHUNK_ROWS

REVIEW_FILE = "review.json"


@dataclass(frozen=True, kw_only=True)
class _Reviewed:
    """What is stored once the review is whole, so that a rerun need not repeat it."""

    version: int = 1
    boilerplate: Boilerplate | None


class _FlaggedRow(NamedTuple):
    row: Row
    content: RowContent
    place: str


def review_scan(
    plan: Plan, job: Job, folder: Folder, progress: Progress, executor: Executor
) -> Boilerplate | None:
    """Review every flagged row. Return how many of those that are still flagged share text."""
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(folder.read_own(REVIEW_FILE) or b"", type=_Reviewed).boilerplate
    numbers = sorted(progress.flagged_pieces)
    pieces = [plan.pieces[number] for number in numbers]
    sharing = []
    if progress.tally.flagged + progress.tally.set_aside >= FEWEST_SHARING:
        counter = PhraseCounter()
        for counts in executor.map(partial(_count_phrases, job), numbers, pieces):
            counter.add(counts)
        shared = counter.shared()
        if len(shared.digests):
            found = executor.map(partial(_review_piece, job, shared), numbers, pieces)
            sharing = [each for each in found if each is not None]
    boilerplate = None
    if sharing:
        boilerplate = replace(sharing[0], rows=sum(each.rows for each in sharing))
    folder.write_own(REVIEW_FILE, msgspec.json.encode(_Reviewed(boilerplate=boilerplate)))
    return boilerplate


def _count_phrases(job: Job, number: int, piece: Piece) -> PhraseCounts:
    """Count the phrases of a piece's flagged rows. This runs on a worker."""
    checker = checker_of(job)
    counter = PhraseCounter()
    for _, flagged in _flagged_by_shard(job, number, piece):
        for each in flagged:
            counter.add_document(checker.phrases(each.content))
    return counter.total()


def _review_piece(job: Job, shared: PhraseCounts, number: int, piece: Piece) -> Boilerplate | None:
    """Review a piece's flagged rows. This runs on a worker."""
    checker = checker_of(job)
    sharing = []
    for shard, flagged in _flagged_by_shard(job, number, piece):
        changed = {}
        for row, content, place in flagged:
            is_reviewed = bool(row.get("shared_with"))  # By a run that was then stopped.
            if not is_reviewed:
                review, row = checker.review(content, row, shared)
                if review.is_change:
                    changed[row["file"], row["position"]] = row
            if row["verdict"] == "watermarked" and (is_reviewed or review.shared_with):
                sharing.append(place)
        if changed:
            _replace_rows(job, shard, changed)
    return Boilerplate(rows=len(sharing), example=sharing[0]) if sharing else None


def _flagged_by_shard(
    job: Job, number: int, piece: Piece
) -> Iterator[tuple[Shard, list[_FlaggedRow]]]:
    folder = Folder(job.out, job.settings.output_format)
    reader = None
    for shard in map(partial(Shard, number), count()):
        with folder.opened_shard(shard) as stream:
            rows = {
                (row["file"], row["position"]): row
                for row in flagged_rows(stream, job.settings.output_format)
            }
        if piece.kind == "documents":  # They are slow to read, and can be read singly.
            files = tuple(file for file in piece.files if (file.name, None) in rows)
            piece = replace(piece, files=files)
        reader = reader or ShardReader(piece, job)
        flagged = []
        for chunk in reader.next_shard(Tally()):
            for record in chunk.records() if rows else ():
                row = rows.pop((record.file, record.position), None)
                if row is None:
                    continue
                content = content_of(record, job.settings)
                if not isinstance(content, InputError):
                    flagged.append(_FlaggedRow(row, content, record.place))
        yield shard, flagged
        if reader.finished:
            return


def _replace_rows(job: Job, shard: Shard, changed: dict[tuple[str, int | None], Row]) -> None:
    """Write a shard again, and then its entry in the ledger.

    After a kill between the two, their sizes disagree, and the shard is scanned anew.
    """
    settings = job.settings
    folder = Folder(job.out, settings.output_format)
    entry = folder.entry_of(shard)

    def batches() -> Iterator[list[Row]]:
        with folder.opened_shard(shard) as stream:
            rows = read_rows(stream, settings.output_format)
            while batch := list(islice(rows, CHUNK_ROWS)):
                yield list(map(replaced, batch))

    def replaced(old: Row) -> Row:
        new = changed.get((old["file"], old["position"]))
        if new is None:
            return old
        if new["verdict"] == "watermarked":
            new = old | {name: new[name] for name in ("p_value", "log10_p", "shared_with")}
        else:
            entry.tally.set_aside += 1
        for row, times in (old, -1), (new, 1):
            entry.tally.count_verdict(row, times)
            if settings.group_by:
                entry.tally.count_group(row, settings.group_by, times)
        return new

    with folder.shard_file(shard) as out:
        write_rows(batches(), out, settings)
    folder.record(replace(entry, bytes_written=folder.shard_size(shard)))
