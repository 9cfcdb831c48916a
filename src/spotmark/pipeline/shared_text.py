"""Text that several documents share, such as a form or a mail disclaimer.

One key gives a phrase the same pivots wherever it stands, so one chance match would flag all those
documents together. A finding that rests on shared text is therefore judged again. That can only
raise its p-value, which thus stays valid. docs/methods.md has the rule.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from spotmark._base.arrays import Indices
from spotmark.pipeline.tokens import Candidates
from spotmark.result import UNKNOWN_EXTENT, Result
from spotmark.stats.prior.boilerplate import PHRASE_CONTEXT, Digests, phrase_digests

FEWEST_SHARING = 3  # Documents.
_FEWEST_TO_REPORT = 30  # Shared phrases. Unrelated texts have a few in common.
# Text that m documents share must reach alpha / m**2, within these bounds on the divisor.
_LEAST_PENALTY = 100
_GREATEST_PENALTY = 10**6
_GREATEST_HELP = 10  # Otherwise it can lower the p-value of a document's own words by this factor.
# So far below alpha, in decades, either the own words or the shared ones pass by themselves.
_BEYOND_DOUBT = 12
_MOST_COUNTED = 8_000_000  # Phrases. This and the next bound the memory.
_MOST_SHARED = 1_000_000


class PhraseCounts(NamedTuple):
    """The sorted digests of some phrases, and in how many documents each stands."""

    digests: Digests
    counts: Indices

    def among(self, phrases: Digests) -> "PhraseCounts":
        """Keep the counts of the given phrases only. The time grows with their number alone."""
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
        """Count one document, which has these distinct phrases."""
        self.add(PhraseCounts(phrases, np.ones(len(phrases), np.int64)))

    def add(self, counts: PhraseCounts) -> None:
        """Add counts that were made elsewhere, such as on a worker."""
        self._parts.append(counts)
        self._waiting += len(counts.digests)
        if self._waiting > _MOST_COUNTED:
            self.total()

    def total(self) -> PhraseCounts:
        """Merge all that has been added, and return it."""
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
    """Keep the phrases that are in `least_count` documents or more, and at most `most` of them."""
    places = np.flatnonzero(phrases.counts >= least_count)
    if len(places) > most:
        places = np.sort(places[np.argsort(-phrases.counts[places], kind="stable")[:most]])
    return PhraseCounts(phrases.digests[places], phrases.counts[places])


def phrases_in(candidates: Candidates) -> Digests:
    """Return the sorted digests of a document's phrases, in all its readings and tokenizers."""
    distinct = {candidate for name in candidates for candidate in candidates[name]}
    digests = [phrase_digests(candidate.tokens.ids, PHRASE_CONTEXT) for candidate in distinct]
    return np.unique(np.concatenate(digests))


@dataclass(frozen=True)
class Review:
    """What becomes of a finding once shared text is allowed for. By default, nothing changes."""

    shared_with: int = 0  # Other documents, or 0 if it shares too little to matter.
    raised_log10_p: float | None = None  # If it is still found, on less evidence.
    own_result: Result | None = None  # If it is not: the verdict on its own words.

    @property
    def is_change(self) -> bool:
        """Whether the review changes the p-value."""
        return self.raised_log10_p is not None or self.own_result is not None

    def applied_to(self, found: Result) -> Result:
        """Return the flagged result as this review leaves it."""
        if self.raised_log10_p is not None:
            return replace(found, log10_p=self.raised_log10_p, p_value=10**self.raised_log10_p)
        if self.own_result is not None and found.passages is not None:
            return replace(
                self.own_result, passages=[], undecided=[], extent=UNKNOWN_EXTENT, repeats=[]
            )
        return self.own_result or found


def review_finding(
    check_without: Callable[[Digests], Result],
    alpha: float,
    log10_p: float,
    phrases: Digests,
    shared: PhraseCounts,
) -> Review:
    """Judge again a flagged document, which has this p-value and these phrases.

    `check_without` gives the document's verdict with some phrases left unscored.
    """
    common = shared.among(phrases)
    if not len(common.digests):
        return Review()
    documents = int(np.median(common.counts))
    is_worth_reporting = len(common.digests) >= min(_FEWEST_TO_REPORT, len(phrases) / 2)
    unchanged = Review(shared_with=documents - 1 if is_worth_reporting else 0)
    level = math.log10(alpha)
    if log10_p <= level - _BEYOND_DOUBT:
        return unchanged

    # Do the document's own words carry nearly all of its evidence?
    own = check_without(common.digests)
    helped_log10_p = own.log10_p - math.log10(_GREATEST_HELP)
    if helped_log10_p <= log10_p:
        return unchanged
    # Does the shared text by itself meet its higher bar?
    shared_alone = check_without(np.setdiff1d(phrases, common.digests))
    penalty = min(max(documents**2, _LEAST_PENALTY), _GREATEST_PENALTY)
    if shared_alone.log10_p + math.log10(penalty) <= level:
        return unchanged
    # If not, it can only lend the own words a little help.
    if helped_log10_p <= level:
        return Review(documents - 1, raised_log10_p=helped_log10_p)
    return Review(documents - 1, own_result=own)


def sharers(number: int, phrases: Sequence[Digests], shared: PhraseCounts) -> list[int]:
    """Return the numbers of the other documents that have half or more of one's shared phrases."""
    common = shared.among(phrases[number])
    return [
        other
        for other, theirs in enumerate(phrases)
        if other != number and 2 * len(common.among(theirs).digests) >= len(common.digests)
    ]
