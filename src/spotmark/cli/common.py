"""The options that the commands share, and their helpers for input and output."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from spotmark._base.secrets import NOT_SHOWN, is_misplaced_key, others_can_read
from spotmark._base.writing import was_edited, write_file
from spotmark.errors import ConfigError, MissingExtraError, needs_extra
from spotmark.text.display import visible_line

if TYPE_CHECKING:
    from rich.console import Console

    from spotmark.profiles.profile import Profile

BAD_INPUT = 2  # The exit status.
SECONDS_BETWEEN_LOG_LINES = 10
# Spelled out, like the imports inside functions, so that help need not wait for NumPy and Numba.
FORMAT_NAMES = (
    "gumbel, hf-greenlist, hf-synthid, inverse, li, markllm-exp, markllm-kgw, sglang, "
    "sglang-synthid, textseal, vllm"
)
TEST_NAMES = "auto, combined, edit, ratio, sum, ars, log, ind, optimal, neg, optimal-inverse, trgof"
LOCALIZER_NAMES = "auto, edit, spot, aol, wiser, winmax"
ESTIMATOR_NAMES = "auto, edit, optimal, refined, initial"

_Step = TypeVar("_Step")

AlphaOption = Annotated[float, typer.Option(help="The largest chance of a false alarm.")]
AssistOption = Annotated[
    str | None,
    typer.Option(
        metavar="MODEL",
        help="A language model that helps to find weak marks: a hub name, a folder, "
        "or the URL of a vLLM or SGLang server, to which the text is sent. "
        "By default each profile's own, which none turns off.",
    ),
]
ProfileAssistOption = Annotated[
    str | None,
    typer.Option(
        metavar="MODEL",
        help="The language model that checks will use to find weak marks: a hub name, a folder, "
        "or the URL of a vLLM or SGLang server, to which texts are then sent. Or none.",
    ),
]
SystemPromptOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="The model's usual system prompt, for the assist."),
]
TextColumnOption = Annotated[
    list[str] | None,
    typer.Option(
        help="The column with a text or chat messages, or COLUMN.FIELD. By default, text. "
        "May be repeated."
    ),
]
ConfigOption = Annotated[Path, typer.Option("--config", help="The file of profiles.")]
DateOption = Annotated[
    str | None,
    typer.Option(metavar="YYYY-MM-DD", help="Try only the profiles in service on this day."),
]
DeviceOption = Annotated[str | None, typer.Option(help="By default, a GPU if there is one.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one line of JSON a document.")]
ProfileOption = Annotated[
    list[str] | None, typer.Option(help="Try only this profile. May be repeated.")
]
SecretsOption = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Has tokens and receipt keys. By default spotmark-service."),
]
TestOption = Annotated[str, typer.Option(help=f"{TEST_NAMES}. With parameters: optimal:delta=0.1")]
ReadingsOption = Annotated[
    str, typer.Option(help="auto also tries the text with editors' changes undone; as_written not.")
]
OcrLanguageOption = Annotated[
    str,
    typer.Option(metavar="NAME", help="The language of scans and pictures, like deu or eng+fra."),
]
HtmlOption = Annotated[
    Path | None, typer.Option("--html", metavar="OUT", help="Also write a self-contained report.")
]


def say(message: str) -> None:
    """Print one line on standard error, which is where everything but results goes.

    Any message may quote an argument, so this is where a key typed as one is taken out.
    """
    for argument in sys.argv[1:]:
        value = argument.partition("=")[2] if argument.startswith("--") else argument
        if is_misplaced_key(value):
            message = message.replace(value.strip(), NOT_SHOWN)
    print(visible_line(message), file=sys.stderr)


def warn_if_others_can_read(key_path: Path) -> None:
    """Print a warning if other users of this machine can read a key's file."""
    if others_can_read(key_path):
        say(f"Warning: other users can read {key_path}. To stop that: chmod 600 {key_path}")


def print_table(rows: Sequence[Sequence[object]]) -> None:
    """Print rows on standard output, in columns that are aligned to the left."""
    cells = [list(map(str, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print(visible_line("  ".join(map(str.ljust, row, widths)).rstrip()))


def secrets_folder(config: Path, chosen: Path | None) -> Path:
    """Return the folder with the service's tokens and receipt keys.

    By default it is beside the file of profiles. That file must then exist, or the command was
    run in the wrong place.
    """
    from spotmark.profiles.file import require_profile_file

    if chosen is None:
        require_profile_file(config)
    return chosen or config.with_name(f"{config.stem}-service")


def require_config_file(path: str) -> None:
    """Refuse an --engine-config that is the JSON itself, and not the name of a file."""
    if path.lstrip().startswith("{"):
        raise ConfigError(
            "--engine-config takes a file. Save the config in one: a key on the command line "
            "stays in the shell's history."
        )


def hinted_profiles(config: Path, names: list[str] | None, date: str | None) -> list[Profile]:
    """Load the profiles that --profile and --date select, which by default are all of them."""
    from spotmark.profiles.file import selected_profiles

    return selected_profiles(config, names or [], date, say)


def progress(steps: Sequence[_Step], description: str) -> Iterator[_Step]:
    """Yield the steps, and show on standard error how many are done.

    A terminal gets a bar. A log gets a line at the start, and then at most one in ten seconds.
    """
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import track

        yield from track(steps, description, console=Console(stderr=True), transient=True)
        return
    next_line_at = 0.0
    for number, step in enumerate(steps, 1):
        if time.monotonic() >= next_line_at:
            say(f"{description}: {number:,} of {len(steps):,}")
            next_line_at = time.monotonic() + SECONDS_BETWEEN_LOG_LINES
        yield step


def prepare_assist(
    assist: str | None, of_profiles: Iterable[str | Path | None] = ()
) -> list[str | Path]:
    """Return the assists that a command will use, given --assist and those that profiles name.

    If any is a local model, require the libraries that run it, and quieten them.
    """
    from spotmark.assist import assists_in_use, is_url

    assists = assists_in_use(assist, of_profiles)
    if not all(map(is_url, assists)):
        try:
            quieten_models()
        except MissingExtraError as error:
            if assist is not None:
                raise
            advice = "A profile names a local assist, which --assist none turns off."
            raise MissingExtraError(f"{advice} {error}") from None
    return assists


def quieten_models() -> None:
    """Turn off the model libraries' own messages. Fail if those libraries are not installed."""
    with needs_extra("generate"):
        from spotmark._base.models import quieten
    quieten()


def report_console() -> Console:
    """Return a console of at most 100 columns, which takes no user's text for markup."""
    from rich.console import Console

    console = Console(highlight=False, markup=False, emoji=False)
    console.width = min(console.width, 100) if console.is_terminal else 100
    return console


def require_report_path(path: Path | None) -> None:
    """Refuse an --html that would replace a user's file, as `--html a.txt b.txt` would."""
    if path is not None:
        from spotmark.report.html import is_report

        require_output_path("--html", path, is_report, "a spotmark report")


def require_output_path(
    option: str, path: Path, is_own: Callable[[bytes], bool], description: str
) -> None:
    """Refuse a path unless it is free, or has an earlier output that nobody has changed.

    `is_own` tells such an output by its opening bytes, and `description` names it in the error.
    """
    if path.name.startswith("-") or path.is_dir() or not path.parent.is_dir():
        raise ConfigError(
            f"{option} needs a file's name in an existing folder, which {path} is not."
        )
    if not is_replaceable(path, is_own):
        raise ConfigError(
            f"{path} exists and is not {description}, or has been edited. "
            f"Give {option} another name."
        )


def is_replaceable(path: Path, is_own: Callable[[bytes], bool]) -> bool:
    """Return whether writing there would destroy nothing but an unchanged earlier output."""
    if not (path.is_file() and path.stat().st_size):
        return not path.is_dir()
    with path.open("rb") as file:
        opening = file.read(1000)
        return is_own(opening) and not was_edited(opening + file.read())


def write_report(path: Path | None, html: str) -> None:
    """Write a report to the path that --html gave, if it gave one."""
    if path is not None:
        require_report_path(path)  # Again, since a file may have been saved there meanwhile.
        write_file(path, html)
        say(f"Wrote {path}")
