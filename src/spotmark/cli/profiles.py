"""This module has `spotmark profiles`, which lists the profiles in spotmark.toml."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from spotmark.cli import common
from spotmark.profiles import DEFAULT_PATH

_HEADINGS = "Name", "Format", "Tokenizer", "In service", "Calibrated", "Assist"


def profiles(
    config: common.ConfigOption = DEFAULT_PATH,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, a line a profile.")] = False,
) -> None:
    """List the profiles. No key is read."""
    from spotmark.profiles.file import calibration_path, read_entries

    rows = [_HEADINGS]
    for entry in read_entries(config):
        calibrated = calibration_path(config, entry.name).exists()
        if as_json:
            # A system prompt may be confidential, so this says only whether there is one.
            has_system_prompt = bool(entry.system_prompt or entry.system_prompt_file)
            flags = {"system_prompt": has_system_prompt, "calibrated": calibrated}
            print(json.dumps(asdict(entry) | flags, default=str))
        limits = ("from", entry.active_from), ("until", entry.active_until)
        period = " ".join(f"{word} {day}" for word, day in limits if day) or "always"
        answer = "yes" if calibrated else "no"
        device = f" on {entry.device}" if entry.device else ""
        tokenizer = entry.tokenizer or "none"
        assist = entry.assist or "none"
        rows.append((entry.name, entry.format + device, tokenizer, period, answer, assist))
    if not as_json:
        common.print_table(rows)
