"""The OpenAPI document. Routes read their own bodies, so each says here what it takes and gives."""

from typing import Any

import msgspec
from fastapi import FastAPI

from spotmark.service import schemas
from spotmark.service.refusals import CODES, Error

_REFERENCE = "#/components/schemas/{name}"
_SHAPES = (
    *(schemas.CheckRequest, schemas.UploadRequest, schemas.BatchRequest, schemas.DetectRequest),
    *(schemas.Answer, schemas.Answers, schemas.Detection, schemas.Info, schemas.Status),
    *(schemas.PublicKeys, Error),
)


def operation(
    gives: type | None, takes: type | None = None, form: type | None = None, *, public: bool = False
) -> dict[str, Any]:
    """Arguments for a route's decorator. With no `gives`, the answer is plain text."""
    statuses = [403] if public else [401, 403]
    if takes:
        statuses += 408, 413, 422, 429, 501, 503
    responses = {str(n): {"description": CODES[n], **_content(Error)} for n in statuses}
    responses["200"] = {"description": "Done", **_content(gives)}
    responses["default"] = {"description": "Any other error", **_content(Error)}
    extra: dict[str, Any] = {"responses": responses, "security": [] if public else [{"token": []}]}
    if takes:
        extra["requestBody"] = {"required": True, **_content(takes)}
    if form:
        extra["requestBody"]["content"] |= _content(form, "multipart/form-data")["content"]
    return {"openapi_extra": extra}


def _content(shape: type | None, media_type: str = "application/json") -> dict[str, Any]:
    if shape is None:
        return {"content": {"text/plain": {"schema": {"type": "string"}}}}
    return {"content": {media_type: {"schema": {"$ref": _REFERENCE.format(name=shape.__name__)}}}}


def add_components(app: FastAPI) -> None:
    app.openapi()["components"] = {
        "schemas": msgspec.json.schema_components(_SHAPES, ref_template=_REFERENCE)[1],
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
    }
