"""This module saves the files of a fresh key. They are written once, and never replaced."""

import json
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spotmark._base.secrets import make_secret_folder
from spotmark._base.writing import write_file
from spotmark.errors import ConfigError


@contextmanager
def new_key_files(
    path: Path,
    format_name: str,
    config: Mapping[str, Any],
    request: str,
    key_file: str | None = None,
) -> Iterator[None]:
    """Save a fresh config at `path`, for a profile that the block then adds to spotmark.toml.

    With `key_file`, the key goes in a file of that name beside `path`, and the config points to it.
    Otherwise the config holds the key, so that it can be moved, and vLLM gets a copy in NAME.key.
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
    copies = [path.with_suffix(".key")] if format_name == "vllm" and key_file is None else []
    note = path.with_name(f".{path.name}.unfinished")
    is_resumed = note.exists() and note.read_text(encoding="utf-8") == request
    for file in *contents, *copies:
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
        for file in copies:
            if not file.exists():
                key = json.loads(path.read_bytes())["key"]  # A resumed request keeps its first key.
                write_file(file, f"{key}\n", mode=0o600, overwrite=False)
                written.append(file)
        yield
    except OSError:
        for file in reversed(written):
            file.unlink()
        if not is_resumed:
            note.unlink(missing_ok=True)
        raise
    note.unlink()


def server_options(path: Path, format_name: str) -> str | None:
    """Return the options that start an engine with the fresh config at `path`, and show no key.

    Return None for a format that is neither vLLM's nor SGLang's.
    """
    if format_name == "vllm":
        settings = json.loads(path.read_bytes())
        settings.pop("key", None)
        key_file = path.parent / settings.pop("key_file", path.with_suffix(".key").name)
        # vLLM takes no config's path, and looks for a relative `key_file` in its working folder.
        config = json.dumps({"key_file": str(key_file.absolute())} | settings)
        return shlex.join(["--watermark-config", config])
    if format_name in ("sglang", "sglang-synthid"):
        algorithm = ["--watermark-algorithm", "synthid"] if format_name != "sglang" else []
        config = str(path.absolute())
        return shlex.join(["--enable-watermark", *algorithm, "--watermark-config", config])
    return None
