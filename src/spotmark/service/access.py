"""Who is calling, and whether they may."""

import ipaddress
import math
import time
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from spotmark.errors import ConfigError
from spotmark.service.refusals import Refusal
from spotmark.service.secret_files import TOKENS
from spotmark.service.tokens import Token, digest_of, read_tokens
from spotmark.service.watching import Watched

_LOCAL_CALLER = Token(name="-", level="full", rate=None, sha256="")
_PROXY_HEADERS = "forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip"


class Access:
    """Open to this machine until it has seen a token, and from then on to tokens alone."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._seen_tokens = folder, False
        self.tokens = Watched("tokens", lambda: [folder / TOKENS], self._load)
        self._allowances: dict[str, tuple[float, float]] = {}  # Documents left, and when.

    def _load(self) -> dict[str, Token]:
        try:
            tokens = read_tokens(self._folder)
        except ConfigError:
            self._seen_tokens = True
            raise
        if self._seen_tokens and not tokens:
            raise ConfigError(f"{self._folder / TOKENS} is gone or empty. Revoke tokens instead.")
        self._seen_tokens = bool(tokens)
        return {token.sha256: token for token in tokens if not token.revoked}

    @property
    def is_open(self) -> bool:
        self.tokens.current()
        return not self._seen_tokens

    def require_local_if_open(self, headers: Mapping[str, str]) -> None:
        """A web page or a proxy can reach loopback on a stranger's behalf."""
        if not self.is_open:
            return
        host, origin = headers.get("host", ""), headers.get("origin")
        if (
            not _names_loopback(host)
            or origin not in (None, f"http://{host}")
            or any(name in headers for name in _PROXY_HEADERS)
        ):
            raise Refusal(
                403,
                "With no access tokens, the service answers only at localhost, and not through a "
                "proxy or another site. Its operator can run `spotmark tokens create`.",
            )

    def caller(self, headers: Mapping[str, str]) -> Token:
        """For a request that has passed `require_local_if_open`."""
        if not self._seen_tokens:
            return _LOCAL_CALLER
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        token = self.tokens.value.get(digest_of(secret.strip()))
        if token is None or scheme.lower() != "bearer":
            cause = "The access token is wrong, or was revoked."
            if scheme.lower() != "bearer":
                cause = "An access token is needed. Send it as `Authorization: Bearer TOKEN`."
            raise Refusal(401, cause, {"WWW-Authenticate": "Bearer"})
        return token

    def charge(self, token: Token, documents: int) -> None:
        """An allowance fills evenly, up to one minute's worth. A negative charge is a refund."""
        if token.rate is None:
            return
        now = time.monotonic()
        left, then = self._allowances.get(token.sha256, (token.rate, now))
        left = min(token.rate, left + (now - then) * token.rate / 60)
        if left < documents:
            seconds = math.ceil((documents - left) * 60 / token.rate)
            message = f"This token may check {token.rate:,} a minute. Try again in {seconds} s."
            raise Refusal(429, message, {"Retry-After": str(seconds)})
        self._allowances[token.sha256] = left - documents, now


def _names_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return "@" not in host and (name == "localhost" or ipaddress.ip_address(name).is_loopback)
    except ValueError:
        return False
