"""`spotmark calibrate`."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from spotmark._base.checks import require_between
from spotmark.cli import common
from spotmark.errors import ConfigError, InputError
from spotmark.profiles import DEFAULT_PATH
from spotmark.text.display import visible_line

if TYPE_CHECKING:
    from spotmark.audit.calibrating import MarkedReport, UnmarkedReport
    from spotmark.profiles.loaded import LoadedProfile
    from spotmark.stats.proportions import Rate

_FEW_SAMPLES = 100
_Report = TypeVar("_Report")


def calibrate(
    marked: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Unedited output of the marking model."),
    ] = None,
    unmarked: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Texts like those you check, with no mark."),
    ] = None,
    text_column: common.TextColumnOption = None,
    config: common.ConfigOption = DEFAULT_PATH,
    profile: Annotated[
        list[str] | None, typer.Option(help="Calibrate only this profile. May be repeated.")
    ] = None,
    alpha: Annotated[float, typer.Option(help="The level at which to measure.")] = 0.001,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, a line a profile.")] = False,
) -> None:
    """Fit a profile to your traffic, from what `scan` reads. Later commands use the fit."""
    from spotmark.audit.answers import distinct, of_purpose
    from spotmark.audit.calibrating import fit_prior, learn_boilerplate
    from spotmark.audit.logs import LogColumns, answers_in
    from spotmark.profiles.file import load_profiles, save_calibration
    from spotmark.profiles.profile import loaded

    if not (marked or unmarked):
        raise ConfigError("Give samples with --marked FILE, --unmarked FILE or both.")
    require_between("alpha", alpha, 0, 1)
    profiles = load_profiles(config, profile or [])
    if marked and len(profiles) > 1:
        names = ", ".join(each.name for each in profiles)
        raise ConfigError(f"Name the one --profile that marked the samples: {names}.")
    columns = LogColumns(tuple(dict.fromkeys(text_column or ())))
    answers = {path: answers_in(path, columns) for path in (marked or []) + (unmarked or [])}

    def study(
        step: Callable[[LoadedProfile, Sequence[str], float], tuple[LoadedProfile, _Report]],
        current: LoadedProfile,
        paths: list[str] | None,
    ) -> tuple[LoadedProfile, _Report | None]:
        if not paths:
            return current, None
        samples = distinct(each for path in paths for each in of_purpose(answers[path], "answer"))
        try:
            return step(current, [each.text for each in samples], alpha)
        except InputError as error:
            raise InputError(f"{', '.join(paths)}: {error}") from None

    for current in map(loaded, profiles):
        current, on_unmarked = study(learn_boilerplate, current, unmarked)
        current, on_marked = study(fit_prior, current, marked)
        path = save_calibration(config, current.name, current.calibration)
        _warn(on_marked, on_unmarked, alpha)
        if as_json:
            reports = {"marked": on_marked, "unmarked": on_unmarked}
            record = {"profile": current.name, "file": str(path), "alpha": alpha}
            print(
                json.dumps(record | {name: each and asdict(each) for name, each in reports.items()})
            )
            continue
        print(visible_line(f"Calibrated profile {current.name!r}. Later commands will use {path}."))
        if on_unmarked:
            _print_unmarked(on_unmarked, alpha)
        if on_marked:
            _print_marked(on_marked, alpha)


def _warn(marked: MarkedReport | None, unmarked: UnmarkedReport | None, alpha: float) -> None:
    if marked and marked.left_out:
        common.say(
            f"Warning: {marked.left_out:,} of the {marked.samples:,} marked samples show no "
            "mark. They were left out of the fit, but count in the rates. Are they very "
            "predictable, decoded greedily, or under another key?"
        )
    if unmarked and unmarked.samples < _FEW_SAMPLES:
        common.say("Warning: so few unmarked samples show little. Some thousands are better.")
    if unmarked and unmarked.after.low > alpha:
        common.say(
            "Warning: more of the unmarked samples are flagged than alpha allows, even without "
            "their boilerplate. Some probably do carry the mark: check those that are flagged."
        )


def _print_unmarked(report: UnmarkedReport, alpha: float) -> None:
    print(
        f"\nFalse alarms under this key at alpha {alpha:g}, in {report.samples:,} distinct texts:"
    )
    print(f"  {'all scored':<22}{_rate(report.before)}")
    print(f"  {'boilerplate unscored':<22}{_rate(report.after)}")
    print(
        f"Recurring phrases left unscored: {report.boilerplate_phrases:,}, which are "
        f"{report.boilerplate_share:.1%} of these texts' scored tokens."
    )
    if report.phrases_replaced:
        print(f"They replace the {report.phrases_replaced:,} learned before.")


def _print_marked(report: MarkedReport, alpha: float) -> None:
    print(f"\nMarked samples found at alpha {alpha:g}, of {report.samples:,} distinct texts:")
    for length, rate in report.power.items():
        print(f"  {f'first {length} tokens':<22}{_rate(rate)}")
    print(f"  {'whole':<22}{_rate(report.whole)}")


def _rate(rate: Rate) -> str:
    share, low, high = (f"{100 * each:.3g}%" for each in (rate.rate, rate.low, rate.high))
    return f"{share:>7}  ({rate.flagged:,} of {rate.texts:,}; 95% interval {low} to {high})"
