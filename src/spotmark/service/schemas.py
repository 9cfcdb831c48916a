"""What requests and answers hold. The OpenAPI document is made from these."""

import datetime
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NotRequired, TypeAlias, TypedDict, cast

from msgspec import Meta, Struct

from spotmark._base.arrays import Floats, Indices, Mask
from spotmark.report.document import MAX_REFERENCE
from spotmark.result import Passage, Result, Tokens, json_fields
from spotmark.service.tokens import Level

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


def _json_shape(name: str, description: str, fields: Mapping[str, Any], required: str) -> Any:
    """Make a type for the OpenAPI document, in which only the named fields are always there."""
    types = {n: t if n in required.split() else NotRequired[t] for n, t in fields.items()}
    shape = cast(Any, TypedDict)(name, types)
    shape.__doc__ = description
    return shape


_LISTS: dict[Any, Any] = {Indices | None: list[int] | None, Floats | None: list[float] | None}
_LISTS |= {Mask: list[bool], Floats: list[float]}
_TokenValues = _json_shape(
    "TokenValues",
    "Lists with one entry a token.",
    {name: _LISTS[array] for name, array in json_fields(Tokens).items()},
    required=" ".join(json_fields(Tokens)),
)
_AnswerPassage = _json_shape(
    "AnswerPassage",
    "A stretch that carries the mark.",
    {**json_fields(Passage), "p_at_most": _Band, "text": str, "first_page": int, "last_page": int},
    required="start end profile p_at_most",
)
Answer = _json_shape(
    "Answer",
    "A result, cut to the caller's level.",
    {
        **{"id": str | int, "schema_version": int, "level": Level, "p_at_most": _Band},
        **json_fields(Result),
        **{
            "alpha": float,
            "profile": str | None,
            "shared_with": int,
            "receipt": str,
            "report": str,
        },
        "passages": list[_AnswerPassage] | None,  # type: ignore[valid-type]
        "tokens": _TokenValues | None,
    },
    required="schema_version level verdict p_at_most alpha profile not_checked",
)


class Answers(TypedDict):
    """The results of a batch, in the order of its documents."""

    results: list[Answer]  # type: ignore[valid-type]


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
