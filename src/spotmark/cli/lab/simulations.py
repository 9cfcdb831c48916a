"""The lab's commands that need no model."""

from typing import Annotated

import typer

from spotmark.cli.common import progress
from spotmark.cli.lab import output
from spotmark.errors import require_between

_TEXTS_AND_LENGTHS = {
    "quick": (1000, [5, 20, 50, 100, 200]),
    "paper": (5000, [5, 10, 20, 30, 50, 75, 100, 150, 200, 300, 400, 500, 600, 700]),
}


def efficiency(
    size: output.SizeOption = "quick",
    out: output.OutOption = output.DEFAULT_FOLDER,
    seed: Annotated[int, typer.Option(help="Has no effect: nothing here is random.")] = 0,
) -> None:
    """The rate at which each score's Type II error falls, against delta."""
    from spotmark.lab import plots
    from spotmark.lab.theory import crossing_point, efficiency_curves

    output.prepare(out, "efficiency")
    table = efficiency_curves(20 if size == "quick" else 200, progress)
    crossing = crossing_point()
    tenths = [row for row in table if round(row["delta"], 1) == row["delta"]]
    output.show("Efficiency R", [row | {"delta": f"{row['delta']:g}"} for row in tenths], digits=5)
    print(f"The scores sum and log cross at delta = {crossing:.7f}.")
    output.save(out, "efficiency", table, plots.efficiency(table, crossing))


def errors(
    size: output.SizeOption = "quick",
    out: output.OutOption = output.DEFAULT_FOLDER,
    seed: output.SeedOption = 0,
    level: Annotated[float, typer.Option(help="Reject at this p-value.")] = 0.05,
    per_token: Annotated[
        bool, typer.Option("--per-token", help="Draw delta for each token, not once a text.")
    ] = False,
) -> None:
    """Type I and II error against length, for both watermarks."""
    from spotmark.lab import plots
    from spotmark.lab.error_rates import error_rates

    require_between("level", level, 0, 1)
    output.prepare(out, "errors")
    texts, lengths = _TEXTS_AND_LENGTHS[size]
    table = error_rates(
        texts, lengths, level=level, delta_per_token=per_token, seed=seed, progress=progress
    )
    shown = [row for row in table if row["n"] in (5, 20, 50, 100, 200, 400, 700)]
    for name, numeral in ("type_1", "I"), ("type_2", "II"):
        title = f"Type {numeral} error at level {level:g}, by length, over {texts:,} texts"
        output.show(title, output.crosstab(shown, ("watermark", "test"), "n", name))
    output.save(out, "errors", table, plots.error_rates(table, level))


def slices(
    size: output.SizeOption = "quick",
    out: output.OutOption = output.DEFAULT_FOLDER,
    seed: output.SeedOption = 0,
) -> None:
    """SPOT's error along p and along q, with the theory's boundaries."""
    from spotmark.lab import plots
    from spotmark.lab.phases import FIXED_P, FIXED_Q, phase_slices
    from spotmark.lab.study import where

    output.prepare(out, "slices")
    # The paper stops at 10,000. A million shows the transitions closing in on the boundaries.
    lengths = [100, 1000, 10_000, 1_000_000]
    trials = 40 if size == "quick" else 200
    table = phase_slices(lengths, trials, seed=seed, progress=progress)
    for varies, fixed in ("p", f"q = {FIXED_Q}"), ("q", f"p = {FIXED_P}"):
        wide = output.crosstab(where(table, n=10_000, varies=varies), (varies,), "alpha", "error")
        output.show(f"Error at n = 10,000 and {fixed} as {varies} varies, by alpha", wide[::2])
    output.save(out, "slices", table, plots.phase_slices(table))


def heatmaps(
    size: output.SizeOption = "quick",
    out: output.OutOption = output.DEFAULT_FOLDER,
    seed: output.SeedOption = 0,
) -> None:
    """SPOT's error over the whole (p, q) plane, with the theory's boundaries."""
    from spotmark.lab import plots
    from spotmark.lab.phases import phase_maps
    from spotmark.lab.study import column, distinct, where

    output.prepare(out, "heatmaps")
    points, trials = (10, 50) if size == "quick" else (20, 500)
    table = phase_maps(10_000, points, trials, seed=seed, progress=progress)
    means = [
        {"alpha": alpha, "region": region, "error": sum(errors) / len(errors)}
        for alpha in distinct(table, "alpha")
        for region in ("discoverable", "detectable", "undetectable")
        if (errors := column(where(table, alpha=alpha, region=region), "error"))
    ]
    wide = output.crosstab(means, ("alpha",), "region", "error")
    output.show("Mean error in each region", wide)
    output.save(out, "heatmaps", table, plots.phase_maps(table))
