"""A checked document, cut into the pieces that a report shows."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from spotmark._base.arrays import Mask
from spotmark.result import Result
from spotmark.text.readers import Source

Span: TypeAlias = tuple[int, int]

_UNITS = {"text": "Lines", "pdf": "Pages"}


@dataclass(frozen=True, kw_only=True)
class Document:
    """A text with its result. If `truth` is known, it is where the model's words really are.

    In a `coarse` result, p-values are only bands, and nothing says how it was computed.
    """

    name: str
    source: Source
    result: Result
    show_tokens: bool = False
    coarse: bool = False
    truth: Sequence[Span] | None = None

    @property
    def text(self) -> str:
        return self.source.text

    @cached_property
    def passage_spans(self) -> list[Span]:
        return [self.trimmed(each.start, each.end) for each in self.result.passages or []]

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
        spans, tokens = self.truth or [], self.result.tokens
        if self.show_tokens and tokens and tokens.start is not None and tokens.end is not None:
            spans = spans or np.stack([tokens.start, tokens.end], axis=1)[tokens.marked].tolist()
        underlined = np.zeros(len(self.text), dtype=np.bool_)
        for start, end in spans:
            underlined[start:end] = True
        return underlined

    @property
    def unit(self) -> str:
        """What a reader would count to find a place in the file."""
        return _UNITS.get(self.source.kind, "Paragraphs")

    def place(self, start: int, end: int) -> Span:
        """The first and last unit of a range of characters, counted from 1."""
        starts = self._unit_starts
        return bisect_right(starts, start), bisect_right(starts, max(start, end - 1))

    @cached_property
    def _unit_starts(self) -> Sequence[int]:
        breaks = re.finditer(r"\r\n?|\n" if self.unit == "Lines" else r"\n+", self.text)
        return self.source.page_starts or [0, *(each.end() for each in breaks)]

    def to_dict(self) -> dict[str, Any]:
        """The result's JSON. Text that was extracted is not at hand, so passages quote it."""
        record = self.result.to_dict(tokens=self.show_tokens)
        if self.source.kind != "text":
            for passage, span in zip(record["passages"] or [], self.passage_spans, strict=True):
                passage["text"] = self.text[passage["start"] : passage["end"]]
                if self.source.page_starts:
                    passage["first_page"], passage["last_page"] = self.place(*span)
            record["not_checked"] = list(self.source.not_checked)
        return record
