"""What a check returns. It holds no key, and its fields, JSON, repr and pickle hold no text."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from decimal import ROUND_CEILING, Context, Decimal
from functools import cache, lru_cache
from typing import Any, Literal, TypeAlias, get_type_hints

import msgspec

from spotmark._base.arrays import Floats, Indices, Mask, TokenIds
from spotmark.documents.document import Document
from spotmark.stats.fraction.interval import Fraction
from spotmark.stats.pooling.marked_texts import TextCount

SCHEMA_VERSION = 1
MIN_SCORED_FOR_NOT_FOUND = 50

Verdict: TypeAlias = Literal["watermarked", "not_found", "inconclusive"]


_NOT_IN_JSON = {"in_json": False}


@dataclass(frozen=True, slots=True, kw_only=True)
class Passage:
    """A stretch of the text that passed a test for the mark. Its ranges are half-open.

    Attributes:
        start: Where it starts, in characters of the caller's text. None for token ids.
        end: Where it ends, counted in the same way.
        token_start: Where it starts, in tokens.
        token_end: Where it ends, in tokens.
        profile: The name of the profile whose mark it carries.
        log10_p: log10 of the p-value for "nothing here is marked", corrected for the search.
            That p-value may exceed alpha.
    """

    start: int | None
    end: int | None
    token_start: int
    token_end: int
    profile: str
    log10_p: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Repeat:
    """A stretch that copies a passage, and so has no evidence of its own. See `Passage`."""

    start: int | None
    end: int | None
    token_start: int
    token_end: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Undecided:
    """A stretch that is in no passage, and that the evidence does not speak against.

    It may be the model's or anyone else's. Its fields are those of a `Passage`'s place.
    """

    start: int | None
    end: int | None
    token_start: int
    token_end: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Extent:
    """How much of a text the mark covers, as shares of its characters, or of its token ids.

    Attributes:
        low: The share that is in passages.
        high: The most that the mark may cover: all but the stretches with evidence against it.
    """

    low: float
    high: float


@dataclass(frozen=True, slots=True, kw_only=True, eq=False, repr=False)
class Tokens:
    """Arrays with one entry a token. They show how to remove the mark, so share them with care.

    Attributes:
        start: Where each token starts in the caller's text. None for token ids.
        end: Where each token ends there.
        scored: Whether the token counts as evidence. One with a repeated context does not.
        pivot: The uniform value that the key gives it, in formats that have one.
        score: The localizer's score. By default it is the chance that the token is marked.
        marked: Whether the localizer marks it, at the chosen false discovery rate.
        surprisal: Minus the log of the chance of so large a pivot in unmarked text.
    """

    start: Indices | None
    end: Indices | None
    scored: Mask
    pivot: Floats | None
    score: Floats
    marked: Mask
    surprisal: Floats | None = field(default=None, metadata=_NOT_IN_JSON)

    def to_dict(self) -> dict[str, Any]:
        """Return the arrays as lists, by name. `surprisal` is left out."""
        arrays = {name: getattr(self, name) for name in json_fields(Tokens)}
        return {name: None if array is None else array.tolist() for name, array in arrays.items()}

    def __len__(self) -> int:
        return len(self.scored)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tokens) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        return f"Tokens(n={len(self)}, marked={int(self.marked.sum())})"


@dataclass(frozen=True, slots=True, kw_only=True)
class Method:
    """How a result was computed. docs/results.md describes the fields."""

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
    # These four are None with localize=False.
    localizer: str | None  # Of the token marks.
    passages: str | None = None
    fraction: str | None
    fdr: float | None


UNKNOWN_EXTENT = Extent(low=0.0, high=1.0)  # A mark that is too weak to find may be anywhere.


class _SourceSlot:
    """A place for the document that was checked, which only a result's HTML reads.

    It is no dataclass field, so pickles, copies, comparisons and `asdict` all leave it out.
    """

    __slots__ = ("_source",)


@dataclass(frozen=True, slots=True, kw_only=True)
class Result(_SourceSlot):
    """Whether the watermark is in a text, how much of it survives, and where.

    No verdict says that a person wrote the text. docs/results.md says more of each field.

    Attributes:
        verdict: "watermarked", "not_found", or "inconclusive" if too little could be scored.
        p_value: The chance of such evidence in unmarked text, allowing for all that was tried.
        log10_p: Its logarithm, which stays finite where the p-value underflows.
        profile: The name of the profile with the most evidence.
        n_tokens: The length of the text, in that profile's tokens.
        n_scored: How many of them count as evidence.
        power: With an assist and no finding, the chance of finding a mark on all of such a text.
        fraction: The share of the scored tokens that still carry the mark, with an interval.
        passages: Where the mark is. This and the other places are None with `localize=False`.
        undecided: Where the mark may be too. It is empty unless a mark is found.
        extent: The least and the most of the text that the mark covers. With no finding, 0 and 1.
        repeats: The stretches that only copy a passage. They are undecided too.
        reading: The repairs under which the text gave the most evidence, or "as_written".
        hidden_characters: Counts of the invisible and look-alike characters, by code point.
        method: How the result was computed.
        not_checked: The parts of the file that could not be read.
        ocr_language: The language of text recognition (OCR), if any of the text was read by that.
        tokens: The values at each token, under the best profile.
        other_tokens: The same under each other profile that is found, by its name.
        was_hidden: Whether no mark at all is found until the hidden characters are undone.
    """

    verdict: Verdict
    p_value: float
    log10_p: float
    profile: str
    n_tokens: int
    n_scored: int
    power: float | None = None
    fraction: Fraction | None
    passages: list[Passage] | None
    undecided: list[Undecided] | None = None
    extent: Extent | None = None
    repeats: list[Repeat] | None = None
    reading: str | None = None
    hidden_characters: dict[str, int] | None = field(default=None, hash=False)
    method: Method
    not_checked: tuple[str, ...] = ()
    ocr_language: str | None = None
    tokens: Tokens | None = field(metadata=_NOT_IN_JSON)
    other_tokens: Mapping[str, Tokens] | None = field(
        default=None, repr=False, compare=False, metadata=_NOT_IN_JSON
    )
    was_hidden: bool = field(default=False, repr=False, metadata=_NOT_IN_JSON)

    @property
    def assist_may_help(self) -> bool:
        """Whether no mark was found and no assist was used, but one might well find a mark.

        It is no finding: it holds for up to one unmarked text in ten. It goes by the rounded
        p-value, so that it tells no more than a report does.
        """
        if self.verdict == "watermarked" or self.method.assist is not None:
            return False
        # At an alpha of 0.001, this asks for p <= 0.1, and of a short text p <= 0.01.
        thirds = 1 if self.verdict == "not_found" else 2
        needed = thirds * min(math.log10(self.method.alpha) / 3, -1)
        return round_log10_p(self.log10_p, _steps_a_decade(self.n_scored)) <= needed + 1e-9

    def to_dict(self, *, tokens: bool = False) -> dict[str, Any]:
        """Return the result in JSON's types, with a `schema_version`.

        Args:
            tokens: Whether to add the values at each token, which show how to remove the mark.
        """
        values = {name: getattr(self, name) for name in json_fields(Result)}
        record: dict[str, Any] = {"schema_version": SCHEMA_VERSION, **msgspec.to_builtins(values)}
        if not_checked := record.pop("not_checked"):
            record["not_checked"] = list(not_checked)
        if self.ocr_language is None:
            del record["ocr_language"]
        if tokens:
            record["tokens"] = None if self.tokens is None else self.tokens.to_dict()
        return record

    def to_json(self, *, tokens: bool = False) -> str:
        """Return what `to_dict` gives, as one line of JSON."""
        return json.dumps(self.to_dict(tokens=tokens), allow_nan=False)

    def to_html(self, text: str | None = None) -> str:
        """Return the verdict, and the text shaded as in a report, as a fragment of HTML.

        It is what a notebook shows. It runs nothing, loads nothing, and styles only itself. Its
        figures are rounded as a report's are. For token ids, or with `localize=False`, it has only
        the verdict and the figures.

        Args:
            text: The text that was checked. Only a copied or unpickled result needs it again.

        Raises:
            InputError: `text` is given, and the result is not that of a text of its length.

        Example:
            >>> from spotmark import Profile, Verifier
            >>> result = Verifier(Profile("vllm", {"key": 20260101})).check(token_ids=range(200))
            >>> "No watermark found" in result.to_html()
            True
        """
        from spotmark.report.notebook import document_for, render_fragment

        source = getattr(self, "_source", None) if text is None else document_for(self, text)
        return render_fragment(self, source)

    def _repr_html_(self) -> str:
        """Return what a notebook shows for the result."""
        return self.to_html()


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupResult:
    """Whether the watermark is in a group of texts. It is about no single one of them.

    A group that is `watermarked` has marked text somewhere, and any one text may be a person's.

    Attributes:
        verdict: "watermarked", "not_found", or "inconclusive" if too little could be scored.
        p_value: The chance of such evidence if no text is marked, allowing for all that was tried.
        log10_p: Its logarithm, which stays finite where the p-value underflows.
        profile: The name of the profile with the most evidence.
        n_texts: The number of texts, with their copies.
        n_scored: The tokens that count as evidence. Wording that the texts repeat counts once.
        marked_texts: How many of the texts carry that profile's mark, with an interval.
        alpha: The level that the p-value was compared with.
        not_checked: What could not be read.
    """

    verdict: Verdict
    p_value: float
    log10_p: float
    profile: str
    n_texts: int
    n_scored: int
    marked_texts: TextCount
    alpha: float
    not_checked: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return the result in JSON's types, with a `schema_version`."""
        record = {"schema_version": SCHEMA_VERSION, **msgspec.to_builtins(self)}
        return record | {"not_checked": list(self.not_checked)}

    def to_json(self) -> str:
        """Return what `to_dict` gives, as one line of JSON."""
        return json.dumps(self.to_dict(), allow_nan=False)


def verdict_for(p_value: float, alpha: float, n_scored: int) -> Verdict:
    """Return the verdict for a p-value that rests on this many scored positions."""
    if p_value <= alpha:
        return "watermarked"
    return "not_found" if n_scored >= MIN_SCORED_FOR_NOT_FOUND else "inconclusive"


def attach_source(result: Result, content: Document | TokenIds) -> Result:
    """Let a result show its text as HTML, if it has places in one, and return the same result."""
    if result.tokens is not None and isinstance(content, Document):
        object.__setattr__(result, "_source", content)
    return result


@cache
def json_fields(record_type: type) -> Mapping[str, Any]:
    """Return the names and types of the fields that a result, or a part of one, has in JSON.

    This is the one schema. The JSON, a scan's Parquet columns and the OpenAPI document follow it.

    >>> list(json_fields(Repeat))
    ['start', 'end', 'token_start', 'token_end']
    """
    types = get_type_hints(record_type)
    return {f.name: types[f.name] for f in fields(record_type) if f.metadata != _NOT_IN_JSON}


def to_log10(log_p: float) -> float:
    """Convert a natural logarithm to base 10."""
    return log_p / math.log(10) + 0.0  # Adding 0.0 turns -0.0 into 0.0.


def rounded(result: Result) -> Result:
    """Round a result so that it can be passed on. Its token-level values are left as they are.

    An exact p-value can be solved for the pivots behind it, and those for the key. So p is rounded
    up to a tenth of a decade, and to a whole decade where it rests on only a few pivots.
    """
    log10_p, p_value = rounded_p(
        result.log10_p, result.verdict, result.n_scored, result.method.alpha
    )
    result = replace(result, log10_p=log10_p, p_value=p_value)
    if result.fraction is None or result.passages is None:
        return result
    passages = [replace(each, log10_p=round_log10_p(each.log10_p)) for each in result.passages]
    return replace(result, fraction=round_fraction(result.fraction, 100), passages=passages)


def rounded_dict(result: Result) -> dict[str, Any]:
    """Return `rounded(result).to_dict()`, in half the time for a bare verdict."""
    if result.fraction is not None:
        return rounded(result).to_dict()
    record = result.to_dict()
    record["log10_p"], record["p_value"] = rounded_p(
        result.log10_p, result.verdict, result.n_scored, result.method.alpha
    )
    return record


def rounded_p(log10_p: float, verdict: str, n_scored: int, alpha: float) -> tuple[float, float]:
    """Return a log10 p and its p-value as they are passed on. A finding stays within alpha."""
    log10_p = round_log10_p(log10_p, _steps_a_decade(n_scored))
    p_value = p_value_of(log10_p)
    if verdict == "watermarked" and p_value > alpha:
        return math.log10(alpha), alpha
    return log10_p, p_value


def _steps_a_decade(n_scored: int) -> int:
    """Return how finely a p-value that rests on this many positions may be passed on."""
    return 10 if n_scored >= MIN_SCORED_FOR_NOT_FOUND else 1


def round_fraction(fraction: Fraction, steps: int) -> Fraction:
    """Round a fraction to multiples of 1 / `steps`, and the ends of its interval outwards."""
    return Fraction(
        estimate=round(fraction.estimate * steps) / steps,
        low=math.floor(fraction.low * steps + 1e-9) / steps,
        high=math.ceil(fraction.high * steps - 1e-9) / steps,
    )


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
