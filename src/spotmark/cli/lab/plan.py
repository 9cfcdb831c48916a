"""`spotmark lab plan`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from spotmark._base.checks import require_between
from spotmark.cli import common
from spotmark.cli.lab import output
from spotmark.errors import ConfigError, InputError
from spotmark.text.display import visible_line

if TYPE_CHECKING:
    from spotmark._base.arrays import Floats
    from spotmark.lab.texts import Answerer

_DEFAULT_CONTEXT_WIDTH = 4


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

    from spotmark.lab import plan as planning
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
    from spotmark.lab import plots

    goal = {"alpha": alpha, "power": power, "share": share}
    deltas, subject = np.array([delta]), f"Δ = {delta}"
    if model is not None:
        source = output.open_source(model, prompts, out, seed, device)
        largest = _measure(source, 16 if size == "quick" else 128, temperature, top_p)
        subject = f"{visible_line(model)}, T = {temperature:g}, top-p {top_p:g}"
        comparison = planning.compare_deltas(largest, **goal, progress=common.progress)
        output.show(
            f"{subject}: positions that reach each delta, and tokens its optimal score needs",
            [row | {"delta": f"{row['delta']:g}"} for row in comparison],
        )
        suggested = planning.suggest_delta(comparison)
        print(f"Suggested delta: {suggested:g}, as in --test optimal:delta={suggested:g}\n")
        figure = plots.largest_probabilities(largest, suggested, subject)
        output.save(out, "plan-deltas", comparison, figure)
        deltas, delta = planning.typical_deltas(largest), delta or suggested

    tests = planning.published_tests(delta or 0)
    lengths = planning.plan_lengths(tests, deltas, **goal, progress=common.progress)
    title = f"{subject}: level {alpha:g}, {share:.0%} of marks surviving"
    never = f"over {MOST_TOKENS:,}"
    output.show(
        f"{title}. Scored tokens for power {power:g}, in the worst case",
        [row | {"tokens": row["tokens"] or never} for row in lengths],
    )
    print(
        "neg and optimal-inverse are for inverse transform, with one dominant token among tiny "
        "ones.\nWhere a few tokens compete, they need far more.\n"
    )
    curves = planning.power_curves(tests, deltas, lengths, alpha=alpha, share=share)
    output.save(out, "plan", lengths, plots.power(curves, power, title))


def _measure(source: Answerer, texts: int, temperature: float, top_p: float) -> Floats:
    """The largest next-token probability, at the positions that a check would score."""
    import numpy as np

    from spotmark.formats.contexts import fresh_contexts
    from spotmark.generation.writer import Sampling

    sampling = Sampling(max_new_tokens=150, temperature=temperature, top_p=top_p)
    found = []
    for answer in common.progress(
        source.answers(texts, sampling, None, common.progress), "Measuring"
    ):
        scored = fresh_contexts(np.array(answer.ids, dtype=np.uint32), _DEFAULT_CONTEXT_WIDTH)
        found.append(
            source.writer.largest_probabilities(answer.prompt, answer.ids, sampling)[scored]
        )
    if not sum(map(len, found)):
        raise InputError("The model's answers were too short to score. Try other --prompts.")
    return np.concatenate(found)
