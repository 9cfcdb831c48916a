"""The `spotmark bundle` command."""

from pathlib import Path
from typing import Annotated

import typer

from spotmark._base.secrets import KEY_FOLDER
from spotmark.cli import common
from spotmark.errors import ConfigError
from spotmark.profiles import DEFAULT_PATH
from spotmark.text.display import visible_line


def bundle(
    out: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that does not exist yet.")],
    config: common.ConfigOption = DEFAULT_PATH,
    profile: Annotated[
        list[str] | None, typer.Option(help="Take only this profile. May be repeated.")
    ] = None,
    with_assists: Annotated[
        bool, typer.Option("--with-assists", help="Also copy the assists that are local models.")
    ] = False,
    with_keys: Annotated[
        bool, typer.Option("--with-keys", help="Also copy the secret keys into the bundle.")
    ] = False,
    keys_to: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Copy the secret keys to this new folder, outside it."),
    ] = None,
) -> None:
    """Gather what the profiles need into one folder, for a machine with no network."""
    from spotmark.assist import is_url
    from spotmark.profiles.bundle import write_bundle
    from spotmark.profiles.file import entries_named

    if with_keys and keys_to:
        raise ConfigError("Give one of --with-keys and --keys-to.")
    if not (entries := entries_named(config, profile or [])):
        raise ConfigError(f"{config} has no [[profile]]. Add one with `spotmark init`.")
    keys = out / KEY_FOLDER if with_keys else keys_to
    bundled = write_bundle(config, entries, out, keys=keys, assists=with_assists)

    for entry, copy in zip(entries, bundled, strict=True):
        if is_url(copy.assist):
            common.say(
                f"Warning: profile {entry.name!r} still sends texts to its assist's server. Where "
                "that is out of reach, use --assist none."
            )
        elif copy.assist is None and entry.assist_source(config.parent):
            common.say(
                f"Warning: in the bundle, profile {entry.name!r} has no assist, so it finds fewer "
                "weak marks. --with-assists copies the model."
            )
    names = ", ".join(entry.name for entry in bundled)
    lines = [
        f"Wrote {out}, with the profiles: {names}.",
        f"Use it with --config {out / DEFAULT_PATH}",
    ]
    if with_keys:
        lines.append("It holds the keys. Whoever has it can forge and remove the mark.")
    elif keys_to:
        lines.append(f"It holds no key. Keep {keys_to} secret, and mount it at {out / KEY_FOLDER}.")
    else:
        lines.append(
            "It holds no key. --with-keys or --keys-to copies those. Or add them yourself:"
        )
        for entry, copy in zip(entries, bundled, strict=True):
            lines.append(f"  {entry.config_path(config.parent)} as {out / copy.engine_config}")
            if entry.sampling_table and copy.sampling_table:
                table = config.parent / entry.sampling_table
                lines.append(f"  {table} as {out / copy.sampling_table}")
        lines.append("A key_file that one of those names must be where it says.")
    print(*map(visible_line, lines), sep="\n")
