"""`spotmark rotate`."""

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
    config: common.ConfigOption = DEFAULT_PATH,
) -> None:
    """Replace a key. The old one's text stays checkable, and its calibration carries over."""
    from spotmark.profiles.file import require_profile_file
    from spotmark.profiles.profile import as_date

    if engine_config is not None:
        common.require_config_file(str(engine_config))
    require_profile_file(config)
    day = as_date("--on", on) or datetime.date.today()
    with folder_lock(config.resolve().parent):
        lines = _rotate(config, profile, name, engine_config, day)
    for line in lines:
        print(visible_line(line))


def _rotate(
    config: Path,
    profile: str | None,
    name: str | None,
    engine_config: Path | None,
    day: datetime.date,
) -> list[str]:
    """Add the new profile and retire the old one. Return the lines that tell the user so."""
    import numpy as np

    from spotmark.formats.fields import own_part
    from spotmark.profiles import file
    from spotmark.profiles.keys import new_key_files
    from spotmark.profiles.profile import loaded

    old = file.current_entry(config, profile)
    if not old.in_service(day) or old.active_until == day:
        raise ConfigError(f"Profile {old.name!r} would not be in service after {day} anyway.")
    name = name or _dated(old.name, day, {each.name for each in file.read_entries(config)})
    file.require_profile_name(name)
    before = loaded(old.open(config))
    config_path = engine_config or config.parent / KEY_FOLDER / f"{name}.json"
    fresh = None
    key_file = None
    if engine_config is None:
        fields = own_part(file.read_engine_config(old.config_path(config.parent)))
        fresh = _with_fresh_key(before.keyed, fields, old.vocab_size)
        if "key_file" in fields:
            # An engine may start in any folder, so an absolute path must stay absolute.
            beside = config_path.with_name(f"{name}.key")
            is_absolute = Path(fields["key_file"]).is_absolute()
            key_file = str(beside.absolute()) if is_absolute else beside.name
    place = file.relative_to_file(config_path, config)
    new = replace(old, name=name, engine_config=place, active_from=day)
    text = file.with_entry(config, new, succeeds=old.name)
    after = loaded(new.open(config, fresh)).keyed
    probe = np.arange(2, 300, dtype=np.uint32) % 251
    if np.array_equal(before.keyed.draw(probe).values, after.draw(probe).values):
        raise ConfigError(f"{config_path} has the same key as profile {old.name!r}.")

    keeps_calibration = before.calibration.context_width == after.context_width
    with ExitStack() as stack:
        if fresh is not None:
            request = repr((config.name, old, new))
            stack.enter_context(new_key_files(config_path, fresh, request, key_file))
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
    lines = [f"Added profile {name!r}, in service from {day}{until}."]
    if keeps_calibration:
        lines[0] += " It has the calibration too."
    if fresh is not None:
        lines.append(f"Its key is in {key_path}. Keep that file secret, and back it up.")
    when = "on that day" if day > datetime.date.today() else "now"
    elsewhere = "" if config == DEFAULT_PATH else f" --config {config}"
    return [
        *lines,
        f"Profile {old.name!r} serves until {day}. Keep its key: its text is still checked.",
        f"Next: {when}, restart the engine with {config_path}.",
        f"Then: spotmark audit{elsewhere} --endpoint URL",
    ]


def _dated(name: str, day: datetime.date, taken: set[str]) -> str:
    stem = re.sub(r"-\d{4}-\d\d-\d\d(\.\d+)?$", "", name)[:48]
    names = (f"{stem}-{day}" + f".{n}" * (n > 1) for n in range(1, len(taken) + 2))
    return next(each for each in names if each not in taken)


def _with_fresh_key(keyed: "Format", fields: dict[str, Any], size: int | None) -> dict[str, Any]:
    """All other settings stay. The secret fields are those in which two fresh configs differ."""
    first, second = (
        keyed.fresh_config(keyed.context_width, fields.get("vocab_size", size))
        | (keyed.second_key() if "key_b" in fields else {})
        for _ in range(2)
    )
    fresh = {name: value for name, value in first.items() if second[name] != value}
    for name, value in fresh.items():
        while isinstance(value, list) and len(value) < len(fields.get(name, ())):
            value += keyed.fresh_config(keyed.context_width, size)[name]
        if isinstance(value, list):
            del value[len(fields.get(name, value)) :]
    return {name: value for name, value in fields.items() if name != "key_file"} | fresh
