"""The web page: a few fixed files, each with its own content security policy."""

from collections.abc import Awaitable, Callable
from importlib.resources import files

from fastapi import APIRouter, Response

_LOCKED = "default-src 'none'; base-uri 'none'; form-action 'none'"
_PAGE = (
    f"{_LOCKED}; frame-ancestors 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; frame-src 'self'"
)
# A report has its styles inline, so it is shown in a frame where no script can run.
_FRAME = f"{_LOCKED}; frame-ancestors 'self'; style-src 'unsafe-inline'; sandbox allow-same-origin"
_FILES = {
    "/": ("index.html", "text/html", _PAGE),
    "/page.js": ("page.js", "text/javascript", _LOCKED),
    "/page.css": ("page.css", "text/css", _LOCKED),
    "/icon.svg": ("icon.svg", "image/svg+xml", _LOCKED),
    "/frame.html": ("frame.html", "text/html", _FRAME),
}


def _serving(name: str, media_type: str, policy: str) -> Callable[[], Awaitable[Response]]:
    content = files(__name__).joinpath(name).read_bytes()

    async def send_file() -> Response:
        return Response(content, headers={"Content-Security-Policy": policy}, media_type=media_type)

    return send_file


router = APIRouter(include_in_schema=False)
for path, file in _FILES.items():
    router.add_api_route(path, _serving(*file), methods=["GET", "HEAD"])
