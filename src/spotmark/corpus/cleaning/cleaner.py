"""Make the clean copy of a corpus, without replacing a file or writing outside its folder."""

import hashlib
import posixpath
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import IO, Literal
from uuid import uuid4

import msgspec

from spotmark.corpus.cleaning import arrow_files, documents, secret_search, text_files
from spotmark.corpus.cleaning.changes import Changes, noting_failure
from spotmark.corpus.copies import STALE, CopyPlan, read_copy_plan, records_of
from spotmark.corpus.dataset_cards import for_clean_copy
from spotmark.corpus.folder import Folder, Progress, Shard
from spotmark.corpus.output import flagged_rows
from spotmark.corpus.plan import Plan, ScanSettings
from spotmark.corpus.rows import PLACE_FIELDS, Row
from spotmark.corpus.summary import CleanSummary, ScanSummary
from spotmark.errors import ConfigError, InputError
from spotmark.profiles.file import secret_finder
from spotmark.records import storage
from spotmark.records.inputs import DATASET_CACHE, DATASET_FILES
from spotmark.records.partitions import partitions_of
from spotmark.records.records import InputFormat
from spotmark.records.storage import InputFile, is_local, is_within, locate, sizes_in

_DRAFTS = ".spotmark-drafts"  # Readers of datasets pass over it, if a run is killed.
_COPIERS: dict[InputFormat, Callable[[InputFile, IO[bytes], Changes], None]] = {
    "jsonl": text_files.copy_json_lines,
    "csv": text_files.copy_delimited,
    "wet": text_files.copy_crawl,
    "mbox": documents.copy_mailbox,
    "parquet": arrow_files.copy_parquet,
    "arrow": arrow_files.copy_arrow,
}


@dataclass(frozen=True)
class CleanRequest:
    """This holds the options `--clean`, `--clean-mode` and `--clean-by`."""

    folder: str
    mode: Literal["drop", "cut"] = "drop"
    by: Literal["fdr", "alpha"] = "fdr"


@dataclass
class _LedgerEntry:
    """This records what one task did. It is stored after the task's files are written."""

    counts: dict[str, int] = field(default_factory=Counter)  # Of rows, as in `Changes.counts`.
    sizes: dict[str, int] = field(default_factory=dict)  # Of the files written, by URL.
    failures: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Task:
    """This is one worker's job: a table or some documents, and the shards with their results."""

    input_kind: InputFormat
    files: Sequence[InputFile]
    shards: list[Shard]
    entry_name: str  # In the ledger.


class Cleaner:
    """This writes the clean copy once a scan has finished.

    Its plan and its ledger of finished tasks lie in the scan's folder, so that the copy holds
    nothing but data.
    """

    def __init__(
        self, request: CleanRequest, out: Folder, settings: ScanSettings, worker_config: Path
    ) -> None:
        """Raise ConfigError unless the folder is new, empty, or holds this scan's own copy."""
        self._request = request
        self._out = out
        self._settings = settings
        self._worker_config = worker_config
        self.url = storage.absolute(*locate(request.folder)).rstrip("/")
        self._ledger = records_of(self.url)
        if is_within(self.url, out.url) or is_within(out.url, self.url):
            raise ConfigError("--clean and --out need folders apart from each other.")
        if out.read_own(f"{self._ledger}/plan.json") is None and sizes_in(self.url):
            raise ConfigError(
                "--clean needs a new or empty folder, so that no file is overwritten."
            )
        storage.make_folder(self.url, "--clean", check_only=True)

    def require_outside(self, input_folders: Sequence[str]) -> None:
        """Raise ConfigError if the copy would lie within one of the input folders."""
        for name in input_folders:
            if is_within(self.url, name):
                raise ConfigError(
                    f"--clean lies within the input {name}, whose next scan would read each row "
                    "twice. Choose a folder outside it."
                )

    def run(
        self,
        plan: Plan,
        progress: Progress,
        summary: ScanSummary,
        side_files: Sequence[InputFile],
        executor: Executor,
    ) -> CleanSummary:
        """Write every file of the copy that an earlier run did not finish, and sum up."""
        threshold = summary.fdr_threshold if self._request.by == "fdr" else summary.alpha
        cleaning: dict[str, object] = {"mode": self._request.mode, "threshold": threshold}
        if self._request.mode == "cut":  # So that no copy that lost only its passages is resumed.
            cleaning["cuts"] = "undecided"
        tasks = self._plan_tasks(plan, progress)
        dataset_files = _dataset_files(tasks, side_files)
        root = _root_of([*dataset_files, *(file.url for task in tasks for file in task.files)])
        hashes = list(executor.map(partial(self._hash_of_task, root, threshold), tasks))
        self._start(CopyPlan(cleaning=cleaning, folder=self.url, tasks=hashes), tasks)

        counts = Counter[str]()
        failures = []
        is_emptied_known = True
        for entry in executor.map(partial(self._run_task, root, threshold), tasks):
            counts.update(entry.counts)
            failures += entry.failures
            if entry.counts.get("cut") and "emptied" not in entry.counts:  # An earlier release's.
                is_emptied_known = False
        # As the first version of the plan had it, so that such a copy can be finished.
        salt = msgspec.json.encode({"version": 1, "cleaning": cleaning})
        for url in dataset_files:
            with noting_failure(url, failures):
                self._copy_dataset_file(url, root, salt)
        filesystem, drafts = locate(f"{self.url}/{_DRAFTS}")
        with suppress(FileNotFoundError):
            filesystem.rm(drafts, recursive=True)
        self._out.remove_own(f"{self._ledger}/{STALE}")
        return CleanSummary(
            **vars(self._request),
            threshold=threshold,
            dropped=counts["dropped"],
            cut=counts["cut"],
            emptied=counts["emptied"] if is_emptied_known else None,
            unplaced=counts["unplaced"],
            unchecked=summary.errors,
            uncopied_files=failures,
        )

    def _start(self, plan: CopyPlan, tasks: list[_Task]) -> None:
        """Store the copy's plan. Raise ConfigError if the folder has files that it would change."""
        earlier = read_copy_plan(self._out, self._ledger)
        is_stale = self._out.read_own(f"{self._ledger}/{STALE}") is not None
        if earlier is not None and not _can_be_kept(earlier, plan, is_stale=is_stale):
            if sizes_in(self.url) and is_stale:
                raise ConfigError(
                    "The scan is up to date, but the copy in --clean is not: with the new files, "
                    "some of its files may differ, and none is ever replaced. Use a new folder, "
                    "or remove that one. The scan itself is not run again."
                )
            if sizes_in(self.url):
                raise ConfigError(
                    "--clean holds a copy that was made with another --clean-mode or threshold, or "
                    "by a release that cut less. Use a new folder: the scan itself is not run "
                    "again."
                )
            for task in tasks:
                self._out.remove_own(task.entry_name)
        self._out.write_own(f"{self._ledger}/plan.json", msgspec.json.encode(plan))
        storage.require_within(f"{self.url}/{_DRAFTS}", self.url)
        storage.make_folder(f"{self.url}/{_DRAFTS}", "--clean")

    def _hash_of_task(self, root: str, threshold: float | None, task: _Task) -> str:
        """Hash all that decides a task's files: their places, and what is taken out of them."""
        digest = hashlib.sha256(repr((root, self._request.mode)).encode())
        fields = ("file", "position", *(PLACE_FIELDS if self._request.mode == "cut" else ()))
        for row in self._rows_to_change(task, threshold):
            digest.update(msgspec.json.encode([row.get(name) for name in fields]))
        return digest.hexdigest()[:16]

    def _plan_tasks(self, plan: Plan, progress: Progress) -> list[_Task]:
        """Make one task of all the pieces that the scan made of the same files."""
        tasks: dict[Sequence[InputFile], _Task] = {}
        for number, piece in enumerate(plan.pieces):
            new = _Task(piece.kind, piece.files, [], f"{self._ledger}/{len(tasks)}.json")
            tasks.setdefault(piece.files, new).shards.extend(progress.shards_of(number))
        return list(tasks.values())

    def _run_task(self, root: str, threshold: float | None, task: _Task) -> _LedgerEntry:
        """Copy a task's files, unless the ledger shows that to be done. This runs on a worker."""
        with suppress(msgspec.DecodeError, FileNotFoundError):
            stored = self._out.read_own(task.entry_name) or b""
            entry = msgspec.json.decode(stored, type=_LedgerEntry)
            if all(_size(url) == size for url, size in entry.sizes.items()):
                return entry
        entry = _LedgerEntry()
        finder = secret_finder(self._worker_config)
        read_rows: Callable[[], Iterator[Row]] = partial(self._rows_to_change, task, threshold)
        if task.input_kind == "documents":
            rows_by_file = {row["file"]: [row] for row in read_rows()}
        for file in task.files:
            if task.input_kind == "documents":
                read_rows = partial(iter, rows_by_file.get(file.name, []))
            changes = Changes(read_rows, self._request.mode == "drop", self._within(file), finder)
            with noting_failure(file.name, entry.failures):
                entry.sizes |= self._copy_file(file, task.input_kind, changes, root)
                entry.failures += changes.failures
                entry.counts.update(changes.counts)
        if not entry.failures:  # Otherwise the next run tries again.
            self._out.write_own(task.entry_name, msgspec.json.encode(entry))
        return entry

    def _within(self, file: InputFile) -> ScanSettings:
        """Return the scan's settings without the columns that a file's path gives."""
        settings = self._settings
        partitions = partitions_of(file, settings.read_options)
        return replace(
            settings,
            id_column=None if settings.id_column in partitions else settings.id_column,
            keep_column=tuple(name for name in settings.kept_columns if name not in partitions),
            group_by=None,
        )

    def _rows_to_change(self, task: _Task, threshold: float | None) -> Iterator[Row]:
        """Yield a task's flagged rows whose p-value is within the threshold, if there is one."""
        for shard in task.shards if threshold is not None else ():
            with self._out.opened_shard(shard) as stream:
                rows = flagged_rows(stream, self._settings.output_format)
                yield from (row for row in rows if row["p_value"] <= threshold)

    def _copy_file(
        self, file: InputFile, input_kind: InputFormat, changes: Changes, root: str
    ) -> dict[str, int]:
        """Write one file of the copy. Return its size by its URL, or nothing if it is dropped."""
        if input_kind != "mbox":  # Its mails are searched one by one, as they are copied.
            secret_search.require_no_secret_in_file(file, input_kind, changes.finder)
        cut_document = None
        if input_kind == "documents" and changes.next_row:
            cut_document = documents.clean_document(file, changes)
            if cut_document is None:
                return {}
        url = self._url_of_copy(file.url, root)
        with self._create(url, file.url) as out:
            if cut_document is not None:
                out.write(cut_document)
            elif changes.next_row or input_kind == "mbox":
                _COPIERS[input_kind](file, out, changes)
            else:
                with file.open() as stream:
                    shutil.copyfileobj(stream, out)
            if file.has_changed():
                raise ConfigError(f"{file.name} changed after it was scanned. Use new folders.")
        return {url: _size(url)}

    def _copy_dataset_file(self, url: str, root: str, salt: bytes) -> None:
        """Copy a file that describes the data set, without what is untrue of the copy."""
        filesystem, path = locate(url)
        content = filesystem.cat_file(path)
        secret_search.require_no_secret(content, url, secret_finder(self._worker_config))
        with self._create(self._url_of_copy(url, root), url) as out:
            out.write(for_clean_copy(posixpath.basename(url), content, salt))

    def _url_of_copy(self, source: str, root: str) -> str:
        """Return where a file's copy goes: at its path from `root`, in the copy's folder."""
        return f"{self.url}/{source.removeprefix(root).replace('://', '/').lstrip('/')}"

    @contextmanager
    def _create(self, url: str, source: str) -> Iterator[IO[bytes]]:
        """Open a new file for writing the copy of `source`. It appears only once it is whole.

        A file that is there already, as after a kill, is kept. InputError is raised if it differs.
        """
        storage.require_within(url, self.url)
        storage.make_folder(posixpath.dirname(url), "--clean")
        filesystem, path = locate(url)
        is_taken = filesystem.exists(path)
        target = f"{self.url}/{_DRAFTS}/{uuid4().hex}" if is_taken else url
        with storage.written_whole(target, self.url, _DRAFTS, self._permissions(source)) as out:
            yield out
        if is_taken and _digest(target) != _digest(url):
            raise InputError(f"Its place is taken by {url}, which is left as it is.")

    def _permissions(self, source: str) -> int:
        """Choose a file mode under which the copy is no more readable than its source."""
        if not (is_local(source) and is_local(self.url)):
            return 0o666
        real = Path(source).resolve()
        mode = real.stat().st_mode & 0o666 | 0o600
        # A folder that keeps out the group, or others, guards the source but not the copy.
        for folder in set(real.parents) - set(Path(self.url).resolve().parents):
            for may_enter, may_use in (0o010, 0o060), (0o001, 0o006):
                if not folder.stat().st_mode & may_enter:
                    mode &= ~may_use
        return mode


def _can_be_kept(earlier: CopyPlan, plan: CopyPlan, *, is_stale: bool) -> bool:
    """Return whether every file of an earlier copy is what a new one would have."""
    if earlier.tasks is None or plan.tasks is None:
        return earlier.cleaning == plan.cleaning and not is_stale
    return earlier.tasks == plan.tasks[: len(earlier.tasks)]


def _root_of(urls: list[str]) -> str:
    """Return the folder that has all these files, and their partitions, like `lang=en`."""
    root = posixpath.commonprefix(urls).rpartition("/")[0]
    while "=" in posixpath.basename(root):
        root = root.rpartition("/")[0]
    return root


def _dataset_files(tasks: list[_Task], side_files: Sequence[InputFile]) -> list[str]:
    """List the side files to copy, and any others that `datasets` needs to load Arrow tables."""
    folders = {posixpath.dirname(task.files[0].url) for task in tasks if task.input_kind == "arrow"}
    found = [f"{url}/{name}" for url in folders for name in sizes_in(url) if name in DATASET_FILES]
    # A dataset of several splits lists them in its own folder. That is copied if they all are.
    for parent in set(map(posixpath.dirname, folders)):
        filesystem, path = locate(f"{parent}/dataset_dict.json")
        with suppress(FileNotFoundError, msgspec.DecodeError, KeyError, TypeError):
            splits = msgspec.json.decode(filesystem.cat_file(path))["splits"]
            if all(f"{parent}/{split}" in folders for split in splits):
                found.append(f"{parent}/dataset_dict.json")
    found += [
        file.url for file in side_files if not DATASET_CACHE.fullmatch(posixpath.basename(file.url))
    ]
    scanned = {file.url for task in tasks for file in task.files}
    return sorted(set(found) - scanned)


def _size(url: str) -> int:
    """Return the size of a file in bytes."""
    filesystem, path = locate(url)
    return int(filesystem.size(path))


def _digest(url: str) -> bytes:
    """Return the SHA-256 hash of a file."""
    filesystem, path = locate(url)
    with filesystem.open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()
