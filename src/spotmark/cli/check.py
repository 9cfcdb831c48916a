"""`spotmark check`."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spotmark._base.secrets import KeySpotter
from spotmark.cli import common
from spotmark.errors import ConfigError, InputError, MissingExtraError
from spotmark.profiles import DEFAULT_PATH

if TYPE_CHECKING:
    from spotmark.report.document import Document
    from spotmark.result import Result


def check(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE", help="Text, Word, PDF, HTML, mail and more; - is standard input."
        ),
    ],
    config: common.ConfigOption = DEFAULT_PATH,
    profile: common.ProfileOption = None,
    date: common.DateOption = None,
    as_json: common.JsonOption = False,
    html: common.HtmlOption = None,
    tokens: Annotated[
        bool, typer.Option("--tokens", help="Add token-level detail. It helps to remove a mark.")
    ] = False,
    alpha: common.AlphaOption = 0.001,
    fdr: Annotated[float, typer.Option(help="Target share of false token marks.")] = 0.05,
    test: common.TestOption = "auto",
    localizer: Annotated[
        str, typer.Option(help=f"{common.LOCALIZER_NAMES}. With parameters: aol:threshold=1.5")
    ] = "auto",
    fraction: Annotated[str, typer.Option(help=f"{common.ESTIMATOR_NAMES}.")] = "auto",
    assist: common.AssistOption = None,
    prompt: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="What the model was asked: a text, or messages as JSON."),
    ] = None,
    readings: common.ReadingsOption = "auto",
) -> None:
    """Check documents: is the mark there, how much, and where?"""
    from spotmark.profiles.file import secret_contents
    from spotmark.report.terminal import print_report
    from spotmark.verifier import Verifier

    common.require_report_path(html)
    profiles = common.hinted_profiles(config, profile, date)
    spotter = KeySpotter(secret_contents(config, profiles))
    messages = None if prompt is None else _read_prompt(prompt, assist, spotter)
    common.prepare_assist(assist)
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

    unread: list[str] = []
    run = partial(verifier.check, prompt=messages)
    checked = (_check_file(file, run, spotter, tokens, unread) for file in files)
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


def _read_prompt(path: Path, assist: str | None, spotter: KeySpotter) -> list[dict[str, str]]:
    from spotmark.assist.prompts import as_messages, messages_in
    from spotmark.text.readers import read_source

    if assist is None:
        raise ConfigError("--prompt is read by an assist model. Name one with --assist.")
    try:
        if spotter.finds(text := read_source(path, str(path)).text):
            raise InputError("It holds a key, which must not reach a model.")
        if not (messages := messages_in(text)):
            raise InputError("It holds no prompt.")
        if path.suffix.lower() in (".json", ".jsonl") and messages == as_messages(text):
            raise InputError('It is not valid JSON like [{"role": "user", "content": "..."}].')
        return [message._asdict() for message in messages]
    except InputError as error:
        raise InputError(f"--prompt takes a file, and this one cannot be used. {error}") from None


def _check_file(
    file: str, run: Callable[[str], Result], spotter: KeySpotter, tokens: bool, unread: list[str]
) -> Document | None:
    from spotmark.report.document import Document
    from spotmark.text.readers import read_source

    try:
        source = read_source(sys.stdin.buffer if file == "-" else Path(file), file)
        if spotter.finds(source.text):
            raise InputError("It holds a key, which must not reach a report.")
        result = run(source.text)
    except (InputError, MissingExtraError) as error:
        unread.append(f"{file}: {error}")
        common.say(f"Error: {unread[-1]}")
        return None
    for part in source.not_checked:
        common.say(f"Warning: {file}: Not checked: {part}.")
    return Document(name=file, source=source, result=result, show_tokens=tokens)
