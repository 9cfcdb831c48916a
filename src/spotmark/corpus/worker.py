"""The work of a scan's workers. They are told where the keys are, and never what they are."""

import threading
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import count
from math import inf
from pathlib import Path

from spotmark.corpus import pool_files
from spotmark.corpus.checker import Checker
from spotmark.corpus.column_types import packed
from spotmark.corpus.folder import Folder, LedgerEntry, Shard
from spotmark.corpus.output import write_rows
from spotmark.corpus.plan import ProfileHash, ScanSettings, profile_differences
from spotmark.corpus.pool_files import PoolWriter
from spotmark.corpus.tally import Tally
from spotmark.errors import ConfigError, InputError, SpotmarkWarning
from spotmark.profiles.file import load_profiles, secret_finder
from spotmark.records import Piece
from spotmark.records.partitions import read_with_partitions
from spotmark.records.records import Chunk, Record
from spotmark.version import __version__

_LOADING = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class Job:
    """The settings that all the tasks of one run share. It holds no key."""

    run: str  # Differs in each run, so that a worker that outlives one reads its files anew.
    spotmark_version: str = __version__  # Of the process that started the run.
    config: str
    settings: ScanSettings
    profiles: tuple[ProfileHash, ...]
    out: str
    shard_bytes: int


_inherited: dict[Job, Checker] = {}


def share_with_forks(job: Job, checker: Checker) -> None:
    """Keep a job's checker where forked workers will find it, so that they need not load it."""
    _inherited.clear()
    _inherited[job] = checker


def checker_of(job: Job) -> Checker:
    """Return this worker's checker for a job, loading it the first time."""
    with _LOADING:
        return _inherited.get(job) or _load_checker(job)


@lru_cache(maxsize=2)
def _load_checker(job: Job) -> Checker:
    """Load a job's profiles from the worker's files. Raise ConfigError if they differ."""
    if job.spotmark_version != __version__:
        raise ConfigError(f"A worker has spotmark {__version__}, not {job.spotmark_version}.")
    try:
        with warnings.catch_warnings(action="ignore", category=SpotmarkWarning):  # Said already.
            profiles = load_profiles(Path(job.config), [profile.name for profile in job.profiles])
            checker = Checker(profiles, job.settings, secret_finder(Path(job.config)))
    except ConfigError as error:
        raise ConfigError(f"On a worker: {error} See --worker-config.") from None
    if difference := next(profile_differences(job.profiles, checker.marks), None):
        raise ConfigError(
            f"On a worker, {difference}. Give every worker the same files and extras."
        )
    return checker


def run_task(job: Job, number: int, piece: Piece, stripe: int = 0, stripes: int = 1) -> None:
    """Write the missing shards of piece `number`, or those in one stripe of it.

    A compressed file can only be read from its start, but reading is the small part of the work. So
    several workers each read it all, and check the shards whose numbers are `stripe` modulo
    `stripes`. The shards are the same however many there are.
    """
    checker = checker_of(job)
    folder = Folder(job.out, job.settings.output_format)
    reader = ShardReader(piece, job)
    for shard in map(partial(Shard, number), count()):
        tally = Tally()
        before = reader.progress
        chunks = reader.next_shard(tally)
        if shard.number % stripes != stripe or folder.has(shard):
            for _ in chunks:  # Read past them.
                pass
        else:
            with folder.shard_file(shard) as stream, _pool_writer(job, folder, shard) as pools:
                batches = (checker.rows(chunk.records(), tally, pools) for chunk in chunks)
                types = write_rows(batches, stream, job.settings)
                _require_unchanged(piece)
            read = reader.progress - before
            written = folder.shard_size(shard)
            stored_types = tuple(map(packed, types))
            folder.record(LedgerEntry(shard, reader.finished, read, written, tally, stored_types))
        if reader.finished:
            return


def pool_name(job: Job, shard: Shard) -> str:
    """Return the name of a shard's pool among the scan's own files.

    A pool's scores hold only for the references that they were made with, so the name has those.
    """
    references = repr([pool_files.VERSION, *(profile.calibration for profile in job.profiles)])
    return f"pools/{shard.name}-{zlib.crc32(references.encode()):08x}.pool"


@contextmanager
def _pool_writer(job: Job, folder: Folder, shard: Shard) -> Iterator[PoolWriter | None]:
    """Open the file for a shard's pool, if the scan pools its rows."""
    if job.settings.pool_by is None:
        yield None
        return
    with folder.own_file(pool_name(job, shard)) as stream:
        writer = PoolWriter(stream, checker_of(job).cipher)
        yield writer
        writer.finish()


def _require_unchanged(piece: Piece) -> None:
    """Raise InputError if one of a piece's files is no longer as the plan found it."""
    if changed := next((file for file in piece.files if file.has_changed()), None):
        raise InputError(f"{changed.name} changed during the scan. Scan into a new folder.")


class ShardReader:
    """A reader that gives a piece's chunks a shard at a time."""

    def __init__(self, piece: Piece, job: Job) -> None:
        """Open the piece, and read one chunk ahead, to know when the last shard ends."""
        self._piece = piece
        self._shard_bytes = inf if piece.one_shard else job.shard_bytes
        self.progress = 0  # How many of the piece's stored bytes have been read.
        self._failure = ""
        self._chunks = self._read(job.settings)
        self._next = next(self._chunks, None)

    @property
    def finished(self) -> bool:
        """Whether every chunk has been given."""
        return self._next is None

    def next_shard(self, tally: Tally) -> Iterator[Chunk]:
        """Yield the next shard's chunks. A file that breaks off is noted in the tally."""
        size = 0
        while (chunk := self._next) is not None and size < self._shard_bytes:
            if self._failure:
                tally.unread_files.append(self._failure)
            yield chunk
            size += chunk.size
            self._next = next(self._chunks, None)
            total = self._piece.size
            self.progress = total if self.finished else min(chunk.progress, total)

    def _read(self, settings: ScanSettings) -> Iterator[Chunk]:
        """Yield the piece's chunks. If the rest cannot be read, a last row gives the cause."""
        name = self._piece.files[0].name
        started = self._piece.start > 0
        try:
            for chunk in read_with_partitions(self._piece, settings.read_options):
                started = True
                yield chunk
        except InputError as error:
            cause = f"Some rows could not be read. {error}" if started else str(error)
            self._failure = f"{name}: {cause}"
            yield Chunk(0, self._piece.size, lambda: [Record(name, None, error=cause)])
