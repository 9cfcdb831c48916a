"""A checked document, with what a report derives from its text and its result."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np

from spotmark._base.arrays import Mask
from spotmark.documents.document import Document
from spotmark.pipeline.shared_text import Review
from spotmark.report.numbering import Numbering, Span
from spotmark.result import Passage, Result, Tokens, rounded
from spotmark.text.readings import hiding_mask, undoes_hiding

MAX_REFERENCE = 200


@dataclass(frozen=True, kw_only=True)
class SharedText:
    """What a flagged document has in common with others that were checked with it."""

    count: int  # Of those others.
    names: Sequence[str] = ()  # Only the reviewer may see these, as they tell of other people.
    was_discounted: bool  # Whether that text matches the key too weakly to count in full.


@dataclass(frozen=True)
class CheckedDocument:
    """A document with its result. That is all that a report is made from: it has no key.

    Attributes:
        name: What the report calls the document, which is usually its path.
        source: The document that was checked.
        result: What the check found.
        show_tokens: Whether the report gives the values at each token.
        coarse: Whether an access level has cut the result down. Its p-values are then only bands,
            it has no counts of tokens, and the report does not say how it was computed.
        truth: Where the model's words really are, if that is known, as it is in the demo.
        reference: The user's own label for the report, such as a case number.
        among: The number of files that were checked together.
        shared: What it has in common with those files, if that bears on the finding.
    """

    name: str
    source: Document
    result: Result
    show_tokens: bool = False
    coarse: bool = False
    truth: Sequence[Span] | None = None
    reference: str = ""
    among: int = 1
    shared: SharedText | None = None

    def reviewed(self, review: Review, others: Sequence[str]) -> Self:
        """Apply the review of its finding. `others` names the documents that share its text."""
        if not review.shared_with:
            return self
        count = len(others) or review.shared_with
        shared = SharedText(count=count, names=others, was_discounted=review.is_change)
        return replace(self, result=review.applied_to(self.result), shared=shared)

    def for_sharing(self) -> Self:
        """Return a copy whose result is rounded, as every report and table must have it."""
        return self if self.coarse else replace(self, result=rounded(self.result))

    @property
    def text(self) -> str:
        """The text that was checked."""
        return self.source.text

    @property
    def is_found(self) -> bool:
        """Whether the verdict is that the text is watermarked."""
        return self.result.verdict == "watermarked"

    @property
    def log10_p_among_files(self) -> float:
        """The log10 of the p-value times the number of files, which is Bonferroni's correction."""
        return min(0.0, self.result.log10_p + math.log10(self.among))

    @property
    def stands(self) -> bool:
        """Whether the mark is still found after the correction for the number of files."""
        level = math.log10(self.result.method.alpha)
        return self.is_found and (self.among == 1 or self.log10_p_among_files <= level)

    @property
    def passages(self) -> list[Passage]:
        """The result's passages, or an empty list if it does not give them."""
        return self.result.passages or []

    @cached_property
    def profiles(self) -> list[str]:
        """The name of the best profile, and then of any other that has a passage."""
        others = (passage.profile for passage in self.passages)
        return list(dict.fromkeys([self.result.profile, *others]))

    @property
    def several_profiles(self) -> bool:
        """Whether the marks of more than one profile are found."""
        return len(self.profiles) > 1

    def profile_of(self, passage_number: int | None) -> str:
        """Return the profile of a passage, counted from 1. Other text goes by the best profile."""
        return self.passages[passage_number - 1].profile if passage_number else self.result.profile

    @cached_property
    def tokens(self) -> dict[str, Tokens]:
        """The values at each token, under each of `profiles` for which the result has them."""
        known = {**(self.result.other_tokens or {}), self.result.profile: self.result.tokens}
        return {name: tokens for name in self.profiles if (tokens := known.get(name))}

    @cached_property
    def passage_spans(self) -> list[Span]:
        """The passages' ranges of characters, without white space at their ends."""
        return [self.trimmed(passage.start, passage.end) for passage in self.passages]

    @property
    def share_in_passages(self) -> float:
        """The share of the text's characters that lie in passages."""
        return sum(end - start for start, end in self.passage_spans) / max(len(self.text), 1)

    def trimmed(self, start: int | None, end: int | None) -> Span:
        """Return a range of characters without the white space at its ends."""
        words = self.text[start:end]
        start = (start or 0) + len(words) - len(words.lstrip())
        return start, start + len(words.strip())

    def sections(self) -> Iterator[tuple[int, int, int | None]]:
        """Cut the whole text into passages and the gaps between them.

        Yield the start and end of each, with the passage's number, or None for a gap.
        """
        cuts = [0, *chain.from_iterable(self.passage_spans), len(self.text)]
        for index, (start, end) in enumerate(pairwise(cuts)):
            if start < end:
                yield start, end, (index + 1) // 2 if index % 2 else None

    @cached_property
    def underlined(self) -> Mask:
        """A mask of the characters to underline: the truth if known, or else the marked tokens."""
        spans = list(self.truth or [])
        if self.show_tokens and not spans:
            for tokens in self.tokens.values():
                if tokens.start is not None and tokens.end is not None:
                    spans += np.column_stack([tokens.start, tokens.end])[tokens.marked].tolist()
        underlined = np.zeros(len(self.text), dtype=np.bool_)
        for start, end in spans:
            underlined[start:end] = True
        return underlined

    @property
    def undid_hiding(self) -> bool:
        """Whether the mark was found with hidden characters or look-alike letters undone."""
        return self.is_found and undoes_hiding(self.result.reading)

    @property
    def undid_look_alikes(self) -> bool:
        """Whether the mark was found with look-alike letters undone."""
        return self.is_found and "look_alikes" in (self.result.reading or "")

    @cached_property
    def hidden(self) -> Mask:
        """A mask of the look-alike letters and hidden characters, if they were undone."""
        return hiding_mask(self.text) if self.undid_hiding else np.zeros(len(self.text), np.bool_)

    @cached_property
    def numbering(self) -> Numbering:
        """The numbers of the text's lines, pages or paragraphs."""
        return Numbering(self.source)

    def to_dict(self) -> dict[str, Any]:
        """Return the result in JSON's types, with what only the document can add.

        The user does not have the text that was extracted from a file, so its passages quote it.
        """
        record = self.result.to_dict(tokens=self.show_tokens)
        if self.source.kind != "text":
            for passage, span in zip(record["passages"] or [], self.passage_spans, strict=True):
                passage["text"] = self.text[passage["start"] : passage["end"]]
                if self.source.page_starts:
                    first, last = self.numbering.indices(*span)
                    passage |= {"first_page": first + 1, "last_page": last + 1}
            record["not_checked"] = list(self.source.not_checked)
        if self.shared:
            record["shared_with"] = self.shared.count
        return record
