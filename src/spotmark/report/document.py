"""A checked document, with what a report derives from its text and its result."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from spotmark._base.arrays import Mask
from spotmark.documents.document import Document
from spotmark.pipeline.shared_text import Review
from spotmark.report.hidden import count_look_alikes
from spotmark.report.numbering import Numbering, Span
from spotmark.result import Extent, Passage, Result, Tokens, rounded
from spotmark.text.readings import hiding_mask, undoes_hiding

MAX_REFERENCE = 200
_FEWEST_IN_A_DISGUISE = 20  # Look-alike letters. A few can be slips of a bilingual keyboard.


class Stretch(NamedTuple):
    """A range of characters that is all shown in one way."""

    start: int
    end: int
    kind: Literal["passage", "undecided", "plain"]


@dataclass(frozen=True, kw_only=True)
class Place:
    """Passages of one profile that have only undecided text or white space between them."""

    start: int
    end: int
    profile: str
    passages: int  # Their number.
    log10_p: float  # The least of theirs, each of which is corrected for the whole search.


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
        told_to_stand: For a coarse result, whether the full one stands among those files. None
            if the access level does not tell.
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
    told_to_stand: bool | None = None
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

    @cached_property
    def stands(self) -> bool | None:
        """Whether the mark is still found after the correction for the number of files.

        It is None if only a band of the p-value is known, and that does not settle it. It goes by
        the rounded p-value, so that every output gives the same answer.
        """
        if not self.is_found or self.among == 1:
            return self.is_found
        if self.told_to_stand is not None:
            return self.told_to_stand
        log10_p = log10_p_among(self.for_sharing().result.log10_p, self.among)
        if log10_p <= math.log10(self.result.method.alpha):
            return True
        return None if self.coarse else False

    @property
    def is_in_doubt(self) -> bool:
        """Whether a mark is found, but is not known to stand among so many files."""
        return self.is_found and not self.stands

    @property
    def extent(self) -> Extent | None:
        """How much of the text the mark covers, or None if none is found or that is not given."""
        return self.result.extent if self.is_found else None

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

    def profile_of(self, place_number: int | None) -> str:
        """Return the profile of a place, counted from 1. Other text goes by the best profile."""
        return self.places[place_number - 1].profile if place_number else self.result.profile

    @cached_property
    def tokens(self) -> dict[str, Tokens]:
        """The values at each token, under each of `profiles` for which the result has them."""
        known = {**(self.result.other_tokens or {}), self.result.profile: self.result.tokens}
        return {name: tokens for name in self.profiles if (tokens := known.get(name))}

    @cached_property
    def passage_spans(self) -> list[Span]:
        """The passages' ranges of characters, without white space at their ends."""
        return [self.trimmed(passage.start, passage.end) for passage in self.passages]

    @cached_property
    def undecided_spans(self) -> list[Span]:
        """The undecided ranges of characters that hold more than white space, without that."""
        spans = [self.trimmed(each.start, each.end) for each in self.result.undecided or []]
        return [(start, end) for start, end in spans if start < end]

    @cached_property
    def places(self) -> list[Place]:
        """The passages in order, with neighbours joined."""
        places: list[Place] = []
        for passage, (start, end) in zip(self.passages, self.passage_spans, strict=True):
            if start == end:
                continue
            place = Place(
                start=start, end=end, profile=passage.profile, passages=1, log10_p=passage.log10_p
            )
            if places and self._are_neighbours(places[-1], place):
                earlier = places.pop()
                log10_p = min(earlier.log10_p, place.log10_p)
                place = replace(earlier, end=end, passages=earlier.passages + 1, log10_p=log10_p)
            places.append(place)
        return places

    def _are_neighbours(self, first: Place, second: Place) -> bool:
        """Return whether two places have one profile, and no decided words between them."""
        return first.profile == second.profile and all(
            kind == "undecided" or self.text[start:end].isspace()
            for start, end, kind in self.stretches(first.end, second.start)
        )

    def is_firm(self, place: Place) -> bool:
        """Return whether a place holds a passage that would be a finding by itself.

        Any other place is tentative. So are all places of a finding that is in doubt, or whose
        shared text counts for little, since a passage's p-value allows for neither.
        """
        if self.is_in_doubt or (self.shared and self.shared.was_discounted):
            return False
        return place.log10_p <= math.log10(self.result.method.alpha)

    def trimmed(self, start: int | None, end: int | None) -> Span:
        """Return a range of characters without the white space at its ends."""
        words = self.text[start:end]
        start = (start or 0) + len(words) - len(words.lstrip())
        return start, start + len(words.strip())

    def sections(self) -> Iterator[tuple[int, int, int | None]]:
        """Cut the whole text into places and the gaps between them.

        Yield the start and end of each, with the place's number, or None for a gap.
        """
        edges = chain.from_iterable((place.start, place.end) for place in self.places)
        for index, (start, end) in enumerate(pairwise([0, *edges, len(self.text)])):
            if start < end:
                yield start, end, (index + 1) // 2 if index % 2 else None

    def stretches(self, start: int, end: int) -> Iterator[Stretch]:
        """Cut a range of characters into passages, undecided text and the rest."""
        index = bisect_right(self._shaded, start, key=lambda stretch: stretch.end)
        while index < len(self._shaded) and self._shaded[index].start < end:
            shaded = self._shaded[index]
            if start < shaded.start:
                yield Stretch(start, shaded.start, "plain")
                start = shaded.start
            until = min(shaded.end, end)
            if start < until:
                yield Stretch(start, until, shaded.kind)
                start = until
            index += 1
        if start < end:
            yield Stretch(start, end, "plain")

    @cached_property
    def _shaded(self) -> list[Stretch]:
        """The passages and the undecided stretches, in order."""
        passages = [Stretch(*span, "passage") for span in self.passage_spans]
        undecided = [Stretch(*span, "undecided") for span in self.undecided_spans]
        return sorted(passages + undecided)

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

    @property
    def look_alikes(self) -> int:
        """The number of letters that stand in for their twins of another alphabet."""
        return count_look_alikes(self.result.hidden_characters or {})

    @property
    def may_be_disguised(self) -> bool:
        """Whether no mark is found in a text that has too many look-alike letters for a slip."""
        return not self.is_found and self.look_alikes >= _FEWEST_IN_A_DISGUISE

    @property
    def assist_may_help(self) -> bool:
        """Whether to advise an assist. A coarse result has a p-value of 1, so it never does."""
        return self.result.assist_may_help and self.shared is None

    @property
    def shows_hidden(self) -> bool:
        """Whether a report points out the look-alike letters and hidden characters."""
        return self.undid_hiding or self.may_be_disguised

    @cached_property
    def hidden(self) -> Mask:
        """A mask of the look-alike letters and hidden characters, if they are to be shown."""
        return hiding_mask(self.text) if self.shows_hidden else np.zeros(len(self.text), np.bool_)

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
        if self.is_found and self.among > 1:
            record |= {"among": self.among, "stands_among_files": self.stands}
        return record


def log10_p_among(log10_p: float, files: int) -> float:
    """Return the log10 of a p-value times the number of files, which is Bonferroni's correction."""
    return min(0.0, log10_p + math.log10(files))
