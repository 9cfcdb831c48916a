"""This module saves the files of a fresh key. They are written once, and never replaced."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spotmark._base.secrets import make_secret_folder
from spotmark._base.writing import write_file
from spotmark.errors import ConfigError


@contextmanager
def new_key_files(
    path: Path, config: Mapping[str, Any], request: str, key_file: str | None = None
) -> Iterator[None]:
    """Save a fresh config at `path`, for a profile that the block then adds to spotmark.toml.

    With `key_file`, the key goes in a file of that name beside `path`, and the config points to it.
    If the block fails, the files are removed again. If the process is killed, they stay with a note
    of the `request`, which describes the profile, and the same request later takes them over.
    The caller holds the folder's lock.
    """
    contents = {path: json.dumps(config)}
    if key_file is not None:
        settings = {name: value for name, value in config.items() if name != "key"}
        contents = {
            path.parent / key_file: str(config["key"]),
            path: json.dumps(settings | {"key_file": key_file}),
        }
    note = path.with_name(f".{path.name}.unfinished")
    is_resumed = note.exists() and note.read_text(encoding="utf-8") == request
    for file in contents:
        if file.exists() and not is_resumed:
            raise ConfigError(
                f"{file} already exists, and a key is never overwritten: text marked with it could "
                "no longer be checked. Choose another --name, or pass it as --engine-config."
            )
    make_secret_folder(path.parent)
    written = []
    try:
        write_file(note, request)
        for file, content in contents.items():
            if not file.exists():
                write_file(file, content + "\n", mode=0o600, overwrite=False)
                written.append(file)
        yield
    except OSError:
        for file in written:
            file.unlink()
        if not is_resumed:
            note.unlink(missing_ok=True)
        raise
    note.unlink()
