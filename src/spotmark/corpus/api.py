"""`spotmark.scan`, which checks a scan's options and runs it. The command calls it too."""

from __future__ import annotations

import datetime
import os
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

from spotmark.assist import assists_in_use
from spotmark.documents.ocr import DEFAULT_LANGUAGE, as_language
from spotmark.errors import (
    ConfigError,
    SpotmarkWarning,
    needs_extra,
    require_between,
    require_whole,
)
from spotmark.profiles import DEFAULT_PATH
from spotmark.profiles.file import selected_profiles
from spotmark.records.records import InputFormat, QuotingChoice

if TYPE_CHECKING:
    from spotmark.corpus.folder import Progress
    from spotmark.corpus.summary import ScanSummary

_DEFAULT_ASSIST_BELOW = 0.01  # For a profile's assist, which nobody chose for this scan.
Location: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Caller:
    """How a scan deals with the program that runs it. The defaults suit any Python program."""

    say: Callable[[str], None] = lambda _: None
    watch: Callable[[Progress], None] = lambda _: None
    prepare_assist: Callable[..., list[str | Path]] = assists_in_use
    may_fork: bool = False  # A program may have threads, whose locks a fork would inherit.


def scan(
    inputs: Location | Iterable[Location],
    out: Location,
    *,
    output_format: Literal["jsonl", "parquet"] = "jsonl",
    input_format: InputFormat = "documents",
    text_column: str | Iterable[str] | None = None,
    quoting: QuotingChoice = "auto",
    keep_column: str | Iterable[str] | None = None,
    group_by: str | None = None,
    pool_by: str | None = None,
    clean: Location | None = None,
    clean_mode: Literal["drop", "cut"] = "drop",
    clean_by: Literal["fdr", "alpha"] = "fdr",
    id_column: str | None = None,
    token_ids_column: str | None = None,
    prompt_column: str | None = None,
    assist: Location | None = None,
    assist_below: float | None = None,
    config: Location = DEFAULT_PATH,
    profile: str | Iterable[str] | None = None,
    date: datetime.date | str | None = None,
    alpha: float = 0.001,
    corpus_fdr: float = 0.05,
    test: str = "auto",
    readings: str = "auto",
    ocr_language: str = DEFAULT_LANGUAGE,
    tokenizer: Literal["auto", "reference"] = "auto",
    workers: int | None = None,
    shard_mb: float | None = None,
    scheduler: str | None = None,
    worker_config: Location | None = None,
    _caller: Caller | None = None,
) -> ScanSummary:
    """Check every row of a corpus, write the results to a folder, and return the summary.

    This is the command `spotmark scan`. Each keyword is one of its options, with underscores for
    hyphens, and an option that may be repeated takes one value or a list. Nothing is printed, and
    a script needs no `if __name__ == "__main__"`.

    Args:
        inputs: A file, folder, pattern or fsspec URL, or a list of them.
        out: The folder for the results. A second call finishes a scan that was stopped, and
            scans any files that are new.

    Returns:
        The summary. Its attributes are the fields of `_summary.json`, and `to_dict()` gives them
        all. Where the command would end with status 2 after its work, as when a file could not be
        read to its end, the summary is returned with a SpotmarkWarning.

    Raises:
        ConfigError: An option or a profile is wrong, or `out` holds another scan.
        InputError: There is nothing to read, or no table has the text column.
        MissingExtraError: The extra `corpus` is not installed.

    Example::

        summary = spotmark.scan("corpus", out="scanned", output_format="parquet")
        print(summary.watermarked, "of", summary.rows)
        results = pandas.read_parquet("scanned")
    """
    caller = _caller or Caller()
    _require_choice("--output-format", output_format, ("jsonl", "parquet"))
    _require_choice("--input-format", input_format, get_args(InputFormat))
    _require_choice("--quoting", quoting, get_args(QuotingChoice))
    _require_choice("--clean-mode", clean_mode, ("drop", "cut"))
    _require_choice("--clean-by", clean_by, ("fdr", "alpha"))
    _require_choice("--tokenizer", tokenizer, ("auto", "reference"))
    corpus_fdr = require_between("--corpus-fdr", corpus_fdr, 0, 1)
    alpha = require_between("alpha", alpha, 0, 1)
    if workers is not None:
        workers = require_whole("--workers", workers, 1, 1024)
    if shard_mb is not None:
        shard_mb = require_between("--shard-mb", shard_mb, 0.001, 1e6, ends=True)
    if (scheduler and workers) or (worker_config and not scheduler):
        raise ConfigError("--workers is for this machine, and --worker-config for --scheduler.")
    if assist_below is not None:
        assist_below = require_between("--assist-below", assist_below, alpha, 1, ends=True)
    if clean is None and (clean_mode, clean_by) != ("drop", "fdr"):
        raise ConfigError("--clean-mode and --clean-by need a --clean folder.")
    with needs_extra("corpus"):
        from spotmark.corpus import scan as scanning
        from spotmark.corpus.cleaning.cleaner import CleanRequest
        from spotmark.corpus.plan import ScanSettings

    config = Path(config)
    profiles = selected_profiles(config, _strings("--profile", profile), date, caller.say)
    assist = None if assist is None else os.fspath(assist)
    assists = caller.prepare_assist(assist, (each.assist for each in profiles))
    if assist_below is None:
        assist_below = max(_DEFAULT_ASSIST_BELOW, alpha) if assists and assist is None else 1.0
    if not assists and (prompt_column or assist_below < 1):
        raise ConfigError("--prompt-column and --assist-below need an --assist, or a profile's.")
    columns = tuple(dict.fromkeys(_strings("--text-column", text_column) or ["text"]))
    settings = ScanSettings(
        input_format=input_format,
        text_column=columns[0] if len(columns) == 1 else columns,  # As stored plans have it.
        quoting=quoting,
        keep_column=tuple(_strings("--keep-column", keep_column)),
        group_by=group_by,
        pool_by=pool_by,
        id_column=id_column,
        token_ids_column=token_ids_column,
        output_format=output_format,
        alpha=alpha,
        test=test,
        readings=readings,
        ocr_language=as_language(ocr_language),
        tokenizer=tokenizer,
        assist=assist,
        assist_below=assist_below,
        prompt_column=prompt_column,
    )
    if assists:
        caller.say(_assist_notice(assist_below, is_of_profiles=assist is None))
    resources = scanning.Resources(
        config=config,
        worker_config=Path(worker_config or config.absolute()),
        workers=workers,
        scheduler=scheduler,
        shard_bytes=None if shard_mb is None else int(shard_mb * 10**6),
        may_fork=caller.may_fork,
    )
    request = None if clean is None else CleanRequest(os.fspath(clean), clean_mode, clean_by)
    names = _strings("The input", inputs)
    summary = scanning.scan(
        names, os.fspath(out), profiles, settings, resources, corpus_fdr, caller.watch, request
    )
    if _caller is None:
        for message in summary.failures() + summary.stale_copy_warnings():
            warnings.warn(message, SpotmarkWarning, stacklevel=2)
    return summary


def _require_choice(option: str, value: object, choices: tuple[str, ...]) -> None:
    """Raise ConfigError unless an option has one of its allowed values."""
    if value not in choices:
        raise ConfigError(f"{option} must be one of {', '.join(choices)}.")


def _strings(what: str, value: Any) -> list[str]:
    """Turn None, one name or path, or several, into a list of strings."""
    if value is None:
        return []
    if hasattr(value, "shape") or hasattr(value, "column_names"):
        raise ConfigError(f"{what} cannot be a table in memory. Save it, and give the file's name.")
    is_several = isinstance(value, Iterable) and not isinstance(value, str)
    values = list(value) if is_several else [value]
    if not all(isinstance(each, str | os.PathLike) for each in values):
        raise ConfigError(f"{what} must be a name, or a list of names.")
    return list(map(os.fspath, values))


def _assist_notice(assist_below: float, *, is_of_profiles: bool) -> str:
    """Say which rows an assist will read, what that costs, and how to change it."""
    if assist_below < 1:
        which = f"the rows that look marked, and up to {100 * assist_below:g}% of unmarked ones"
    else:
        which = "every row"
    whose = "The profile's assist" if is_of_profiles else "The assist"
    options = "--assist-below, or use --assist none" if is_of_profiles else "--assist-below"
    return (
        f"{whose} model will read {which}. Each is hundreds of times slower than in a plain scan. "
        f"See {options}."
    )
