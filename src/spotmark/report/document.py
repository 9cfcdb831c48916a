"""A checked document, cut into the pieces that a report shows."""

import datetime
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self, TypeAlias

import numpy as np

from spotmark._base.arrays import Mask
from spotmark.documents.document import Document
from spotmark.pipeline.shared_text import Review
from spotmark.report.units import Units
from spotmark.result import Result, Tokens, rounded
from spotmark.text.readings import hiding_places, undoes_hiding

Span: TypeAlias = tuple[int, int]

MAX_REFERENCE = 200


@dataclass(frozen=True, kw_only=True)
class SharedText:
    """What a flagged document has in common with others that were checked with it."""

    count: int  # Of those others.
    names: Sequence[str] = ()
    was_discounted: bool  # Whether that text matches the key too weakly to count in full.


@dataclass(frozen=True, kw_only=True)
class CheckedDocument:
    """A text with its result. If `truth` is known, it is where the model's words really are.

    In a `coarse` result, p-values are only bands, and nothing says how it was computed.
    """

    name: str
    source: Document
    result: Result
    show_tokens: bool = False
    coarse: bool = False
    truth: Sequence[Span] | None = None
    date: datetime.date = field(default_factory=datetime.date.today)
    reference: str = ""
    among: int = 1  # The files that were checked together.
    shared: SharedText | None = None

    def reviewed(self, review: Review, others: Sequence[str]) -> Self:
        """Apply the review of its finding. `others` names the documents that share its text."""
        if not review.shared_with:
            return self
        count = len(others) or review.shared_with
        shared = SharedText(count=count, names=others, was_discounted=review.is_change)
        return replace(self, result=review.applied_to(self.result), shared=shared)

    def for_sharing(self) -> Self:
        """Round the result, as every report and table has it."""
        return self if self.coarse else replace(self, result=rounded(self.result))

    @property
    def text(self) -> str:
        return self.source.text

    @property
    def is_found(self) -> bool:
        return self.result.verdict == "watermarked"

    @property
    def log10_p_among_files(self) -> float:
        return min(0.0, self.result.log10_p + math.log10(self.among))

    @property
    def stands(self) -> bool:
        """Whether it is found after Bonferroni's correction for the number of files."""
        level = math.log10(self.result.method.alpha)
        return self.is_found and (self.among == 1 or self.log10_p_among_files <= level)

    @cached_property
    def profiles(self) -> list[str]:
        """The best, and then any other that has a passage."""
        others = (passage.profile for passage in self.result.passages or [])
        return list(dict.fromkeys([self.result.profile, *others]))

    def profile_of(self, passage: int | None) -> str:
        """By its number. What lies between passages is shown under the best."""
        return (self.result.passages or [])[passage - 1].profile if passage else self.result.profile

    def tokens_under(self, profile: str) -> Tokens | None:
        """Return the values at each token under one of the profiles that are found."""
        if profile == self.result.profile:
            return self.result.tokens
        return (self.result.other_tokens or {}).get(profile)

    @cached_property
    def passage_spans(self) -> list[Span]:
        return [self.trimmed(each.start, each.end) for each in self.result.passages or []]

    @property
    def share_in_passages(self) -> float:
        return sum(end - start for start, end in self.passage_spans) / max(len(self.text), 1)

    def trimmed(self, start: int | None, end: int | None) -> Span:
        """A range of characters, less any white space at its ends."""
        words = self.text[start:end]
        start = (start or 0) + len(words) - len(words.lstrip())
        return start, start + len(words.strip())

    def sections(self) -> Iterator[tuple[int, int, int | None]]:
        """The whole text in order: each passage with its number, and what lies between."""
        edges = [0, *(edge for span in self.passage_spans for edge in span), len(self.text)]
        for i, (start, end) in enumerate(pairwise(edges)):
            if start < end:
                yield start, end, (i + 1) // 2 if i % 2 else None

    def underlined(self) -> Mask:
        spans = list(self.truth or [])
        for tokens in map(
            self.tokens_under, self.profiles if self.show_tokens and not spans else ()
        ):
            if tokens and tokens.start is not None and tokens.end is not None:
                spans += np.stack([tokens.start, tokens.end], axis=1)[tokens.marked].tolist()
        underlined = np.zeros(len(self.text), dtype=np.bool_)
        for start, end in spans:
            underlined[start:end] = True
        return underlined

    @property
    def undid_hiding(self) -> bool:
        return self.is_found and undoes_hiding(self.result.reading)

    @cached_property
    def hidden(self) -> Mask:
        """The look-alike letters and hidden characters, if they were undone to find the mark."""
        return hiding_places(self.text) if self.undid_hiding else np.zeros(len(self.text), np.bool_)

    @cached_property
    def units(self) -> Units:
        return Units(self.source)

    def to_dict(self) -> dict[str, Any]:
        """The result's JSON. Text that was extracted is not at hand, so passages quote it."""
        record = self.result.to_dict(tokens=self.show_tokens)
        if self.source.kind != "text":
            for passage, span in zip(record["passages"] or [], self.passage_spans, strict=True):
                passage["text"] = self.text[passage["start"] : passage["end"]]
                if self.source.page_starts:
                    first, last = self.units.indices(*span)
                    passage["first_page"], passage["last_page"] = first + 1, last + 1
            record["not_checked"] = list(self.source.not_checked)
        if self.shared:
            record["shared_with"] = self.shared.count
        return record
