"""`spotmark check`."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from spotmark.cli import common
from spotmark.errors import ConfigError, InputError, MissingExtraError
from spotmark.keys import KeySpotter
from spotmark.profile import as_date
from spotmark.profile_file import DEFAULT_PATH, load_profiles, read_entries, secret_contents
from spotmark.report.document import Document
from spotmark.report.terminal import print_report
from spotmark.stats.detection import TESTS
from spotmark.stats.estimators import ESTIMATORS
from spotmark.stats.localization import LOCALIZERS
from spotmark.text.readers import read_source
from spotmark.verifier import Verifier


def check(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE", help="Text, Markdown, HTML, .docx or PDF; - is standard input."
        ),
    ],
    config: common.ConfigOption = DEFAULT_PATH,
    profile: Annotated[
        list[str] | None, typer.Option(help="Try only this profile. May be repeated.")
    ] = None,
    date: Annotated[
        str | None,
        typer.Option(metavar="YYYY-MM-DD", help="Try only the profiles in service on this day."),
    ] = None,
    as_json: common.JsonOption = False,
    html: common.HtmlOption = None,
    tokens: Annotated[
        bool, typer.Option("--tokens", help="Add token-level detail. It helps to remove a mark.")
    ] = False,
    alpha: Annotated[float, typer.Option(help="The largest chance of a false alarm.")] = 0.001,
    fdr: Annotated[float, typer.Option(help="Target share of false token marks.")] = 0.05,
    test: Annotated[
        str, typer.Option(help=f"{', '.join(TESTS)}. With parameters: optimal:delta=0.1")
    ] = "auto",
    localizer: Annotated[
        str, typer.Option(help=f"{', '.join(LOCALIZERS)}. With parameters: aol:threshold=1.5")
    ] = "auto",
    fraction: Annotated[str, typer.Option(help=f"auto, {', '.join(ESTIMATORS)}.")] = "auto",
    assist: common.AssistOption = None,
    readings: common.ReadingsOption = "auto",
) -> None:
    """Check documents: the verdict, the surviving share and the passages."""
    common.require_report_path(html)
    profiles = load_profiles(config, _hinted(config, profile or [], date))
    if assist is not None:
        common.quieten_models()
    verifier = Verifier(
        profiles,
        alpha,
        fdr,
        test=test,
        localizer=localizer,
        fraction=fraction,
        assist=assist,
        readings=readings,
    )

    spotter = KeySpotter(secret_contents(config, profiles))
    unread: list[str] = []
    checked = (_check_file(file, verifier, spotter, tokens, unread) for file in files)
    documents: Iterable[Document] = filter(None, checked)
    if html:
        # First, so that the report is written even if standard output is closed early.
        documents = list(documents)
        common.write_report(html, documents, unread)
    console, count = common.report_console(), 0
    for count, document in enumerate(documents, 1):
        if as_json:
            print(json.dumps({"file": document.name, **document.to_dict()}), flush=True)
            continue
        if count > 1:
            console.print()
        print_report(console, document)
    if unread:
        raise typer.Exit(common.BAD_INPUT)


def _hinted(config: Path, names: list[str], date: str | None) -> list[str]:
    """The names to try, or none for all. A key that is out of service need not be at hand."""
    if (day := as_date("--date", date)) is None:
        return names
    entries = read_entries(config)
    names = names or [entry.name for entry in entries]
    idle = [entry.name for entry in entries if entry.name in names and not entry.in_service(day)]
    if idle and set(names) == set(idle):
        raise ConfigError(f"Nothing is left to try. Not in service on {day}: {', '.join(idle)}.")
    if idle:
        common.say(f"Not tried, as not in service on {day}: {', '.join(idle)}.")
    return [name for name in names if name not in idle]


def _check_file(
    file: str, verifier: Verifier, spotter: KeySpotter, tokens: bool, unread: list[str]
) -> Document | None:
    try:
        source = read_source(sys.stdin.buffer if file == "-" else Path(file), file)
        if spotter.finds(source.text):
            raise InputError("It holds a key, which must not reach a report.")
        result = verifier.check(source.text)
    except (InputError, MissingExtraError) as error:
        unread.append(f"{file}: {error}")
        common.say(f"Error: {unread[-1]}")
        return None
    for part in source.not_checked:
        common.say(f"Warning: {file}: Not checked: {part}.")
    return Document(name=file, source=source, result=result, show_tokens=tokens)
