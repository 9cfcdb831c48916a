"""What a check returns. Nothing in it holds a key or the text."""

import json
import math
from copy import copy
from dataclasses import asdict, dataclass, field, fields, replace
from decimal import ROUND_CEILING, Context, Decimal
from functools import lru_cache
from operator import attrgetter
from typing import Any, Literal, TypeAlias

from spotmark._base.arrays import Floats, Indices, Mask
from spotmark.stats.fraction.interval import Fraction

SCHEMA_VERSION = 1
MIN_SCORED_FOR_NOT_FOUND = 50

Verdict: TypeAlias = Literal["watermarked", "not_found", "inconclusive"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Passage:
    """A stretch that a reader would call the model's. Ranges are half-open."""

    start: int | None  # Code points of the caller's text; None if token ids were checked.
    end: int | None
    token_start: int
    token_end: int
    profile: str
    log10_p: float  # For "nothing here is marked", corrected for the search. It may exceed alpha.


@dataclass(frozen=True, slots=True, kw_only=True)
class Repeat:
    """A stretch that is in no passage because it copies one, and so has no evidence of its own."""

    start: int | None
    end: int | None
    token_start: int
    token_end: int


@dataclass(frozen=True, slots=True, kw_only=True, eq=False, repr=False)
class Tokens:
    """Arrays with one entry a token. They show how to remove the mark, so share them with care."""

    start: Indices | None
    end: Indices | None
    scored: Mask
    pivot: Floats | None
    score: Floats
    marked: Mask
    surprisal: Floats | None = None  # Not in JSON.

    def to_dict(self) -> dict[str, Any]:
        arrays = asdict(self)
        del arrays["surprisal"]
        return {name: None if array is None else array.tolist() for name, array in arrays.items()}

    def __len__(self) -> int:
        return len(self.scored)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tokens) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        return f"Tokens(n={len(self)}, marked={int(self.marked.sum())})"


@dataclass(frozen=True, slots=True, kw_only=True)
class Method:
    """How a result was computed."""

    spotmark_version: str
    format: str
    format_version: str
    context_width: int
    profiles_tried: int
    readings_tried: int = 1
    alpha: float
    test: str
    calibration: str
    reference: str
    assist: str | None
    assist_gave: str | None = None  # Such as "probabilities+rivals+prompt".
    # None with localize=False:
    localizer: str | None  # Of the token marks.
    passages: str | None = None
    fraction: str | None
    fdr: float | None


# Ten times as fast as `asdict`, which matters in a scan.
_METHOD_FIELDS = [each.name for each in fields(Method)]
_method_values = attrgetter(*_METHOD_FIELDS)


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    """Whether the watermark is in a text, how much of it survives, and where.

    No verdict says that a person wrote the text. The fields are described in docs/results.md.
    """

    verdict: Verdict
    log10_p: float
    p_value: float
    profile: str
    n_tokens: int
    n_scored: int
    power: float | None = None  # That a mark on all of such a text would have been found.
    fraction: Fraction | None
    passages: list[Passage] | None
    repeats: list[Repeat] | None = None
    tokens: Tokens | None
    reading: str | None = None
    hidden_characters: dict[str, int] | None = field(default=None, hash=False)
    not_checked: tuple[str, ...] = ()  # Parts of the file that `read_document` could not read.
    method: Method

    def to_dict(self, *, tokens: bool = False) -> dict[str, Any]:
        """The result in JSON's types. Token-level values are left out unless asked for."""
        record: dict[str, Any] = {
            "schema_version": SCHEMA_VERSION,
            "verdict": self.verdict,
            "p_value": self.p_value,
            "log10_p": self.log10_p,
            "profile": self.profile,
            "n_tokens": self.n_tokens,
            "n_scored": self.n_scored,
            "power": self.power,
            "fraction": None if self.fraction is None else asdict(self.fraction),
            "passages": None if self.passages is None else [asdict(p) for p in self.passages],
            "repeats": None if self.repeats is None else [asdict(r) for r in self.repeats],
            "reading": self.reading,
            "hidden_characters": copy(self.hidden_characters),
            "method": dict(zip(_METHOD_FIELDS, _method_values(self.method), strict=True)),
        }
        if self.not_checked:
            record["not_checked"] = list(self.not_checked)
        if tokens:
            record["tokens"] = None if self.tokens is None else self.tokens.to_dict()
        return record

    def to_json(self, *, tokens: bool = False) -> str:
        """One line of JSON."""
        return json.dumps(self.to_dict(tokens=tokens), allow_nan=False)


def to_log10(log_p: float) -> float:
    return log_p / math.log(10) + 0.0  # Adding 0.0 turns -0.0 into 0.0.


def rounded(result: Result) -> Result:
    """Round a result so that it can be passed on. Its token-level values are left as they are.

    An exact p-value can be solved for the pivots behind it, and those for the key. So p is rounded
    up to a tenth of a decade, and to a whole decade where it rests on only a few pivots.
    """
    steps_a_decade = 10 if result.n_scored >= MIN_SCORED_FOR_NOT_FOUND else 1
    log10_p = round_log10_p(result.log10_p, steps_a_decade)
    p_value = p_value_of(log10_p)
    if result.verdict == "watermarked" and p_value > result.method.alpha:
        p_value = result.method.alpha
        log10_p = math.log10(p_value)
    fraction = result.fraction and Fraction(
        estimate=round(result.fraction.estimate, 2),
        low=math.floor(result.fraction.low * 100 + 1e-9) / 100,
        high=math.ceil(result.fraction.high * 100 - 1e-9) / 100,
    )
    passages = result.passages and [
        replace(passage, log10_p=round_log10_p(passage.log10_p)) for passage in result.passages
    ]
    return replace(result, log10_p=log10_p, p_value=p_value, fraction=fraction, passages=passages)


def round_log10_p(log10_p: float, steps_a_decade: int = 10) -> float:
    """Round up, so that it is still a p-value.

    >>> round_log10_p(-3.27), round_log10_p(-0.04), round_log10_p(-1.9, 1)
    (-3.2, 0.0, -1.0)
    """
    return math.ceil(log10_p * steps_a_decade - 1e-9) / steps_a_decade


@lru_cache(maxsize=1024)
def p_value_of(log10_p: float) -> float:
    """Raise 10 to a power, and round up to three digits."""
    return float(Context(prec=3, rounding=ROUND_CEILING).power(10, Decimal(repr(log10_p))))
