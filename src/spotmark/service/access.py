"""Authentication and rate limits: who is calling, and whether they may."""

import ipaddress
import math
import time
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from spotmark.errors import ConfigError
from spotmark.service.refusals import Refusal, unauthorized
from spotmark.service.secret_files import TOKENS
from spotmark.service.tokens import Level, Token, digest_of, new_token, read_tokens
from spotmark.service.watching import Watched

ANONYMOUS = "-"  # The name of a caller with no token. No token can have it.
_PROXY_HEADERS = "forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip"
_MOST_ALLOWANCES = 100_000
_IPV6_PREFIX_BITS = 64  # One subscriber has all the addresses that share this prefix.


class Access:
    """Access control, which admits token holders and, if they are given a level, anyone else."""

    def __init__(self, folder: Path, anonymous: Level | None, anonymous_rate: int) -> None:
        self.anonymous = anonymous
        self.has_tokens = False
        self._folder = folder
        self._anonymous_rate = anonymous_rate
        self._unsaved: dict[str, Token] = {}
        self._allowances: dict[str, tuple[float, float]] = {}  # Documents left, and when.
        self.tokens = Watched("tokens", lambda: [folder / TOKENS], self._load)

    def _load(self) -> dict[str, Token]:
        """Return the tokens in use by their hashes. Raise if a file that had tokens has none."""
        tokens = read_tokens(self._folder)
        if self.has_tokens and not tokens:
            raise ConfigError(f"{self._folder / TOKENS} is gone or empty. Revoke tokens instead.")
        self.has_tokens = bool(tokens)
        return {token.sha256: token for token in tokens if not token.revoked}

    def add_unsaved_token(self, name: str) -> str:
        """Make a token of the level full that lasts until the service stops, and return it."""
        token, secret = new_token(name, "full", None)
        self._unsaved[token.sha256] = token
        return secret

    def caller(self, headers: Mapping[str, str], address: str) -> Token:
        """Return the caller's token, or raise a 401 or 403 `Refusal`.

        An anonymous caller gets a token that stands for their address.
        """
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            digest = digest_of(secret.strip())
            if token := self.tokens.current().get(digest) or self._unsaved.get(digest):
                return token
            raise unauthorized("The access token is wrong, or was revoked.")
        if self.anonymous is None:
            message = "An access token is needed. Send it as `Authorization: Bearer TOKEN`."
            raise unauthorized(message)
        if self.anonymous == "full" and not _is_direct_and_local(headers):
            raise Refusal(
                403,
                "Without an access token, the service answers only at localhost, and not through "
                "a proxy or another site. Its operator can run `spotmark tokens create`.",
            )
        key = _rate_limit_key(address)
        return Token(name=ANONYMOUS, level=self.anonymous, rate=self._anonymous_rate, sha256=key)

    def charge(self, token: Token, documents: int) -> None:
        """Take `documents` from a token's allowance, or raise a 429 `Refusal` if it has too few.

        The allowance fills evenly, up to one minute's worth. A negative charge is a refund.
        """
        if token.rate is None:
            return
        now = time.monotonic()
        left, last_charged = self._allowances.get(token.sha256, (token.rate, now))
        left = min(token.rate, left + (now - last_charged) * token.rate / 60)
        if left < documents:
            seconds = math.ceil((documents - left) * 60 / token.rate)
            who = "This address" if token.name == ANONYMOUS else "This token"
            message = f"{who} may check {token.rate:,} a minute. Try again in {seconds} s."
            raise Refusal(429, message, {"Retry-After": str(seconds)})
        self._allowances.pop(token.sha256, None)  # So that the longest unused come first.
        self._allowances[token.sha256] = left - documents, now
        if len(self._allowances) > _MOST_ALLOWANCES:
            del self._allowances[next(iter(self._allowances))]


def _rate_limit_key(address: str) -> str:
    """Return what a rate is counted by: an IPv4 address, or an IPv6 network.

    >>> _rate_limit_key("::ffff:192.0.2.7"), _rate_limit_key("2001:db8::1")
    ('192.0.2.7', '2001:db8::/64')
    """
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address[:40]  # A proxy's header could be of any length.
    network = ipaddress.IPv6Network((int(parsed), _IPV6_PREFIX_BITS), strict=False)
    return str(parsed.ipv4_mapped or network)


def _is_direct_and_local(headers: Mapping[str, str]) -> bool:
    """Return whether a request names loopback as its host, with no sign of a proxy or other site.

    Either could reach loopback on a stranger's behalf.
    """
    host = headers.get("host", "")
    if headers.get("origin") not in (None, f"http://{host}"):
        return False
    if "@" in host or any(name in headers for name in _PROXY_HEADERS):
        return False
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False
