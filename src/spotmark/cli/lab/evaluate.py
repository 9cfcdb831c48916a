"""The command `spotmark lab evaluate`, which runs `lab.evaluate` and saves its tables and plots."""

from __future__ import annotations

import runpy
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from spotmark.cli import common
from spotmark.cli.lab import output
from spotmark.errors import ConfigError, require_between

if TYPE_CHECKING:
    from spotmark.lab import Evaluation, MarkedText
    from spotmark.lab.text_edits import EditFunction

_RANDOM_EDITS = "substitute", "insert", "delete"
# What each --size does with --model, where the other options say nothing.
_TEXTS = {"quick": 16, "paper": 500}
_TOKENS = {"quick": 200, "paper": 400}
_TEMPERATURES = {"quick": [1.0, 0.7], "paper": [1.0, 0.7, 0.5, 0.3]}
_RATES = {"quick": [0.1, 0.2, 0.3], "paper": [0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4]}
_EDITS = {
    "quick": ["substitute", "delete", "largest"],
    "paper": [*_RANDOM_EDITS, "largest", "translate"],
}
_TESTS = {
    "gumbel": ["auto", "sum", "log", "ind", "optimal", "trgof"],
    "inverse": ["auto", "sum", "neg", "optimal-inverse", "trgof"],
}
_LARGEST_COUNTS = 10, 15, 20, 30, 40
_PASTED_TOKENS = 30, 60, 150
_LOCALIZERS = ["auto", "aol", "wiser", "winmax", "spot", "spot-oracle"]
_ESTIMATORS = ["auto", "optimal", "refined", "initial"]
_WRONG_KEYS = 16
_OWN = "FILE.py:NAME is your own. May be repeated."


def evaluate(
    marked: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Marked texts, as JSON Lines.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(help="The file of profiles, if those texts name no key.")
    ] = None,
    profile: Annotated[str | None, typer.Option(help="Which of its profiles.")] = None,
    model: Annotated[
        str | None, typer.Option(help="Or a model to write them: a hub name or a folder.")
    ] = None,
    prompts: output.PromptsOption = None,
    watermark: Annotated[Literal["gumbel", "inverse"], typer.Option(help="Its mark.")] = "gumbel",
    temperature: Annotated[list[float] | None, typer.Option(help="May be repeated.")] = None,
    texts: Annotated[int | None, typer.Option(min=1, help="Texts at each temperature.")] = None,
    tokens: Annotated[int | None, typer.Option(min=10, help="The length of each.")] = None,
    edit: Annotated[
        list[str] | None,
        typer.Option(
            help="none, first, substitute, insert, delete, largest, paste, between, interject, "
            "interleave, dialogue, rendered, rendered-text, translate, or a ready edit. "
            f"With an amount: first:50. {_OWN}"
        ),
    ] = None,
    rate: Annotated[
        list[float] | None, typer.Option(help="Share of tokens edited. May be repeated.")
    ] = None,
    human: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="People's texts: one a line, plain or JSON with text."),
    ] = None,
    translators: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="THERE BACK", help="To French and back. By default, Opus-MT."),
    ] = None,
    test: Annotated[list[str] | None, typer.Option(help=f"As in check. {_OWN}")] = None,
    localizer: Annotated[list[str] | None, typer.Option(help=f"As in check. {_OWN}")] = None,
    estimator: Annotated[
        list[str] | None, typer.Option(help=f"As check's --fraction. {_OWN}")
    ] = None,
    by: Annotated[
        list[str] | None, typer.Option(help="A label to split the results by. May be repeated.")
    ] = None,
    alpha: common.AlphaOption = 0.001,
    fpr: Annotated[
        list[float] | None, typer.Option(help="For tokens and for texts. May be repeated.")
    ] = None,
    readings: common.ReadingsOption = "auto",
    assist: common.AssistOption = None,
    use_prompts: Annotated[
        bool, typer.Option("--use-prompts", help="Give the assist each text's prompt.")
    ] = False,
    device: common.DeviceOption = None,
    size: output.SizeOption = "quick",
    out: output.OutOption = output.DEFAULT_FOLDER,
    seed: output.SeedOption = 0,
) -> None:
    """Edit marked texts, and compare tests, localizers and estimators on them."""
    from spotmark import lab
    from spotmark.lab import plots  # noqa: F401 - Without its extra, fail before the work.
    from spotmark.lab.evaluation import require_labels
    from spotmark.records.samples import read_samples

    if (marked is None) == (model is None):
        raise ConfigError("Give either --marked, a file of marked texts, or --model to write some.")
    if marked is not None and (prompts or temperature or texts or tokens):
        raise ConfigError("--prompts, --temperature, --texts and --tokens go with --model.")
    if model is not None and (config or profile):
        raise ConfigError("--config and --profile go with --marked.")
    rates = sorted(
        {require_between("rate", each, 0, 1, ends=True) for each in rate or _RATES[size]}
    )
    common.prepare_assist(assist)
    options: dict[str, Any] = {
        "tests": _with_own(test or (_TESTS[watermark] if model else ["auto"])),
        "localizers": _with_own(localizer or _LOCALIZERS),
        "estimators": _with_own(estimator or _ESTIMATORS),
        "human": read_samples(human) if human else [],
        "alpha": alpha,
        "fprs": fpr or [0.01, 0.05, 0.1],
        "readings": readings,
        "assist": assist,
        "use_prompts": use_prompts,
        "seed": seed,
    }
    marked_texts = _read_marked(marked, config, profile) if marked else []
    names = edit or _default_edits(marked_texts, size, has_human=human is not None)
    output.prepare(out, "evaluate")
    edits = _with_own(_with_amounts(names, rates, pastes_parts=model is not None))
    if "translate" in edits:
        edits[edits.index("translate")] = _translation(translators, device, out)

    if model is not None:
        by = by or ["model", "temperature"]
        _require_valid(edits, options)
        chosen = {
            require_between("temperature", t, 0, 100) for t in temperature or _TEMPERATURES[size]
        }
        answerer = output.open_answerer(model, prompts, out, seed, device)
        for each in sorted(chosen, reverse=True):
            marked_texts += answerer.marked_texts(
                texts or _TEXTS[size], tokens or _TOKENS[size], each, watermark, common.progress
            )
        options["wrong_profiles"] = [
            answerer.profile(watermark, "wrong", number) for number in range(_WRONG_KEYS)
        ]
    require_labels(by or [], [text.labels for text in marked_texts])
    evaluation = lab.evaluate(marked_texts, edits, **options, progress=common.progress)
    _report(evaluation.by(*by or []), out)


def _require_valid(edits: list[Any], options: dict[str, Any]) -> None:
    """Refuse a wrong edit, method or rate now, and not after a model has written for an hour."""
    from spotmark.lab.evaluation import select_methods
    from spotmark.lab.text_edits import HumanText, select_edits

    select_edits(edits, [], HumanText(options["human"]))
    select_methods(options["tests"], options["localizers"], options["estimators"])
    for fpr in options["fprs"]:
        require_between("fpr", fpr, 0, 1)


def _read_marked(path: Path, config: Path | None, name: str | None) -> list[MarkedText]:
    """Read the marked texts, with the one profile that --config and --profile select, if any."""
    from spotmark.lab import read_texts
    from spotmark.profiles import DEFAULT_PATH

    if config is None and name is None:
        return read_texts(path)
    profiles = common.hinted_profiles(config or DEFAULT_PATH, [name] if name else None, None)
    if len(profiles) > 1:
        raise ConfigError("There are several profiles. Name the texts' own with --profile.")
    return read_texts(path, profiles[0])


def _default_edits(texts: list[MarkedText], size: str, *, has_human: bool) -> list[str]:
    """Return the edits that people make for texts from a file, or the papers' for a model's."""
    if not texts:
        return [*_EDITS[size], "paste"] if has_human else _EDITS[size]
    edits = ["none", *dict.fromkeys(name for text in texts for name in text.edited)]
    return [*edits, "interleave", "dialogue", "paste"] if has_human else edits


def _with_amounts(names: list[str], rates: list[float], *, pastes_parts: bool) -> list[str]:
    """Expand each edit that names no amount into one edit for each of the usual amounts."""
    amounts: dict[str, Any] = dict.fromkeys(_RANDOM_EDITS, rates) | {"largest": _LARGEST_COUNTS}
    if pastes_parts:
        amounts["paste"] = _PASTED_TOKENS
    expanded = []
    for name in names:
        expanded += [f"{name}:{amount}" for amount in amounts[name]] if name in amounts else [name]
    return list(dict.fromkeys(expanded))


def _with_own(choices: list[str]) -> list[Any]:
    """Replace each "FILE.py:NAME" by that name's object in that file, or by a class's instance."""
    loaded: list[Any] = []
    for choice in dict.fromkeys(choices):
        if choice.endswith(".py"):
            raise ConfigError(f"Say what to take from {choice}, in the form FILE.py:NAME.")
        file, _, name = choice.rpartition(":")
        if not file.endswith(".py"):
            loaded.append(choice)
            continue
        if not Path(file).is_file() or name not in _run_file(file):
            raise ConfigError(f"There is no file {file} that defines {name}.")
        value = _run_file(file)[name]
        loaded.append(value() if isinstance(value, type) else value)
    return loaded


@cache
def _run_file(file: str) -> dict[str, Any]:
    """Run a user's Python file, once however many of its names are wanted, and return them all."""
    return runpy.run_path(file)


def _translation(models: tuple[str, str] | None, device: str | None, out: Path) -> EditFunction:
    """Return the edit that translates a text there and back, and saves each result under `out`."""
    common.quieten_models()
    from spotmark.lab.answerer import Store
    from spotmark.lab.translation import OPUS_MT, RoundTrip

    round_trip = RoundTrip(*models or OPUS_MT, device=device)

    def translate(text: str) -> str:
        """Return a text's round trip, from the store if it was made before."""
        settings = {"edit": "translate", "by": models or OPUS_MT, "text": text}
        return str(Store(out / "texts").fetch(settings, partial(round_trip, text)))

    return translate


def _report(evaluation: Evaluation, out: Path) -> None:
    """Print each summary that has anything to show, and save its whole table and its plot."""
    from spotmark.lab.evaluation import VIEWS

    for name, view in VIEWS.items():
        if summary := evaluation.summary(name):
            print(summary)
            table = getattr(evaluation, view.table)
            output.save(out, f"evaluate-{name}", table, evaluation.plot(name))
