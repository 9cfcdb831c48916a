"""Cutting files into pieces."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from itertools import accumulate, pairwise

from spotmark.corpus.settings import ScanSettings
from spotmark.corpus.storage import InputFile
from spotmark.errors import InputError
from spotmark.records import Piece, documents, json_lines, kind_of

_SMALLEST_SHARD, _LARGEST_SHARD = 1_000_000, 64_000_000
_SHARDS_WANTED = 64


def usual_shard_bytes(files: Iterable[InputFile]) -> int:
    """Small enough that cores finish together, and that little is lost with a worker."""
    total = sum(file.size for file in files)
    return min(max(total // _SHARDS_WANTED, _SMALLEST_SHARD), _LARGEST_SHARD)


def split(
    files: Sequence[InputFile], settings: ScanSettings, shard_bytes: int, executor: Executor
) -> list[Piece]:
    pieces: list[Piece] = []
    for file in files:
        kind, large = kind_of(file, settings), file.size > shard_bytes
        if kind == "jsonl" and large and json_lines.can_split(file):
            pieces += _byte_ranges(file, shard_bytes, executor)
        elif kind == "parquet" and large and (groups := _row_groups(file, shard_bytes)):
            pieces += groups
        elif kind != "documents":
            pieces.append(Piece(kind=kind, files=(file,), size=file.size))
    loose = [file for file in files if kind_of(file, settings) == "documents"]
    for start, end in _runs(map(documents.size_of, loose), shard_bytes):
        some = tuple(loose[start:end])
        size = sum(file.size for file in some)
        pieces.append(Piece(kind="documents", files=some, size=size, one_shard=True))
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
    for start, end in _runs(sizes, shard_bytes):
        size = file.size * sum(sizes[start:end]) // max(total, 1)
        pieces.append(Piece(kind="parquet", files=(file,), size=size, start=start, end=end))
    return pieces


def _runs(sizes: Iterable[int], least: int) -> Iterator[tuple[int, int]]:
    """Ranges of items, each but the last with at least this size in all."""
    start = end = total = 0
    for end, size in enumerate(sizes, 1):
        if (total := total + size) >= least:
            yield start, end
            start, total = end, 0
    if end > start:
        yield start, end
