"""The web page: a few fixed files, each with its own content security policy."""

from importlib.resources import files
from importlib.resources.abc import Traversable

from fastapi import APIRouter, Response

_LOCKED = "default-src 'none'; base-uri 'none'; form-action 'none'"
# A report's chart has its sizes inline. No style can load or send anything.
_PAGE = f"{_LOCKED}; frame-ancestors 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
_PAGE += "img-src 'self'; connect-src 'self'"
_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}

router = APIRouter(include_in_schema=False)


def _add_route(path: str, file: Traversable, policy: str = _LOCKED) -> None:
    """Read a file now, and serve it at `path` under a content security policy."""
    content = file.read_bytes()
    media_type = _TYPES[file.name.rpartition(".")[2]]

    @router.api_route(path, methods=["GET", "HEAD"])
    async def send_file() -> Response:
        return Response(content, headers={"Content-Security-Policy": policy}, media_type=media_type)


_add_route("/", files(__name__) / "index.html", _PAGE)
_add_route("/report.css", files("spotmark.report") / "templates" / "report.css")
for name in "page.js", "api.js", "results.js", "page.css", "icon.svg":
    _add_route(f"/{name}", files(__name__) / name)
