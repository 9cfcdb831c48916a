"""`spotmark rotate`."""

import datetime
import json
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spotmark._base.secrets import make_secret_folder, write_secret_file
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
    import numpy as np

    from spotmark.formats.fields import own_part
    from spotmark.profiles import file
    from spotmark.profiles.profile import as_date, loaded
    from spotmark.text.files import replace_file

    if engine_config is not None:
        common.require_config_file(str(engine_config))
    old, day = file.current_entry(config, profile), as_date("--on", on) or datetime.date.today()
    if not old.in_service(day) or old.active_until == day:
        raise ConfigError(f"Profile {old.name!r} would not be in service after {day} anyway.")
    name = name or _dated(old.name, day, {each.name for each in file.read_entries(config)})
    file.require_profile_name(name)
    before = loaded(old.open(config))
    key_path, fresh = engine_config or config.parent / file.KEY_FOLDER / f"{name}.json", None
    if engine_config is None:
        fields = own_part(file.read_engine_config(old.config_path(config.parent)))
        fresh = _with_fresh_key(before.keyed, fields, old.vocab_size)
    place = file.relative_to_file(key_path, config)
    new = replace(old, name=name, engine_config=place, active_from=day)
    text = file.with_entry(config, new, succeeds=old.name)
    after = loaded(new.open(config, fresh)).keyed
    probe = np.arange(2, 300, dtype=np.uint32) % 251
    if np.array_equal(before.keyed.draw(probe).values, after.draw(probe).values):
        raise ConfigError(f"{key_path} has the same key as profile {old.name!r}.")

    if fresh is not None:
        make_secret_folder(key_path.parent)
        write_secret_file(key_path, json.dumps(fresh) + "\n")
    is_calibrated = before.calibration.context_width is not None
    carries = before.calibration.context_width == after.context_width
    if carries:
        file.save_calibration(config, name, before.calibration)
    replace_file(config, text)
    if after.caveat:
        common.say(f"Warning: {after.caveat}")
    if is_calibrated and not carries:
        common.say("Warning: the context width has changed, so calibrate the new profile anew.")
    when = "on that day" if day > datetime.date.today() else "now"
    until = f" until {new.active_until}" * bool(new.active_until)
    elsewhere = "" if config == DEFAULT_PATH else f" --config {config}"
    for line in filter(
        None,
        (
            f"Added profile {name!r}, in service from {day}{until}."
            + " It has the calibration too." * carries,
            fresh and f"Its key is in {key_path}. Keep that file secret, and back it up.",
            f"Profile {old.name!r} serves until {day}. Keep its key: its text is still checked.",
            f"Next: {when}, restart the engine with {key_path}.",
            f"Then: spotmark audit{elsewhere} --endpoint URL",
        ),
    ):
        print(visible_line(str(line)))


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
