"""Reading a request's body: within its limits, in memory, and quoting none of it."""

import asyncio
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, TypeVar

import msgspec
from python_multipart.exceptions import FormParserError
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect, Request

from spotmark.errors import InputError
from spotmark.service.checking import Upload
from spotmark.service.refusals import Refusal
from spotmark.service.schemas import Content, Options
from spotmark.text.files import decode

# A body has a few seconds, and one more for each so many bytes that have come.
_FIRST_SECONDS, _BYTES_A_SECOND = 10, 50_000
_MOST_FIELDS = 200
_UNKNOWN_FIELD = re.compile(
    r"Object contains unknown field .*?(?: - at (`\$\.documents\[\d{1,6}\]`))?", re.DOTALL
)

_Shape = TypeVar("_Shape", bound=msgspec.Struct)


class _InMemoryParser(MultiPartParser):
    spool_max_size = 0  # Never: by default, a file of over 1 MB goes to a temporary file.


def require_declared_size(request: Request, most: int) -> None:
    if int(request.headers.get("content-length", 0)) > most:
        raise _too_large(most)


def is_upload(request: Request) -> bool:
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


async def read_json(request: Request, shape: type[_Shape], most: int) -> _Shape:
    body = b"".join([chunk async for chunk in _chunks(request, most)])
    try:
        return msgspec.json.decode(decode(body), type=shape)
    except msgspec.ValidationError as error:
        raise _invalid(error, shape) from None
    except (msgspec.DecodeError, InputError, RecursionError) as error:
        cause = f" ({error})" if isinstance(error, msgspec.DecodeError) else ""
        raise Refusal(
            422,
            f'The body must be JSON, such as {{"text": "..."}}{cause}. A document goes to '
            "/v1/check as the field `file` of a multipart form.",
        ) from None


async def read_upload(request: Request, most: int) -> tuple[Upload, Options]:
    async with aclosing(_chunks(request, most)) as chunks:
        parser = _InMemoryParser(request.headers, chunks, max_files=1, max_fields=_MOST_FIELDS)
        try:
            form = await parser.parse()
        except MultiPartException as error:
            raise Refusal(422, f"The form cannot be read. {error.message}") from None
        except FormParserError:  # Older Starlette lets this through.
            raise Refusal(422, "The form cannot be read.") from None
    if not isinstance(file := form.get("file"), UploadFile):
        raise Refusal(422, "The form needs one document as `file`, as in `curl -F file=@a.pdf`.")
    fields: dict[str, Any] = {name: form[name] for name in form if name != "file" and form[name]}
    if "profiles" in fields:
        fields["profiles"] = form.getlist("profiles")
    try:
        options = msgspec.convert(fields, Options, strict=False)
    except msgspec.ValidationError as error:
        raise _invalid(error, Options) from None
    return Upload(await file.read(), file.filename or ""), options


async def _chunks(request: Request, most: int) -> AsyncGenerator[bytes, None]:
    start, size, stream = asyncio.get_running_loop().time(), 0, request.stream()
    while True:
        try:
            async with asyncio.timeout_at(start + _FIRST_SECONDS + size / _BYTES_A_SECOND):
                chunk = await anext(stream, None)
        except (TimeoutError, ClientDisconnect):
            raise Refusal(408, "The body came too slowly.", {"Connection": "close"}) from None
        if chunk is None:
            return
        if (size := size + len(chunk)) > most:
            raise _too_large(most)
        yield chunk


def _too_large(most: int) -> Refusal:
    return Refusal(413, f"The request is over the limit of {most / 1e6:g} MB.")


def _invalid(error: msgspec.ValidationError, shape: type[msgspec.Struct]) -> Refusal:
    """msgspec names types and known fields. Only an unknown field's name is the caller's."""
    cause = str(error)
    if unknown := _UNKNOWN_FIELD.fullmatch(cause):
        known = ", ".join((Content if unknown[1] else shape).__struct_fields__)
        cause = f"{unknown[1] or 'It'} has an unknown field. It takes: {known}"
    return Refusal(422, f"The request is not valid. {cause}.")
