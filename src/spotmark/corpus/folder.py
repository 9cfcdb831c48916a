"""The output folder: the plan, the shards, and a ledger of those that are whole."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

import msgspec

from spotmark.corpus.plan import Plan
from spotmark.corpus.settings import OutputFormat
from spotmark.corpus.tally import Tally
from spotmark.errors import ConfigError
from spotmark.records.inputs import PLAN
from spotmark.records.storage import (
    absolute,
    is_local,
    locate,
    make_folder,
    require_within,
    sizes_in,
    written_whole,
)

_OWN = "_scan"  # Readers of datasets pass over names that start with an underscore.
_SECONDS_TO_WAIT = 5  # For the workers of a scan that has just been killed.


class Shard(NamedTuple):
    piece: int
    number: int

    @property
    def name(self) -> str:
        return f"part-{self.piece:06}-{self.number:05}"


@dataclass(frozen=True, kw_only=True)
class LedgerEntry:
    """What the ledger says of a shard. It is written after the shard."""

    shard: Shard
    last: bool  # Of its piece.
    bytes_read: int
    bytes_written: int
    tally: Tally


class Folder:
    def __init__(self, url: str, output_format: OutputFormat) -> None:
        self.url, self._suffix = absolute(*locate(url)), output_format

    def read_plan(self) -> Plan | None:
        """None if the folder is free for a new scan."""
        if (content := self._read(PLAN)) is not None:
            return Plan.from_json(content)
        if any(name.startswith(("part-", "_summary.json")) for name in self._sizes("")):
            raise ConfigError("--out holds parts of another dataset. Scan into a new folder.")
        return None

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """On a local disk, one scan at a time. Drafts that an earlier one left are removed."""
        import filelock

        if self._sizes(_OWN).keys() - {"drafts", "ledger", "lock"} and self._read(PLAN) is None:
            raise ConfigError(f"--out holds a folder {_OWN} that is no scan's. Use a new folder.")
        for inner in "drafts", "ledger", "lock":
            require_within(f"{self.url}/{_OWN}/{inner}", self.url)
        _, path = locate(f"{self.url}/{_OWN}")
        for inner in "drafts", "ledger":
            make_folder(f"{self.url}/{_OWN}/{inner}", "--out")
        lock = filelock.FileLock(f"{path}/lock") if is_local(self.url) else None
        try:
            if lock:
                lock.acquire(_SECONDS_TO_WAIT)
        except filelock.Timeout:
            raise ConfigError("Another scan is writing to --out.") from None
        try:
            self._remove_drafts()
            yield
        finally:
            self._remove_drafts()
            if lock:
                lock.release()

    def write_plan(self, plan: Plan) -> None:
        for name in self._sizes(f"{_OWN}/ledger"):  # They would be another plan's.
            self._remove(f"{_OWN}/ledger/{name}")
        self._write(PLAN, plan.to_json())

    def write_summary(self, content: bytes) -> None:
        self._write("_summary.json", content)

    def shard_file(self, shard: Shard) -> AbstractContextManager[IO[bytes]]:
        return self._file(f"{shard.name}.{self._suffix}")

    def opened_shard(self, shard: Shard) -> IO[bytes]:
        filesystem, path = locate(f"{self.url}/{shard.name}.{self._suffix}")
        stream: IO[bytes] = filesystem.open(path, "rb")
        return stream

    def read_own(self, name: str) -> bytes | None:
        return self._read(f"{_OWN}/{name}")

    def remove_own(self, name: str) -> None:
        self._remove(f"{_OWN}/{name}")

    def write_own(self, name: str, content: bytes) -> None:
        require_within(f"{self.url}/{_OWN}/{name}", self.url)
        make_folder(f"{self.url}/{_OWN}/{name}".rpartition("/")[0], "--out")
        self._write(f"{_OWN}/{name}", content)

    def shard_size(self, shard: Shard) -> int:
        filesystem, path = locate(f"{self.url}/{shard.name}.{self._suffix}")
        return int(filesystem.size(path))

    def record(self, entry: LedgerEntry) -> None:
        self._write(f"{_OWN}/ledger/{entry.shard.name}.json", msgspec.json.encode(entry))

    def entry_of(self, shard: Shard) -> LedgerEntry:
        content = self._read(f"{_OWN}/ledger/{shard.name}.json")
        return msgspec.json.decode(content or b"", type=LedgerEntry)

    def has(self, shard: Shard) -> bool:
        filesystem, path = locate(f"{self.url}/{_OWN}/ledger/{shard.name}.json")
        return bool(filesystem.exists(path))

    def new_entries(self, seen: set[str], *, verify: bool = False) -> Iterator[LedgerEntry]:
        """Adds their names to `seen`. With `verify`, one whose shard is not whole is struck out."""
        sizes = self._sizes("") if verify else {}
        for name in sorted(self._sizes(f"{_OWN}/ledger").keys() - seen):
            entry = None
            with suppress(msgspec.DecodeError):
                entry = msgspec.json.decode(
                    self._read(f"{_OWN}/ledger/{name}") or b"", type=LedgerEntry
                )
            size = entry and sizes.get(f"{entry.shard.name}.{self._suffix}")
            if entry is not None and (not verify or size == entry.bytes_written):
                seen.add(name)
                yield entry
            elif verify:
                self._remove(f"{_OWN}/ledger/{name}")
                self._remove("_summary.json")

    def _file(self, name: str) -> AbstractContextManager[IO[bytes]]:
        return written_whole(f"{self.url}/{name}", self.url, f"{_OWN}/drafts")

    def _write(self, name: str, content: bytes) -> None:
        with self._file(name) as stream:
            stream.write(content)

    def _read(self, name: str) -> bytes | None:
        filesystem, path = locate(f"{self.url}/{name}")
        try:
            return bytes(filesystem.cat_file(path))
        except FileNotFoundError:
            return None

    def _sizes(self, inner: str) -> dict[str, Any]:
        return sizes_in(f"{self.url}/{inner}")

    def _remove(self, name: str) -> None:
        filesystem, path = locate(f"{self.url}/{name}")
        with suppress(FileNotFoundError):
            filesystem.rm_file(path)

    def _remove_drafts(self) -> None:
        for name in self._sizes(f"{_OWN}/drafts"):
            self._remove(f"{_OWN}/drafts/{name}")
