"""The command `spotmark calibrate`."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from spotmark.cli import common
from spotmark.errors import ConfigError, require_between
from spotmark.profiles import DEFAULT_PATH
from spotmark.text.display import visible_line

if TYPE_CHECKING:
    from spotmark.audit.calibrating import MarkedReport, UnmarkedReport
    from spotmark.stats.proportions import Rate

_FEW_SAMPLES = 100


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
    from spotmark.audit.calibrating import SampleSet, calibrate_and_save
    from spotmark.audit.logs import LogColumns
    from spotmark.profiles.file import load_profiles
    from spotmark.profiles.profile import loaded

    if not (marked or unmarked):
        raise ConfigError("Give samples with --marked FILE, --unmarked FILE or both.")
    require_between("alpha", alpha, 0, 1)
    profiles = load_profiles(config, profile or [])
    if marked and len(profiles) > 1:
        names = ", ".join(candidate.name for candidate in profiles)
        raise ConfigError(f"Name the one --profile that marked the samples: {names}.")
    columns = LogColumns(tuple(dict.fromkeys(text_column or ())))
    marked_samples = SampleSet.read(marked or [], columns)
    unmarked_samples = SampleSet.read(unmarked or [], columns)
    for chosen in map(loaded, profiles):
        report = calibrate_and_save(config, chosen, marked_samples, unmarked_samples, alpha)
        _warn(report.marked, report.unmarked, alpha)
        if as_json:
            print(json.dumps(asdict(report)))
            continue
        print(visible_line(report.announcement))
        if report.unmarked:
            _print_unmarked(report.unmarked, alpha)
        if report.marked:
            _print_marked(report.marked, alpha)


def _warn(marked: MarkedReport | None, unmarked: UnmarkedReport | None, alpha: float) -> None:
    """Print a warning for each sign that the samples are too few, or not as they were labelled."""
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
    """Print the false alarms with and without boilerplate, and how much of that was found."""
    print(
        f"\nFalse alarms under this key at alpha {alpha:g}, in {report.samples:,} distinct texts:"
    )
    print(f"  {'all scored':<22}{_format_rate(report.before)}")
    print(f"  {'boilerplate unscored':<22}{_format_rate(report.after)}")
    print(
        f"Recurring phrases left unscored: {report.boilerplate_phrases:,}, which are "
        f"{report.boilerplate_share:.1%} of these texts' scored tokens."
    )
    if report.phrases_replaced:
        print(f"They replace the {report.phrases_replaced:,} learned before.")


def _print_marked(report: MarkedReport, alpha: float) -> None:
    """Print how often the marked samples are found, cut to each length and whole."""
    print(f"\nMarked samples found at alpha {alpha:g}, of {report.samples:,} distinct texts:")
    for length, rate in report.power.items():
        print(f"  {f'first {length} tokens':<22}{_format_rate(rate)}")
    print(f"  {'whole':<22}{_format_rate(report.whole)}")


def _format_rate(rate: Rate) -> str:
    """Write a rate as a percentage, with its counts and its 95% interval."""
    share, low, high = (f"{100 * value:.3g}%" for value in (rate.rate, rate.low, rate.high))
    return f"{share:>7}  ({rate.flagged:,} of {rate.texts:,}; 95% interval {low} to {high})"
