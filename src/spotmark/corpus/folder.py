"""A scan's output folder: the plan, the shards of rows, and a ledger of the complete shards.

The ledger's entries also say how far the scan has come.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import IO, NamedTuple

import msgspec
from filelock import FileLock, Timeout

from spotmark.corpus.plan import OutputFormat, Plan
from spotmark.corpus.tally import Tally
from spotmark.errors import ConfigError
from spotmark.records import storage
from spotmark.records.storage import locate, sizes_in, written_whole

# Readers of datasets pass over names that start with an underscore.
SUMMARY = "_summary.json"
POOLED_RECORD = "pooled.json"  # One of its own files, once its groups have been judged.
_OWN = "_scan"
_POOLED = "_pooled"
_DRAFTS = f"{_OWN}/drafts"
_SECONDS_TO_WAIT = 5  # For the workers of a scan that has just been killed.


class Shard(NamedTuple):
    """One output file, known by its piece of the input and its number within that piece."""

    piece: int
    number: int

    @property
    def name(self) -> str:
        """The file's name, without a suffix."""
        return f"part-{self.piece:06}-{self.number:05}"


@dataclass(frozen=True)
class LedgerEntry:
    """The record that a shard is complete, with its counts. It is written after the shard."""

    shard: Shard
    last: bool  # Of its piece.
    bytes_read: int
    bytes_written: int
    tally: Tally
    column_types: tuple[bytes, ...] = ()  # What `write_rows` returned, packed.


_decode_entry = msgspec.json.Decoder(LedgerEntry).decode


class Folder:
    """A scan's output folder. Every file in it is written atomically.

    The shards and the summary lie at its top. The scan's own files, such as the plan and the
    ledger, lie in `_scan`.
    """

    def __init__(self, url: str, output_format: OutputFormat) -> None:
        """Refer to a folder, which need not exist yet."""
        self.url = storage.absolute(*locate(url))
        self._own = f"{self.url}/{_OWN}"
        self._suffix = output_format
        self.groups_name = f"{_POOLED}/groups.{output_format}"

    def read_plan(self) -> Plan | None:
        """Return the plan of the scan in the folder, or None if it is free for a new one."""
        if (content := self.read_own("plan.json")) is not None:
            return Plan.from_json(content)
        if any(name.startswith(("part-", SUMMARY, _POOLED)) for name in sizes_in(self.url)):
            raise ConfigError("--out holds parts of another dataset. Scan into a new folder.")
        return None

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Prepare the folder for a scan, and on a local disk keep other scans out meanwhile.

        Drafts are removed at the start and at the end.
        """
        names = sizes_in(self._own).keys()
        if names - {"drafts", "ledger", "lock"} and self.read_own("plan.json") is None:
            raise ConfigError(f"--out holds a folder {_OWN} that is no scan's. Use a new folder.")
        for name in "drafts", "ledger", "lock":
            storage.require_within(f"{self._own}/{name}", self.url)
        for name in "drafts", "ledger":
            storage.make_folder(f"{self._own}/{name}", "--out")
        with ExitStack() as stack:
            try:
                if storage.is_local(self.url):
                    stack.enter_context(FileLock(f"{self._own}/lock", _SECONDS_TO_WAIT))
            except Timeout:
                raise ConfigError("Another scan is writing to --out.") from None
            self.empty_own("drafts")
            stack.callback(self.empty_own, "drafts")
            yield

    def write_plan(self, plan: Plan) -> None:
        """Store a new plan, and remove any ledger entries, which would be another plan's."""
        self.empty_own("ledger")
        self.write_own("plan.json", plan.to_json())

    def replace_plan(self, plan: Plan) -> None:
        """Store a plan that begins with the pieces of the stored one, whose shards thus stay."""
        self.write_own("plan.json", plan.to_json())

    def remove_summary(self) -> None:
        """Remove the summary and any groups' verdicts, since the scan is no longer whole."""
        _remove(f"{self.url}/{SUMMARY}")
        if self.read_own(POOLED_RECORD) is not None:
            _remove(f"{self.url}/{self.groups_name}")

    def own_names(self) -> list[str]:
        """List the scan's own files and folders."""
        return sorted(sizes_in(self._own))

    def shard_file(self, shard: Shard) -> AbstractContextManager[IO[bytes]]:
        """Open a shard to write. It appears only once it is complete."""
        return written_whole(f"{self.url}/{shard.name}.{self._suffix}", self.url, _DRAFTS)

    def opened_shard(self, shard: Shard) -> IO[bytes]:
        """Open a shard to read."""
        return storage.open_url(f"{self.url}/{shard.name}.{self._suffix}")

    def shard_size(self, shard: Shard) -> int:
        """Return the size of a shard's file, in bytes."""
        return int(storage.file_info(*locate(f"{self.url}/{shard.name}.{self._suffix}"))["size"])

    def record(self, entry: LedgerEntry) -> None:
        """Write a shard's entry in the ledger, which marks the shard as complete."""
        self.write(f"{_OWN}/ledger/{entry.shard.name}.json", msgspec.json.encode(entry))

    def entry_of(self, shard: Shard) -> LedgerEntry:
        """Read the ledger entry of a shard that is known to be complete."""
        return _decode_entry(self.read_own(f"ledger/{shard.name}.json") or b"")

    def forget(self, shard: Shard) -> None:
        """Remove a shard's entry from the ledger, so that it is scanned again."""
        self.remove_summary()
        self.remove_own(f"ledger/{shard.name}.json")

    def has(self, shard: Shard) -> bool:
        """Return whether a shard has an entry in the ledger."""
        return self.read_own(f"ledger/{shard.name}.json") is not None

    def new_entries(self, seen: set[str], *, verify: bool = False) -> Iterator[LedgerEntry]:
        """Yield the ledger's entries whose file names are not in `seen`, and add the names to it.

        With `verify`, an entry that is damaged or disagrees with its shard's size is removed, so
        that the shard is scanned again.
        """
        sizes = sizes_in(self.url) if verify else {}
        for name in sorted(sizes_in(f"{self._own}/ledger").keys() - seen):
            entry = None
            with suppress(msgspec.DecodeError):
                entry = _decode_entry(self.read_own(f"ledger/{name}") or b"")
            size = sizes.get(f"{entry.shard.name}.{self._suffix}") if entry else None
            if entry and (not verify or size == entry.bytes_written):
                seen.add(name)
                yield entry
            elif verify:
                self.remove_own(f"ledger/{name}")
                self.remove_summary()

    def write(self, name: str, content: bytes) -> None:
        """Write a file in the folder."""
        with written_whole(f"{self.url}/{name}", self.url, _DRAFTS) as stream:
            stream.write(content)

    def write_own(self, name: str, content: bytes) -> None:
        """Write one of the scan's own files, and any folder that it needs."""
        with self.own_file(name) as stream:
            stream.write(content)

    def own_file(self, name: str) -> AbstractContextManager[IO[bytes]]:
        """Open one of the scan's own files to write. It appears only once it is complete."""
        return self._file_in_folder(self.own_url(name))

    def own_url(self, name: str) -> str:
        """Return the URL of one of the scan's own files or folders."""
        return f"{self._own}/{name}"

    def opened_own(self, name: str) -> IO[bytes]:
        """Open one of the scan's own files to read."""
        return storage.open_url(self.own_url(name))

    def groups_file(self) -> AbstractContextManager[IO[bytes]]:
        """Open the file of the groups' verdicts to write. It appears only once it is complete."""
        return self._file_in_folder(f"{self.url}/{self.groups_name}")

    def has_groups(self) -> bool:
        """Return whether the file of the groups' verdicts is there."""
        return f"groups.{self._suffix}" in sizes_in(f"{self.url}/{_POOLED}")

    def _file_in_folder(self, url: str) -> AbstractContextManager[IO[bytes]]:
        """Open a file to write whole, in an inner folder that is made if it is missing."""
        storage.require_within(url, self.url)
        storage.make_folder(url.rpartition("/")[0], "--out")
        return written_whole(url, self.url, _DRAFTS)

    def read_own(self, name: str) -> bytes | None:
        """Return the content of one of the scan's own files, or None if there is no such file."""
        filesystem, path = locate(f"{self._own}/{name}")
        with suppress(FileNotFoundError):
            return bytes(filesystem.cat_file(path))
        return None

    def remove_own(self, name: str) -> None:
        """Remove one of the scan's own files, if it is there."""
        _remove(f"{self._own}/{name}")

    def empty_own(self, inner: str) -> None:
        """Remove the files in one of the scan's own folders."""
        for name in sizes_in(f"{self._own}/{inner}"):
            self.remove_own(f"{inner}/{name}")


def _remove(url: str) -> None:
    """Remove a file, if it is there."""
    filesystem, path = locate(url)
    with suppress(FileNotFoundError):
        filesystem.rm_file(path)


class Progress:
    """The running totals of a scan's complete shards."""

    def __init__(self, plan: Plan) -> None:
        """Start with no shard complete."""
        self.tally = Tally()
        self.shards = self.bytes_read = 0
        self.bytes_in_all = sum(piece.size for piece in plan.pieces)
        self._pieces = len(plan.pieces)
        self.flagged_pieces = set[int]()
        self.shards_by_types = defaultdict[tuple[bytes, ...], list[Shard]](list)
        self._written = Counter[int]()  # By piece, the shards in the ledger.
        self._needed: dict[int, int] = {}  # By piece, all its shards, once its last is written.

    def add(self, entries: Iterable[LedgerEntry]) -> None:
        """Count some ledger entries that have not been counted before."""
        for entry in entries:
            self.tally.add(entry.tally)
            if entry.tally.flagged or entry.tally.set_aside:
                self.flagged_pieces.add(entry.shard.piece)
            self.shards += 1
            self.shards_by_types[entry.column_types].append(entry.shard)
            self.bytes_read += entry.bytes_read
            self._written[entry.shard.piece] += 1
            if entry.last:
                self._needed[entry.shard.piece] = entry.shard.number + 1

    def shards_of(self, piece: int) -> list[Shard]:
        """Return all the shards of a piece that is finished."""
        return [Shard(piece, number) for number in range(self._needed[piece])]

    def unfinished_pieces(self) -> list[int]:
        """Return the numbers of the pieces that still lack a shard."""
        return [n for n in range(self._pieces) if self._written[n] != self._needed.get(n)]
