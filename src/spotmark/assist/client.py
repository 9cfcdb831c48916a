"""JSON to and from the server that the user named, and no other."""

import json
import os
import time
import urllib.error
import urllib.request
from contextlib import suppress
from http.client import HTTPException
from typing import Any
from urllib.parse import urlsplit

from spotmark._base.checks import require_between
from spotmark.errors import AssistError, ConfigError

KEY_VARIABLE, TIMEOUT_VARIABLE = "SPOTMARK_ASSIST_KEY", "SPOTMARK_ASSIST_TIMEOUT"
_PAUSES = 0.5, 2.0  # Seconds before each further try.
_PASSING = 408, 429, 500, 502, 503, 504


class Refused(AssistError):
    """The server understood the request, and would not do it."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        return None


class Client:
    """The API key is read from the environment each time, so that nothing here holds it."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            valid = parts.hostname and parts.port != 0 and url.isascii() and " " not in url
        except ValueError:
            valid = False
        if not valid or "@" in parts.netloc or parts.query:
            raise ConfigError(
                "The assist's URL must be like http://HOST:8000/v1, with no password or query. "
                f"An API key goes in the environment variable {KEY_VARIABLE}."
            )
        path = parts.path.rstrip("/").removesuffix("/completions").removesuffix("/chat")
        self.root = f"{parts.scheme}://{parts.netloc}{path.removesuffix('/v1')}"
        seconds: Any = os.environ.get(TIMEOUT_VARIABLE, 60)
        with suppress(ValueError):
            seconds = float(seconds)
        self._timeout = require_between(TIMEOUT_VARIABLE, seconds, 0, 86_400)

    def ask(self, path: str, body: dict[str, Any] | None = None, *, quote: bool = True) -> Any:
        """With `quote`, an error has the server's words. Leave it off if they could echo a text."""
        key, headers = (
            os.environ.get(KEY_VARIABLE, "").strip(),
            {"Content-Type": "application/json"},
        )
        if not (key.isascii() and key.isprintable()):
            raise ConfigError(f"{KEY_VARIABLE} must be one line of ASCII.")
        if key:
            headers["Authorization"] = f"Bearer {key}"
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.root + path, data, headers)
        for pause in (*_PAUSES, 0):
            try:
                with urllib.request.build_opener(_NoRedirects).open(
                    request, None, self._timeout
                ) as reply:
                    return json.load(reply)
            except urllib.error.HTTPError as error:
                words = _words_of(error) if quote and error.code != 401 else ""
                cause = f"status {error.code}{words.replace(key, '***') if key else words:.300}"
                if error.code not in _PASSING:
                    advice = "It refused the API key" if key else "Put its API key"
                    hint = f" {advice} in {KEY_VARIABLE}." * (error.code in (401, 403))
                    raise Refused(f"{self.failed(path, cause)}{hint}", error.code) from None
            except (OSError, HTTPException) as error:
                reason = getattr(error, "reason", error)
                cause = getattr(reason, "strerror", None) or type(reason).__name__
                if isinstance(reason, TimeoutError):
                    cause = f"no answer in {self._timeout:g} s, which {TIMEOUT_VARIABLE} sets"
            except ValueError:
                raise self.failed(path, "the answer is not JSON") from None
            time.sleep(pause)
        raise self.failed(path, f"{cause}, in {len(_PAUSES) + 1} tries")

    def failed(self, path: str, cause: str) -> AssistError:
        return AssistError(f"The assist server failed at {self.root}{path} ({cause}).")


def _words_of(error: urllib.error.HTTPError) -> str:
    """vLLM puts its message under `error`, and SGLang there or at the top."""
    with suppress(ValueError, KeyError, TypeError, AttributeError, OSError, HTTPException):
        body = json.load(error)
        return f": {body.get('error', body)['message']}"
    return ""
