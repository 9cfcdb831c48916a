"""`spotmark check`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from spotmark.cli import common
from spotmark.errors import InputError
from spotmark.profile_file import DEFAULT_PATH
from spotmark.report.document import Document
from spotmark.report.terminal import print_report
from spotmark.text.cleanup import has_disguised_spaces
from spotmark.text.files import read_stream, read_text
from spotmark.verifier import Verifier


def check(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE", help="Text files; - is standard input.")
    ],
    config: common.ConfigOption = DEFAULT_PATH,
    profile: Annotated[
        list[str] | None, typer.Option(help="Try only this profile. May be repeated.")
    ] = None,
    as_json: common.JsonOption = False,
    html: common.HtmlOption = None,
    tokens: Annotated[
        bool, typer.Option("--tokens", help="Add token-level detail. It helps to remove a mark.")
    ] = False,
    alpha: Annotated[float, typer.Option(help="The largest chance of a false alarm.")] = 0.001,
    fdr: Annotated[float, typer.Option(help="Target share of false token marks.")] = 0.05,
    test: Annotated[str, typer.Option(help="The document test.")] = "auto",
    localizer: Annotated[str, typer.Option(help="The method that marks tokens.")] = "auto",
) -> None:
    """Check documents: the verdict, the surviving share and the passages."""
    common.require_report_path(html)
    profiles = common.choose_profiles(config, profile or [])
    verifier = Verifier(profiles, alpha, fdr, test=test, localizer=localizer)
    console = common.report_console()
    reported, failures = [], 0
    for i, file in enumerate(files):
        name = "standard input" if file == "-" else file
        try:
            text = read_stream(sys.stdin.buffer) if file == "-" else read_text(Path(file))
            document = Document(
                name=name, text=text, result=verifier.check(text), show_tokens=tokens
            )
        except InputError as error:
            common.say(f"Error: {name}: {error}")
            failures += 1
            continue
        if document.result.verdict != "watermarked" and has_disguised_spaces(text):
            common.say(
                f"Warning: {name} has many no-break or zero-width spaces, which change its tokens "
                "and can hide a mark. If an editor put them there, take them out and check again."
            )
        if as_json:
            print(json.dumps({"file": file, **document.result.to_dict(tokens=tokens)}), flush=True)
        else:
            if i > failures:
                console.print()
            print_report(console, document)
        if html:
            reported.append(document)
    common.write_report(html, reported)
    if failures:
        raise typer.Exit(common.BAD_INPUT)
