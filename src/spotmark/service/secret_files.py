"""The service's own secrets: one folder, with a file of tokens and a file of receipt keys."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from spotmark._base.secrets import make_secret_folder
from spotmark._base.writing import folder_lock, write_file
from spotmark.errors import ConfigError, errors_at
from spotmark.text.files import read_text

TOKENS = "tokens.json"
RECEIPT_KEYS = "receipt-keys.json"

_Stored = TypeVar("_Stored")


def read_stored(path: Path, shape: type[_Stored]) -> _Stored:
    """Read a JSON file as the type `shape`, or raise `ConfigError`.

    The error says where the fault is, and never quotes what stands there.
    """
    try:
        with errors_at(path, ConfigError):
            return msgspec.json.decode(read_text(path), type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        place = str(error).rpartition(" - at ")[2] if " - at " in str(error) else "its top level"
        cause = f"look at {place}" if type(error) is msgspec.ValidationError else "it is not JSON"
        raise ConfigError(
            f"{path} is damaged, or from a newer spotmark: {cause}. Mend or restore it, or remove "
            "it to start afresh."
        ) from None


def write_stored(path: Path, content: object) -> None:
    """Write `content` as a JSON file that only its owner can read."""
    text = msgspec.json.format(msgspec.json.encode(content)).decode()
    write_file(path, text + "\n", mode=0o600)


@contextmanager
def changing(folder: Path) -> Iterator[None]:
    """Make the folder if need be and lock it, so that no command loses another's change."""
    if not folder.exists():  # One that exists may be the user's, with files that git should see.
        make_secret_folder(folder)
    with folder_lock(folder):
        yield
