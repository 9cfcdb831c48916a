"""Access tokens. Each is 256 random bits, so a plain hash keeps it safe."""

import datetime
import hashlib
import re
import secrets
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

import msgspec

from spotmark.errors import ConfigError
from spotmark.service.secret_files import TOKENS, changing, read_stored, write_stored

# How much of a result a caller is told, from least to most.
Level: TypeAlias = Literal["verdict", "passages", "full"]

_PREFIX = "spotmark_"
_NAME_PATTERN = r"\A\w[\w@.-]{0,63}\Z"


class Token(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The record of an access token. It holds the hash of the secret, and never the secret."""

    name: Annotated[str, msgspec.Meta(pattern=_NAME_PATTERN)]
    level: Level
    rate: Annotated[int, msgspec.Meta(ge=1, le=10**9)] | None  # Documents a minute. None: exempt.
    sha256: str
    created: datetime.date | None = None
    revoked: datetime.date | None = None


class _TokenFile(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """The content of the file of tokens."""

    version: Literal[1] = 1
    tokens: list[Token]


def digest_of(secret: str) -> str:
    """Return the SHA-256 hash of a token's secret, in hex."""
    return hashlib.sha256(secret.encode()).hexdigest()


def read_tokens(folder: Path) -> list[Token]:
    """Read all tokens, revoked ones too."""
    return read_stored(folder / TOKENS, _TokenFile).tokens if (folder / TOKENS).exists() else []


def new_token(name: str, level: Level, rate: int | None) -> tuple[Token, str]:
    """Make a token, and return its record and its secret. Nothing is saved."""
    if not re.match(_NAME_PATTERN, name) or name.startswith(_PREFIX):
        raise ConfigError("A token's name is up to 64 letters, digits and any of @ . _ -")
    secret = _PREFIX + secrets.token_urlsafe(32)
    today = datetime.date.today()
    return Token(name=name, level=level, rate=rate, sha256=digest_of(secret), created=today), secret


def create_token(folder: Path, name: str, level: Level, rate: int | None) -> str:
    """Save a new token, and return its secret, which is kept nowhere."""
    new, secret = new_token(name, level, rate)
    with changing(folder):
        tokens = read_tokens(folder)
        if any(token.name == name and not token.revoked for token in tokens):
            raise ConfigError(f"There is already a token {name!r}. Revoke it, or use another name.")
        write_stored(folder / TOKENS, _TokenFile(tokens=[*tokens, new]))
    return secret


def revoke_token(folder: Path, name: str) -> None:
    """Mark the token in use with this name as revoked, or raise `ConfigError` if there is none."""
    with changing(folder):
        tokens = read_tokens(folder)
        chosen = [token for token in tokens if token.name == name and not token.revoked]
        if not chosen:
            raise ConfigError("No token in use has that name. See `spotmark tokens list`.")
        today = datetime.date.today()
        tokens = [msgspec.structs.replace(t, revoked=today) if t in chosen else t for t in tokens]
        write_stored(folder / TOKENS, _TokenFile(tokens=tokens))
