"""A scan's settings and plan, and cutting the input into the pieces that the plan lists.

The plan is stored before any row, so that a rerun does the same scan or none. It holds no key, and
so it and the settings may be sent to workers.
"""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, Literal, Self, TypeAlias

import msgspec

from spotmark._base.batching import batches_by_size
from spotmark.assist import NO_ASSIST
from spotmark.documents.ocr import DEFAULT_LANGUAGE
from spotmark.errors import ConfigError, InputError
from spotmark.records import Piece, format_of, json_lines, with_sizes
from spotmark.records.records import InputFormat, QuotingChoice, ReadOptions
from spotmark.records.storage import InputFile, without_parent_steps
from spotmark.version import __version__

OutputFormat: TypeAlias = Literal["jsonl", "parquet"]
TokenizerChoice: TypeAlias = Literal["auto", "reference"]
VERSION = 2  # In version 1, the ledger had no types, and Parquet had ids and kept cells as strings.
_SMALLEST_SHARD, _LARGEST_SHARD = 1_000_000, 64_000_000
_SHARDS_WANTED = 64


@dataclass(frozen=True, kw_only=True)
class ScanSettings:
    """Everything that decides a scan's rows. Each field is named after its option."""

    input_format: InputFormat = "documents"  # Of files whose names do not tell.
    text_column: str | tuple[str, ...] = "text"
    id_column: str | None = None
    token_ids_column: str | None = None
    output_format: OutputFormat = "jsonl"
    alpha: float = 0.001
    test: str = "auto"
    readings: str = "auto"
    tokenizer: TokenizerChoice = "auto"
    assist: str | None = None  # With None, each profile has its own.
    assist_below: float = 1.0
    prompt_column: str | None = None
    quoting: QuotingChoice = "auto"
    keep_column: tuple[str, ...] = ()
    group_by: str | None = None
    pool_by: str | None = None
    ocr_language: str = DEFAULT_LANGUAGE

    @property
    def text_columns(self) -> tuple[str, ...]:
        """The text columns, as a tuple even if there is only one."""
        return (self.text_column,) if isinstance(self.text_column, str) else self.text_column

    @property
    def kept_columns(self) -> tuple[str, ...]:
        """The columns that are copied to the output: those to keep, to group and to pool by."""
        return tuple(dict.fromkeys(filter(None, (*self.keep_column, self.group_by, self.pool_by))))

    @property
    def copied_columns(self) -> tuple[str, ...]:
        """The columns of the output whose values and types are the input's."""
        return "id", *self.kept_columns

    @property
    def read_options(self) -> ReadOptions:
        """The settings that the readers need."""
        return ReadOptions(
            input_format=self.input_format,
            text_columns=self.text_columns,
            token_ids_column=self.token_ids_column,
            id_column=self.id_column,
            prompt_column=self.prompt_column,
            kept_columns=self.kept_columns,
            quoting=self.quoting,
            ocr_language=self.ocr_language,
            keeps_arrow_types=self.output_format == "parquet",
        )


@dataclass(frozen=True, kw_only=True)
class ProfileHash:
    """A profile's fingerprints: enough to tell that it has changed, and nothing secret."""

    name: str
    key: str
    calibration: str
    tokenizer: str | None
    first_pass_tokenizer: str | None
    assist: str | None = None  # Of its own, if the scan uses that.
    system_prompt: str | None = None  # If an assist reads it.


@dataclass(frozen=True)
class Plan:
    """The settings, profiles and pieces of one scan."""

    version: int = field(default=VERSION, kw_only=True)
    spotmark_version: str = field(default=__version__, kw_only=True)
    settings: ScanSettings
    profiles: tuple[ProfileHash, ...]
    shard_bytes: int
    pieces: tuple[Piece, ...]

    def to_json(self) -> bytes:
        """Return the plan as it is stored."""
        # The standard encoder can write a file name that is not valid Unicode.
        return json.dumps(msgspec.to_builtins(self)).encode()

    @classmethod
    def from_json(cls, content: bytes) -> Self:
        """Read a stored plan. Raise ConfigError if it is damaged, or from a newer release."""
        fault = "The plan in --out is damaged. Scan into a new folder."
        with suppress(ValueError, TypeError, KeyError):
            stored = json.loads(content)
            if stored["version"] in (1, VERSION):
                # An earlier release stored local paths with their `..` unresolved.
                for file in (file for piece in stored["pieces"] for file in piece["files"]):
                    if "/../" in file["url"] and "://" not in file["url"]:
                        file["url"] = without_parent_steps(file["url"])
                return msgspec.convert(stored, cls)
            fault = "A newer spotmark started the scan in --out."
        raise ConfigError(fault)

    def files(self) -> dict[str, InputFile]:
        """Return the input files, by their URLs."""
        return {file.url: file for piece in self.pieces for file in piece.files}

    def differences(
        self, settings: ScanSettings, profiles: Sequence[ProfileHash], files: Sequence[InputFile]
    ) -> Iterator[str]:
        """Yield each reason why a scan of these would not give this plan's rows.

        A new file is none, since it only adds rows.
        Another release may finish a scan: its p-values are as valid, and each row names it.
        """
        if {self.settings.assist, settings.assist} == {None, NO_ASSIST}:
            settings = replace(settings, assist=self.settings.assist)  # The profiles' hashes tell.
        for name, before, now in _changed_fields(self.settings, settings):
            yield f"--{name.replace('_', '-')} was {before or 'unset'}, and is now {now or 'unset'}"
        if self.settings == settings:  # Otherwise tokenizers may differ for that reason alone.
            yield from profile_differences(self.profiles, profiles)
        known = self.files()
        for file in files:
            before = known.pop(file.url, None)
            if before is not None and (before.size, before.stamp) != (file.size, file.stamp):
                yield f"{file.name} has changed"
        yield from (f"{file.name} is no longer an input" for file in known.values())


def profile_differences(before: Sequence[ProfileHash], now: Sequence[ProfileHash]) -> Iterator[str]:
    """Yield a phrase for each way in which two lists of profiles differ."""
    names_before = ", ".join(profile.name for profile in before)
    names_now = ", ".join(profile.name for profile in now)
    if names_before != names_now:
        yield f"the profiles were {names_before}, and are now {names_now}"
        return
    for old, new in zip(before, now, strict=True):
        for name, *values in _changed_fields(old, new):
            if name == "calibration" and all(value.startswith("builtin-") for value in values):
                continue  # It comes with the release.
            what = "key or config" if name == "key" else name.replace("_", " ")
            yield f"profile {new.name!r} has another {what}"


def _changed_fields(before: Any, now: Any) -> Iterator[tuple[str, Any, Any]]:
    """Yield the name, old value and new value of each field in which two dataclasses differ."""
    old = asdict(before)
    return ((name, old[name], value) for name, value in asdict(now).items() if value != old[name])


def default_shard_bytes(files: Sequence[InputFile]) -> int:
    """Choose a shard size at which cores finish together, and little is lost with a worker."""
    total = sum(file.size for file in files)
    return min(max(total // _SHARDS_WANTED, _SMALLEST_SHARD), _LARGEST_SHARD)


def split(
    files: Sequence[InputFile], settings: ScanSettings, shard_bytes: int, executor: Executor
) -> list[Piece]:
    """Cut files into pieces. Large tables are cut if they allow it, and documents are grouped."""
    options = settings.read_options
    pieces: list[Piece] = []
    for file in files:
        whole = Piece(kind=format_of(file, options), files=(file,), size=file.size)
        if whole.kind == "jsonl" and file.size > shard_bytes and json_lines.can_split(file):
            pieces += _byte_ranges(whole, shard_bytes, executor)
        elif whole.kind == "parquet" and file.size > shard_bytes:
            pieces += list(_row_group_ranges(whole, shard_bytes)) or [whole]
        elif whole.kind != "documents":
            pieces.append(whole)
    documents = [file for file in files if format_of(file, options) == "documents"]
    for batch, _ in batches_by_size(with_sizes(documents), shard_bytes):
        size = sum(file.size for file in batch)
        pieces.append(Piece(kind="documents", files=tuple(batch), size=size, one_shard=True))
    return pieces


def _byte_ranges(whole: Piece, shard_bytes: int, executor: Executor) -> Iterator[Piece]:
    """Cut a JSON Lines file into ranges of bytes, each of which is one shard.

    The workers count the lines first, so that each row can say which line it was.
    """
    offsets = [*range(0, whole.size, shard_bytes), whole.size]
    count_line_ends = partial(json_lines.count_line_ends, whole.files[0])
    counts = executor.map(count_line_ends, offsets[:-2], offsets[1:-1])
    for (start, end), before in zip(pairwise(offsets), accumulate(counts, initial=0), strict=True):
        piece = replace(whole, start=start, end=end, size=end - start)
        yield replace(piece, line_ends_before=before, one_shard=True)


def _row_group_ranges(whole: Piece, shard_bytes: int) -> Iterator[Piece]:
    """Cut a Parquet file into ranges of row groups. Yield nothing if its footer is damaged."""
    from spotmark.records.arrow import row_group_sizes

    with suppress(InputError):  # A worker will meet the damage too, and write its row.
        sizes = row_group_sizes(whole.files[0])
        total = max(sum(sizes), 1)
        for groups, unpacked in batches_by_size(enumerate(sizes), shard_bytes):
            size = whole.size * unpacked // total
            yield replace(whole, size=size, start=groups[0], end=groups[-1] + 1)
