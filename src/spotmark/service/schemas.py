"""What requests and answers hold. The OpenAPI document is made from these."""

import datetime
from typing import Annotated, Any, Literal, NotRequired, TypeAlias, TypedDict

from msgspec import Meta, Struct

from spotmark.report.document import MAX_REFERENCE
from spotmark.result import Method, Repeat, Verdict
from spotmark.service.tokens import Level
from spotmark.stats.fraction.interval import Fraction

_Ids: TypeAlias = list[Annotated[int, Meta(ge=0, le=2**32 - 1)]]
_Band: TypeAlias = Annotated[float, Meta(description="The p-value's band: 1, alpha, 1e-6 or 1e-9.")]


_Asked: TypeAlias = Annotated[
    str | list[dict[str, Any]] | None,
    Meta(description="What the model was asked: a text, or chat messages. Needs level full."),
]


class Content(Struct, kw_only=True, forbid_unknown_fields=True):
    """Exactly one of a text and token ids."""

    text: str | None = None
    token_ids: _Ids | None = None
    prompt: _Asked = None
    id: Annotated[str | int | None, Meta(description="Comes back with the result.")] = None


class Options(Struct, kw_only=True, forbid_unknown_fields=True):
    profiles: Annotated[list[str] | None, Meta(description="Try only these.")] = None
    date: Annotated[datetime.date | None, Meta(description="Try those in service then.")] = None
    prompt: _Asked = None
    localize: Annotated[bool, Meta(description="False gives only the verdict, faster.")] = True
    tokens: Annotated[bool, Meta(description="Add token-level values. Needs level full.")] = False
    receipt: Annotated[bool, Meta(description="Add a signed receipt.")] = False
    report: Annotated[bool, Meta(description="Add the HTML report. Not for token ids.")] = False
    reference: Annotated[str, Meta(max_length=MAX_REFERENCE, description="For the report.")] = ""
    among: Annotated[
        int, Meta(ge=1, le=10**6, description="The files checked together, for the report.")
    ] = 1


class CheckRequest(Options, kw_only=True):
    """Exactly one of a text and token ids."""

    text: str | None = None
    token_ids: _Ids | None = None


class UploadRequest(Options, kw_only=True):
    """A document: any kind of file that `spotmark check` reads."""

    file: Annotated[str, Meta(extra_json_schema={"format": "binary"})]


class BatchRequest(Options, kw_only=True):
    """Each counts against the rate limit. Text that several share is allowed for."""

    documents: Annotated[list[Content], Meta(min_length=1)]


class DetectRequest(Struct):
    text: str


class Detection(TypedDict):
    score: float
    p_value: float
    num_scored_tokens: int
    is_watermarked: bool


class AnswerPassage(TypedDict):
    start: int | None
    end: int | None
    token_start: NotRequired[int]
    token_end: NotRequired[int]
    profile: str
    p_at_most: _Band
    log10_p: NotRequired[float]
    text: NotRequired[str]
    first_page: NotRequired[int]
    last_page: NotRequired[int]


class TokenValues(TypedDict):
    start: list[int] | None
    end: list[int] | None
    scored: list[bool]
    pivot: list[float] | None
    score: list[float]
    marked: list[bool]


class Answer(TypedDict):
    """A result, cut to the caller's level."""

    id: NotRequired[str | int]
    schema_version: int
    level: Level
    verdict: Verdict
    p_at_most: _Band
    alpha: float
    profile: str | None
    not_checked: list[str]
    power: NotRequired[float | None]
    fraction: NotRequired[Fraction | None]
    passages: NotRequired[list[AnswerPassage] | None]
    repeats: NotRequired[list[Repeat] | None]
    reading: NotRequired[str | None]
    hidden_characters: NotRequired[dict[str, int] | None]
    p_value: NotRequired[float]
    log10_p: NotRequired[float]
    n_tokens: NotRequired[int]
    n_scored: NotRequired[int]
    method: NotRequired[Method]
    tokens: NotRequired[TokenValues | None]
    shared_with: NotRequired[int]
    receipt: NotRequired[str]
    report: NotRequired[str]


class Answers(TypedDict):
    results: list[Answer]


class Limits(Struct, frozen=True, kw_only=True):
    """Of one request. A token id counts as a character."""

    body_bytes: int
    characters: int
    documents: int


class Info(TypedDict):
    version: str
    level: Level
    anonymous: bool
    rate: int | None
    alpha: float
    profiles: list[str]
    receipts: bool
    limits: Limits


class Status(TypedDict):
    status: Literal["ok"]


class PublicKeys(TypedDict):
    """A JSON Web Key Set."""

    keys: list[dict[str, str]]
