"""`--clean`: a copy of a corpus without what its scan found, made a file at a time."""

import hashlib
import posixpath
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import msgspec

from spotmark.corpus.copies import COPIERS, cleaned_document
from spotmark.corpus.cutting import Cleaning, Cutter
from spotmark.corpus.folder import Folder, Shard
from spotmark.corpus.inputs import DATASET_FILES
from spotmark.corpus.output import flagged_rows
from spotmark.corpus.plan import Plan
from spotmark.corpus.progress import Progress
from spotmark.corpus.rows import Row
from spotmark.corpus.settings import InputKind, ScanSettings
from spotmark.corpus.storage import (
    InputFile,
    absolute,
    locate,
    make_folder,
    sizes_in,
    written_whole,
)
from spotmark.corpus.summary import CleanSummary, ScanSummary
from spotmark.errors import ConfigError, InputError

VERSION = 1
_DRAFTS = ".spotmark-drafts"  # Readers of datasets pass over it, if a run is killed.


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

    def __init__(self, request: CleanRequest, out: Folder, settings: ScanSettings) -> None:
        self._request, self._out, self._settings = request, out, settings
        self.url = absolute(*locate(request.folder)).rstrip("/")
        self._own = f"clean-{hashlib.sha256(self.url.encode()).hexdigest()[:12]}"
        if f"{self.url}/".startswith(f"{out.url}/") or out.url.startswith(f"{self.url}/"):
            raise ConfigError("--clean and --out need folders apart from each other.")
        if out.read_own(f"{self._own}/plan.json") is None and sizes_in(self.url):
            raise ConfigError(
                "--clean needs a new or empty folder, so that no file is overwritten."
            )
        make_folder(self.url, "--clean", check_only=True)

    def require_outside(self, inputs: Sequence[str]) -> None:
        for name in inputs:
            if self.url.startswith(absolute(*locate(name)).rstrip("/") + "/"):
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
        flagged, counts, sizes, failures = self._flagged(task, cleaning), Counter[str](), {}, []
        by_file = {row["file"]: [row] for row in flagged} if task.kind == "documents" else None
        for file in task.files:
            rows = flagged if by_file is None else iter(by_file.get(file.name, ()))
            cutter, url = Cutter(rows, cleaning, self._settings), self._place(file.url, task.root)
            try:
                if self._write(file, task.kind, cutter, url):
                    sizes[url] = _size(url)
                counts += cutter.counts
            except (InputError, FileNotFoundError, PermissionError) as error:
                failures.append(f"{file.name}: {getattr(error, 'strerror', error)}")
        self._out.write_own(
            task.entry, msgspec.json.encode(done := _Copied(dict(counts), sizes, failures))
        )
        return done

    def _flagged(self, task: _Task, cleaning: Cleaning) -> Iterator[Row]:
        for shard in task.shards if cleaning.threshold is not None else ():
            with self._out.opened_shard(shard) as stream:
                rows = flagged_rows(stream, self._settings.output_format)
                yield from (row for row in rows if row["p_value"] <= cleaning.threshold)

    def _write(self, file: InputFile, kind: InputKind, cutter: Cutter, url: str) -> bool:
        """False for a document that is dropped."""
        content = cleaned_document(file, cutter) if kind == "documents" and cutter.has_rows else b""
        if content is None:
            return False
        make_folder(posixpath.dirname(url), "--clean")
        with written_whole(url, f"{self.url}/{_DRAFTS}") as out:
            if cutter.has_rows:
                COPIERS[kind](file, out, cutter, self._settings)
            elif cutter.counts:
                out.write(content)
            else:
                with file.open() as stream:
                    shutil.copyfileobj(stream, out)
            if file.has_changed():
                raise ConfigError(f"{file.name} changed after it was scanned. Use new folders.")
        return True

    def _place(self, url: str, root: str) -> str:
        return f"{self.url}/{url.removeprefix(root).replace('://', '/').lstrip('/')}"

    def _copy_dataset_files(self, tasks: list[_Task], plan: bytes) -> None:
        for url in _dataset_files([(task.kind, task.files) for task in tasks]):
            filesystem, path = locate(url)
            content = filesystem.cat_file(path)
            # `datasets` keys its caches on this, and the copy has other rows.
            fresh = hashlib.sha256(content + plan).hexdigest()[:16].encode()
            with written_whole(self._place(url, tasks[0].root), f"{self.url}/{_DRAFTS}") as out:
                out.write(re.sub(rb'("_fingerprint": *")\w+', rb"\g<1>" + fresh, content))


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
