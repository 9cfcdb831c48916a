"""Binding a socket, and running the application on it."""

import ipaddress
import socket
from contextlib import suppress

import uvicorn

from spotmark.errors import ConfigError
from spotmark.processes import collect_garbage_promptly
from spotmark.service.access import Access
from spotmark.service.app import create_app
from spotmark.service.refusals import log, start_logging
from spotmark.service.service import Service, Settings

_BACKLOG = 2048
_SECONDS_TO_FINISH = 70  # A PDF may take 60.


def serve(settings: Settings, host: str, port: int) -> None:
    access = Access(settings.secrets)
    with _bound(host, port, loopback_only=access.is_open) as listener:
        start_logging()
        _forbid_core_dumps()
        config = uvicorn.Config(
            create_app(Service(settings, access)),
            ws="none",
            log_config=None,
            access_log=False,  # It would write queries, where people do put text.
            proxy_headers=False,
            server_header=False,
            backlog=_BACKLOG,
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
        address, port = listener.getsockname()[:2]
        who = "to this machine, at the level full" if access.is_open else "to holders of a token"
        log.info(
            "Serving http://%s:%d %s.", f"[{address}]" if ":" in address else address, port, who
        )
        collect_garbage_promptly()
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _bound(host: str, port: int, *, loopback_only: bool) -> socket.socket:
    try:
        found = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)
        family, _, _, _, address = min(found, key=lambda each: each[0])  # IPv4 first.
        if loopback_only and not ipaddress.ip_address(address[0]).is_loopback:
            raise ConfigError(
                "With no access tokens, anyone who reached the service could work out the key, so "
                "--host must be loopback. First run `spotmark tokens create NAME`."
            )
        return socket.create_server(address, family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", "Not a host name")).partition(" (while")[0]
        raise ConfigError(f"Cannot listen on {host}:{port}: {cause}.") from None


def _forbid_core_dumps() -> None:
    """One would hold submitted text, and the keys. Workers inherit this."""
    with suppress(ImportError):  # Not on Windows.
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
