"""The commands `spotmark check` and `spotmark demo`, which checks a bundled sample."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spotmark._base.secrets import KEY_FOLDER, SecretFinder, is_misplaced_key
from spotmark.cli import common
from spotmark.errors import ConfigError, InputError, MissingExtraError
from spotmark.profiles import DEFAULT_PATH

if TYPE_CHECKING:
    from spotmark.assist.prompts import Messages
    from spotmark.documents.discovery import Submission
    from spotmark.documents.document import Document
    from spotmark.pipeline.engine import Engine

_MOST_IN_DETAIL = 3  # Files. More are shown as a list, unless --details is given.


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
    together: Annotated[
        bool,
        typer.Option("--together", help="Give one verdict on all the files, and none on each."),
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
    ocr_language: common.OcrLanguageOption = "eng",
) -> None:
    """Check documents: is the mark there, how much, and where?"""
    from spotmark.cli.check_output import CheckOutput, require_paths
    from spotmark.documents.discovery import gather
    from spotmark.documents.ocr import as_language
    from spotmark.pipeline.engine import Engine
    from spotmark.pipeline.inputs import Prompt
    from spotmark.profiles.file import secret_finder
    from spotmark.profiles.keyring import Keyring
    from spotmark.report.document import MAX_REFERENCE, CheckedDocument
    from spotmark.report.html import OWN_OUTPUT, is_own_output

    if together and any((html, reports, csv, reference, details, tokens, prompt)):
        raise ConfigError(
            "--together gives one verdict on all the files, as text or with --json. Reports, "
            "tables, details and --prompt are for a check of each file."
        )
    ocr_language = as_language(ocr_language)
    require_paths(html, reports, csv)
    profiles = common.hinted_profiles(config, profile, date)
    secrets = secret_finder(config)
    if len(reference) > MAX_REFERENCE or secrets.finds(reference):
        raise ConfigError(f"--reference takes up to {MAX_REFERENCE} characters, and never a key.")
    assists = common.prepare_assist(assist, (each.assist for each in profiles))
    if prompt is not None and not assists:
        raise ConfigError("--prompt is read by an assist model. Name one with --assist.")
    request = Prompt(messages=() if prompt is None else _read_prompt(prompt, secrets, ocr_language))
    if any(map(is_misplaced_key, files)):
        raise ConfigError("One of the files does not exist, and its name looks like a key.")
    inputs = gather(files)
    methods = {"test": test, "localizer": localizer, "fraction": fraction}
    keyring = Keyring.of(profiles)
    engine = Engine.of(keyring, alpha, fdr=fdr, assist=assist, readings=readings, **methods)
    if together:
        raise typer.Exit(_check_together(engine, inputs, secrets, ocr_language, as_json=as_json))
    are_few = len(inputs) <= _MOST_IN_DETAIL and all(file.was_named for file in inputs)
    output = CheckOutput(
        engine=engine,
        prompt=request,
        count=len(inputs),
        reference=reference,
        as_json=as_json,
        details=details or are_few,
        html=html,
        reports=reports,
        csv=csv,
    )
    status = 0
    for name, read, was_named in common.progress(inputs, "Checking") if output.is_list else inputs:
        try:
            content = read()
            if is_own_output(content) and not was_named:
                if output.replaces(Path(name)):
                    continue
                raise InputError(OWN_OUTPUT)
            source = _parse_unless_secret(content, name, secrets, ocr_language)
            result = engine.check(source, request)
            output.add(CheckedDocument(name, source, result, show_tokens=tokens))
        except (InputError, MissingExtraError) as error:
            output.add_unread(name, str(error))
            status = common.BAD_INPUT
    output.finish()
    raise typer.Exit(status)


def _parse_unless_secret(
    content: bytes, name: str, secrets: SecretFinder, ocr_language: str
) -> Document:
    """Read a file's document. Raise InputError if it cannot be read, or holds a key."""
    from spotmark.documents import parse_document

    source = parse_document(content, name, ocr_language=ocr_language)
    if secrets.finds(source.text) or Path(name).parent.name == KEY_FOLDER:
        raise InputError("It holds a key, which must not reach a report.")
    return source


def _check_together(
    engine: Engine,
    inputs: Sequence[Submission],
    secrets: SecretFinder,
    ocr_language: str,
    *,
    as_json: bool,
) -> int:
    """Print one verdict on all the files, and return the exit status."""
    from spotmark.report.html import OWN_OUTPUT, is_own_output
    from spotmark.report.terminal import print_group

    unread = []

    def documents() -> Iterator[Document]:
        """Yield each file that can be read, with its name on whatever of it could not be."""
        for name, read, was_named in common.progress(inputs, "Checking"):
            try:
                content = read()
                if is_own_output(content) and not was_named:
                    raise InputError(OWN_OUTPUT)
                source = _parse_unless_secret(content, name, secrets, ocr_language)
            except (InputError, MissingExtraError) as error:
                common.say(f"Error: {name}: {error}")
                unread.append(f"all of {name}")
                continue
            if source.ocr_language:
                common.say(f"{name} was read by text recognition, which can miss a mark.")
            parts = tuple(f"in {name}, {part}" for part in source.not_checked)
            yield replace(source, not_checked=parts)

    result = engine.check_together(documents())
    result = replace(result, not_checked=(*unread, *result.not_checked))
    if as_json:
        print(result.to_json())
    else:
        print_group(common.report_console(), result)
    return common.BAD_INPUT if unread else 0


def demo(as_json: common.JsonOption = False, html: common.HtmlOption = None) -> None:
    """Check a bundled sample and compare the finding with the truth. Needs no set-up."""
    from spotmark.demo import check_sample
    from spotmark.report.html import render_html
    from spotmark.report.terminal import print_report, print_truth

    common.require_report_path(html)
    document, story = check_sample()
    if as_json:
        truth = [{"start": start, "end": end} for start, end in document.truth or []]
        print(json.dumps({"file": document.name, **document.to_dict(), "truth": truth}))
    else:
        console = common.report_console()
        console.print(f"{story} The check below is given the text and the key, no more.\n")
        print_report(console, document)
        console.print()
        print_truth(console, document)
    common.write_report(html, render_html([document]))


def _read_prompt(path: Path, secrets: SecretFinder, ocr_language: str) -> Messages:
    """Read the file that --prompt names, which holds a text or chat messages as JSON."""
    from spotmark.assist.prompts import as_messages, messages_in
    from spotmark.documents import load_document

    try:
        text = load_document(path, str(path), ocr_language=ocr_language).text
        if secrets.finds(text):
            raise InputError("It holds a key, which must not reach a model.")
        if not (messages := messages_in(text)):
            raise InputError("It holds no prompt.")
        if path.suffix.lower() in (".json", ".jsonl") and messages == as_messages(text):
            raise InputError('It is not valid JSON like [{"role": "user", "content": "..."}].')
        return messages
    except InputError as error:
        raise InputError(f"--prompt takes a file, and this one cannot be used. {error}") from None
