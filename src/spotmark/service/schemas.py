"""The types of requests and answers, and the OpenAPI document that is made from them."""

import datetime
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NotRequired, TypeAlias, TypedDict, cast

from msgspec import Meta, Struct
from msgspec.json import schema_components

from spotmark._base.arrays import Floats, Indices, Mask
from spotmark.pipeline.shared_text import FEWEST_SHARING
from spotmark.report.document import MAX_REFERENCE
from spotmark.report.files import FileRow
from spotmark.result import Passage, Result, Tokens, json_fields
from spotmark.service.refusals import CODES, Error
from spotmark.service.tokens import Level

_SCHEMA_PATH = "#/components/schemas/{name}"

MOST_LISTED = 500  # Files in an archive, or in the page's list.
LONGEST_NAME = 1000

_Name: TypeAlias = Annotated[str, Meta(max_length=LONGEST_NAME)]
_Phrase: TypeAlias = Annotated[str, Meta(pattern="^[0-9a-f]{16}$", max_length=16)]
_TokenIds: TypeAlias = list[Annotated[int, Meta(ge=0, le=2**32 - 1)]]
_Band: TypeAlias = Annotated[float, Meta(description="The p-value's band: 1, alpha, 1e-6 or 1e-9.")]
_Stands: TypeAlias = Annotated[
    bool | None,
    Meta(description="Whether a finding stands among so many files. Null if the level can't tell."),
]
_KeyAlone: TypeAlias = Annotated[
    bool, Meta(description="Present if the assist model was not answering, and was done without.")
]
_Prompt: TypeAlias = Annotated[
    str | list[dict[str, Any]] | None,
    Meta(description="What the model was asked: a text, or chat messages. Needs level full."),
]


class Content(Struct, kw_only=True, forbid_unknown_fields=True):
    """One document of a batch. Give exactly one of `text` and `token_ids`."""

    text: str | None = None
    token_ids: _TokenIds | None = None
    prompt: _Prompt = None
    id: Annotated[str | int | None, Meta(description="Comes back with the result.")] = None


class Listing(Struct, kw_only=True, forbid_unknown_fields=True):
    """A document's place in a list that the caller keeps. In a form it is written as JSON."""

    name: _Name
    provisional: Annotated[
        bool, Meta(description="Have a finding say that it was not compared with the others.")
    ] = False
    shared: Annotated[
        dict[_Phrase, Annotated[int, Meta(ge=FEWEST_SHARING, le=MOST_LISTED)]],
        Meta(description="Those of its `phrases` that several files have, and how many do."),
    ] = {}
    sharers: Annotated[
        list[_Name],
        Meta(max_length=MOST_LISTED, description="The other files with half or more of those."),
    ] = []


class Options(Struct, kw_only=True, forbid_unknown_fields=True):
    """The options that every request for a check takes beside its content."""

    profiles: Annotated[list[str] | None, Meta(description="Try only these.")] = None
    date: Annotated[datetime.date | None, Meta(description="Try those in service then.")] = None
    prompt: _Prompt = None
    localize: Annotated[bool, Meta(description="False gives only the verdict, faster.")] = True
    tokens: Annotated[bool, Meta(description="Add token-level values. Needs level full.")] = False
    receipt: Annotated[bool, Meta(description="Add a signed receipt.")] = False
    report: Annotated[bool, Meta(description="Add the HTML report. Not for token ids.")] = False
    reference: Annotated[str, Meta(max_length=MAX_REFERENCE, description="For the report.")] = ""
    among: Annotated[
        int, Meta(ge=1, le=10**6, description="How many files you are checking together.")
    ] = 1
    ocr_language: Annotated[
        str | None, Meta(description="Of scans and pictures, such as deu+eng.")
    ] = None
    listing: Annotated[
        Listing | None, Meta(description="Add `row` and `phrases`. Not for a batch.")
    ] = None


class CheckRequest(Options, kw_only=True):
    """A request to check one text. Give exactly one of `text` and `token_ids`."""

    text: str | None = None
    token_ids: _TokenIds | None = None


class UploadRequest(Options, kw_only=True):
    """A form that uploads a document, of any kind that `spotmark check` reads."""

    file: Annotated[str, Meta(extra_json_schema={"format": "binary"})]


class BatchRequest(Options, kw_only=True):
    """A request to check several documents, with allowance for text that they share.

    Each document counts against the rate limit.
    """

    documents: Annotated[list[Content], Meta(min_length=1)]


class ArchiveRequest(Struct):
    """A form that uploads a .zip archive."""

    file: Annotated[str, Meta(extra_json_schema={"format": "binary"})]


class Member(TypedDict):
    """A file of an archive: its path there, and its content or else why it cannot be checked."""

    path: str
    content: NotRequired[bytes]
    error: NotRequired[str]


class Members(TypedDict):
    """The files of an archive, and of the archives in it."""

    files: list[Member]


class TableRequest(Struct, forbid_unknown_fields=True):
    """The `row` of each answer. A file with no answer has only `name` and `not_checked`."""

    rows: Annotated[list[FileRow], Meta(max_length=MOST_LISTED)]


class Table(TypedDict):
    """The table of `spotmark check --csv`, and a report for each row that was not checked."""

    csv: str
    unread_reports: list[str]


class DetectRequest(Struct):
    """A request in the form that vLLM's example server takes."""

    text: str


class Detection(TypedDict):
    """An answer in the form that vLLM's example server gives."""

    score: float
    p_value: float
    num_scored_tokens: int
    is_watermarked: bool
    key_alone: NotRequired[_KeyAlone]


def _json_type(name: str, description: str, fields: Mapping[str, Any], required: str) -> Any:
    """Make a `TypedDict` of `fields`. `required` names, with spaces between, those always there."""
    types = {n: t if n in required.split() else NotRequired[t] for n, t in fields.items()}
    json_type = cast(Any, TypedDict)(name, types)
    json_type.__doc__ = description
    return json_type


# An answer's fields are those of `Result`, and what the service adds to them. Arrays become lists.
_LISTS: dict[Any, Any] = {Indices | None: list[int] | None, Floats | None: list[float] | None}
_LISTS |= {Mask: list[bool], Floats: list[float]}
_TokenValues = _json_type(
    "TokenValues",
    "Lists with one entry for each token.",
    {name: _LISTS[array] for name, array in json_fields(Tokens).items()},
    required=" ".join(json_fields(Tokens)),
)
_AnswerPassage = _json_type(
    "AnswerPassage",
    "A stretch of the text that passed a test for the mark.",
    {**json_fields(Passage), "p_at_most": _Band, "text": str, "first_page": int, "last_page": int},
    required="start end profile p_at_most",
)
_ADDED_FIELDS: dict[str, Any] = {"id": str | int, "schema_version": int, "level": Level}
_ADDED_FIELDS |= {"p_at_most": _Band, "alpha": float, "shared_with": int}
_ADDED_FIELDS |= {"receipt": str, "report": str, "row": FileRow, "phrases": str}
_ADDED_FIELDS |= {"among": int, "stands_among_files": _Stands, "key_alone": _KeyAlone}
_RETYPED_FIELDS = {"profile": str | None, "tokens": _TokenValues | None}
_RETYPED_FIELDS["passages"] = list[_AnswerPassage] | None  # type: ignore[valid-type]
Answer = _json_type(
    "Answer",
    "The result of a check, with the fields that the caller's level allows.",
    {**_ADDED_FIELDS, **json_fields(Result), **_RETYPED_FIELDS},
    required="schema_version level verdict p_at_most alpha profile not_checked",
)


class Answers(TypedDict):
    """The results of a batch, in the order of its documents."""

    results: list[Answer]  # type: ignore[valid-type]


class Limits(Struct, frozen=True, kw_only=True):
    """The most that one request may hold. A token id counts as a character."""

    body_bytes: int
    characters: int
    documents: int


class Info(TypedDict):
    """What the caller's token allows, and how the service is set up."""

    version: str
    level: Level
    anonymous: bool
    rate: int | None
    alpha: float
    profiles: list[str]
    receipts: bool
    limits: Limits


class Status(TypedDict):
    """The answer of a health check that has passed."""

    status: Literal["ok"]
    key_alone: NotRequired[_KeyAlone]


class PublicKeys(TypedDict):
    """The public keys that verify receipts, as a JSON Web Key Set."""

    keys: list[dict[str, str]]


def operation(
    gives: type | None, takes: type | None = None, form: type | None = None, *, public: bool = False
) -> dict[str, Any]:
    """Return a route's entry in the OpenAPI document, as arguments for the route's decorator.

    Routes read their own bodies, so FastAPI cannot infer it. `gives` is the type of the answer, or
    None for plain text. `takes` is the type of a JSON body, and `form` that of a multipart one.
    A `public` route needs no token.
    """
    statuses = [403] if public else [401, 403]
    extra: dict[str, Any] = {"security": [] if public else [{"token": []}]}
    if takes or form:
        statuses += 408, 413, 422, 429, 501, 503
        extra["requestBody"] = {"required": True, "content": _content(takes) if takes else {}}
    if form:
        extra["requestBody"]["content"] |= _content(form, "multipart/form-data")
    responses = {str(n): {"description": CODES[n], "content": _content(Error)} for n in statuses}
    responses["200"] = {"description": "Done", "content": _content(gives)}
    responses["default"] = {"description": "Any other error", "content": _content(Error)}
    return {"openapi_extra": extra | {"responses": responses}}


def _content(body_type: type | None, media_type: str = "application/json") -> dict[str, Any]:
    """Return OpenAPI's `content` for a body of this type, or for plain text if it is None."""
    if body_type is None:
        return {"text/plain": {"schema": {"type": "string"}}}
    return {media_type: {"schema": {"$ref": _SCHEMA_PATH.format(name=body_type.__name__)}}}


def components() -> dict[str, Any]:
    """Return OpenAPI's `components`: the schemas that routes refer to, and the bearer scheme."""
    requests = (
        CheckRequest,
        UploadRequest,
        BatchRequest,
        ArchiveRequest,
        TableRequest,
        DetectRequest,
    )
    answers = Answer, Answers, Members, Table, Detection, Info, Status, PublicKeys, Error
    return {
        "schemas": schema_components((*requests, *answers), ref_template=_SCHEMA_PATH)[1],
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
    }
