"""The command `spotmark scan`."""

import json
import os
from contextlib import closing
from pathlib import Path
from typing import Annotated, Literal

import typer

from spotmark.cli import common
from spotmark.errors import AssistError, needs_extra
from spotmark.profiles import DEFAULT_PATH

_INTERRUPTED = 130  # The exit status after Ctrl-C.
_HOW_TO_RESUME = "Finished shards are kept: run the same command to go on."


def scan(
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="INPUT",
            help="Tables, WET files, mailboxes, documents, folders, patterns or fsspec URLs.",
        ),
    ],
    out: Annotated[
        str, typer.Option(metavar="DIR", help="Where rows go. A rerun finishes what is missing.")
    ],
    output_format: Annotated[
        Literal["jsonl", "parquet"], typer.Option(help="The format of the rows.")
    ] = "jsonl",
    input_format: Annotated[
        Literal["jsonl", "csv", "parquet", "arrow", "wet", "mbox", "documents"],
        typer.Option(help="How to read files whose names do not say that they are tables."),
    ] = "documents",
    text_column: common.TextColumnOption = None,
    quoting: Annotated[
        Literal["auto", "standard", "none"],
        typer.Option(help="Whether quotation marks enclose cells in CSV and TSV."),
    ] = "auto",
    keep_column: Annotated[
        list[str] | None, typer.Option(help="Copy this column into the rows. May be repeated.")
    ] = None,
    group_by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Break the summary down by this column.")
    ] = None,
    pool_by: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Also give one verdict on the rows of each value."),
    ] = None,
    clean: Annotated[
        str | None, typer.Option(metavar="DIR", help="Write a copy without what is found.")
    ] = None,
    clean_mode: Annotated[
        Literal["drop", "cut"],
        typer.Option(help="Drop a flagged row, or cut out its passages and undecided text."),
    ] = "drop",
    clean_by: Annotated[
        Literal["fdr", "alpha"],
        typer.Option(help="Clean the rows within the FDR threshold, or all that are flagged."),
    ] = "fdr",
    id_column: Annotated[
        str | None, typer.Option(help="By default `id` if there is one, and else FILE:POSITION.")
    ] = None,
    token_ids_column: Annotated[
        str | None, typer.Option(help="Check this column of token ids in place of a text.")
    ] = None,
    prompt_column: Annotated[
        str | None, typer.Option(help="What the model was asked, for the assist.")
    ] = None,
    assist: common.AssistOption = None,
    assist_below: Annotated[
        float | None,
        typer.Option(
            metavar="P",
            help="Assist only rows whose own p-value is at most this. "
            "By default 0.01 for a profile's assist, and 1 for --assist.",
        ),
    ] = None,
    config: common.ConfigOption = DEFAULT_PATH,
    profile: common.ProfileOption = None,
    date: common.DateOption = None,
    alpha: common.AlphaOption = 0.001,
    corpus_fdr: Annotated[
        float, typer.Option(help="The false discovery rate that the summary's threshold holds.")
    ] = 0.05,
    test: common.TestOption = "auto",
    readings: common.ReadingsOption = "auto",
    ocr_language: common.OcrLanguageOption = "eng",
    tokenizer: Annotated[
        Literal["auto", "reference"],
        typer.Option(help="auto takes shortcuts on rows far from alpha; reference takes none."),
    ] = "auto",
    workers: Annotated[
        int | None, typer.Option(min=1, max=1024, help="Processes. By default, one a core.")
    ] = None,
    shard_mb: Annotated[
        float | None, typer.Option(min=0.001, max=1e6, help="Input a shard. By default 1 to 64 MB.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    worker_config: Annotated[
        Path | None, typer.Option(help="The cluster's file of profiles, if not at --config's path.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")] = False,
) -> None:
    """Check every row of a corpus, on all cores or on a cluster."""
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # Threads would not survive a fork.
    with needs_extra("corpus"):
        from spotmark.cli.scan_display import ProgressLine, summary_lines, warnings_of
        from spotmark.corpus import api

    try:
        with closing(ProgressLine()) as progress:
            caller = api.Caller(
                say=common.say,
                watch=progress.update,
                prepare_assist=common.prepare_assist,
                may_fork=True,
            )
            summary = api.scan(
                inputs,
                out,
                output_format=output_format,
                input_format=input_format,
                text_column=text_column,
                quoting=quoting,
                keep_column=keep_column,
                group_by=group_by,
                pool_by=pool_by,
                clean=clean,
                clean_mode=clean_mode,
                clean_by=clean_by,
                id_column=id_column,
                token_ids_column=token_ids_column,
                prompt_column=prompt_column,
                assist=assist,
                assist_below=assist_below,
                config=config,
                profile=profile,
                date=date,
                alpha=alpha,
                corpus_fdr=corpus_fdr,
                test=test,
                readings=readings,
                ocr_language=ocr_language,
                tokenizer=tokenizer,
                workers=workers,
                shard_mb=shard_mb,
                scheduler=scheduler,
                worker_config=worker_config,
                _caller=caller,
            )
    except KeyboardInterrupt:
        common.say(f"Stopped. {_HOW_TO_RESUME}")
        raise typer.Exit(_INTERRUPTED) from None
    except AssistError as error:
        raise AssistError(f"{error} {_HOW_TO_RESUME}") from None
    print(json.dumps(summary.to_dict()) if as_json else "\n".join(summary_lines(summary, out)))
    for warning in warnings_of(summary):
        common.say(warning)
    if summary.failures():
        raise typer.Exit(common.BAD_INPUT)
