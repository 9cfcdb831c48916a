"""`spotmark lab evaluate`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from spotmark._base.checks import require_between
from spotmark.cli import common
from spotmark.cli.lab import output
from spotmark.errors import ConfigError
from spotmark.text.display import visible_line

if TYPE_CHECKING:
    from spotmark.lab.study import Table

_RANDOM_EDITS = "substitute", "insert", "delete"
_EDITS = "none", *_RANDOM_EDITS, "largest", "translate", "paste"
_SIZES: dict[str, dict[str, Any]] = {
    "quick": {
        "texts": 16,
        "tokens": 200,
        "temperatures": [1.0, 0.7],
        "edits": ["substitute", "delete", "largest"],
        "rates": [0.1, 0.2, 0.3],
    },
    "paper": {
        "texts": 500,
        "tokens": 400,
        "temperatures": [1.0, 0.7, 0.5, 0.3],
        "edits": [*_RANDOM_EDITS, "largest", "translate"],
        "rates": [0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4],
    },
}
_COUNTS = {"largest": [10, 15, 20, 30, 40], "paste": [30, 60, 150]}
_TESTS = {
    "gumbel": ["auto", "sum", "log", "ind", "optimal", "trgof"],
    "inverse": ["auto", "sum", "neg", "optimal-inverse", "trgof"],
}


def evaluate(
    model: Annotated[str, typer.Option(help="A hub name or a folder.")],
    prompts: output.PromptsOption = None,
    watermark: Annotated[Literal["gumbel", "inverse"], typer.Option(help="The mark.")] = "gumbel",
    temperature: Annotated[list[float] | None, typer.Option(help="May be repeated.")] = None,
    edit: Annotated[
        list[str] | None, typer.Option(help=f"{', '.join(_EDITS)}. May be repeated.")
    ] = None,
    rate: Annotated[
        list[float] | None, typer.Option(help="Share of tokens edited. May be repeated.")
    ] = None,
    fpr: Annotated[
        list[float] | None, typer.Option(help="For tokens and for texts. May be repeated.")
    ] = None,
    test: Annotated[list[str] | None, typer.Option(help="As in check. May be repeated.")] = None,
    texts: Annotated[int | None, typer.Option(min=1, help="Texts at each temperature.")] = None,
    tokens: Annotated[int | None, typer.Option(min=10, help="The length of each.")] = None,
    human: Annotated[Path | None, typer.Option(help="Texts to paste into, as --prompts.")] = None,
    translators: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="THERE BACK", help="To French and back. By default, Opus-MT."),
    ] = None,
    device: common.DeviceOption = None,
    size: output.SizeOption = "quick",
    out: output.OutOption = output.DEFAULT_FOLDER,
    seed: output.SeedOption = 0,
) -> None:
    """Generate with a model, edit, and compare tests, localizers and estimators."""
    from spotmark.lab.translation import OPUS_MT, RoundTrip
    from spotmark.records.samples import read_samples
    from spotmark.stats.detection import TESTS
    from spotmark.stats.detection.base import DocumentTest
    from spotmark.stats.options import select

    preset = _SIZES[size]
    edits = dict.fromkeys(edit or preset["edits"] + ["paste"] * (human is not None))
    if not edits.keys() <= set(_EDITS):
        raise ConfigError(f"--edit must be one of {', '.join(_EDITS)}.")
    if "paste" in edits and human is None:
        raise ConfigError("--edit paste needs --human, a file of texts to paste into.")
    rates = _distinct("rate", rate or preset["rates"], 1, ends=True)
    levels = _distinct("fpr", fpr or [0.01, 0.05, 0.1], 1)
    temperatures = _distinct("temperature", temperature or preset["temperatures"], 100)[::-1]
    chosen = (select("test", name, TESTS, DocumentTest) for name in test or _TESTS[watermark])
    tests = list({each.name: each for each in chosen}.values())
    human_texts = read_samples(human) if human else []
    output.prepare(out, "evaluate")

    source = output.open_source(model, prompts, out, seed, device)
    from spotmark.lab.evaluation import Design, Evaluation

    text_edits: dict[str, Any] = {}
    if "translate" in edits:
        translators = translators or OPUS_MT
        text_edits["translate"] = translators, RoundTrip(*translators, device=device)
    amounts = dict.fromkeys(_RANDOM_EDITS, rates) | _COUNTS
    design = Design(
        watermark=watermark,
        texts=texts or preset["texts"],
        tokens=tokens or preset["tokens"],
        temperatures=temperatures,
        edits=[(name, amount) for name in edits for amount in amounts.get(name, [0])],
        levels=levels,
        seed=seed,
    )
    evaluation = Evaluation(source, design, tests, text_edits=text_edits, human=human_texts)
    _report(evaluation.run(common.progress), f"{visible_line(model)}, {watermark}", out)


def _distinct(name: str, values: list[float], high: float, *, ends: bool = False) -> list[float]:
    return sorted({require_between(name, value, 0, high, ends=ends) for value in values})


def _report(tables: dict[str, Table], subject: str, out: Path) -> None:
    """The files have every level. The terminal and the plots have the one nearest to 0.05."""
    from spotmark.lab import plots
    from spotmark.lab.study import distinct, where

    level = min(distinct(tables["tests"], "level"), key=lambda each: abs(each - 0.05))
    for name, by, value, what in (
        ("tests", "test", "flagged", f"share of texts found at level {level:g}"),
        ("localizers", "localizer", "tpr", f"TPR at token FPR {level:g}"),
        ("fractions", "estimator", "mean_error", "mean error of the surviving fraction"),
    ):
        rows = [row for row in tables[name] if row.get("level", level) == level]
        title = f"{subject}: {what}"
        output.show(title, output.pivot(rows, ("temperature", "edit", "amount"), by, value))
        output.save(out, f"evaluate-{name}", tables[name], plots.evaluation(rows, by, value, title))
    alarms = tables["type-1"]
    title = f"{subject}: Type I error on unmarked output, {alarms[0]['trials']:,} trials"
    wide = output.pivot(where(alarms, level=level), ("temperature", "level"), "test", "flagged")
    output.show(title, wide)
    output.save(out, "evaluate-type-1", alarms, plots.false_alarms(alarms, title))
