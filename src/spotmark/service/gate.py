"""The middleware that every request passes: security headers, errors, metrics and the log."""

import asyncio
import time
from typing import Any

import msgspec
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from spotmark.service.refusals import CODES, Error, Refusal, busy, log, logged_failure
from spotmark.service.service import Service

_DEFAULT_HEADERS = {
    b"content-security-policy": b"default-src 'none'; frame-ancestors 'none'",
    b"cache-control": b"no-store",
    b"referrer-policy": b"same-origin",
    b"x-content-type-options": b"nosniff",
}
_BUCKETS = 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60  # Seconds.


class Json(Response):
    """A JSON response, encoded by msgspec."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        """Encode the content as JSON."""
        return msgspec.json.encode(content)


class Metrics:
    """Prometheus metrics. Any token may read them, so they say nothing of callers or verdicts."""

    def __init__(self, service: Service) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter(
            "spotmark_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self._seconds = Histogram(
            "spotmark_request_seconds",
            "Time to a successful answer.",
            ["route"],
            buckets=_BUCKETS,
            registry=registry,
        )
        pool = service.pool
        for name, meaning, value in (
            ("places", "Requests that may be in hand at once.", lambda: pool.places),
            ("places_taken", "Requests in hand.", lambda: pool.taken),
            ("ready", "Whether a check would be answered.", lambda: pool.ready),
            ("assist_up", "0 while an assist's server is awaited.", lambda: pool.assists.is_up),
        ):
            Gauge(f"spotmark_{name}", meaning, registry=registry).set_function(value)
        meaning = "1 while a change is not in use."
        stale = Gauge("spotmark_reload_failed", meaning, ["what"], registry=registry)
        for watched in pool.keyring, service.access.tokens, service.signer:
            stale.labels(watched.name).set_function(lambda w=watched: w.fault is not None)  # type: ignore[misc]

    def count(self, route: str, status: int, seconds: float) -> None:
        """Count one answered request, and record its latency if it succeeded."""
        self._requests.labels(route, status).inc()
        if status == 200:
            self._seconds.labels(route).observe(seconds)


class Gate:
    """ASGI middleware around the whole application."""

    def __init__(self, app: ASGIApp, service: Service, metrics: Metrics) -> None:
        self._app, self._service, self._metrics = app, service, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass a request on, add security headers to its response, and count and log it.

        A POST is refused at once while the queue is full. An exception becomes an error response.
        """
        start = time.perf_counter()
        status = 0  # Until a response begins.

        async def send_with_headers(message: Message) -> None:
            """Send a message. To one that starts the response, add the security headers."""
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = list((_DEFAULT_HEADERS | dict(message["headers"])).items())
            await send(message)

        try:
            if scope["method"] == "POST":  # First, since a flood must cost as little as can be.
                self._service.pool.require_room()
            await self._app(scope, receive, send_with_headers)
        except (Exception, asyncio.CancelledError) as error:
            if not status:  # The application answers its own failures, and then raises them.
                await error_response(error)(scope, receive, send_with_headers)
        # The route's own name, since a path or a query could hold text.
        route = getattr(scope.get("route"), "path", "other")
        seconds = time.perf_counter() - start
        self._metrics.count(route, status, seconds)
        if scope["method"] == "POST" and status not in (429, 503):  # Those come in floods.
            log.info("%s %d %s %.0f ms", route, status, scope.get("caller", "-"), 1000 * seconds)


def error_response(error: BaseException) -> Response:
    """Return the JSON response for an exception. One that is no `Refusal` is logged, as a 500."""
    if isinstance(error, asyncio.CancelledError):
        error = busy("The service is stopping.")
    refusal = error if isinstance(error, Refusal) else logged_failure(error)
    body = Error(error={"code": CODES[refusal.status], "message": refusal.message})
    return Json(body, refusal.status, refusal.headers)
