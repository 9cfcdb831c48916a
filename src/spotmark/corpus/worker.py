"""What a worker does. It is told where the keys are, and never what they are."""

import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import count
from pathlib import Path

from spotmark.corpus.checker import Checker
from spotmark.corpus.folder import Folder, LedgerEntry, Shard
from spotmark.corpus.output import write_rows
from spotmark.corpus.plan import ProfileMark, profile_differences
from spotmark.corpus.rows import Row
from spotmark.corpus.settings import ScanSettings
from spotmark.corpus.tally import Tally
from spotmark.errors import ConfigError, InputError, SpotmarkWarning
from spotmark.profiles.file import load_profiles, secret_finder
from spotmark.records import Piece, read_piece
from spotmark.records.records import Chunk, Record
from spotmark.version import __version__

_LOADING = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class Job:
    """What all the tasks of one run share."""

    run: str  # Differs in each run, so that a worker that outlives one reads its files anew.
    spotmark_version: str
    config: str
    settings: ScanSettings
    profiles: tuple[ProfileMark, ...]
    out: str
    shard_bytes: int


_inherited: dict[Job, Checker] = {}


def share_with_forks(job: Job, checker: Checker) -> None:
    _inherited.clear()
    _inherited[job] = checker


def checker_of(job: Job) -> Checker:
    with _LOADING:
        return _inherited.get(job) or _load_checker(job)


@lru_cache(maxsize=2)
def _load_checker(job: Job) -> Checker:
    if job.spotmark_version != __version__:
        raise ConfigError(f"A worker has spotmark {__version__}, not {job.spotmark_version}.")
    try:
        with warnings.catch_warnings(action="ignore", category=SpotmarkWarning):  # Said already.
            profiles = load_profiles(Path(job.config), [each.name for each in job.profiles])
            checker = Checker(profiles, job.settings, secret_finder(Path(job.config)))
    except ConfigError as error:
        raise ConfigError(f"On a worker: {error} See --worker-config.") from None
    if difference := next(profile_differences(job.profiles, checker.marks), None):
        raise ConfigError(
            f"On a worker, {difference}. Give every worker the same files and extras."
        )
    return checker


def run_task(job: Job, number: int, piece: Piece, stripe: int = 0, stripes: int = 1) -> None:
    """Write the missing shards of a piece, or of every few.

    A compressed file can only be read from its start, but reading is the small part of the work.
    So several workers each read it all, and check the shards whose numbers are `stripe` modulo
    `stripes`. The shards are the same however many there are.
    """
    checker = checker_of(job)
    folder = Folder(job.out, job.settings.output_format)
    reader = ShardReader(piece, job)
    for shard in map(partial(Shard, number), count()):
        if shard.number % stripes == stripe and not folder.has(shard):
            _write_shard(shard, reader, checker, folder)
        else:
            for _ in reader.next_shard(Tally()):
                pass
        if reader.finished:
            return


def _write_shard(shard: Shard, reader: "ShardReader", checker: Checker, folder: Folder) -> None:
    tally, before = Tally(), reader.progress
    batches: Iterator[list[Row]] = (
        checker.rows(chunk.records(), tally) for chunk in reader.next_shard(tally)
    )
    with folder.shard_file(shard) as stream:
        write_rows(batches, stream, reader.job.settings)
        if changed := next((file for file in reader.piece.files if file.has_changed()), None):
            raise InputError(f"{changed.name} changed during the scan. Scan into a new folder.")
    read, written = reader.progress - before, folder.shard_size(shard)
    folder.record(
        LedgerEntry(
            shard=shard, last=reader.finished, bytes_read=read, bytes_written=written, tally=tally
        )
    )


class ShardReader:
    """A piece's chunks, a shard at a time."""

    def __init__(self, piece: Piece, job: Job) -> None:
        self.piece, self.job, self.progress = piece, job, 0
        self._chunks, self._failure = self._read(), ""
        self._next = next(self._chunks, None)

    @property
    def finished(self) -> bool:
        return self._next is None

    def next_shard(self, tally: Tally) -> Iterator[Chunk]:
        size = 0
        while self._next is not None and (self.piece.one_shard or size < self.job.shard_bytes):
            chunk = self._next
            if self._failure:
                tally.unread_files.append(self._failure)
            yield chunk
            size, self._next = size + chunk.size, next(self._chunks, None)
            self.progress = (
                self.piece.size if self.finished else min(chunk.progress, self.piece.size)
            )

    def _read(self) -> Iterator[Chunk]:
        """What cannot be read of a table is one more row, with the cause."""
        name, started = self.piece.files[0].name, self.piece.start > 0
        try:
            for chunk in read_piece(self.piece, self.job.settings.read_options):
                started = True
                yield chunk
        except InputError as error:
            cause = f"Some rows could not be read. {error}" if started else str(error)
            self._failure = f"{name}: {cause}"
            yield Chunk(0, self.piece.size, lambda: [Record(name, None, error=cause)])
