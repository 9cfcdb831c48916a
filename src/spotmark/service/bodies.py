"""Reading a request's body: within its limits, in memory, and quoting none of it."""

import asyncio
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any, TypeVar

import msgspec
from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from spotmark.errors import InputError
from spotmark.service.jobs import Upload
from spotmark.service.refusals import Refusal, busy
from spotmark.service.schemas import Content, Options
from spotmark.text.files import decode

# A body has a few seconds in hand, and wins one back for each so many bytes that come.
_SECONDS_IN_HAND, _BYTES_A_SECOND = 10, 50_000
_SMALL = 100_000  # Bytes. An open connection costs about as much.
# After escapes that are passed over, half of a surrogate pair, which msgspec would refuse.
_HALF_A_PAIR = re.compile(r"\\(?:\\|ud[89ab]..\\ud[c-f]..|(ud[89a-f][0-9a-f]{2}))", re.IGNORECASE)
_MOST_FIELDS = 200
_UNKNOWN_FIELD = re.compile(
    r"Object contains unknown field .*?(?: - at (`\$\.documents\[\d{1,6}\]`))?", re.DOTALL
)

_Shape = TypeVar("_Shape", bound=msgspec.Struct)


class Inbox:
    """Bodies that are still arriving. They take no place in the queue, and only their own bytes."""

    def __init__(self, most_each: int, most_in_all: int) -> None:
        self._most_each, self._left = most_each, most_in_all

    async def chunks(self, request: Request) -> AsyncGenerator[bytes, None]:
        now, size, stream = asyncio.get_running_loop().time, 0, request.stream()
        deadline = now() + _SECONDS_IN_HAND
        try:
            while True:
                async with asyncio.timeout_at(deadline):
                    if (chunk := await anext(stream, None)) is None:
                        return
                deadline = min(deadline + len(chunk) / _BYTES_A_SECOND, now() + _SECONDS_IN_HAND)
                size, self._left = size + len(chunk), self._left - len(chunk)
                if size > self._most_each:
                    raise _too_large(self._most_each)
                if size > _SMALL and self._left < 0:
                    raise busy("The service is busy with other uploads. Try again in a moment.")
                yield chunk
        except (TimeoutError, ClientDisconnect):
            raise Refusal(408, "The body came too slowly.", {"Connection": "close"}) from None
        finally:
            self._left += size


class _InMemoryParser(MultiPartParser):
    spool_max_size = 0  # Never: by default, a file of over 1 MB goes to a temporary file.


def require_declared_size(request: Request, most: int) -> None:
    if int(request.headers.get("content-length", 0)) > most:
        raise _too_large(most)


def is_upload(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


async def read_json(request: Request, shape: type[_Shape], inbox: Inbox) -> _Shape:
    body = b"".join([chunk async for chunk in inbox.chunks(request)])
    with suppress(ValueError, RecursionError):  # Mending would add a fifth to a sound body's cost.
        return msgspec.json.decode(body, type=shape)
    try:
        return msgspec.json.decode(_well_formed(decode(body)), type=shape)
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
    """Read a form with up to `most` documents, each as a field named `file`."""
    async with aclosing(inbox.chunks(request)) as chunks:
        parser = _InMemoryParser(request.headers, chunks, max_files=most, max_fields=_MOST_FIELDS)
        try:
            form = await parser.parse()
        except MultiPartException as error:
            raise Refusal(422, f"The form cannot be read. {error.message}") from None
        except FormParserError:  # Older Starlette lets this through.
            raise Refusal(422, "The form cannot be read.") from None
    files = [file for file in form.getlist("file") if isinstance(file, UploadFile)]
    if not files:
        raise Refusal(422, "The form needs one document as `file`, as in `curl -F file=@a.pdf`.")
    fields: dict[str, Any] = {name: form[name] for name in form if name != "file" and form[name]}
    if "profiles" in fields:
        fields["profiles"] = form.getlist("profiles")
    try:
        options = msgspec.convert(fields, Options, strict=False)
    except msgspec.ValidationError as error:
        raise _invalid(error, Options) from None
    return [Upload(await file.read(), file.filename or "") for file in files], options


def _well_formed(json: str) -> str:
    """A text that was cut to a length in JavaScript or Java may end in half of an emoji."""
    return _HALF_A_PAIR.sub(lambda escape: r"\ufffd" if escape[1] else escape[0], json)


def _too_large(most: int) -> Refusal:
    return Refusal(413, f"The request is over the limit of {most / 1e6:g} MB.")


def _invalid(error: msgspec.ValidationError, shape: type[msgspec.Struct]) -> Refusal:
    """msgspec names types and known fields. Only an unknown field's name is the caller's."""
    cause = str(error)
    if cause.endswith("at `$.date`"):
        return Refusal(422, "`date` must be a real day, written like 2026-03-31.")
    if unknown := _UNKNOWN_FIELD.fullmatch(cause):
        known = ", ".join((Content if unknown[1] else shape).__struct_fields__)
        cause = f"{unknown[1] or 'It'} has an unknown field. It takes: {known}"
    return Refusal(422, f"The request is not valid. {cause}.")
