"""A second look at a scan's flagged rows, for text that several of them share.

The texts are read again, since the output keeps nothing of them: once to count their phrases, and
once more to judge them. Only the shards in which a row changes are written again.
"""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice
from typing import NamedTuple

import msgspec

from spotmark.corpus.folder import Folder, Progress, Shard
from spotmark.corpus.output import flagged_rows, read_rows, write_rows
from spotmark.corpus.plan import Plan
from spotmark.corpus.rows import Row, RowContent, content_of
from spotmark.corpus.summary import Boilerplate
from spotmark.corpus.tally import Tally
from spotmark.corpus.worker import Job, ShardReader, checker_of
from spotmark.errors import InputError
from spotmark.pipeline.shared_text import PhraseCounter, PhraseCounts
from spotmark.records import Piece
from spotmark.records.records import CHUNK_ROWS

REVIEW_FILE = "review.json"

# A footer that flags one row gives small p-values to the others that have it. So about this many
# unflagged rows, those with the smallest p-values, are searched for the flagged rows' phrases.
_UNFLAGGED_ROWS_COMPARED = 200
_LARGEST_SCAN_COMPARED = 20_000  # Rows. In a larger one, few of those 200 would have the footer.


@dataclass(frozen=True, kw_only=True)
class _StoredReview:
    """What is stored once the review is whole, so that a rerun need not repeat it."""

    version: int = 1
    boilerplate: Boilerplate | None


class _RowWithText(NamedTuple):
    """A row of the output, with its text as read again from the input."""

    row: Row
    content: RowContent
    place: str


def review_scan(
    plan: Plan, job: Job, folder: Folder, progress: Progress, executor: Executor
) -> Boilerplate | None:
    """Review every flagged row. Return how many of those that are still flagged share text."""
    with suppress(msgspec.DecodeError):
        stored = folder.read_own(REVIEW_FILE) or b""
        return msgspec.json.decode(stored, type=_StoredReview).boilerplate
    sharing = []
    shared = _shared_phrases(plan, job, progress, executor)
    if len(shared.digests):
        numbers = sorted(progress.flagged_pieces)
        pieces = [plan.pieces[number] for number in numbers]
        by_piece = executor.map(partial(_review_piece, job, shared), numbers, pieces)
        sharing = [found for found in by_piece if found is not None]
    boilerplate = None
    if sharing:
        boilerplate = replace(sharing[0], rows=sum(found.rows for found in sharing))
    folder.write_own(REVIEW_FILE, msgspec.json.encode(_StoredReview(boilerplate=boilerplate)))
    return boilerplate


def _shared_phrases(plan: Plan, job: Job, progress: Progress, executor: Executor) -> PhraseCounts:
    """Find the phrases that are shared among the flagged rows and those nearest to being so."""
    numbers = sorted(progress.flagged_pieces)
    largest_p = 0.0
    if numbers and progress.tally.rows <= _LARGEST_SCAN_COMPARED:
        numbers = list(range(len(plan.pieces)))
        largest_p = _UNFLAGGED_ROWS_COMPARED / progress.tally.rows
    counter = PhraseCounter()
    pieces = [plan.pieces[number] for number in numbers]
    for counts in executor.map(partial(_count_phrases, job, largest_p), numbers, pieces):
        counter.add(counts)
    return counter.shared()


def _count_phrases(job: Job, largest_p: float, number: int, piece: Piece) -> PhraseCounts:
    """On a worker, count the phrases of a piece's rows that are flagged or within `largest_p`."""
    checker = checker_of(job)
    counter = PhraseCounter()
    for _, rows in _read_again(job, number, piece, largest_p):
        for _, content, _ in rows:
            counter.add_document(checker.phrases(content))
    return counter.total()


def _review_piece(job: Job, shared: PhraseCounts, number: int, piece: Piece) -> Boilerplate | None:
    """On a worker, review a piece's flagged rows. Count those that stay flagged and share text."""
    checker = checker_of(job)
    sharing = []
    for shard, flagged in _read_again(job, number, piece):
        changed = {}
        for row, content, place in flagged:
            shares_text = bool(row.get("shared_with"))  # Reviewed by a run that was then stopped.
            if not shares_text:
                review, row = checker.review(content, row, shared)
                shares_text = bool(review.shared_with)
                if review.is_change:
                    changed[row["file"], row["position"]] = row
            if shares_text and row["verdict"] == "watermarked":
                sharing.append(place)
        if changed:
            _replace_rows(job, shard, changed)
    return Boilerplate(rows=len(sharing), example=sharing[0]) if sharing else None


def _read_again(
    job: Job, number: int, piece: Piece, largest_p: float = 0.0
) -> Iterator[tuple[Shard, list[_RowWithText]]]:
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
        for chunk in reader.next_shard(Tally()):
            records = chunk.records() if wanted else []
            for record in records:
                row = wanted.pop((record.file, record.position), None)
                if row is None:
                    continue
                content = content_of(record, job.settings)
                if not isinstance(content, InputError):
                    found.append(_RowWithText(row, content, record.place))
        yield shard, found
        if reader.finished:
            return


def _replace_rows(job: Job, shard: Shard, changed: dict[tuple[str, int | None], Row]) -> None:
    """Write a shard again with the changed rows, and then its entry in the ledger.

    After a kill between the two, their sizes disagree, and the shard is scanned anew.
    """
    settings = job.settings
    folder = Folder(job.out, settings.output_format)
    entry = folder.entry_of(shard)

    def batches() -> Iterator[list[Row]]:
        """Yield the shard's rows in their new form."""
        with folder.opened_shard(shard) as stream:
            rows = read_rows(stream, settings.output_format)
            while batch := list(islice(rows, CHUNK_ROWS)):
                yield list(map(replaced, batch))

    def replaced(old: Row) -> Row:
        """Return a row's new form, and correct the tally for it."""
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
