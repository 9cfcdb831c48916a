"""The one shape of every error. No message quotes anything from a request."""

import logging
import traceback
from collections.abc import Mapping
from typing import TypedDict

log = logging.getLogger("spotmark.service")

CODES = {
    401: "unauthorized",
    403: "forbidden",
    404: "no_such_route",
    405: "method_not_allowed",
    408: "timeout",
    413: "too_large",
    422: "invalid_input",
    429: "rate_limited",
    500: "internal_error",
    501: "no_receipt_key",
    503: "unavailable",
}


class Cause(TypedDict):
    code: str
    message: str


class Error(TypedDict):
    error: Cause


class Refusal(Exception):
    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(status, message, headers)
        self.status, self.message, self.headers = status, message, headers

    @property
    def body(self) -> Error:
        return {"error": {"code": CODES[self.status], "message": self.message}}


def busy(message: str) -> Refusal:
    return Refusal(503, message, {"Retry-After": "1"})


def logged_failure(error: BaseException) -> Refusal:
    """Logs where it happened. Its message is left out, since that could hold submitted text."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("A request failed with %s:\n%s", type(error).__name__, frames.rstrip())
    return Refusal(500, "The service failed. Its log says where.")


def start_logging() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z")
    log.setLevel(logging.INFO)
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # It quotes bad bodies.
