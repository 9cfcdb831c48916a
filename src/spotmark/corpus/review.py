"""A second look at a scan's flagged rows, for text that several of them share.

The texts are read again, since the output keeps nothing of them: once to count their phrases, and
once more to judge them. Only the shards in which a row changes are written again.
"""

from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import msgspec

from spotmark.corpus.folder import Folder, Progress
from spotmark.corpus.plan import Plan
from spotmark.corpus.rewriting import read_again, update_shard
from spotmark.corpus.summary import Boilerplate
from spotmark.corpus.worker import Job, checker_of
from spotmark.pipeline.shared_text import PhraseCounter, PhraseCounts
from spotmark.records import Piece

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
    for _, rows in read_again(job, number, piece, largest_p):
        for _, content, _ in rows:
            counter.add_document(checker.phrases(content))
    return counter.total()


def _review_piece(job: Job, shared: PhraseCounts, number: int, piece: Piece) -> Boilerplate | None:
    """On a worker, review a piece's flagged rows. Count those that stay flagged and share text."""
    checker = checker_of(job)
    sharing = []
    for shard, flagged in read_again(job, number, piece):
        changed = {}
        for row, content, place in flagged:
            if row["verdict"] != "watermarked":  # An earlier review set it aside.
                continue
            # One that an earlier review changed may share more with the files added since.
            review, fields = checker.review(content, row, shared)
            shares_text = bool(review.shared_with or row.get("shared_with"))
            if review.is_change and any(row.get(name) != fields[name] for name in fields):
                changed[row["file"], row["position"]] = fields
                row |= fields
            if shares_text and row["verdict"] == "watermarked":
                sharing.append(place)
        if changed:
            update_shard(job, shard, changed)
    return Boilerplate(rows=len(sharing), example=sharing[0]) if sharing else None
