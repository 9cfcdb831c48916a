"""Secrets: held so that they cannot be printed, and written so that they cannot be lost."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Generic, TypeVar

from spotmark.errors import ConfigError

# Defaults in engines and papers, and the example keys of SGLang's docs and of docs/formats.md.
PUBLISHED_KEYS = frozenset(
    {0, 42, 15485863, 0x0123456789ABCDEF, 0xFEDCBA9876543210, 0x000102030405060708090A0B0C0D0E0F}
)

_LOOKS_LIKE_A_KEY = re.compile(
    r"[{}]|[0-9a-fA-F]{16}|\d{12}|[:=]\W*\w*\d{4}|^\s*(0[xX])?[0-9a-fA-F]*\d[0-9a-fA-F]*\s*$"
)

# A long number; a list of keys; or a short key with its field's name.
_TELLTALE = re.compile(
    r"(?<![.0-9a-fA-F])[0-9a-fA-F]{12,}|(?<=\[)[-0-9,]{9,}"
    r'|"(?:key|key_b|(?:hashing|hash|secret)_key|seed)":"?-?\w{5,11}(?!\w)|key:-?\d{5,11}(?!\d)'
)

_Value = TypeVar("_Value")


class Secret(Generic[_Value]):
    """Key material that shows in no repr, log line or traceback of local variables."""

    __slots__ = ("_value",)

    def __init__(self, value: _Value) -> None:
        self._value = value

    def reveal(self) -> _Value:
        return self._value

    def __repr__(self) -> str:
        return "Secret(...)"


def quote_unless_secret(word: object) -> str:
    """Quote a field name or path for an error, unless a key may have been typed in its place.

    >>> quote_unless_secret("contxt_width"), quote_unless_secret('{"key": 7518}')
    ("'contxt_width'", '(not shown: it looks like a key)')
    """
    if _LOOKS_LIKE_A_KEY.search(str(word)):
        return "(not shown: it looks like a key)"
    return repr(str(word))


def without_secrets(message: str) -> str:
    """Another library's message about a command line, less anything that could be a key.

    >>> without_secrets('Got unexpected extra argument ({"key": 7518})')
    'Got unexpected extra argument (...)'
    """
    return re.sub(r"\{.*\}|\b(0[xX])?(?=[a-fA-F]*\d)[0-9a-fA-F]{4,}\b", "...", message)


class KeySpotter:
    """Tells whether a text holds one of some keys, as a backup or an engine's settings would.

    >>> spotter = KeySpotter(['{"key": 751823}'])
    >>> spotter.finds('--config {"key":751823, "alpha": 0}'), spotter.finds("It cost 751823.")
    (True, False)
    """

    def __init__(self, key_files: Iterable[str]) -> None:
        """From the content of each file."""
        whole = {"".join(content.split()) for content in key_files} - {""}
        parts = {part for content in whole for part in _TELLTALE.findall(content)}
        self._signs = Secret((whole, parts))

    def finds(self, text: str) -> bool:
        bare, (whole, parts) = "".join(text.split()), self._signs.reveal()
        return bare in whole or any(part in bare for part in parts)


def make_secret_folder(path: Path) -> None:
    """One that git ignores and, if it is new, only its owner can enter."""
    path.mkdir(mode=0o700, exist_ok=True)
    if not (ignore := path / ".gitignore").exists():
        ignore.write_text("*\n")


def write_secret_file(path: Path, content: str) -> None:
    """Create a file that only its owner can read. An existing one is never replaced."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise ConfigError(
            f"{path} already exists, and a key is never overwritten: text marked with it could "
            "no longer be checked. Choose another --name, or pass it as --engine-config."
        ) from None
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        file.write(content)
        file.flush()
        os.fsync(descriptor)
