"""Text that several documents share, such as a form or a mail disclaimer.

One key gives a phrase the same pivots wherever it stands, so one chance match would flag all those
documents together. A finding that rests on shared text is therefore judged again. That can only
raise its p-value, which thus stays valid. docs/methods.md has the rule.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from spotmark._base.arrays import Indices
from spotmark.pipeline import way
from spotmark.pipeline.pivots import Prompt
from spotmark.pipeline.setup import Setup
from spotmark.pipeline.tokens import TextOrIds, tokenize
from spotmark.result import Result
from spotmark.stats.prior.boilerplate import PHRASE_CONTEXT, Digests, phrase_digests

FEWEST_SHARING = 3  # Documents.
_FEWEST_WORTH_TELLING = 30  # Shared phrases. Unrelated texts have a few in common.
# Text that m documents share must reach alpha / m**2, within these bounds on the divisor.
_LEAST_PENALTY, _GREATEST_PENALTY = 100, 10**6
_GREATEST_HELP = 10  # Otherwise it can lower the p-value of a document's own words by this factor.
# So far below alpha, in decades, either the own words or the shared ones pass by themselves.
_BEYOND_DOUBT = 12
_MOST_COUNTED, _MOST_SHARED = 8_000_000, 1_000_000  # Phrases. These bound the memory.


class PhraseCounts(NamedTuple):
    """The sorted digests of some phrases, and in how many documents each stands."""

    digests: Digests
    counts: Indices

    def among(self, phrases: Digests) -> "PhraseCounts":
        """Keep those that are also in `phrases`, in time that only its length decides."""
        if not len(self.digests):
            return self
        places = self.digests.searchsorted(phrases).clip(max=len(self.digests) - 1)
        places = places[self.digests[places] == phrases]
        return PhraseCounts(self.digests[places], self.counts[places])


class PhraseCounter:
    """Counts the documents that each phrase stands in. Past a limit it forgets the rarest."""

    def __init__(self) -> None:
        self._parts = [PhraseCounts(np.empty(0, np.uint64), np.empty(0, np.int64))]
        self._waiting = 0

    def add_document(self, phrases: Digests) -> None:
        self.add(PhraseCounts(phrases, np.ones(len(phrases), np.int64)))

    def add(self, counts: PhraseCounts) -> None:
        self._parts.append(counts)
        self._waiting += len(counts.digests)
        if self._waiting > _MOST_COUNTED:
            self.total()

    def total(self) -> PhraseCounts:
        digests, counts = map(np.concatenate, zip(*self._parts, strict=True))
        distinct, places = np.unique(digests, return_inverse=True)
        sums = np.bincount(places, counts).astype(np.int64)
        self._parts = [_commonest(PhraseCounts(distinct, sums), 1, _MOST_COUNTED)]
        self._waiting = 0
        return self._parts[0]

    def shared(self) -> PhraseCounts:
        """Return the phrases that enough documents have for them to count as shared."""
        return _commonest(self.total(), FEWEST_SHARING, _MOST_SHARED)


def _commonest(phrases: PhraseCounts, least_count: int, most: int) -> PhraseCounts:
    places = np.flatnonzero(phrases.counts >= least_count)
    if len(places) > most:
        places = np.sort(places[np.argsort(-phrases.counts[places], kind="stable")[:most]])
    return PhraseCounts(phrases.digests[places], phrases.counts[places])


def phrases_of(setup: Setup, content: TextOrIds) -> Digests:
    """Return the sorted digests of a document's phrases, in all its readings and tokenizers."""
    [by_profile] = tokenize(setup, [content], offsets=False)
    candidates = {candidate for own in by_profile.values() for candidate in own}
    digests = [phrase_digests(each.tokens.ids, PHRASE_CONTEXT) for each in candidates]
    return np.unique(np.concatenate(digests))


@dataclass(frozen=True)
class Review:
    """What becomes of a finding once shared text is allowed for. By default, nothing changes."""

    shared_with: int = 0  # Other documents, or 0 if it shares too little to matter.
    raised_log10_p: float | None = None  # If it is still found, on less evidence.
    own_result: Result | None = None  # If it is not: the verdict on its own words.

    @property
    def is_change(self) -> bool:
        return self.raised_log10_p is not None or self.own_result is not None

    def applied_to(self, found: Result) -> Result:
        if self.raised_log10_p is not None:
            return replace(found, log10_p=self.raised_log10_p, p_value=10**self.raised_log10_p)
        if self.own_result is not None and found.passages is not None:
            return replace(self.own_result, passages=[], repeats=[])
        return self.own_result or found


def review_finding(
    setup: Setup,
    check: Callable[[Setup], Result],
    log10_p: float,
    phrases: Digests,
    shared: PhraseCounts,
) -> Review:
    """Judge again a flagged document, which has this p-value and these phrases.

    `check` gives the document's verdict under another setup.
    """
    common = shared.among(phrases)
    if not len(common.digests):
        return Review()
    documents = int(np.median(common.counts))
    is_worth_telling = len(common.digests) >= min(_FEWEST_WORTH_TELLING, len(phrases) / 2)
    unchanged = Review(documents - 1 if is_worth_telling else 0)
    level = math.log10(setup.alpha)
    if log10_p <= level - _BEYOND_DOUBT:
        return unchanged

    own = check(setup.ignoring(common.digests))
    helped_log10_p = own.log10_p - math.log10(_GREATEST_HELP)
    if helped_log10_p <= log10_p:
        return unchanged
    shared_alone = check(setup.ignoring(np.setdiff1d(phrases, common.digests)))
    penalty = min(max(documents**2, _LEAST_PENALTY), _GREATEST_PENALTY)
    if shared_alone.log10_p + math.log10(penalty) <= level:
        return unchanged
    if helped_log10_p <= level:
        return Review(documents - 1, raised_log10_p=helped_log10_p)
    return Review(documents - 1, own_result=own)


def review_together(
    setup: Setup,
    found: Mapping[int, tuple[TextOrIds, Prompt, Result]],
    phrases: Sequence[Digests],
) -> Iterator[tuple[int, Review, list[int]]]:
    """Review the `found` ones among some documents, which are numbered by their `phrases`.

    Yield each one's number, its review, and the numbers of the others that have its shared text.
    """
    counter = PhraseCounter()
    for own in phrases:
        counter.add_document(own)
    shared = counter.shared()
    for number, (content, prompt, result) in found.items():
        check = partial(way.check, content=content, prompt=prompt, localize=False)
        review = review_finding(setup, check, result.log10_p, phrases[number], shared)
        others = []
        if review.shared_with:
            common = shared.among(phrases[number])
            others = [
                other
                for other, theirs in enumerate(phrases)
                if other != number and 2 * len(common.among(theirs).digests) >= len(common.digests)
            ]
        yield number, review, others
