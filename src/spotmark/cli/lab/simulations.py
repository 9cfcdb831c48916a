"""The lab's commands that rerun the papers' experiments."""

from typing import Annotated

import typer

from spotmark.cli.common import DeviceOption, progress
from spotmark.cli.lab import output
from spotmark.errors import ConfigError, require_between
from spotmark.text.display import visible_line

_TEXTS_AND_LENGTHS = {
    "quick": (1000, [5, 20, 50, 100, 200]),
    "paper": (5000, [5, 10, 20, 30, 50, 75, 100, 150, 200, 300, 400, 500, 600, 700]),
}
_MODEL_TEXTS = {"quick": 32, "paper": 500}
_FEWEST_WRONG_KEYS = 16
_NULL_TRIALS = 1024  # A few texts get more wrong keys, to make up about so many.


def laws(
    delta: Annotated[
        list[float] | None,
        typer.Option(help="No token is more probable than 1 - delta. May be repeated."),
    ] = None,
    out: output.OutOption = output.DEFAULT_FOLDER,
) -> None:
    """The marked pivot's law and the optimal score, for both watermarks."""
    from spotmark.lab import plots
    from spotmark.lab.theory import pivot_laws
    from spotmark.stats.detection.sums import LARGEST_DELTA

    deltas = {require_between("delta", d, 0, LARGEST_DELTA) for d in delta or (0.1, 0.3, 0.5, 0.7)}
    output.prepare(out, "laws")
    table = pivot_laws(sorted(deltas))
    shown = [row for row in table if row["pivot"] in (0.1, 0.3, 0.5, 0.7, 0.9)]
    wide = output.crosstab(shown, ("watermark", "delta"), "pivot", "cdf")
    output.show("The chance that a marked pivot is at most each value", wide)
    output.save(out, "laws", table, plots.pivot_laws(table))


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
    model: Annotated[
        str | None, typer.Option(help="Use this model's text, and not simulated pivots.")
    ] = None,
    prompts: output.PromptsOption = None,
    temperature: Annotated[float, typer.Option(help="With --model.")] = 1.0,
    texts: Annotated[
        int | None, typer.Option(min=1, help="The number of texts, in place of the size's.")
    ] = None,
    device: DeviceOption = None,
) -> None:
    """Type I and II error against length, for both watermarks."""
    from spotmark.lab import plots
    from spotmark.lab.error_rates import error_rates, model_error_rates

    require_between("level", level, 0, 1)
    if model is not None and per_token:
        raise ConfigError("--per-token is for simulated pivots. Leave it out with --model.")
    if model is None and prompts is not None:
        raise ConfigError("--prompts needs a --model to answer them.")
    output.prepare(out, "errors")
    simulated_texts, lengths = _TEXTS_AND_LENGTHS[size]
    source = None
    if model is None:
        texts = texts or simulated_texts
        table = error_rates(
            texts, lengths, level=level, delta_per_token=per_token, seed=seed, progress=progress
        )
    else:
        texts = texts or _MODEL_TEXTS[size]
        source = f"{visible_line(model)}, T = {temperature:g}, {texts:,} texts"
        lengths = sorted({10, *lengths[1:]})  # The first five tokens are only context.
        answerer = output.open_answerer(model, prompts, out, seed, device)
        n_keys = max(_FEWEST_WRONG_KEYS, _NULL_TRIALS // texts)
        table = []
        for watermark in "gumbel", "inverse":
            marked = answerer.marked_texts(texts, lengths[-1], temperature, watermark, progress)
            wrong = [answerer.profile(watermark, "wrong", key) for key in range(n_keys)]
            table += model_error_rates(marked, wrong, watermark, lengths, level, progress)
    shown = [row for row in table if row["n"] in (5, 20, 50, 100, 200, 400, 700)]
    for name, numeral in ("type_1", "I"), ("type_2", "II"):
        title = f"Type {numeral} error at level {level:g}, by length, over {texts:,} texts"
        output.show(title, output.crosstab(shown, ("watermark", "test"), "n", name))
    if source:
        wide = output.crosstab(shown, ("watermark",), "n", "mean_scored")
        output.show("Mean scored tokens, by length. A repeated context is not scored", wide, 1)
    file_name = "errors-model" if source else "errors"
    output.save(out, file_name, table, plots.error_rates(table, level, source))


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
