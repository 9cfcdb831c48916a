"""Binding a socket, and running the application on it."""

import asyncio
import ipaddress
import shlex
import signal
import socket
import sys
from contextlib import suppress

import uvicorn

from spotmark._base.process import collect_garbage_promptly
from spotmark.errors import ConfigError
from spotmark.service.access import Access
from spotmark.service.app import create_app
from spotmark.service.pool import REQUEST_TIMEOUT
from spotmark.service.refusals import log, start_logging
from spotmark.service.service import Service, ServiceSettings
from spotmark.service.tokens import create_token

_BACKLOG = 2048
_FIRST_TOKEN = "owner"


class _Server(uvicorn.Server):
    """A uvicorn server whose pool of workers starts and stops with it."""

    def __init__(self, service: Service) -> None:
        config = uvicorn.Config(
            create_app(service),
            # uvloop accepts one connection a turn, so in a flood health checks would starve.
            loop="asyncio",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,  # It would write queries, where people do put text.
            proxy_headers=bool(service.settings.trusted_proxies),
            forwarded_allow_ips=list(service.settings.trusted_proxies),
            server_header=False,
            backlog=_BACKLOG,
            timeout_graceful_shutdown=REQUEST_TIMEOUT,
        )
        super().__init__(config)
        self._pool = service.pool

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """Start the workers in the background, and begin to accept connections."""
        self._supervisor = asyncio.create_task(self._pool.supervise())
        await super().startup(sockets)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Finish the requests in hand, and then stop the workers."""
        log.info("Stopping. Requests still to finish: %d.", self._pool.taken)
        await super().shutdown(sockets)
        self._supervisor.cancel()
        await asyncio.wait([self._supervisor])


def serve(settings: ServiceSettings, host: str, port: int, *, expect_tokens: bool) -> None:
    """Run the service on `host` and `port` until it is interrupted or terminated.

    If nobody could get in, make a first access token, or with `expect_tokens` raise `ConfigError`.
    """
    access = Access(settings.secrets, settings.anonymous, settings.anonymous_rate)
    admits_nobody = not access.has_tokens and access.anonymous is None
    if expect_tokens and admits_nobody:  # The folder may be mistyped, or not mounted.
        raise ConfigError(f"--secrets is {settings.secrets}, which has no tokens.")
    with _listen(host, port, loopback_only=access.anonymous == "full") as listener:
        start_logging()
        _forbid_core_dumps()
        server = _Server(Service(settings, access))
        address, port = listener.getsockname()[:2]
        if admits_nobody:
            _make_first_token(settings, access, _url(address, port, for_a_browser=True))
        who = "holders of a token"
        if access.anonymous:
            who += f", and anyone else at the level {access.anonymous}"
        log.info("Serving %s to %s.", _url(address, port), who)
        collect_garbage_promptly()
        # Once it has stopped, uvicorn raises the signal again. This way, clean-up still runs.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            server.run([listener])


def _make_first_token(settings: ServiceSettings, access: Access, url: str) -> None:
    """Make the operator's own token, and print a link to the page that carries it."""
    try:
        secret = create_token(settings.secrets, _FIRST_TOKEN, "full", None)
        advice = (
            "The link works after a restart too, but is shown only this once. Save it from here, "
            "since\nthe page takes the token out of the address. If you lose it, make another "
            "token:\n\n    spotmark tokens create NAME --level full "
            f"--secrets {shlex.quote(str(settings.secrets))}"
        )
    except OSError:
        secret = access.add_unsaved_token(_FIRST_TOKEN)
        advice = f"It lasts until the service stops, since {settings.secrets} cannot be written."
    # A browser sends no fragment to a server, so the token reaches no proxy's log.
    print(f"To use the page, open this link:\n\n    {url}/#token={secret}\n", file=sys.stderr)
    print(f"Its token has the level full: guard it like the key.\n{advice}\n", file=sys.stderr)


def _url(address: str, port: int, *, for_a_browser: bool = False) -> str:
    """Return the URL of a listening address. For a browser, a wildcard becomes localhost."""
    if for_a_browser and ipaddress.ip_address(address).is_unspecified:
        address = "localhost"
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"


def _listen(host: str, port: int, *, loopback_only: bool) -> socket.socket:
    """Return a listening socket, or raise `ConfigError` if the address is unusable or barred."""
    try:
        entries = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)
        family, *_, address = min(entries, key=lambda entry: entry[0])  # IPv4 first.
        if loopback_only and not ipaddress.ip_address(address[0]).is_loopback:
            raise ConfigError(
                "With --anonymous full, anyone who reached the service could work out the key, so "
                "--host must be loopback. Choose a lower level, or give out tokens."
            )
        listener = socket.create_server(address, family=family, backlog=_BACKLOG)
        # Connections inherit this. Without it, a body waits 40 ms for its headers' acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", "Not a host name")).partition(" (while")[0]
        raise ConfigError(f"Cannot listen on {host}:{port}: {cause}.") from None


def _forbid_core_dumps() -> None:
    """Turn off core dumps here and in the workers, since one would hold texts and keys."""
    with suppress(ImportError):  # Not on Windows.
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
