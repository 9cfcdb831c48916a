"""A scan from start to end: plan it or resume it, hand out tasks, and sum up."""

import errno
import json
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Executor, wait
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path
from uuid import uuid4

from spotmark.assist import is_url
from spotmark.corpus import executors
from spotmark.corpus.checker import Checker
from spotmark.corpus.cleaning.cleaner import Cleaner, CleanRequest
from spotmark.corpus.contents import content_of
from spotmark.corpus.folder import Folder
from spotmark.corpus.output import SCHEMA
from spotmark.corpus.plan import Plan
from spotmark.corpus.progress import Progress
from spotmark.corpus.review import REVIEW_FILE, review_scan
from spotmark.corpus.settings import ScanSettings
from spotmark.corpus.splitting import split, usual_shard_bytes
from spotmark.corpus.summary import ScanSummary, summarize
from spotmark.corpus.worker import Job, run_task, share_with_forks
from spotmark.errors import ConfigError, InputError, SpotmarkError
from spotmark.profiles.file import secret_finder
from spotmark.profiles.profile import Profile
from spotmark.records import Piece, kind_of, read_file
from spotmark.records.inputs import find_inputs, secret_files
from spotmark.records.storage import InputFile, is_local, make_folder
from spotmark.version import __version__

_MOST_STRIPES = 16  # Beyond this, unpacking a file once more costs what another worker gains.
_SECONDS_BETWEEN_LOOKS = 0.5


@dataclass(frozen=True, kw_only=True)
class Resources:
    """How a scan is run. None of it changes a row."""

    config: Path
    worker_config: Path
    workers: int | None = None
    scheduler: str | None = None
    shard_bytes: int | None = None  # A resumed scan keeps its own.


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
    """`watch` is called before the work starts, and now and then until it ends."""
    folder = Folder(out, settings.output_format)
    make_folder(folder.url, "--out", check_only=True)
    cleaner = Cleaner(clean, folder, settings, resources.worker_config) if clean else None
    files, searched = find_inputs(inputs, folder.url, *([cleaner.url] if cleaner else ()))
    if cleaner:
        cleaner.require_outside(searched)
    secret = secret_files(files, resources.config)
    files = [file for file in files if file not in secret]
    if not files:
        raise InputError("There is no file to read there, other than keys.")
    if taken := set(settings.kept_columns) & set(SCHEMA.names):
        raise ConfigError(
            f"A row has a field {taken.pop()!r} of its own, so no such column is kept."
        )
    _require_readable(files, settings)
    checker = Checker(profiles, settings, secret_finder(resources.config))
    with _explaining_a_full_disk("--out or --clean" if clean else "--out"), folder.claimed():
        if (plan := folder.read_plan()) is not None:
            _require_same(plan.differences(settings, checker.marks, files))
        job = Job(
            run=uuid4().hex,
            spotmark_version=__version__,
            config=str(resources.worker_config),
            settings=settings,
            profiles=checker.marks,
            out=folder.url,
            shard_bytes=plan.shard_bytes
            if plan
            else resources.shard_bytes or usual_shard_bytes(files),
        )
        with _workers(job, checker, files, resources, cleaner) as (executor, slots):
            if plan is None:
                pieces = tuple(split(files, settings, job.shard_bytes, executor))
                plan = Plan(
                    settings=settings,
                    profiles=job.profiles,
                    shard_bytes=job.shard_bytes,
                    pieces=pieces,
                )
                folder.write_plan(plan)
            progress = _run(plan, job, folder, executor, slots, watch)
            boilerplate = review_scan(plan, job, folder, progress, executor)
            if progress.flagged_pieces:  # The ledger may have changed.
                progress = Progress(plan)
                progress.add(folder.new_entries(set()))
            summary = replace(
                summarize(progress.tally, plan, corpus_fdr),
                boilerplate=boilerplate,
                secret_files=[file.name for file in secret],
            )
            if cleaner:
                summary = replace(summary, clean=cleaner.run(plan, progress, summary, executor))
        folder.write_summary(json.dumps(asdict(summary)).encode() + b"\n")
    return summary


def _workers(
    job: Job,
    checker: Checker,
    files: list[InputFile],
    resources: Resources,
    cleaner: Cleaner | None,
) -> AbstractContextManager[tuple[Executor, int]]:
    if resources.scheduler is not None:
        return executors.cluster(resources.scheduler)
    checker.warm_up()
    share_with_forks(job, checker)
    # A remote file system has threads and connections that do not survive a fork.
    may_fork = is_local(job.out) and (not cleaner or is_local(cleaner.url))
    may_fork &= not any("://" in file.url for file in files)
    # Nor do torch's. A model uses every core by itself, and each worker would load a copy.
    has_model = job.settings.assist is not None and not is_url(job.settings.assist)
    workers = resources.workers or (1 if has_model else executors.usable_cores())
    return executors.processes(workers, may_fork and not has_model)


def _run(
    plan: Plan,
    job: Job,
    folder: Folder,
    executor: Executor,
    slots: int,
    watch: Callable[[Progress], None],
) -> Progress:
    progress, seen = Progress(plan), set[str]()
    progress.add(folder.new_entries(seen, verify=True))
    watch(progress)
    if progress.unfinished_pieces():
        folder.remove_own(REVIEW_FILE)
    pending = {executor.submit(run_task, job, *task) for task in _tasks(plan, progress, slots)}
    pause = _SECONDS_BETWEEN_LOOKS
    while pending:
        done, pending = wait(pending, pause, FIRST_EXCEPTION)
        for future in done:
            future.result()
        start = time.monotonic()
        progress.add(folder.new_entries(seen))
        watch(progress)
        pause = max(_SECONDS_BETWEEN_LOOKS, 20 * (time.monotonic() - start))
    if progress.unfinished_pieces():
        raise ConfigError(
            "Not all that the workers wrote is in --out. Do they all see that folder?"
        )
    return progress


def _tasks(plan: Plan, progress: Progress, slots: int) -> Iterator[tuple[int, Piece, int, int]]:
    """The largest first. A piece that is more than one worker's share is striped across several."""
    numbers = sorted(progress.unfinished_pieces(), key=lambda number: -plan.pieces[number].size)
    share = sum(plan.pieces[number].size for number in numbers) / slots or 1
    for number in numbers:
        piece = plan.pieces[number]
        stripes = 1 if piece.one_shard else min(int(piece.size / share + 0.75) or 1, _MOST_STRIPES)
        yield from ((number, piece, stripe, stripes) for stripe in range(stripes))


def _require_readable(files: Sequence[InputFile], settings: ScanSettings) -> None:
    """If no table opens with a row that can be read, the options are wrong. Say so at once."""
    tables, causes = (
        [file for file in files if kind_of(file, settings.read_options) != "documents"],
        [],
    )
    if 2 * sum(file.size for file in tables) <= sum(file.size for file in files):
        return
    for file in tables:
        try:
            records = [
                r
                for chunk in islice(read_file(file, settings.read_options), 1)
                for r in chunk.records()
            ]
            contents = [content_of(record, settings) for record in records]
            for name, cells in zip(
                settings.kept_columns,
                zip(*(r.kept for r in records if r.kept), strict=True),
                strict=False,
            ):
                if (
                    all(cell is None for cell in cells)
                    and kind_of(file, settings.read_options) == "jsonl"
                ):
                    raise InputError(f"Its first rows have no column {name!r} to keep or group by.")
            if not all(isinstance(each, InputError) for each in contents):
                return
            causes += [f"{file.name}:{record.position}: {contents[0]}" for record in records[:1]]
        except InputError as error:
            causes.append(f"{file.name}: {error}")
    if causes:
        raise InputError(causes[0])


def _require_same(differences: Iterator[str]) -> None:
    if reasons := list(islice(differences, 4)):
        listed = "; ".join(reasons[:3]) + ("; and more" if len(reasons) > 3 else "")
        raise ConfigError(f"--out holds another scan: {listed}. Undo that, or use a new folder.")


@contextmanager
def _explaining_a_full_disk(option: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise SpotmarkError(
            f"The disk of {option} is full ({error.strerror}). Finished shards are kept: make "
            "room, and run the same command to go on."
        ) from None
