"""The FastAPI application, and the routes that check nothing: the web page and status reports."""

from importlib.resources import files
from importlib.resources.abc import Traversable

from fastapi import APIRouter, FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from spotmark.service import routes, schemas
from spotmark.service.access import ANONYMOUS
from spotmark.service.gate import Gate, Json, Metrics, error_response
from spotmark.service.refusals import Refusal, assist_failed, busy, unauthorized
from spotmark.service.schemas import operation
from spotmark.service.service import Service
from spotmark.version import __version__

_ROUTING_ERRORS = {
    404: "There is no such route. /openapi.json lists them.",
    405: "This route does not take that method.",
}
_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
_FILE_POLICY = "default-src 'none'; base-uri 'none'; form-action 'none'"
# A report's chart has its sizes inline. No style can load or send anything.
_PAGE_POLICY = f"{_FILE_POLICY}; frame-ancestors 'none'; script-src 'self'; "
_PAGE_POLICY += "style-src 'self' 'unsafe-inline'; img-src 'self'; connect-src 'self'"

router = APIRouter(default_response_class=Response)


@router.get("/v1/info", **operation(schemas.Info))
async def info(request: Request) -> Response:
    """Return the caller's level and rate, and the service's profiles and limits."""
    service, token = routes.caller_of(request)
    facts: schemas.Info = {
        "version": __version__,
        "level": token.level,
        "anonymous": token.name == ANONYMOUS,
        "rate": token.rate,
        "alpha": service.settings.alpha,
        "profiles": service.pool.serving.names,
        "receipts": service.signer.current() is not None,
        "limits": service.settings.limits,
    }
    return Json(facts)


@router.get("/.well-known/jwks.json", **operation(schemas.PublicKeys, public=True))
async def receipt_keys(request: Request) -> Response:
    """Return the public keys of all receipts, old and new."""
    signer = request.app.state.service.signer.current()
    return Json(signer.public_keys if signer else {"keys": []})


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz", **operation(schemas.Status, public=True))
async def health() -> Response:
    """Answer 200 for as long as the process lives."""
    return Json({"status": "ok"})


@router.head("/readyz", include_in_schema=False)
@router.get("/readyz", **operation(schemas.Status, public=True))
async def readiness(request: Request) -> Response:
    """Answer 200 if a check would be answered, and 503 while workers or an assist are awaited."""
    pool = request.app.state.service.pool
    if not pool.ready:
        raise assist_failed() if pool.has_workers else busy("The workers are starting.")
    return Json({"status": "ok"} if pool.assists.is_up else {"status": "ok", "key_alone": True})


@router.get("/metrics", **operation(None))
async def metrics(request: Request) -> Response:
    """Return the metrics for Prometheus. A token of any level may read them."""
    service, token = routes.caller_of(request)
    if token.name == ANONYMOUS and token.level != "full":
        raise unauthorized("Metrics need an access token.")
    service.signer.current()  # Nothing else may have noticed a broken file yet.
    content = generate_latest(request.app.state.metrics.registry)
    return Response(content, media_type=CONTENT_TYPE_LATEST)


def _add_file_route(path: str, file: Traversable, policy: str = _FILE_POLICY) -> None:
    """Read a file of the web page now, and serve it at `path` under a content security policy."""
    content = file.read_bytes()
    media_type = _TYPES[file.name.rpartition(".")[2]]

    @router.api_route(path, methods=["GET", "HEAD"], include_in_schema=False)
    async def send_file() -> Response:
        """Return the file as it was when the service started."""
        # Under `no-store`, a browser would drop the page and its results on leaving it.
        headers = {"Content-Security-Policy": policy, "Cache-Control": "no-cache"}
        return Response(content, headers=headers, media_type=media_type)


_add_file_route("/", files("spotmark.service") / "page" / "index.html", _PAGE_POLICY)
_add_file_route("/report.css", files("spotmark.report") / "templates" / "report.css")
for page_file in (files("spotmark.service") / "page").iterdir():
    if page_file.name.endswith((".js", ".css", ".svg")):
        _add_file_route(f"/{page_file.name}", page_file)


def create_app(service: Service) -> Gate:
    """Return the ASGI application, with all of its routes, inside the `Gate` middleware."""
    app = FastAPI(
        title="spotmark",
        summary="Says whether a text carries this operator's watermark, and where.",
        version=__version__,
        docs_url=None,  # Those pages load scripts from a CDN.
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "logs": False, "metrics": False},  # It would export queries.
        exception_handlers=dict.fromkeys((HTTPException, Refusal, Exception), _handle_error),
    )
    app.state.service = service
    app.state.metrics = Metrics(service)
    app.include_router(routes.router)
    app.include_router(router)
    app.openapi()["components"] = schemas.components()
    return Gate(app, service, app.state.metrics)


async def _handle_error(_: Request, error: Exception) -> Response:
    """Turn any exception, the router's 404 and 405 too, into the service's error response."""
    if isinstance(error, HTTPException):
        error = Refusal(error.status_code, _ROUTING_ERRORS[error.status_code], error.headers)
    return error_response(error)
