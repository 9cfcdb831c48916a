"""This module keeps keys and other secrets out of reprs, messages and outputs."""

import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Generic, TypeVar

from spotmark._base.writing import write_file

# Defaults in engines and papers, and the example keys of SGLang's docs and of docs/formats.md.
PUBLISHED_KEYS = frozenset(
    {0, 42, 15485863, 0x0123456789ABCDEF, 0xFEDCBA9876543210, 0x000102030405060708090A0B0C0D0E0F}
)

_LOOKS_LIKE_A_KEY = re.compile(
    r"[{}]|[0-9a-fA-F]{16}|\d{12}|[:=]\W*\w*\d{4}|^\s*(0[xX])?[0-9a-fA-F]*\d[0-9a-fA-F]*\s*$"
)

# The parts of a key file that give it away: a long number, a list of keys, or a short key with its
# field's name. They are looked for in text that has been through `_squeeze`.
_KEY_PARTS = re.compile(
    rb"(?<![.0-9a-fA-F])[0-9a-fA-F]{12,}|(?<=\[)[-0-9,]{9,}"
    rb"|(?:key|key_b|(?:hashing|hash|secret)_key|seed):-?\w{4,11}(?!\w)"
)
_IGNORED_BYTES = b" \t\r\n\f\v\0\\\"'"
# An access token, a private key of receipts, and an entry in a file of access tokens. Each comes
# after a fixed string, which is much quicker to search for.
_SERVICE_SECRETS = {
    b"spotmark_": re.compile(rb"spotmark_(?=[\w-]{0,42}[A-Z])[\w-]{43}"),
    b"Ed25519": re.compile(rb"[{,]d:[\w-]{43}[,}]"),
    b",sha256:": re.compile(rb"level:\w+,rate:\w+,sha256:[0-9a-f]{64}"),
}
_KEY_IN_AN_ARGUMENT = re.compile(
    r"\s*(0[xX])?(?=[a-fA-F]*\d)[0-9a-fA-F]{7,}\s*|.*key\w*\W{0,2}[:=].*\d{4}.*", re.DOTALL
)
NOT_SHOWN = "(not shown: it looks like a key)"
KEY_FOLDER = "spotmark-keys"

_Value = TypeVar("_Value")


class Secret(Generic[_Value]):
    """A `Secret` wraps a key, so that it shows in no repr, log line or traceback of variables.

    Args:
        value: The key, or anything that is derived from it.

    >>> key = Secret(7518)
    >>> key, key.reveal()
    (Secret(...), 7518)
    """

    __slots__ = ("_value",)

    def __init__(self, value: _Value) -> None:
        self._value = value

    def reveal(self) -> _Value:
        """Return the wrapped value."""
        return self._value

    def __repr__(self) -> str:
        return "Secret(...)"


def quote_unless_secret(word: object) -> str:
    """Quote a field name or path for an error, unless a key may have been typed in its place.

    >>> quote_unless_secret("contxt_width"), quote_unless_secret('{"key": 7518}')
    ("'contxt_width'", '(not shown: it looks like a key)')
    """
    if _LOOKS_LIKE_A_KEY.search(str(word)):
        return NOT_SHOWN
    return repr(str(word))


def without_secrets(message: str) -> str:
    """Remove anything that could be a key from another library's message about a command line.

    >>> without_secrets('Got unexpected extra argument ({"key": 7518})')
    'Got unexpected extra argument (...)'
    """
    return re.sub(r"\{.*\}|\b(0[xX])?(?=[a-fA-F]*\d)[0-9a-fA-F]{4,}\b", "...", message)


def is_misplaced_key(argument: str) -> bool:
    """Return whether an argument names no file, and looks like a key typed in place of one.

    >>> is_misplaced_key("5434520104406372683"), is_misplaced_key("essay-2026.txt")
    (True, False)
    """
    return bool(_KEY_IN_AN_ARGUMENT.fullmatch(argument)) and not os.path.lexists(argument)


class SecretFinder:
    """A finder looks for the given watermark keys, and any of the service's secrets, in content.

    >>> finder = SecretFinder(['{"key": 751823}'])
    >>> finder.finds('--config {"key":751823, "alpha": 0}'), finder.finds("It cost 751823.")
    (True, False)
    """

    def __init__(self, key_files: Iterable[str]) -> None:
        """Take the content of each file that holds a key."""
        wholes = {_squeeze(content.encode()) for content in key_files} - {b""}
        # A `key_file` has the bare number, to which a config would give a name.
        configs = (b"key:" + whole if whole.isdigit() else whole for whole in wholes)
        found = {part for config in configs for part in _KEY_PARTS.findall(config)}
        parts = {spelling for part in found for spelling in _spellings(part)}
        self._wholes = Secret(wholes)
        self._parts = Secret(parts)

    def finds(self, content: str | bytes) -> bool:
        """Return whether the content holds a secret, however it is spaced, quoted or escaped."""
        if isinstance(content, str):
            content = content.encode(errors="replace")
        squeezed = _squeeze(content)
        if squeezed in self._wholes.reveal():
            return True
        if any(part in squeezed for part in self._parts.reveal()):
            return True
        return any(
            opening in squeezed and pattern.search(squeezed)
            for opening, pattern in _SERVICE_SECRETS.items()
        )

    def finds_in_stream(self, stream: IO[bytes]) -> bool:
        """Return whether the rest of a stream holds a secret. It is read in bounded memory."""
        overlap = b""
        while block := stream.read(2**20):
            if self.finds(overlap + block):
                return True
            overlap = block[-4096:]  # So that a secret that spans two blocks is found.
        return False


def _spellings(part: bytes) -> set[bytes]:
    """Return a part of a key file in either case, and as TOML and a list in YAML would have it."""
    return {part, part.lower(), part.upper(), part.replace(b":", b"="), part.replace(b",", b"-")}


def _squeeze(content: bytes) -> bytes:
    """Remove white space, quotes, backslashes and the zero bytes of UTF-16."""
    return content.translate(None, _IGNORED_BYTES)


def make_secret_folder(path: Path) -> None:
    """Make a folder that git ignores and, if it is new, that only its owner can enter."""
    path.mkdir(mode=0o700, exist_ok=True)
    if not (path / ".gitignore").exists():
        write_file(path / ".gitignore", "*\n")


def others_can_read(path: Path) -> bool:
    """Return whether a file's mode lets other users read it."""
    return os.name == "posix" and bool(path.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH))
