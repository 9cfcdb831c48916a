"""Options and output that the commands share."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from spotmark.errors import ConfigError
from spotmark.keys import quote_unless_secret
from spotmark.profile import Profile
from spotmark.profile_file import load_profiles
from spotmark.report.document import Document, visible_line

BAD_INPUT = 2

ConfigOption = Annotated[Path, typer.Option("--config", help="The file of profiles.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one line of JSON a document.")]
HtmlOption = Annotated[
    Path | None, typer.Option("--html", metavar="OUT", help="Also write a self-contained report.")
]


def say(message: str) -> None:
    """One line on standard error, which is where everything but results goes."""
    print(visible_line(message), file=sys.stderr)


def report_console() -> Console:
    console = Console(highlight=False, markup=False, emoji=False)
    console.width = min(console.width, 100) if console.is_terminal else 100
    return console


def choose_profiles(config: Path, names: Sequence[str]) -> list[Profile]:
    """The profiles with these names, or all of them if there are no names."""
    profiles = {profile.name: profile for profile in load_profiles(config)}
    for name in names:
        if name not in profiles:
            raise ConfigError(
                f"{config} has no profile {quote_unless_secret(name)}. "
                f"It has: {', '.join(profiles)}."
            )
    return [profile for name, profile in profiles.items() if name in names or not names]


def require_report_path(path: Path | None) -> None:
    """Fail before the work is done, and never let `--html a.txt b.txt` destroy a.txt."""
    if path is None:
        return
    from spotmark.report.html import is_report

    if path.is_dir() or not path.parent.is_dir():
        raise ConfigError(f"--html needs a file's name in an existing folder, which {path} is not.")
    if path.is_file() and path.stat().st_size and not is_report(path):
        raise ConfigError(f"{path} exists and is not a spotmark report. Give --html another name.")


def write_report(path: Path | None, documents: Sequence[Document]) -> None:
    if path is not None and documents:
        from spotmark.report.html import render_html

        path.write_text(render_html(documents), encoding="utf-8")
        say(f"Wrote {path}")
