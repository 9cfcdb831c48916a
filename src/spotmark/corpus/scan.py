"""Running a scan from start to end: plan it or resume it, hand out tasks, and sum up."""

import errno
import json
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Executor, wait
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from uuid import uuid4

from spotmark.assist import assists_in_use, is_url
from spotmark.corpus import executors, pooling
from spotmark.corpus.checker import Checker
from spotmark.corpus.cleaning.cleaner import Cleaner, CleanRequest
from spotmark.corpus.copies import mark_copies_stale, stale_copies
from spotmark.corpus.folder import SUMMARY, Folder, Progress
from spotmark.corpus.output import SCHEMA
from spotmark.corpus.plan import VERSION, Plan, ScanSettings, default_shard_bytes, split
from spotmark.corpus.review import REVIEW_FILE, review_scan
from spotmark.corpus.rows import content_of
from spotmark.corpus.summary import ScanSummary, summarize
from spotmark.corpus.upgrade import add_missing_columns, locate_earlier_rows, widen_columns
from spotmark.corpus.worker import Job, run_task, share_with_forks
from spotmark.errors import ConfigError, InputError, SpotmarkError
from spotmark.profiles.file import secret_finder
from spotmark.profiles.profile import Profile
from spotmark.records import Piece, format_of
from spotmark.records.inputs import find_inputs, secret_files
from spotmark.records.partitions import partitions_of, read_with_partitions
from spotmark.records.records import Record
from spotmark.records.storage import InputFile, make_folder

_MOST_STRIPES = 16  # Beyond this, unpacking a file once more costs what another worker gains.
_SECONDS_BETWEEN_POLLS = 0.5


@dataclass(frozen=True, kw_only=True)
class Resources:
    """How a scan is run. None of it changes a row."""

    config: Path
    worker_config: Path
    workers: int | None = None
    scheduler: str | None = None
    shard_bytes: int | None = None  # A resumed scan keeps its own.
    may_fork: bool = False


def scan(
    inputs: Sequence[str],
    out: str,
    profiles: list[Profile],
    settings: ScanSettings,
    resources: Resources,
    corpus_fdr: float,
    watch: Callable[[Progress], None],
    clean: CleanRequest | None = None,
) -> ScanSummary:
    """Check every row of the inputs, write the results to `out`, and return the summary.

    A scan that `out` already holds is resumed, and gains any new files. `watch` is called before
    the work starts, and now and then until it ends. With `clean`, a copy without the marked text
    is made afterwards.
    """
    folder = Folder(out, settings.output_format)
    make_folder(folder.url, "--out", check_only=True)
    cleaner = Cleaner(clean, folder, settings, resources.worker_config) if clean else None
    outputs = [folder.url, cleaner.url] if cleaner else [folder.url]
    files, searched, side_files = find_inputs(inputs, *outputs, input_format=settings.input_format)
    if cleaner:
        cleaner.require_outside(searched)
    secret = secret_files(files, resources.config)
    files = [file for file in files if file not in secret]
    if not files:
        raise InputError("There is no file to read there, other than keys.")
    taken = {name for name in settings.kept_columns if name in SCHEMA.names}
    if settings.pool_by is not None and settings.pool_by in pooling.FIELDS:
        taken.add(settings.pool_by)
    if taken:
        raise ConfigError(
            f"A row has a field {taken.pop()!r} of its own, so no such column is kept."
        )
    _require_readable(files, settings)
    checker = Checker(profiles, settings, secret_finder(resources.config))
    with _explaining_a_full_disk("--out or --clean" if clean else "--out"), folder.claimed():
        shard_bytes = resources.shard_bytes or default_shard_bytes(files)
        if (plan := folder.read_plan()) is not None:
            shard_bytes = plan.shard_bytes
            known = plan.files()  # What was once taken for data stays so.
            files += [file for file in side_files if file.url in known]
            side_files = [file for file in side_files if file.url not in known]
            _require_same(plan.differences(settings, checker.marks, files))
        job = Job(
            run=uuid4().hex,
            config=str(resources.worker_config),
            settings=settings,
            profiles=checker.marks,
            out=folder.url,
            shard_bytes=shard_bytes,
        )
        urls = outputs + [file.url for file in files]
        with _workers(job, checker, profiles, resources, urls) as (executor, slots):
            if plan is None:
                pieces = tuple(split(files, settings, shard_bytes, executor))
                plan = Plan(settings, job.profiles, shard_bytes, pieces)
                folder.write_plan(plan)
            else:
                plan = _brought_up_to_date(plan, files, folder, executor)
            if settings.pool_by:
                pooling.forget_shards_without_pools(job, folder)
            progress = _run(plan, job, executor, slots, watch)
            widen_columns(plan, job, progress, executor)
            boilerplate = review_scan(plan, job, folder, progress, executor)
            if clean and clean.mode == "cut":
                locate_earlier_rows(plan, job, progress, executor)
            if progress.flagged_pieces:  # The ledger may have changed.
                progress = Progress(plan)
                progress.add(folder.new_entries(set()))
            summary = summarize(progress.tally, plan, corpus_fdr)
            left_out = [file.name for file in secret]
            summary = replace(
                summary,
                boilerplate=boilerplate,
                secret_files=left_out,
                side_files=[file.name for file in side_files],
                stale_copies=stale_copies(folder),
            )
            if settings.pool_by:
                summary = replace(
                    summary, pooled=pooling.judge_groups(job, progress, executor, slots)
                )
            if cleaner:
                if summary.stale_copies:  # The scan is whole, even if the copy is now refused.
                    _write_summary(summary, folder)
                copy = cleaner.run(plan, progress, summary, side_files, executor)
                summary = replace(summary, clean=copy, stale_copies=stale_copies(folder))
        _write_summary(summary, folder)
    return summary


def _write_summary(summary: ScanSummary, folder: Folder) -> None:
    """Store the summary, which shows that the scan is whole."""
    folder.write(SUMMARY, json.dumps(summary.to_dict()).encode() + b"\n")


def _brought_up_to_date(
    plan: Plan, files: Sequence[InputFile], folder: Folder, executor: Executor
) -> Plan:
    """Add the pieces of any new files to the end of a stored plan, and store it in today's form.

    All that the new files outdate is marked as such first, so a kill at any point is safe.
    """
    known = plan.files()
    new_files = [file for file in files if file.url not in known]
    if new_files:
        _require_readable(new_files, plan.settings)
        mark_copies_stale(folder)
        folder.remove_summary()
        folder.remove_own(REVIEW_FILE)
    pieces = (*plan.pieces, *split(new_files, plan.settings, plan.shard_bytes, executor))
    updated = replace(plan, version=VERSION, pieces=pieces)
    if updated != plan:
        folder.replace_plan(updated)
    return updated


def _workers(
    job: Job, checker: Checker, profiles: list[Profile], resources: Resources, urls: list[str]
) -> AbstractContextManager[tuple[Executor, int]]:
    """Return the cluster or the pool of processes to run on. `urls` are all that the scan uses."""
    if resources.scheduler is not None:
        return executors.cluster(resources.scheduler)
    checker.warm_up()
    # A remote file system has threads and connections that do not survive a fork.
    is_remote = any("://" in url for url in urls)
    # Nor do torch's. A model uses every core by itself, and each worker would load a copy.
    assists = assists_in_use(job.settings.assist, (profile.assist for profile in profiles))
    has_model = not all(map(is_url, assists))
    workers = resources.workers or (1 if has_model else executors.usable_cores())
    may_fork = resources.may_fork and not (is_remote or has_model)
    if may_fork:
        share_with_forks(job, checker)
    return executors.processes(workers, may_fork)


def _run(
    plan: Plan, job: Job, executor: Executor, slots: int, watch: Callable[[Progress], None]
) -> Progress:
    """Have the workers write every missing shard, and follow the ledger until they have."""
    folder = Folder(job.out, job.settings.output_format)
    progress = Progress(plan)
    seen = set[str]()
    finished = list(folder.new_entries(seen, verify=True))
    progress.add(finished)
    watch(progress)
    add_missing_columns(job, [entry.shard for entry in finished], executor)
    if progress.unfinished_pieces():
        folder.remove_own(REVIEW_FILE)
    pending = {executor.submit(run_task, job, *task) for task in _tasks(plan, progress, slots)}
    pause = _SECONDS_BETWEEN_POLLS
    while pending:
        done, pending = wait(pending, pause, FIRST_EXCEPTION)
        for future in done:
            future.result()
        start = time.monotonic()
        progress.add(folder.new_entries(seen))
        watch(progress)
        # A ledger that is slow to list is polled less often.
        pause = max(_SECONDS_BETWEEN_POLLS, 20 * (time.monotonic() - start))
    if progress.unfinished_pieces():
        raise ConfigError(
            "Not all that the workers wrote is in --out. Do they all see that folder?"
        )
    return progress


def _tasks(plan: Plan, progress: Progress, slots: int) -> Iterator[tuple[int, Piece, int, int]]:
    """Yield the arguments of `run_task` for the unfinished pieces, the largest first.

    A piece that is more than one worker's share is striped across several, as `run_task` explains.
    """
    numbers = sorted(progress.unfinished_pieces(), key=lambda number: -plan.pieces[number].size)
    share = sum(plan.pieces[number].size for number in numbers) / slots or 1
    for number in numbers:
        piece = plan.pieces[number]
        stripes = 1 if piece.one_shard else min(int(piece.size / share + 0.75) or 1, _MOST_STRIPES)
        yield from ((number, piece, stripe, stripes) for stripe in range(stripes))


def _require_readable(files: Sequence[InputFile], settings: ScanSettings) -> None:
    """Raise InputError at once if no table opens with a readable row: the options are wrong.

    An input that is mostly documents is let through.
    """
    tables = [file for file in files if format_of(file, settings.read_options) != "documents"]
    if 2 * sum(file.size for file in tables) <= sum(file.size for file in files):
        return
    causes = []
    for file in tables:
        try:
            records = _first_records(file, settings)
            contents = [content_of(record, settings) for record in records]
            if not all(isinstance(content, InputError) for content in contents):
                return
            if records:
                causes.append(f"{records[0].place}: {contents[0]}")
        except InputError as error:
            causes.append(f"{file.name}: {error}")
    if causes:
        raise InputError(causes[0])


def _first_records(file: InputFile, settings: ScanSettings) -> list[Record]:
    """Read a table's first chunk. Raise InputError if it is JSON, and no row has a kept column."""
    options = settings.read_options
    piece = Piece(kind=format_of(file, options), files=(file,), size=file.size)
    chunks = islice(read_with_partitions(piece, options), 1)
    records = [record for chunk in chunks for record in chunk.records()]
    kept = [record.kept for record in records if record.kept]
    for i, name in enumerate(settings.kept_columns):
        is_absent = all(row[i] is None for row in kept) and name not in partitions_of(file, options)
        if kept and is_absent and piece.kind == "jsonl":
            raise InputError(f"Its first rows have no column {name!r} to keep, group or pool by.")
    return records


def _require_same(differences: Iterator[str]) -> None:
    """Raise ConfigError, listing the first few, if the stored plan has any differences."""
    if reasons := list(islice(differences, 4)):
        listed = "; ".join(reasons[:3]) + ("; and more" if len(reasons) > 3 else "")
        raise ConfigError(f"--out holds another scan: {listed}. Undo that, or use a new folder.")


@contextmanager
def _explaining_a_full_disk(option: str) -> Iterator[None]:
    """Turn the error of a full disk into one that says how to go on."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise SpotmarkError(
            f"The disk of {option} is full ({error.strerror}). Finished shards are kept: make "
            "room, and run the same command to go on."
        ) from None
