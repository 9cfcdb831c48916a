"""This module fetches a model's files from the Hugging Face hub."""

from pathlib import Path
from typing import NamedTuple

from spotmark.errors import ConfigError, first_line

_FILE_SUFFIXES = ".json", ".model", ".tiktoken", ".gguf"


class NotOnHubError(ConfigError):
    """The model is on the hub, but the file that was asked for is not."""


class HubModel(NamedTuple):
    """This names a model on the hub, and perhaps a revision of it."""

    name: str
    revision: str | None  # A branch, a tag or a commit.


def parse_hub_name(source: str | Path) -> HubModel | None:
    """Parse "name" or "name@revision". Return None for what is a path, or looks like one.

    >>> parse_hub_name("org/model@refs/pr/1"), parse_hub_name("./model@2")
    (HubModel(name='org/model', revision='refs/pr/1'), None)
    """
    if isinstance(source, Path) or source.startswith((".", "/", "~")) or Path(source).exists():
        return None
    name, _, revision = source.partition("@")
    is_name = name.count("/") <= 1 and not name.endswith(_FILE_SUFFIXES)
    return HubModel(name, revision or None) if is_name else None


def fetch_file(model: HubModel, file: str) -> Path:
    """Return the path of a model's file in the hub's cache, and download it if it is not there.

    With the cached copy, checking needs no network, and the token ids stay as they were.
    """
    import huggingface_hub.errors

    name, revision = model
    try:
        cached = huggingface_hub.try_to_load_from_cache(name, file, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        return Path(huggingface_hub.hf_hub_download(name, file, revision=revision))
    except Exception as error:  # The hub's errors and its HTTP client's share no base class.
        at = f" at the revision {revision!r}" if revision else ""
        lacks_file = isinstance(error, huggingface_hub.errors.RemoteEntryNotFoundError)
        raise (NotOnHubError if lacks_file else ConfigError)(
            f"The tokenizer {name!r} is no file or folder, and the Hugging Face hub gave no "
            f"{file} for it{at} ({first_line(error)}). Check the name, or give a path."
        ) from None
