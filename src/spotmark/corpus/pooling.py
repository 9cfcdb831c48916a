"""One verdict for each group of a scan's rows, from the pools that were kept with its shards.

The groups are shared out among tasks by the hashes of their names, so that each task holds only a
part of them. A task's findings are stored until all are there, and so this step resumes too.
"""

import hashlib
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from functools import partial
from itertools import chain, pairwise, repeat

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from spotmark.corpus import pool_files
from spotmark.corpus.column_types import common_types, written_type
from spotmark.corpus.folder import POOLED_RECORD, Folder, Progress
from spotmark.corpus.rewriting import types_in
from spotmark.corpus.summary import PooledSummary
from spotmark.corpus.worker import Job, checker_of, pool_name
from spotmark.errors import InputError
from spotmark.pipeline.groups import count_for_verdict, group_evidence
from spotmark.pipeline.pool import Pool, PoolBuilder
from spotmark.profiles.loaded import LoadedProfile
from spotmark.records.storage import sizes_in
from spotmark.result import SCHEMA_VERSION, rounded_p, verdict_for

_FINDINGS = "groups"  # The scan's own folder for the tasks' findings.
_BYTES_A_TASK = 32_000_000
_LEAST_BYTES_A_TASK = 2_000_000
_POSITIONS_AT_ONCE = 50_000  # The table that finds repeats then stays in the processor's cache.
_ROWS_AT_ONCE = 20_000
_MOST_IN_SUMMARY = 20

_COUNT = pa.struct(dict.fromkeys(("estimate", "low", "high"), pa.int64()))
# What a task finds of a group. Its p-value allows for the profiles, and not yet for the groups.
_FINDING = pa.schema(
    {
        "name": pa.string(),
        "own_log10_p": pa.float64(),
        "profile": pa.string(),
        **dict.fromkeys(("n_texts", "errors", "partly_checked", "n_scored"), pa.int64()),
        "marked_texts": _COUNT,
    }
)
_VERDICT = {"verdict": pa.string(), "p_value": pa.float64(), "log10_p": pa.float64()}
FIELDS = "schema_version", *_VERDICT, *_FINDING.names[1:]  # Of a group's row, after its name.


@dataclass(frozen=True, kw_only=True)
class _Done:
    """What is stored once the groups are judged, so that a rerun need not repeat that."""

    version: int = 1
    state: str
    summary: PooledSummary


def forget_shards_without_pools(job: Job, folder: Folder) -> None:
    """Have each shard scanned again whose pool is lost, or is not for today's reference."""
    pools = sizes_in(folder.own_url("pools"))
    for entry in folder.new_entries(set(), verify=True):
        if pool_name(job, entry.shard).removeprefix("pools/") not in pools:
            folder.forget(entry.shard)


def judge_groups(job: Job, progress: Progress, executor: Executor, slots: int) -> PooledSummary:
    """Write the verdict on each group of a finished scan, the strongest first, and sum them up."""
    folder = Folder(job.out, job.settings.output_format)
    shards = sorted(chain.from_iterable(progress.shards_by_types.values()))
    pools = [pool_name(job, shard) for shard in shards]
    state = hashlib.sha256(repr([job.spotmark_version, pools]).encode()).hexdigest()[:12]
    with suppress(msgspec.DecodeError):
        done = msgspec.json.decode(folder.read_own(POOLED_RECORD) or b"", type=_Done)
        if done.state == state and folder.has_groups():
            return done.summary

    size = sum(sizes_in(folder.own_url("pools")).values())
    n_tasks = max(size // _BYTES_A_TASK + 1, min(slots, size // _LEAST_BYTES_A_TASK))
    edges = [pool_files.HASHES * i // n_tasks for i in range(n_tasks + 1)]
    ranges = [range(*ends) for ends in pairwise(edges)]
    names = [f"{_FINDINGS}/{state}-{each.start}-{each.stop}.parquet" for each in ranges]
    n_groups = sum(executor.map(partial(_judge_range, job, pools), ranges, names))
    summary = _write_groups(job, names, n_groups, _type_of_groups(job, progress))
    folder.write_own(POOLED_RECORD, msgspec.json.encode(_Done(state=state, summary=summary)))
    folder.empty_own(_FINDINGS)
    return summary


def _judge_range(job: Job, pools: Sequence[str], hashes: range, name: str) -> int:
    """On a worker, store the findings on the groups with some hashes, and return their number."""
    folder = Folder(job.out, job.settings.output_format)
    with suppress(FileNotFoundError), folder.opened_own(name) as stored:
        return int(pq.read_metadata(stored).num_rows)
    profiles = checker_of(job).profiles
    group_names, by_profile = _gather(job, folder, pools, hashes)
    with folder.own_file(name) as stream, pq.ParquetWriter(stream, _FINDING) as writer:
        if group_names:
            findings = _findings(profiles, by_profile, group_names, job.settings.alpha)
            writer.write_table(findings, _ROWS_AT_ONCE)
    return len(group_names)


def _gather(
    job: Job, folder: Folder, pools: Sequence[str], hashes: range
) -> tuple[list[str], list[Pool]]:
    """Read the texts of the groups with some hashes. Return their names, and a pool by profile."""
    cipher = checker_of(job).cipher
    numbers: dict[str, int] = {}
    builders = [PoolBuilder() for _ in job.profiles]
    for name in pools:
        try:
            with folder.opened_own(name) as stream:
                for block in pool_files.read_pools(stream, cipher, hashes):
                    groups = np.array([numbers.setdefault(n, len(numbers)) for n in block.names])
                    for builder, pool in zip(builders, block.pools, strict=True):
                        builder.add(pool.labelled(group=groups))
        except InputError:
            folder.remove_own(name)
            raise InputError(
                f"_scan/{name} in --out was damaged. Run the same command, to scan its part again."
            ) from None
    return list(numbers), [builder.total() for builder in builders if numbers]


def _findings(
    profiles: Sequence[LoadedProfile], pools: Sequence[Pool], names: list[str], alpha: float
) -> pa.Table:
    """Test each group under each profile, and return a table of the strongest evidence in each."""
    log_profiles = math.log(len(profiles))
    by_profile = []
    for profile, pool in zip(profiles, pools, strict=True):
        parts = pool.parts(pool.cuts(_POSITIONS_AT_ONCE, pool.group_bounds))
        level = math.log(alpha) - log_profiles
        found = [group_evidence(profile, part, counted_below=level) for part in parts]
        by_profile.append([np.concatenate(column) for column in zip(*found, strict=True)])
    *tallies, n_scored, log_p, counts = map(np.array, zip(*by_profile, strict=True))

    # Of profiles that tie, the one with the most scored positions speaks, as for one text.
    winners = np.lexsort((-n_scored, log_p), axis=0)[0]
    best = winners, np.arange(len(names))
    log10_p = (log_p[best] + log_profiles).clip(max=0) / math.log(10)
    for group in np.flatnonzero(log10_p < 0):
        log10_p[group], _ = rounded_p(log10_p[group], "", n_scored[winners[group], group], alpha)
    marked = [count and asdict(count_for_verdict(count, is_found=True)) for count in counts[best]]
    profile_names = pa.array([profile.name for profile in profiles]).take(winners)
    sizes = [column[best] for column in (*tallies, n_scored)]
    columns = log10_p + 0.0, profile_names, *sizes, marked
    return pa.table([names, *columns], _FINDING)


def _type_of_groups(job: Job, progress: Progress) -> pa.DataType:
    """Return the type that the rows give the column of groups, if a name can be read back as it."""
    settings = job.settings
    found = chain.from_iterable(types_in(each, settings) for each in progress.shards_by_types)
    dtype = written_type(common_types(settings.copied_columns, found)[settings.pool_by or ""])
    checks = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    if any(check(dtype) for check in (*checks, pa.types.is_date, pa.types.is_timestamp)):
        return dtype
    return pa.string()


def _write_groups(job: Job, names: list[str], n_groups: int, dtype: pa.DataType) -> PooledSummary:
    """Write the file of groups from the tasks' findings, and return its summary."""
    settings = job.settings
    column = settings.pool_by or ""
    folder = Folder(job.out, settings.output_format)
    schema = pa.schema([(column, dtype), ("schema_version", pa.int64()), *_VERDICT.items()])
    schema = pa.schema([*schema, *_FINDING.remove(0)])
    strongest: list[dict[str, object]] = []
    watermarked = rows = 0
    with folder.groups_file() as stream, ExitStack() as stack:
        if settings.output_format == "parquet":
            writer = stack.enter_context(pq.ParquetWriter(stream, schema, compression="zstd"))
        for findings in _strongest_first(folder, names):
            verdicts = _verdicts(findings, n_groups, settings.alpha)
            table = pa.table([findings["name"].cast(dtype), *verdicts], schema)
            if settings.output_format == "parquet":
                writer.write_table(table)
            else:
                stream.write(msgspec.json.Encoder().encode_lines(table.to_pylist()))
            is_flagged = pc.equal(table["verdict"], "watermarked")
            watermarked += pc.sum(is_flagged).as_py() or 0
            rows += pc.sum(table["n_texts"]).as_py() + pc.sum(table["errors"]).as_py()
            named = table.set_column(0, "group", findings["name"]).filter(is_flagged)
            strongest += named.slice(0, _MOST_IN_SUMMARY - len(strongest)).to_pylist()
    return PooledSummary(
        column=column,
        file=folder.groups_name,
        groups=n_groups,
        rows=rows,
        watermarked=watermarked,
        strongest=strongest,
    )


def _strongest_first(folder: Folder, names: list[str]) -> Iterator[pa.Table]:
    """Yield all the findings in order. Most have p = 1, and need not be held to be sorted."""

    def stored(*, has_evidence: bool) -> Iterator[pa.Table]:
        """Yield each task's findings that have some evidence, or those that have none."""
        for name in names:
            with folder.opened_own(name) as stream:
                table = pq.ParquetFile(stream).read(use_threads=False)
            yield table.filter(pc.equal(pc.less(table["own_log10_p"], 0), has_evidence))

    order = [("own_log10_p", "ascending"), ("name", "ascending")]
    with_evidence = pa.concat_tables(stored(has_evidence=True)).sort_by(order)
    for table in chain([with_evidence], stored(has_evidence=False)):
        yield from (table.slice(at, _ROWS_AT_ONCE) for at in range(0, len(table), _ROWS_AT_ONCE))


def _verdicts(findings: pa.Table, n_groups: int, alpha: float) -> list[pa.Array]:
    """Return the columns of `FIELDS`, with each p-value multiplied by the number of groups.

    That is Bonferroni's correction, so even text that many groups share flags any of them by
    chance with a probability of at most alpha. Rules for the false discovery rate would take those
    groups for so many discoveries, and lower the bar for them.
    """
    log10_p = (findings["own_log10_p"].to_numpy() + math.log10(n_groups)).clip(max=0)
    n_scored = findings["n_scored"].to_numpy()
    verdicts = np.array(list(map(verdict_for, 10**log10_p, repeat(alpha), n_scored)))
    is_found = verdicts == "watermarked"
    p_values = np.ones(len(findings))
    for i in np.flatnonzero(log10_p < 0):
        log10_p[i], p_values[i] = rounded_p(log10_p[i], verdicts[i], n_scored[i], alpha)
    marked = pc.if_else(is_found, findings["marked_texts"], None)
    versions = np.full(len(findings), SCHEMA_VERSION)
    return [versions, verdicts, p_values, log10_p + 0.0, *findings.columns[1:-1], marked]
