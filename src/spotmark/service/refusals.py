"""The service's errors and its log. No error message quotes anything from a request."""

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
    """What went wrong, as a code for programs and a message for people."""

    code: str
    message: str


class Error(TypedDict):
    """The body of every error response."""

    error: Cause


class Refusal(Exception):
    """An exception that is answered with an HTTP error status, a message and any headers."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(status, message, headers)
        self.status, self.message, self.headers = status, message, headers


class AssistFailed(Refusal):
    """The refusal of a check that needed an assist which did not answer."""


def assist_failed() -> AssistFailed:
    """Return a 503 refusal. It does not name the server, which is not the caller's business."""
    message = "The assist model is not answering, so nothing can be checked. Try again later."
    return AssistFailed(503, message, {"Retry-After": "5"})


def unauthorized(message: str) -> Refusal:
    """Return a 401 refusal that asks for a bearer token."""
    return Refusal(401, message, {"WWW-Authenticate": "Bearer"})


def busy(message: str) -> Refusal:
    """Return a 503 refusal that asks the caller to try again in a second."""
    return Refusal(503, message, {"Retry-After": "1"})


def logged_failure(error: BaseException) -> Refusal:
    """Log an unexpected exception's type and traceback, and return a 500 refusal.

    Its message is left out, since that could hold submitted text.
    """
    frames = "".join(traceback.format_tb(error.__traceback__))
    log.error("A request failed with %s:\n%s", type(error).__name__, frames.rstrip())
    return Refusal(500, "The service failed. Its log says where.")


def start_logging() -> None:
    """Send this process's log to standard error, with the time on each line."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z")
    log.setLevel(logging.INFO)
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # It quotes bad bodies.
