"""Reading a request's body: within its limits, in memory, and quoting none of it."""

import asyncio
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any, TypeVar

import msgspec
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from spotmark.errors import InputError
from spotmark.service.jobs import Upload
from spotmark.service.refusals import Refusal, busy
from spotmark.service.schemas import Content, Options
from spotmark.text.files import decode

# A body may fall this many seconds behind the slowest rate that is allowed, in bytes a second.
_GRACE_SECONDS = 10
_SLOWEST_RATE = 50_000
_SMALL_BODY_BYTES = 100_000  # Always admitted, since an open connection costs about as much.
# Group 1 is half of a surrogate pair. Whole pairs and escaped backslashes match, to be skipped.
_LONE_SURROGATE = re.compile(r"(?i)\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f][0-9a-f]{2}))")
_MOST_FIELDS = 200
_UNKNOWN_FIELD = re.compile(
    r"Object contains unknown field .*?(?: - at (`\$\.documents\[\d{1,6}\]`))?", re.DOTALL
)

_Shape = TypeVar("_Shape", bound=msgspec.Struct)


class Inbox:
    """A memory budget for bodies that are still arriving, which take no place in the queue."""

    def __init__(self, body_limit: int, bodies: int) -> None:
        """Allow `body_limit` bytes for each body, and `bodies` times as many for all together."""
        self._body_limit = body_limit
        self._bytes_left = body_limit * bodies

    async def chunks(self, request: Request) -> AsyncGenerator[bytes, None]:
        """Yield a body's chunks. Raise a `Refusal` if it is too large or slow, or has no room."""
        now = asyncio.get_running_loop().time
        stream = request.stream()
        size = 0
        deadline = now() + _GRACE_SECONDS
        try:
            while True:
                async with asyncio.timeout_at(deadline):
                    if (chunk := await anext(stream, None)) is None:
                        return
                deadline = min(deadline + len(chunk) / _SLOWEST_RATE, now() + _GRACE_SECONDS)
                size += len(chunk)
                self._bytes_left -= len(chunk)
                if size > self._body_limit:
                    raise too_large(self._body_limit)
                if size > _SMALL_BODY_BYTES and self._bytes_left < 0:
                    raise busy("The service is busy with other uploads. Try again in a moment.")
                yield chunk
        except (TimeoutError, ClientDisconnect):
            raise Refusal(408, "The body came too slowly.", {"Connection": "close"}) from None
        finally:
            self._bytes_left += size


class _InMemoryParser(MultiPartParser):
    """A parser of multipart forms that never writes an upload to disk."""

    spool_max_size = 0  # Never: by default, a file of over 1 MB goes to a temporary file.


def is_upload(request: Request) -> bool:
    """Return whether the request's body is a multipart form."""
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


async def read_json(request: Request, shape: type[_Shape], inbox: Inbox) -> _Shape:
    """Read the body as JSON of the type `shape`, or raise a 422 `Refusal`.

    If it fails as plain UTF-8, it is tried again in the encoding that it seems to have, and with
    lone surrogates replaced.
    """
    body = b"".join([chunk async for chunk in inbox.chunks(request)])
    with suppress(ValueError, RecursionError):  # Mending would add a fifth to a sound body's cost.
        return msgspec.json.decode(body, type=shape)
    try:
        return msgspec.json.decode(_replace_lone_surrogates(decode(body)), type=shape)
    except msgspec.ValidationError as error:
        raise _invalid(error, shape) from None
    except (msgspec.DecodeError, InputError, RecursionError) as error:
        cause = f" ({error})" if isinstance(error, msgspec.DecodeError) else ""
        raise Refusal(
            422,
            f'The body must be JSON, such as {{"text": "..."}}{cause}. A document goes to '
            "/v1/check as the field `file` of a multipart form.",
        ) from None


async def read_uploads(request: Request, inbox: Inbox, most: int) -> tuple[list[Upload], Options]:
    """Read a form, and return the up to `most` uploads named `file`, and its other options."""
    async with aclosing(inbox.chunks(request)) as chunks:
        parser = _InMemoryParser(request.headers, chunks, max_files=most, max_fields=_MOST_FIELDS)
        try:
            form = await parser.parse()
        except MultiPartException as error:
            raise Refusal(422, f"The form cannot be read. {error.message}") from None
    files = [file for file in form.getlist("file") if isinstance(file, UploadFile)]
    if not files:
        raise Refusal(422, "The form needs one document as `file`, as in `curl -F file=@a.pdf`.")
    fields: dict[str, Any] = {name: form[name] for name in form if name != "file" and form[name]}
    if "profiles" in fields:
        fields["profiles"] = form.getlist("profiles")
    try:
        if isinstance(fields.get("listing"), str):
            fields["listing"] = msgspec.json.decode(fields["listing"])
        options = msgspec.convert(fields, Options, strict=False)
    except msgspec.ValidationError as error:
        raise _invalid(error, Options) from None
    except (ValueError, RecursionError):
        raise Refusal(422, "`listing` must be JSON.") from None
    return [Upload(await file.read(), file.filename or "") for file in files], options


def _replace_lone_surrogates(json: str) -> str:
    """Replace each escaped half of a surrogate pair, which msgspec would refuse, with U+FFFD.

    A text that was cut to a length in JavaScript or Java may end in half of an emoji.
    """
    return _LONE_SURROGATE.sub(lambda escape: r"\ufffd" if escape[1] else escape[0], json)


def too_large(most: int) -> Refusal:
    """Return the 413 refusal of a body of over `most` bytes."""
    return Refusal(413, f"The request is over the limit of {most / 1e6:g} MB.")


def _invalid(error: msgspec.ValidationError, shape: type[msgspec.Struct]) -> Refusal:
    """Return the 422 refusal for a validation error, quoting nothing that the caller sent.

    msgspec's messages name only types and known fields, apart from the name of an unknown field.
    """
    cause = str(error)
    if cause.endswith("at `$.date`"):
        return Refusal(422, "`date` must be a real day, written like 2026-03-31.")
    if "`$.listing" in cause:
        return Refusal(422, "`listing` is not valid. /openapi.json describes it.")
    if unknown := _UNKNOWN_FIELD.fullmatch(cause):
        known = ", ".join((Content if unknown[1] else shape).__struct_fields__)
        cause = f"{unknown[1] or 'It'} has an unknown field. It takes: {known}"
    return Refusal(422, f"The request is not valid. {cause}.")
