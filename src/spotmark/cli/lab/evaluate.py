"""The command `spotmark lab evaluate`, which compares the methods on a model's edited text."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from spotmark.cli import common
from spotmark.cli.lab import output
from spotmark.errors import ConfigError, require_between
from spotmark.text.display import visible_line

if TYPE_CHECKING:
    from spotmark.lab.study import Table

_RANDOM_EDITS = "substitute", "insert", "delete"
_EDITS = "none", *_RANDOM_EDITS, "largest", "translate", "paste"
# What each --size does where the other options say nothing.
_TEXTS = {"quick": 16, "paper": 500}
_TOKENS = {"quick": 200, "paper": 400}
_TEMPERATURES = {"quick": [1.0, 0.7], "paper": [1.0, 0.7, 0.5, 0.3]}
_RATES = {"quick": [0.1, 0.2, 0.3], "paper": [0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4]}
_DEFAULT_EDITS = {
    "quick": ["substitute", "delete", "largest"],
    "paper": [*_RANDOM_EDITS, "largest", "translate"],
}
# The amounts of the edits that take a number of tokens, and not a rate.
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
    from spotmark.lab import plots  # noqa: F401 - Without its extra, fail before the work.
    from spotmark.lab.translation import OPUS_MT
    from spotmark.records.samples import read_samples
    from spotmark.stats.detection import TESTS
    from spotmark.stats.detection.base import DocumentTest
    from spotmark.stats.options import select

    edits = list(dict.fromkeys(edit or _DEFAULT_EDITS[size]))
    if human is not None and not edit:
        edits.append("paste")
    if not set(edits) <= set(_EDITS):
        raise ConfigError(f"--edit must be one of {', '.join(_EDITS)}.")
    if "paste" in edits and human is None:
        raise ConfigError("--edit paste needs --human, a file of texts to paste into.")
    rates = _ascending("rate", rate or _RATES[size], 1, ends=True)
    levels = _ascending("fpr", fpr or [0.01, 0.05, 0.1], 1)
    temperatures = _ascending("temperature", temperature or _TEMPERATURES[size], 100)[::-1]
    chosen = (select("test", name, TESTS, DocumentTest) for name in test or _TESTS[watermark])
    tests = list({method.name: method for method in chosen}.values())
    human_texts = read_samples(human) if human else []
    output.prepare(out, "evaluate")

    source = output.open_source(model, prompts, out, seed, device)
    from spotmark.lab.evaluation import Design, Evaluation

    amounts = dict.fromkeys(_RANDOM_EDITS, rates) | _COUNTS
    design = Design(
        watermark=watermark,
        texts=texts or _TEXTS[size],
        tokens=tokens or _TOKENS[size],
        temperatures=temperatures,
        edits=[(name, amount) for name in edits for amount in amounts.get(name, [0])],
        tests=tests,
        levels=levels,
        human_texts=human_texts,
        translators=translators or OPUS_MT,
        seed=seed,
    )
    tables = Evaluation(source, design, device).run(common.progress)
    _report(tables, f"{visible_line(model)}, {watermark}", out)


def _ascending(name: str, values: list[float], high: float, *, ends: bool = False) -> list[float]:
    """Check that an option's values are between 0 and `high`, and sort them, each once."""
    return sorted({require_between(name, value, 0, high, ends=ends) for value in values})


def _report(tables: dict[str, Table], subject: str, out: Path) -> None:
    """Print, plot and save the tables. The CSV has every level, and the rest that nearest 0.05."""
    from spotmark.lab import plots
    from spotmark.lab.study import distinct, where

    level = min(distinct(tables["tests"], "level"), key=lambda value: abs(value - 0.05))
    for name, by, value, what in (
        ("tests", "test", "flagged", f"share of texts found at level {level:g}"),
        ("localizers", "localizer", "tpr", f"TPR at token FPR {level:g}"),
        ("fractions", "estimator", "mean_error", "mean error of the surviving fraction"),
    ):
        rows = [row for row in tables[name] if row.get("level", level) == level]
        title = f"{subject}: {what}"
        output.show(title, output.crosstab(rows, ("temperature", "edit", "amount"), by, value))
        output.save(out, f"evaluate-{name}", tables[name], plots.evaluation(rows, by, value, title))
    alarms = tables["type-1"]
    title = f"{subject}: Type I error on unmarked output, {alarms[0]['trials']:,} trials"
    rows = where(alarms, level=level)
    output.show(title, output.crosstab(rows, ("temperature", "level"), "test", "flagged"))
    output.save(out, "evaluate-type-1", alarms, plots.false_alarms(alarms, title))
