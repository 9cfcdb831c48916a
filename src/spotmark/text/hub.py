"""Files on the Hugging Face hub."""

from pathlib import Path
from typing import NamedTuple

from spotmark.errors import ConfigError, first_line

_FILE_SUFFIXES = ".json", ".model", ".tiktoken", ".gguf"


class NotOnHubError(ConfigError):
    """The model is there, but not this file."""


class HubPlace(NamedTuple):
    name: str
    revision: str | None  # A branch, a tag or a commit.


def on_hub(source: str | Path) -> HubPlace | None:
    """None for what is a path, or looks like one.

    >>> on_hub("org/model@refs/pr/1"), on_hub("./model@2")
    (HubPlace(name='org/model', revision='refs/pr/1'), None)
    """
    if isinstance(source, Path) or source.startswith((".", "/", "~")) or Path(source).exists():
        return None
    name, _, revision = source.partition("@")
    is_name = name.count("/") <= 1 and not name.endswith(_FILE_SUFFIXES)
    return HubPlace(name, revision or None) if is_name else None


def fetched(place: HubPlace, file: str) -> Path:
    """Prefer the cached copy: checking then needs no network, and the ids stay as they were."""
    import huggingface_hub.errors

    name, revision = place
    try:
        cached = huggingface_hub.try_to_load_from_cache(name, file, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        return Path(huggingface_hub.hf_hub_download(name, file, revision=revision))
    except Exception as error:  # The hub's errors and its HTTP client's share no base class.
        at = f" at the revision {revision!r}" if revision else ""
        lacks_it = isinstance(error, huggingface_hub.errors.RemoteEntryNotFoundError)
        raise (NotOnHubError if lacks_it else ConfigError)(
            f"The tokenizer {name!r} is no file or folder, and the Hugging Face hub gave no "
            f"{file} for it{at} ({first_line(error)}). Check the name, or give a path."
        ) from None


def commit_of(file: Path) -> str:
    """Of a file that was fetched. The cache has a folder for each commit."""
    return file.parent.name
