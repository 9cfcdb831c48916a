"""JSON to and from the server that the user named, and no other."""

import ipaddress
import json
import os
import socket
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from spotmark._base.checks import require_between
from spotmark.errors import AssistError, ConfigError, SpotmarkError

_PASSING = 408, 429, 500, 502, 503, 504
_LONGEST_PAUSE = 60  # Seconds, however long a server asks to be left alone for.


class ServerRole(NamedTuple):
    """What a server is to the user."""

    name: str
    variables: str  # How the names of its _KEY and _TIMEOUT in the environment begin.
    timeout: float
    pauses: tuple[float, ...]  # Seconds before each further try.


ASSIST = ServerRole("assist server", "SPOTMARK_ASSIST", timeout=60, pauses=(0.5, 2.0))


class Refused(AssistError):
    """The server understood the request, and would not do it."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        return None


class Client:
    """The API key is read from the environment each time, so that nothing here holds it."""

    def __init__(self, url: str, role: ServerRole) -> None:
        self._role, self._key_variable = role, f"{role.variables}_KEY"
        self._timeout_variable = f"{role.variables}_TIMEOUT"
        try:
            parts = urlsplit(url)
            valid = parts.hostname and parts.port != 0 and url.isascii() and " " not in url
        except ValueError:
            valid = False
        if not valid or parts.scheme not in ("http", "https") or "@" in parts.netloc or parts.query:
            raise ConfigError(
                f"The {role.name}'s URL must be like http://HOST:8000/v1, with no password or "
                f"query. An API key goes in the environment variable {self._key_variable}."
            )
        path = parts.path.rstrip("/").removesuffix("/completions").removesuffix("/chat")
        self.root = f"{parts.scheme}://{parts.netloc}{path.removesuffix('/v1')}"
        seconds: Any = os.environ.get(self._timeout_variable, role.timeout)
        with suppress(ValueError):
            seconds = float(seconds)
        self._timeout = require_between(self._timeout_variable, seconds, 0, 86_400)
        self._pauses = role.pauses[:2]  # Until it first answers: the URL may be mistyped.

    def ask(self, path: str, body: dict[str, Any] | None = None, *, quote: bool = True) -> Any:
        """With `quote`, an error has the server's words. Leave it off if they could echo a text."""
        key, headers = (
            os.environ.get(self._key_variable, "").strip(),
            {"Content-Type": "application/json"},
        )
        if not (key.isascii() and key.isprintable()):
            raise ConfigError(f"{self._key_variable} must be one line of ASCII.")
        if key:
            headers["Authorization"] = f"Bearer {key}"
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.root + path, data, headers)
        pauses = self._pauses
        for pause in (*pauses, None):
            asked = ""
            try:
                with self._opener().open(request, None, self._timeout) as reply:
                    self._pauses = self._role.pauses
                    return json.load(reply)
            except urllib.error.HTTPError as error:
                words = _words_of(error) if quote and error.code != 401 else ""
                cause = f"status {error.code}{words.replace(key, '***') if key else words:.300}"
                if error.code not in _PASSING:
                    advice = "It refused the API key" if key else "Put its API key"
                    hint = f" {advice} in {self._key_variable}." * (error.code in (401, 403))
                    raise Refused(f"{self.failed(path, cause)}{hint}", error.code) from None
                asked = error.headers.get("Retry-After", "")
            except (OSError, HTTPException) as error:
                reason = getattr(error, "reason", error)
                cause = getattr(reason, "strerror", None) or type(reason).__name__
                if isinstance(reason, TimeoutError):
                    cause = f"no answer in {self._timeout:g} s, which {self._timeout_variable} sets"
            except ValueError:
                raise self.failed(path, "the answer is not JSON") from None
            if pause is not None:
                time.sleep(
                    max(pause, min(float(asked), _LONGEST_PAUSE) if asked.isdecimal() else 0)
                )
        raise self.failed(path, f"{cause}, in {len(pauses) + 1} tries")

    def _opener(self) -> urllib.request.OpenerDirector:
        """A proxy would see the text and the API key, so none is used to reach this machine."""
        proxies = urllib.request.getproxies()
        if proxies and is_this_machine(str(urlsplit(self.root).hostname)):
            proxies = {}
        return urllib.request.build_opener(_NoRedirects, urllib.request.ProxyHandler(proxies))

    def failed(self, path: str, cause: str) -> AssistError:
        return AssistError(f"The {self._role.name} failed at {self.root}{path} ({cause}).")

    @contextmanager
    def reading(self, path: str) -> Iterator[None]:
        """Around code that takes an answer apart."""
        try:
            yield
        except SpotmarkError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
            raise self.failed(path, "the answer is not as vLLM or SGLang gives it") from None


def is_this_machine(host: str) -> bool:
    """Return whether a host name or an address leads to loopback.

    >>> [is_this_machine(host) for host in ("localhost", "127.1", "::1", "0.0.0.0", "192.0.2.1")]
    [True, True, True, True, False]
    """
    if host.rstrip(".").rpartition(".")[2] == "localhost":
        return True
    try:
        found = socket.getaddrinfo(host, None)
    except (OSError, UnicodeError):  # Behind a proxy, only the proxy may know the name.
        return False
    addresses = [ipaddress.ip_address(each[4][0]) for each in found]
    plain = [getattr(address, "ipv4_mapped", None) or address for address in addresses]
    return any(address.is_loopback or address.is_unspecified for address in plain)


def _words_of(error: urllib.error.HTTPError) -> str:
    """vLLM puts its message under `error`, and SGLang there or at the top."""
    with suppress(ValueError, KeyError, TypeError, AttributeError, OSError, HTTPException):
        body = json.load(error)
        return f": {body.get('error', body)['message']}"
    return ""
