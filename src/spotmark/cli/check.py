"""`spotmark check`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spotmark._base.secrets import KEY_FOLDER, SecretFinder, is_misplaced_key
from spotmark.cli import common
from spotmark.errors import ConfigError, InputError, MissingExtraError
from spotmark.profiles import DEFAULT_PATH

if TYPE_CHECKING:
    from spotmark.assist.prompts import Messages

_MOST_IN_DETAIL = 3


def check(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE",
            help="Text, Word, PDF, HTML, mail and more, or a folder or .zip of them. "
            "- is standard input.",
        ),
    ],
    config: common.ConfigOption = DEFAULT_PATH,
    profile: common.ProfileOption = None,
    date: common.DateOption = None,
    as_json: common.JsonOption = False,
    html: common.HtmlOption = None,
    reports: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also write one report a file, in this folder."),
    ] = None,
    csv: Annotated[
        Path | None, typer.Option("--csv", metavar="OUT", help="Also write a table of the files.")
    ] = None,
    reference: Annotated[
        str, typer.Option(help="Your own label for the reports, such as a case number.")
    ] = "",
    details: Annotated[
        bool, typer.Option("--details", help="Print each file's report, however many there are.")
    ] = False,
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
    from spotmark.cli.check_output import CheckOutput, is_own_output, require_paths
    from spotmark.documents import parse_document
    from spotmark.documents.discovery import gather
    from spotmark.pipeline.engine import Engine
    from spotmark.pipeline.inputs import Prompt
    from spotmark.profiles.file import secret_finder
    from spotmark.profiles.keyring import Keyring
    from spotmark.report.document import MAX_REFERENCE, CheckedDocument

    require_paths(html, reports, csv)
    profiles = common.hinted_profiles(config, profile, date)
    spotter = secret_finder(config)
    if len(reference) > MAX_REFERENCE or spotter.finds(reference):
        raise ConfigError(f"--reference takes up to {MAX_REFERENCE} characters, and never a key.")
    asked = Prompt(messages=() if prompt is None else _read_prompt(prompt, assist, spotter))
    if any(map(is_misplaced_key, files)):
        raise ConfigError("One of the files does not exist, and its name looks like a key.")
    found = gather(files)
    common.prepare_assist(assist)
    methods = {"test": test, "localizer": localizer, "fraction": fraction}
    engine = Engine.of(
        Keyring.of(profiles), alpha, fdr=fdr, assist=assist, readings=readings, **methods
    )
    output = CheckOutput(
        engine=engine,
        prompt=asked,
        count=len(found),
        reference=reference,
        as_json=as_json,
        details=details or (len(found) <= _MOST_IN_DETAIL and all(f.was_named for f in found)),
        html=html,
        reports=reports,
        csv=csv,
    )
    status = 0
    for name, read, was_named in common.progress(found, "Checking") if output.is_table else found:
        try:
            if is_own_output(content := read()) and not was_named:
                if output.replaces(Path(name)):
                    continue
                raise InputError("It is one of spotmark's own reports or tables.")
            source = parse_document(content, name)
            if spotter.finds(source.text) or Path(name).parent.name == KEY_FOLDER:
                raise InputError("It holds a key, which must not reach a report.")
            document = CheckedDocument(
                name=name,
                source=source,
                result=engine.check(source, asked),
                show_tokens=tokens,
                reference=reference,
            )
            output.add(document)
        except (InputError, MissingExtraError) as error:
            output.add_unread(name, str(error))
            status = common.BAD_INPUT
    output.finish()
    raise typer.Exit(status)


def _read_prompt(path: Path, assist: str | None, spotter: SecretFinder) -> Messages:
    from spotmark.assist.prompts import as_messages, messages_in
    from spotmark.documents import load_document

    if assist is None:
        raise ConfigError("--prompt is read by an assist model. Name one with --assist.")
    try:
        if spotter.finds(text := load_document(path, str(path)).text):
            raise InputError("It holds a key, which must not reach a model.")
        if not (messages := messages_in(text)):
            raise InputError("It holds no prompt.")
        if path.suffix.lower() in (".json", ".jsonl") and messages == as_messages(text):
            raise InputError('It is not valid JSON like [{"role": "user", "content": "..."}].')
        return messages
    except InputError as error:
        raise InputError(f"--prompt takes a file, and this one cannot be used. {error}") from None
