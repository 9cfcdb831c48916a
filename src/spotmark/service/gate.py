"""What every request passes: the headers, the error shape, a count and a log."""

import asyncio
import time
from typing import Any

import msgspec
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from spotmark.service.metrics import Metrics
from spotmark.service.refusals import Refusal, busy, log, logged_failure
from spotmark.service.service import Service

_POLICY = b"content-security-policy"
_NOTHING_ALLOWED = b"default-src 'none'; frame-ancestors 'none'"
_HEADERS = [
    (b"cache-control", b"no-store"),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
]


class Json(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return msgspec.json.encode(content)


class Gate:
    def __init__(self, app: ASGIApp, service: Service, metrics: Metrics) -> None:
        self._app, self._service, self._metrics = app, service, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, status = time.perf_counter(), 0

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, own = message["status"], message["headers"]
                policy = [] if _POLICY in dict(own) else [(_POLICY, _NOTHING_ALLOWED)]
                message["headers"] = [*own, *policy, *_HEADERS]
            await send(message)

        try:
            if scope["method"] == "POST":  # First, since a flood must cost as little as can be.
                self._service.pool.require_room()
            await self._app(scope, receive, send_with_headers)
        except (Exception, asyncio.CancelledError) as error:
            if not status:  # The application answers its own failures, and then raises them.
                await error_response(error)(scope, receive, send_with_headers)
        # The route's own name, since a path or a query could hold text.
        route, seconds = getattr(scope.get("route"), "path", "other"), time.perf_counter() - start
        self._metrics.count(route, status, seconds)
        if scope["method"] == "POST" and status not in (429, 503):  # Those come in floods.
            log.info("%s %d %s %.0f ms", route, status, scope.get("caller", "-"), 1000 * seconds)


def error_response(error: BaseException) -> Response:
    if isinstance(error, asyncio.CancelledError):
        error = busy("The service is stopping.")
    refusal = error if isinstance(error, Refusal) else logged_failure(error)
    return Json(refusal.body, refusal.status, refusal.headers)
