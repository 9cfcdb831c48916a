"""This module has `spotmark rotate`, which retires a profile's key and adds its successor."""

import datetime
import re
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spotmark._base.secrets import KEY_FOLDER
from spotmark._base.writing import folder_lock, write_file
from spotmark.cli import common
from spotmark.errors import ConfigError
from spotmark.profiles import DEFAULT_PATH
from spotmark.text.display import visible_line

if TYPE_CHECKING:
    from spotmark.formats.base import Format


def rotate(
    profile: Annotated[
        str | None, typer.Option(help="The one to retire. By default, the one in service.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The new profile's. By default the old name, with the date.")
    ] = None,
    engine_config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The engine's new config. Without it, a key is made."),
    ] = None,
    on: Annotated[
        str | None,
        typer.Option(metavar="YYYY-MM-DD", help="The day of the change. By default, today."),
    ] = None,
    assist: common.ProfileAssistOption = None,
    system_prompt: common.SystemPromptOption = None,
    config: common.ConfigOption = DEFAULT_PATH,
) -> None:
    """Replace a key. The old one's text stays checkable, and its other settings carry over."""
    from spotmark.formats.fields import own_part
    from spotmark.profiles import file
    from spotmark.profiles.keys import new_key_files, server_options
    from spotmark.profiles.profile import as_date, loaded

    if engine_config is not None:
        common.require_config_file(str(engine_config))
    file.require_profile_file(config)
    day = as_date("--on", on) or datetime.date.today()
    with folder_lock(config.resolve().parent), ExitStack() as stack:
        old = file.current_entry(config, profile)
        if not old.in_service(day) or old.active_until == day:
            raise ConfigError(f"Profile {old.name!r} would not be in service after {day} anyway.")
        name = name or _dated_name(old.name, day, {e.name for e in file.read_entries(config)})
        file.require_profile_name(name)
        before = loaded(old.open(config))
        config_path = engine_config or config.parent / KEY_FOLDER / f"{name}.json"
        fresh = key_file = None
        if engine_config is None:
            fields = own_part(file.read_engine_config(old.config_path(config.parent)))
            fresh = _with_fresh_key(before.keyed, fields, old.vocab_size)
            if "key_file" in fields:
                # An engine may start in any folder, so an absolute path must stay absolute.
                beside = config_path.with_name(f"{name}.key")
                is_absolute = Path(fields["key_file"]).is_absolute()
                key_file = str(beside.absolute()) if is_absolute else beside.name
        relative_path = file.relative_to_file(config_path, config)
        new = replace(old, name=name, engine_config=relative_path, active_from=day)
        new = file.with_assist_options(new, assist, system_prompt, config)
        text = file.with_entry(config, new, succeeds=old.name)
        after = loaded(new.open(config, fresh)).keyed
        if after.assumes_cpu and not before.keyed.assumes_cpu:
            raise ConfigError(f"{config_path} names no 'device', and the old config does. Add it.")
        if _have_same_key(before.keyed, after):
            raise ConfigError(f"{config_path} has the same key as profile {old.name!r}.")

        if fresh is not None:
            request = repr((config.name, old, new))
            stack.enter_context(new_key_files(config_path, new.format, fresh, request, key_file))
        keeps_calibration = before.calibration.context_width == after.context_width
        if keeps_calibration:
            file.save_calibration(config, name, before.calibration)
        write_file(config, text)

    key_path = config_path.parent / key_file if key_file else after.key_file or config_path
    common.warn_if_others_can_read(key_path)
    if after.caveat:
        common.say(f"Warning: {after.caveat}")
    if before.calibration.context_width is not None and not keeps_calibration:
        common.say("Warning: the context width has changed, so calibrate the new profile anew.")

    until = f" until {new.active_until}" if new.active_until else ""
    calibrated = " It has the calibration too." if keeps_calibration else ""
    print(visible_line(f"Added profile {name!r}, in service from {day}{until}.{calibrated}"))
    if fresh is not None:
        print(visible_line(f"Its key is in {key_path}. Keep that file secret, and back it up."))
    advice = "Keep its key: its text is still checked."
    print(visible_line(f"Profile {old.name!r} serves until {day}. {advice}"))
    when = "on that day" if day > datetime.date.today() else "now"
    if fresh is not None and (options := server_options(config_path, new.format)):
        print(visible_line(f"Next: {when}, restart the engine with: {options}"))
    else:
        print(visible_line(f"Next: {when}, restart the engine with {config_path}."))
    flag = "" if config == DEFAULT_PATH else f" --config {config}"
    print(visible_line(f"Then: spotmark audit{flag} --endpoint URL"))


def _have_same_key(first: "Format", second: "Format") -> bool:
    """Return whether two formats give a text the same pivots."""
    import numpy as np

    text = np.arange(2, 300, dtype=np.uint32) % 251  # Any text tells two keys apart.
    return np.array_equal(first.draw(text).values, second.draw(text).values)


def _dated_name(name: str, day: datetime.date, taken: set[str]) -> str:
    """Return a name that is not taken: the old one with the day, in place of any earlier date."""
    stem = re.sub(r"-\d{4}-\d\d-\d\d(\.\d+)?$", "", name)[:48]
    names = [f"{stem}-{day}", *(f"{stem}-{day}.{n}" for n in range(2, len(taken) + 2))]
    return next(candidate for candidate in names if candidate not in taken)


def _with_fresh_key(fmt: "Format", fields: dict[str, Any], size: int | None) -> dict[str, Any]:
    """Return a config's fields with a new key, and all other settings as they are.

    The fields that hold the key are found as those in which two fresh configs differ.
    """

    def fresh_config() -> dict[str, Any]:
        """Make a fresh config of the same format, with a second key if the old one had one."""
        config = fmt.fresh_config(fmt.context_width, fields.get("vocab_size", size))
        return config | fmt.second_key() if "key_b" in fields else config

    first, second = fresh_config(), fresh_config()
    fresh = {name: value for name, value in first.items() if second[name] != value}
    for name, value in fresh.items():
        if isinstance(value, list) and name in fields:  # SynthID keeps its number of layers.
            while len(value) < len(fields[name]):
                value += fresh_config()[name]
            del value[len(fields[name]) :]
    return {name: value for name, value in fields.items() if name != "key_file"} | fresh
