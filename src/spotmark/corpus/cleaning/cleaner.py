"""Making a clean copy. It never replaces a file, and writes nothing outside its folder."""

import hashlib
import posixpath
import re
import shutil
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import methodcaller
from pathlib import Path
from typing import IO, BinaryIO, Literal, cast
from uuid import uuid4

import msgspec

from spotmark._base.secrets import SecretFinder
from spotmark.corpus.cleaning import arrow_files, documents, text_files
from spotmark.corpus.cleaning.changes import Changes, Cleaning
from spotmark.corpus.folder import Folder, Shard
from spotmark.corpus.output import flagged_rows
from spotmark.corpus.plan import Plan
from spotmark.corpus.progress import Progress
from spotmark.corpus.rows import Row
from spotmark.corpus.settings import ScanSettings
from spotmark.corpus.summary import CleanSummary, ScanSummary
from spotmark.documents import load_document
from spotmark.errors import ConfigError, InputError, MissingExtraError
from spotmark.profiles.file import secret_finder
from spotmark.records import streams
from spotmark.records.inputs import DATASET_FILES
from spotmark.records.options import InputKind
from spotmark.records.storage import (
    InputFile,
    absolute,
    is_local,
    is_within,
    locate,
    make_folder,
    require_within,
    sizes_in,
    written_whole,
)

VERSION = 1
_DRAFTS = ".spotmark-drafts"  # Readers of datasets pass over it, if a run is killed.
_LARGEST_SECRET_FILE = 1_000_000
_COPIERS: dict[InputKind, Callable[[InputFile, IO[bytes], Changes], None]] = {
    "jsonl": text_files.copy_json_lines,
    "csv": text_files.copy_delimited,
    "wet": text_files.copy_crawl,
    "mbox": documents.copy_mailbox,
    "parquet": arrow_files.copy_parquet,
    "arrow": arrow_files.copy_arrow,
}


@dataclass(frozen=True)
class CleanRequest:
    folder: str
    mode: Literal["drop", "cut"] = "drop"
    by: Literal["fdr", "alpha"] = "fdr"


@dataclass(frozen=True, kw_only=True)
class _CleanPlan:
    version: int = VERSION
    cleaning: Cleaning


@dataclass(frozen=True)
class _Copied:
    """The ledger's entry for one task. It is written after the task's files."""

    counts: dict[str, int]
    sizes: dict[str, int]
    failures: list[str]


@dataclass(frozen=True, kw_only=True)
class _Task:
    """One table, or some documents."""

    kind: InputKind
    files: Sequence[InputFile]
    shards: list[Shard]
    root: str
    entry: str


class Cleaner:
    """Its plan and ledger lie in the scan's folder, so that the copy holds nothing but data."""

    def __init__(
        self, request: CleanRequest, out: Folder, settings: ScanSettings, worker_config: Path
    ) -> None:
        self._request = request
        self._out = out
        self._settings = settings
        self._worker_config = worker_config
        self.url = absolute(*locate(request.folder)).rstrip("/")
        self._own = f"clean-{hashlib.sha256(self.url.encode()).hexdigest()[:12]}"
        if is_within(self.url, out.url) or is_within(out.url, self.url):
            raise ConfigError("--clean and --out need folders apart from each other.")
        if out.read_own(f"{self._own}/plan.json") is None and sizes_in(self.url):
            raise ConfigError(
                "--clean needs a new or empty folder, so that no file is overwritten."
            )
        make_folder(self.url, "--clean", check_only=True)

    def require_outside(self, input_folders: Sequence[str]) -> None:
        for name in input_folders:
            if is_within(self.url, name):
                raise ConfigError(
                    f"--clean lies within the input {name}, whose next scan would read each row "
                    "twice. Choose a folder outside it."
                )

    def run(
        self, plan: Plan, progress: Progress, summary: ScanSummary, executor: Executor
    ) -> CleanSummary:
        threshold = summary.fdr_threshold if self._request.by == "fdr" else summary.alpha
        cleaning, counts, failures = Cleaning(self._request.mode, threshold), Counter[str](), []
        stored = msgspec.json.encode(_CleanPlan(cleaning=cleaning))
        if self._out.read_own(f"{self._own}/plan.json") not in (None, stored) and sizes_in(
            self.url
        ):
            raise ConfigError(
                "--clean holds a copy that was made with another --clean-mode or threshold. Use a "
                "new folder: the scan itself is not run again."
            )
        self._out.write_own(f"{self._own}/plan.json", stored)
        require_within(f"{self.url}/{_DRAFTS}", self.url)
        make_folder(f"{self.url}/{_DRAFTS}", "--clean")
        tasks = list(self._tasks(plan, progress))
        for copied in executor.map(self.copy, tasks, [cleaning] * len(tasks)):
            counts.update(copied.counts)
            failures += copied.failures
        self._copy_dataset_files(tasks, stored)
        filesystem, drafts = locate(f"{self.url}/{_DRAFTS}")
        with suppress(FileNotFoundError):
            filesystem.rm(drafts, recursive=True)
        return CleanSummary(
            folder=self._request.folder,
            mode=cleaning.mode,
            by=self._request.by,
            threshold=threshold,
            dropped=counts["dropped"],
            cut=counts["cut"],
            unplaced=counts["unplaced"],
            unchecked=summary.errors,
            uncopied_files=failures,
        )

    def _tasks(self, plan: Plan, progress: Progress) -> Iterator[_Task]:
        shards: defaultdict[tuple[InputKind, tuple[InputFile, ...]], list[Shard]] = defaultdict(
            list
        )
        for number, piece in enumerate(plan.pieces):
            shards[piece.kind, piece.files] += progress.shards_of(number)
        folders = {posixpath.dirname(file.url) for _, files in shards for file in files}
        folders |= {posixpath.dirname(url) for url in _dataset_files(shards)}
        root = posixpath.commonprefix([f"{each}/" for each in folders]).rpartition("/")[0]
        for number, ((kind, files), own) in enumerate(shards.items()):
            yield _Task(
                kind=kind, files=files, shards=own, root=root, entry=f"{self._own}/{number}.json"
            )

    def copy(self, task: _Task, cleaning: Cleaning) -> _Copied:
        """On a worker."""
        with suppress(msgspec.DecodeError, FileNotFoundError):
            done = msgspec.json.decode(self._out.read_own(task.entry) or b"", type=_Copied)
            if all(_size(url) == size for url, size in done.sizes.items()):
                return done
        finder = secret_finder(self._worker_config)
        counts = Counter[str]()
        sizes = {}
        failures = []
        by_name = {}
        if task.kind == "documents":
            by_name = {row["file"]: [row] for row in self._flagged(task, cleaning)}
        for file in task.files:
            read_rows: Callable[[], Iterator[Row]] = partial(self._flagged, task, cleaning)
            if task.kind == "documents":
                read_rows = by_name.get(file.name, []).__iter__
            changes = Changes(read_rows, cleaning, self._settings)
            url = self._place(file.url, task.root)
            try:
                if _holds_secret(file, task.kind, finder):
                    raise InputError("It holds a key or an access token, which is never copied.")
                if self._copy_file(file, task.kind, changes, url):
                    sizes[url] = _size(url)
                counts += changes.counts
                failures += changes.failures
            except (InputError, FileNotFoundError, PermissionError) as error:
                failures.append(f"{file.name}: {getattr(error, 'strerror', error)}")
        done = _Copied(dict(counts), sizes, failures)
        if not failures:  # Otherwise the next run tries again.
            self._out.write_own(task.entry, msgspec.json.encode(done))
        return done

    def _flagged(self, task: _Task, cleaning: Cleaning) -> Iterator[Row]:
        for shard in task.shards if cleaning.threshold is not None else ():
            with self._out.opened_shard(shard) as stream:
                rows = flagged_rows(stream, self._settings.output_format)
                yield from (row for row in rows if row["p_value"] <= cleaning.threshold)

    def _copy_file(self, file: InputFile, kind: InputKind, changes: Changes, url: str) -> bool:
        """Write one file of the copy. Return False for a document that is dropped."""
        content = None
        if kind == "documents" and changes.remain:
            content = documents.cleaned_document(file, changes)
            if content is None:
                return False

        def write(out: IO[bytes]) -> None:
            if content is not None:
                out.write(content)
            elif changes.remain:
                _COPIERS[kind](file, out, changes)
            else:
                with file.open() as stream:
                    shutil.copyfileobj(stream, out)
            if file.has_changed():
                raise ConfigError(f"{file.name} changed after it was scanned. Use new folders.")

        self._create(url, write, self._mode_for(file.url))
        return True

    def _create(self, url: str, write: Callable[[IO[bytes]], object], mode: int) -> None:
        """Write a new file. One that is there already must be the same, as after a kill."""
        require_within(url, self.url)
        make_folder(posixpath.dirname(url), "--clean")
        filesystem, path = locate(url)
        is_taken = filesystem.exists(path)
        target = f"{self.url}/{_DRAFTS}/{uuid4().hex}" if is_taken else url
        with written_whole(target, self.url, _DRAFTS, mode) as out:
            write(out)
        if is_taken and _digest(target) != _digest(url):
            raise InputError(f"Its place is taken by {url}, which is left as it is.")

    def _mode_for(self, source: str) -> int:
        """Choose a mode under which the copy is no more readable than its source."""
        if not (is_local(source) and is_local(self.url)):
            return 0o666
        real = Path(source).resolve()
        mode = real.stat().st_mode & 0o666 | 0o600
        for folder in set(real.parents) - set(Path(self.url).resolve().parents):
            for may_enter, may_use in (0o010, 0o060), (0o001, 0o006):
                if not folder.stat().st_mode & may_enter:
                    mode &= ~may_use
        return mode

    def _place(self, url: str, root: str) -> str:
        return f"{self.url}/{url.removeprefix(root).replace('://', '/').lstrip('/')}"

    def _copy_dataset_files(self, tasks: list[_Task], plan: bytes) -> None:
        for url in _dataset_files([(task.kind, task.files) for task in tasks]):
            filesystem, path = locate(url)
            content = filesystem.cat_file(path)
            # `datasets` keys its caches on this, and the copy has other rows.
            fresh = hashlib.sha256(content + plan).hexdigest()[:16].encode()
            content = re.sub(rb'("_fingerprint": *")\w+', rb"\g<1>" + fresh, content)
            place = self._place(url, tasks[0].root)
            self._create(place, methodcaller("write", content), self._mode_for(url))


def _holds_secret(file: InputFile, kind: InputKind, finder: SecretFinder) -> bool:
    """Search all of a file, and not only the column that was scanned."""
    # What cannot be unpacked is searched as it is stored.
    with suppress(InputError, MissingExtraError):
        if kind in ("parquet", "arrow"):
            return arrow_files.holds_secret(file, kind, finder)
        if kind != "documents" or streams.is_packed(file):
            with streams.opened(file) as (stream, _):
                return finder.finds_in_stream(stream)
        with file.open() as stored:
            if finder.finds(load_document(cast(BinaryIO, stored), file.name).text):
                return True
    with file.open() as stored:
        return finder.finds_in_stream(stored) or _zip_holds_secret(stored, finder)


def _zip_holds_secret(stored: IO[bytes], finder: SecretFinder) -> bool:
    """Search the small members of a .zip, which may be a backup of the keys."""
    with suppress(Exception), zipfile.ZipFile(stored) as archive:  # Errors are of many kinds.
        small = (each for each in archive.infolist() if each.file_size < _LARGEST_SECRET_FILE)
        return any(finder.finds(archive.read(member)) for member in small)
    return False


def _dataset_files(tables: Iterable[tuple[InputKind, Sequence[InputFile]]]) -> set[str]:
    """What `datasets` saves beside its tables, and needs to load them."""
    folders = {posixpath.dirname(files[0].url) for kind, files in tables if kind == "arrow"}
    found = {
        f"{each}/{name}" for each in folders for name in sizes_in(each) if name in DATASET_FILES
    }
    above = {posixpath.dirname(each) for each in folders}
    return found | {f"{each}/dataset_dict.json" for each in above if _is_whole(each, folders)}


def _is_whole(folder: str, scanned: set[str]) -> bool:
    """Whether it holds a dataset of several splits, and all of them were scanned."""
    filesystem, path = locate(f"{folder}/dataset_dict.json")
    with suppress(FileNotFoundError, msgspec.DecodeError, KeyError, TypeError):
        splits = msgspec.json.decode(filesystem.cat_file(path))["splits"]
        return all(f"{folder}/{split}" in scanned for split in splits)
    return False


def _size(url: str) -> int:
    filesystem, path = locate(url)
    return int(filesystem.size(path))


def _digest(url: str) -> bytes:
    filesystem, path = locate(url)
    with filesystem.open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()
