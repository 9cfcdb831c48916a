"""The web page: a few fixed files, each with its own content security policy."""

from collections.abc import Awaitable, Callable
from importlib.resources import files
from importlib.resources.abc import Traversable

from fastapi import APIRouter, Response

_LOCKED = "default-src 'none'; base-uri 'none'; form-action 'none'"
# A report's chart has its sizes inline. No style can load or send anything.
_PAGE = (
    f"{_LOCKED}; frame-ancestors 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self'; connect-src 'self'"
)
_OWN, _REPORTS = files(__name__), files("spotmark.report") / "templates"
_FILES = {
    "/": (_OWN / "index.html", "text/html", _PAGE),
    **{
        f"/{n}.js": (_OWN / f"{n}.js", "text/javascript", _LOCKED)
        for n in ("page", "api", "results")
    },
    "/page.css": (_OWN / "page.css", "text/css", _LOCKED),
    "/report.css": (_REPORTS / "report.css", "text/css", _LOCKED),
    "/icon.svg": (_OWN / "icon.svg", "image/svg+xml", _LOCKED),
}


def _serving(file: Traversable, media_type: str, policy: str) -> Callable[[], Awaitable[Response]]:
    content = file.read_bytes()

    async def send_file() -> Response:
        return Response(content, headers={"Content-Security-Policy": policy}, media_type=media_type)

    return send_file


router = APIRouter(include_in_schema=False)
for path, served in _FILES.items():
    router.add_api_route(path, _serving(*served), methods=["GET", "HEAD"])
