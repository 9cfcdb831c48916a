"""The `spotmark` command: its subcommands, and one line with status 2 for any bad input."""

import io
import sys
import warnings
from typing import Annotated

import typer

from spotmark._base.secrets import without_secrets
from spotmark.cli.audit import audit
from spotmark.cli.bundle import bundle
from spotmark.cli.calibrate import calibrate
from spotmark.cli.check import check, demo
from spotmark.cli.common import BAD_INPUT, say
from spotmark.cli.compile import compile_kernels
from spotmark.cli.generate import generate
from spotmark.cli.init import init
from spotmark.cli.lab import lab
from spotmark.cli.profiles import profiles
from spotmark.cli.receipts import receipts
from spotmark.cli.rotate import rotate
from spotmark.cli.scan import scan
from spotmark.cli.serve import serve
from spotmark.cli.tokens import tokens
from spotmark.errors import SpotmarkError
from spotmark.version import __version__

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"]},
)
for command in demo, init, profiles, check, scan, serve, generate, audit, calibrate, rotate:
    app.command()(command)
app.command()(bundle)
app.command("compile")(compile_kernels)
app.add_typer(tokens, name="tokens")
app.add_typer(receipts, name="receipts")
app.add_typer(lab, name="lab")


@app.callback(invoke_without_command=True)
def _root(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    """Say whether a text carries your watermark, how much of it survives, and where."""
    if version:
        print(f"spotmark {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def run() -> None:
    """Run the command that the arguments name, and exit with its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
    try:
        sys.exit(app(standalone_mode=False, prog_name="spotmark"))
    except SpotmarkError as error:
        say(f"Error: {error}")
    except typer.TyperException as error:
        message = without_secrets(error.format_message()).replace("Value error, ", "")
        say(f"Error: {message} (See --help.)")
    except OSError as error:
        say(f"Error: {error.filename or 'Cannot go on'}: {error.strerror}.")
    sys.exit(BAD_INPUT)
