"""The commands of `spotmark lab`. Each imports its work when it runs, so that --help is quick."""

import typer

from spotmark.cli.lab.evaluate import evaluate
from spotmark.cli.lab.plan import plan
from spotmark.cli.lab.simulations import efficiency, errors, heatmaps, laws, slices

lab = typer.Typer(rich_markup_mode=None)
for command in plan, laws, efficiency, errors, slices, heatmaps, evaluate:
    lab.command()(command)


@lab.callback(invoke_without_command=True)
def _root(context: typer.Context) -> None:
    """Plan a length, rerun the papers, or evaluate a model."""
    if context.invoked_subcommand is None:
        print(context.get_help())
