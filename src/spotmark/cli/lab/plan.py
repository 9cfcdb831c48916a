"""The command `spotmark lab plan`, which says how long a text must be."""

from typing import Annotated

import typer

from spotmark.cli import common
from spotmark.cli.lab import output
from spotmark.errors import ConfigError, require_between
from spotmark.text.display import visible_line


def plan(
    delta: Annotated[
        float | None, typer.Option(help="No token is more probable than 1 - delta.")
    ] = None,
    alpha: Annotated[float, typer.Option("--alpha", "--level", help="The level.")] = 0.001,
    power: Annotated[float, typer.Option(help="The chance of finding the mark.")] = 0.95,
    share: Annotated[float, typer.Option(help="The share of marks that survives.")] = 1.0,
    model: Annotated[str | None, typer.Option(help="Measure this model's deltas.")] = None,
    prompts: output.PromptsOption = None,
    temperature: Annotated[float, typer.Option(help="With --model.")] = 1.0,
    top_p: Annotated[float, typer.Option(help="With --model.")] = 1.0,
    device: common.DeviceOption = None,
    size: output.SizeOption = "quick",
    out: output.OutOption = output.DEFAULT_FOLDER,
    seed: output.SeedOption = 0,
) -> None:
    """How many tokens it takes to find a mark, at a delta or with a model."""
    import numpy as np

    from spotmark.lab import plots, theory
    from spotmark.stats.detection.sums import LARGEST_DELTA
    from spotmark.stats.theory import MOST_TOKENS

    if delta is None and model is None:
        raise ConfigError("Give --delta, such as 0.1, or a --model whose deltas to measure.")
    if delta is not None:
        require_between("delta", delta, 0, LARGEST_DELTA)
    require_between("alpha", alpha, 0, 1)
    require_between("power", power, 0, 1)
    require_between("share", share, 0, 1, ends=True)
    output.prepare(out, "plan")

    if model is None:
        subject = f"Δ = {delta}"
        planner = theory.Planner(np.array([delta]), alpha, power, share)
    else:
        subject = f"{visible_line(model)}, T = {temperature:g}, top-p {top_p:g}"
        source = output.open_answerer(model, prompts, out, seed, device)
        texts = 16 if size == "quick" else 128
        largest = source.largest_probabilities(texts, temperature, top_p, common.progress)
        planner = theory.Planner(theory.typical_deltas(largest), alpha, power, share)
        comparison = planner.compare_deltas(largest, common.progress)
        output.show(
            f"{subject}: positions that reach each delta, and tokens its optimal score needs",
            [row | {"delta": f"{row['delta']:g}"} for row in comparison],
        )
        suggested = theory.suggest_delta(comparison)
        print(f"Suggested delta: {suggested:g}, as in --test optimal:delta={suggested:g}\n")
        figure = plots.largest_probabilities(largest, suggested, subject)
        output.save(out, "plan-deltas", comparison, figure)
        delta = delta or suggested

    tests = theory.published_tests(delta or 0)
    lengths = planner.lengths(tests, common.progress)
    title = f"{subject}: level {alpha:g}, {share:.0%} of marks surviving"
    output.show(
        f"{title}. Scored tokens for power {power:g}, in the worst case",
        [row | {"tokens": row["tokens"] or f"over {MOST_TOKENS:,}"} for row in lengths],
    )
    print(
        "neg and optimal-inverse are for inverse transform, with one dominant token among tiny "
        "ones.\nWhere a few tokens compete, they need far more.\n"
    )
    curves = planner.power_curves(tests, lengths)
    output.save(out, "plan", lengths, plots.power(curves, power, title))
