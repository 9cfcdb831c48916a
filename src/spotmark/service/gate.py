"""What every request passes: the host check, the headers, the error shape, a count and a log."""

import asyncio
import time
from typing import Any

import msgspec
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from spotmark.service.access import Access
from spotmark.service.metrics import Metrics
from spotmark.service.refusals import Refusal, busy, log, logged_failure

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
    def __init__(self, app: ASGIApp, access: Access, metrics: Metrics) -> None:
        self._app, self._access, self._metrics = app, access, metrics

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
            self._access.require_local_if_open(Headers(scope=scope))
            await self._app(scope, receive, send_with_headers)
        except (Exception, asyncio.CancelledError) as error:
            refusal = _refusal_for(error)
            answer = Json(refusal.body, refusal.status, refusal.headers)
            await answer(scope, receive, send_with_headers)
        # The route's own name, since a path or a query could hold text.
        route, seconds = getattr(scope.get("route"), "path", "other"), time.perf_counter() - start
        self._metrics.count(route, status, seconds)
        if scope["method"] == "POST" and status not in (429, 503):  # Those come in floods.
            log.info("%s %d %s %.0f ms", route, status, scope.get("caller", "-"), 1000 * seconds)


def _refusal_for(error: BaseException) -> Refusal:
    if isinstance(error, asyncio.CancelledError):
        return busy("The service is stopping.")
    return error if isinstance(error, Refusal) else logged_failure(error)
