"""`spotmark init`."""

import json
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from spotmark.cli import common
from spotmark.errors import ConfigError
from spotmark.formats import format_named
from spotmark.keys import write_secret_file
from spotmark.profile import Profile
from spotmark.profile_file import DEFAULT_PATH, Entry, relative_to_file, with_entry
from spotmark.report.document import visible_line
from spotmark.text.files import replace_file
from spotmark.text.tokenizer import load_tokenizer, output_width

_KEY_FOLDER = "spotmark-keys"


def init(
    tokenizer: Annotated[
        str, typer.Option(help="The model's tokenizer: a hub name, a folder or a tokenizer.json.")
    ],
    format_name: Annotated[
        str | None, typer.Option("--format", help="vllm, li, inverse, or gumbel (the default).")
    ] = None,
    engine_config: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The engine's JSON config. Without it, a key is made."),
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The profile's name. By default, its format's.")
    ] = None,
    context_width: Annotated[
        int | None, typer.Option(help="With a fresh key: tokens of context (4).")
    ] = None,
    vocab_size: Annotated[
        int | None, typer.Option(help="With a fresh inverse key: the model's output width.")
    ] = None,
    config: common.ConfigOption = DEFAULT_PATH,
) -> None:
    """Add a profile, from an engine's existing config or with a fresh key."""
    if engine_config is not None:
        _require_engine_options(engine_config, format_name, context_width, vocab_size)
    format_class = format_named(format_name or "gumbel")
    name = name or format_class.name
    if not re.fullmatch(r"\w[\w .-]{0,63}", name):
        raise ConfigError("A profile's name is up to 64 letters, digits, spaces and any of . _ -")
    if not config.parent.is_dir():
        raise ConfigError(f"There is no folder {config.parent} to hold {config.name}.")

    key_path = Path(engine_config or config.parent / _KEY_FOLDER / f"{name}.json")
    entry = Entry(
        name=name,
        format=format_class.name,
        tokenizer=relative_to_file(Path(tokenizer), config)
        if Path(tokenizer).exists()
        else tokenizer,
        engine_config=relative_to_file(key_path, config),
    )
    # Everything that can be refused is, before anything is written.
    fresh = None
    if engine_config is None:
        if vocab_size is not None and not format_class.needs_vocab_size:
            raise ConfigError(f"The {entry.format} format needs no --vocab-size.")
        if vocab_size is None and format_class.needs_vocab_size:
            vocab_size = output_width(tokenizer)
        fresh = format_class.fresh_config(4 if context_width is None else context_width, vocab_size)
        Profile(entry.format, fresh)
    else:
        entry.open(config)
    entry = replace(entry, tokenizer_fingerprint=load_tokenizer(tokenizer).fingerprint)
    text = with_entry(config, entry)

    if fresh is not None:
        key_path.parent.mkdir(mode=0o700, exist_ok=True)
        if not (ignore := key_path.parent / ".gitignore").exists():
            ignore.write_text("*\n")
        write_secret_file(key_path, json.dumps(fresh) + "\n")
    elif os.name == "posix" and key_path.stat().st_mode & 0o044:
        common.say(f"Warning: other users can read {key_path}. To stop that: chmod 600 {key_path}")
    replace_file(config, text)

    print(visible_line(f"Added profile {name!r} ({entry.format}) to {config}."))
    if fresh is not None:
        print(visible_line(f"Its key is in {key_path}. Keep that file secret, and back it up."))
    elsewhere = "" if config == DEFAULT_PATH else f" --config {config}"
    print(visible_line(f"Next: spotmark check{elsewhere} FILE"))


def _require_engine_options(path: str, format_name: str | None, *fresh_options: int | None) -> None:
    if path.lstrip().startswith("{"):
        raise ConfigError(
            "--engine-config takes a file. Save the JSON in one: a key on the command line "
            "stays in the shell's history."
        )
    if format_name is None:
        raise ConfigError("A config does not say which engine it is for. Add --format vllm, say.")
    if any(option is not None for option in fresh_options):
        raise ConfigError("--context-width and --vocab-size are for a fresh key only.")
