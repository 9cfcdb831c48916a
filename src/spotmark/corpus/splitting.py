"""Cutting files into pieces."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from itertools import accumulate, pairwise

from spotmark._base.batching import batches_by_size
from spotmark.corpus.settings import ScanSettings
from spotmark.errors import InputError
from spotmark.records import Piece, documents, json_lines, kind_of
from spotmark.records.storage import InputFile

_SMALLEST_SHARD, _LARGEST_SHARD = 1_000_000, 64_000_000
_SHARDS_WANTED = 64


def usual_shard_bytes(files: Iterable[InputFile]) -> int:
    """Small enough that cores finish together, and that little is lost with a worker."""
    total = sum(file.size for file in files)
    return min(max(total // _SHARDS_WANTED, _SMALLEST_SHARD), _LARGEST_SHARD)


def split(
    files: Sequence[InputFile], settings: ScanSettings, shard_bytes: int, executor: Executor
) -> list[Piece]:
    options = settings.read_options
    pieces: list[Piece] = []
    for file in files:
        kind, large = kind_of(file, options), file.size > shard_bytes
        if kind == "jsonl" and large and json_lines.can_split(file):
            pieces += _byte_ranges(file, shard_bytes, executor)
        elif kind == "parquet" and large and (groups := _row_groups(file, shard_bytes)):
            pieces += groups
        elif kind != "documents":
            pieces.append(Piece(kind=kind, files=(file,), size=file.size))
    loose = (file for file in files if kind_of(file, options) == "documents")
    for batch, _ in batches_by_size(((f, documents.size_of(f)) for f in loose), shard_bytes):
        size = sum(file.size for file in batch)
        pieces.append(Piece(kind="documents", files=tuple(batch), size=size, one_shard=True))
    return pieces


def _byte_ranges(file: InputFile, shard_bytes: int, executor: Executor) -> Iterator[Piece]:
    """The workers count the lines first, so that each row can say which line it was."""
    edges = [*range(0, file.size, shard_bytes), file.size]
    files = [file] * (len(edges) - 2)
    counts = executor.map(json_lines.count_line_ends, files, edges[:-2], edges[1:-1])
    for (start, end), before in zip(pairwise(edges), accumulate(counts, initial=0), strict=True):
        yield Piece(
            kind="jsonl",
            files=(file,),
            size=end - start,
            start=start,
            end=end,
            line_ends_before=before,
            one_shard=True,
        )


def _row_groups(file: InputFile, shard_bytes: int) -> list[Piece]:
    from spotmark.records.parquet import group_sizes

    sizes = []
    with suppress(InputError):  # A worker will meet the damage too, and write its row.
        sizes = group_sizes(file)
    total, pieces = sum(sizes), []
    for groups, unpacked in batches_by_size(enumerate(sizes), shard_bytes):
        start, end = groups[0], groups[-1] + 1
        size = file.size * unpacked // max(total, 1)
        pieces.append(Piece(kind="parquet", files=(file,), size=size, start=start, end=end))
    return pieces
