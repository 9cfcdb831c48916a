"""A JSON client for the model server that the user named. It contacts no other server."""

import ipaddress
import json
import os
import re
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import httpx

from spotmark.errors import AssistError, ConfigError, SpotmarkError, require_between

_TRANSIENT_STATUSES = 408, 429, 500, 502, 503, 504
_LONGEST_PAUSE = 60  # Seconds, whatever a server's Retry-After asks for.
_HEADERS = {"Content-Type": "application/json", "Accept-Encoding": "identity"}

# The system's certificates, where httpx would use a bundle of its own. They are slow to load.
_tls_context = cache(ssl.create_default_context)


class ServerRole(NamedTuple):
    """What a server is used for, which decides its name in errors and how long it may take."""

    name: str
    variable_prefix: str  # Its environment variables are this, followed by _KEY and _TIMEOUT.
    timeout: float  # Seconds for one whole request, unless the environment says otherwise.
    pauses: tuple[float, ...]  # Seconds before each retry.


ASSIST = ServerRole("assist server", "SPOTMARK_ASSIST", timeout=60, pauses=(0.5, 2.0))


class Refused(AssistError):
    """The server answered with an HTTP status that a retry would not change."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


def root_of(url: str, role: ServerRole) -> str:
    """Return a server's URL without /v1, or raise a `ConfigError` that does not quote it."""
    try:
        parts = urlsplit(url)
        valid = bool(parts.hostname) and parts.port != 0 and url.isascii() and " " not in url
    except ValueError:
        valid = False
    if not valid or parts.scheme not in ("http", "https") or "@" in parts.netloc or parts.query:
        raise ConfigError(
            f"The {role.name}'s URL must be like http://HOST:8000/v1, with no password or "
            f"query. An API key goes in the environment variable {role.variable_prefix}_KEY."
        )
    path = parts.path.rstrip("/").removesuffix("/completions").removesuffix("/chat")
    return f"{parts.scheme}://{parts.netloc}{path.removesuffix('/v1')}"


class Client:
    """A client of one OpenAI-compatible server, with retries and a deadline for each request.

    It holds no connection and no API key, so it can be pickled, forked and shared by threads.
    The key is read from the environment for each request.
    """

    def __init__(self, url: str, role: ServerRole) -> None:
        """Validate the URL and the timeout, and raise `ConfigError` if either is unusable."""
        self._role = role
        self._key_variable = f"{role.variable_prefix}_KEY"
        self._timeout_variable = f"{role.variable_prefix}_TIMEOUT"
        self.root = root_of(url, role)
        seconds: Any = os.environ.get(self._timeout_variable, role.timeout)
        with suppress(ValueError):
            seconds = float(seconds)
        self._timeout = require_between(self._timeout_variable, seconds, 0, 86_400)
        self._pauses = role.pauses[:2]  # Until it first answers: the URL may be mistyped.

    def request(self, path: str, body: dict[str, Any] | None = None, *, quote: bool = True) -> Any:
        """POST `body` to `path`, or GET it if there is no body, and return the decoded JSON.

        A lost connection, a timeout or a busy server is tried again, and at last raises
        `AssistError`. Any other error status raises `Refused`, and so does a redirect. With
        `quote`, an error includes the server's message: turn it off if that could echo a text.
        """
        key = os.environ.get(self._key_variable, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ConfigError(f"{self._key_variable} must be one line of ASCII.")
        pauses = self._pauses
        for pause in (*pauses, None):
            retry_after = ""
            try:
                response = _Exchange(self.root + path, body, key, self._timeout).wait()
            except (TimeoutError, httpx.TimeoutException):
                cause = f"no answer in {self._timeout:g} s, which {self._timeout_variable} sets"
            except httpx.NetworkError as error:
                cause = re.sub(r"^\[Errno -?\d+\] ", "", str(error))
            except (httpx.HTTPError, OSError) as error:  # Its message could quote the server.
                cause = type(error).__name__
            except (httpx.InvalidURL, ValueError, ImportError):  # Or here, a proxy's password.
                raise self.error(path, "its URL or the proxy's cannot be used") from None
            else:
                if response.is_success:
                    self._pauses = self._role.pauses
                    with suppress(ValueError, RecursionError):
                        return response.json()
                    raise self.error(path, "the answer is not JSON")
                status = response.status_code
                message = _error_message(response, key) if quote and status != 401 else ""
                cause = f"status {status}{message:.300}"
                if status not in _TRANSIENT_STATUSES:
                    advice = "It refused the API key" if key else "Put its API key"
                    # LiteLLM looks for any key but its master key in a database, which it may lack.
                    is_about_key = status in (401, 403) or "No connected db" in message
                    hint = f" {advice} in {self._key_variable}." if is_about_key else ""
                    raise Refused(f"{self.error(path, cause)}{hint}", status)
                retry_after = response.headers.get("Retry-After", "")
            if pause is not None:
                asked = float(retry_after) if retry_after.isdecimal() else 0
                time.sleep(max(pause, min(asked, _LONGEST_PAUSE)))
        raise self.error(path, f"{cause}, in {len(pauses) + 1} tries")

    def optional_text(self, path: str) -> str | None:
        """GET a page that the server may lack, in one short try. Return None if that fails."""
        key = os.environ.get(self._key_variable, "").strip()
        with suppress(httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, ImportError):
            response = _Exchange(self.root + path, None, key, min(self._timeout, 10)).wait()
            if response.is_success:
                return response.text
        return None

    def error(self, path: str, cause: str) -> AssistError:
        """Return the error that says that a request to `path` failed, and why."""
        return AssistError(f"The {self._role.name} failed at {self.root}{path} ({cause}).")

    @contextmanager
    def parsing(self, path: str) -> Iterator[None]:
        """Raise `AssistError` if the block fails on the shape of the response from `path`."""
        try:
            yield
        except SpotmarkError:
            raise
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
            raise self.error(path, "the answer is not as vLLM or SGLang gives it") from None


class _Exchange(threading.Thread):
    """One request, made in a thread of its own so that the caller can stop waiting for it.

    httpx times each read and write apart, so a server that drips bytes would never time out.
    """

    def __init__(self, url: str, body: dict[str, Any] | None, key: str, timeout: float) -> None:
        super().__init__(daemon=True)
        self._url, self._timeout = url, timeout
        self._content = None if body is None else json.dumps(body)
        self._headers = _HEADERS | ({"Authorization": f"Bearer {key}"} if key else {})
        self._outcome: httpx.Response | Exception = TimeoutError()
        self._socket: socket.socket | None = None
        self._abandoned = False

    def wait(self) -> httpx.Response:
        """Make the request and return its whole response, or raise `TimeoutError` in time."""
        self.start()
        try:
            self.join(self._timeout)
            # Read before hanging up, which could make a part of a body look like all of it.
            if isinstance(self._outcome, Exception):
                raise self._outcome
            return self._outcome
        finally:
            self._abandoned = True
            self._hang_up()

    def run(self) -> None:
        """Send the request, following no redirect, and keep the response or the error."""
        try:
            verify, proxy = _tls_context(), _proxy_for(self._url)
            with httpx.Client(verify=verify, proxy=proxy, trust_env=False) as client:
                self._outcome = client.request(
                    "GET" if self._content is None else "POST",
                    self._url,
                    content=self._content,
                    headers=self._headers,
                    timeout=self._timeout,
                    extensions={"trace": self._note_socket},
                )
        except Exception as error:
            self._outcome = error

    def _note_socket(self, event: str, info: dict[str, Any]) -> None:
        """Keep the socket when httpx has connected, and hang up if the caller has left by then."""
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._socket = info["return_value"].get_extra_info("socket")
            if self._abandoned:
                self._hang_up()

    def _hang_up(self) -> None:
        """Shut the connection down if it is still open, which ends the thread's read or write."""
        if self._socket:
            with suppress(OSError):  # An SSLSocket's own method would first turn encryption off.
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


def _proxy_for(url: str) -> str | None:
    """Return the proxy that `http_proxy`, `https_proxy` and `no_proxy` choose for a URL, if any.

    A proxy would see the text and the API key, so none is used to reach this machine.
    """
    parts = urlsplit(url)
    proxy = getproxies().get(parts.scheme)
    if not proxy or proxy_bypass(parts.netloc) or is_this_machine(str(parts.hostname)):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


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
    addresses = [ipaddress.ip_address(socket_address[0]) for *_, socket_address in found]
    unmapped = [getattr(address, "ipv4_mapped", None) or address for address in addresses]
    return any(address.is_loopback or address.is_unspecified for address in unmapped)


def _error_message(response: httpx.Response, key: str) -> str:
    """Return ": " and the server's error message with the API key masked, or "" if it gave none.

    vLLM puts its message under `error`, and SGLang there or at the top.
    """
    with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
        body = response.json()
        message = f": {body.get('error', body)['message']}"
        return message.replace(key, "***") if key else message
    return ""
