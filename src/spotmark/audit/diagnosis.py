"""Finding out why an audit found few marks or none.

An answer's purpose is why it was requested, as `Purpose` lists: "answer" for ordinary traffic, and
others for trials of the server, such as "warm" for temperature 1. A variant is the audited key in
another format or under other settings. To pool answers is to give one verdict on them all.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations, pairwise, takewhile
from operator import eq
from statistics import median
from typing import NamedTuple

import numpy as np

from spotmark._base.arrays import TokenIds
from spotmark.assist.base import Assist
from spotmark.audit import faults, requests
from spotmark.audit.answers import Purpose, Reply, distinct, of_purpose
from spotmark.audit.assisted import share_of_first_choices
from spotmark.audit.faults import Fault
from spotmark.audit.measuring import checked_together, some_of_each, tokenized
from spotmark.audit.variants import Match, Subject, Variant, variants
from spotmark.errors import SpotmarkError
from spotmark.lab.study import Tracker
from spotmark.profiles.calibration import Calibration
from spotmark.profiles.loaded import LoadedProfile

# The share of pairs of ids that must agree. A model may split a word unlike its tokenizer.
SAME_TOKENIZER = 0.75
_TOKENS_SEARCHED = 8000
_TOKENS_SEARCHED_IN_LISTS = 800  # Green lists are slow, and their marks strong.
_GREEDY, _SAMPLED = 0.96, 0.85  # Shares of tokens that were the model's first choice.
_LONG_OPENING = 25  # Words.


class ServerFacts(NamedTuple):
    """What is known about the server. For a log, nothing is."""

    weights: str | None = None
    engine: str | None = None
    accepts_opt_in: bool = False  # Whether it accepted the requests that asked for the mark.
    n_marked: int = 0  # By its own counter, while it gave the answers that are measured.


def tokenizer_agreement(profile: LoadedProfile, answers: Sequence[Reply]) -> float | None:
    """Measure how well the profile's tokenizer agrees with the server's ids, from 0 to 1.

    It is the median, over answers, of the share of the profile's pairs of adjacent ids that the
    server's ids have too. It is None if no answer came with ids.
    """
    with_ids = [answer for answer in answers if len(answer.token_ids) >= 10][:100]
    shares = []
    for answer, ids in zip(with_ids, tokenized(profile, [a.text for a in with_ids]), strict=True):
        if pairs := set(pairwise(ids.tolist())):
            shares.append(len(pairs & set(pairwise(answer.token_ids))) / len(pairs))
    return median(shares) if shares else None


@dataclass(eq=False, repr=False)
class Diagnosis:
    """A search for the reason why a profile does not find these answers."""

    subject: Subject
    answers: Sequence[Reply]
    server: ServerFacts
    assist: Assist | None
    alpha: float
    tried: int = 0  # How many profiles and variants the last search tried.

    def __post_init__(self) -> None:
        """Keep up to 500 distinct answers of the traffic, and note if the tokenizers differ."""
        self._traffic = distinct(of_purpose(self.answers, "answer"))[:500]
        agreement = tokenizer_agreement(self.subject.profile, self._traffic)
        self._other_tokenizer = agreement is not None and agreement < SAME_TOKENIZER

    def causes(self, is_marked: bool, progress: Tracker, *, in_full: bool) -> list[Fault]:
        """Return the faults that explain why answers were missed. `in_full` is as in `search`.

        It looks for a wrong tokenizer, and for another profile or variant that reads the answers.
        Unless `is_marked`, which says that the profile does find the traffic as a whole, it also
        looks for a server that marks only on request or only at temperature 1. There is then
        always at least one fault, which may be a guess.
        """
        match = self.search(progress, in_full=in_full)
        causes = []
        if self._other_tokenizer:
            causes.append(faults.other_tokenizer(self.subject, self.server.weights, match))
        if match and match.profile is not self.subject.profile:
            causes.append(faults.misread(self.subject, match, self.tried, is_marked))
        if is_marked:
            return causes
        labels = [answer.settings for answer in self._traffic]
        if 2 * labels.count(requests.OPTED_OUT) > len(labels):
            return [*causes, faults.OPTED_OUT]
        if match and not self._shows_mark(match.profile, "answer"):
            if self._shows_mark(match.profile, "opted_in"):
                return [*causes, faults.ON_REQUEST]
            if self._shows_mark(match.profile, "warm"):
                evidence = "At temperature 1 the same server's answers are marked."
                return [*causes, faults.greedy(evidence)]
        return causes if match and causes else [*causes, self._guess_cause()]

    def search(self, progress: Tracker, *, in_full: bool = True) -> Match | None:
        """Return the profile or variant under which the pooled answers are marked, or None.

        It tries the audited profile, the keyring's others and, if `in_full`, the audited key in
        other formats and settings. Their number is kept in `tried`, and each p-value has
        Bonferroni's correction for it. Another profile of the keyring wins if it finds the mark.
        The audited one wins unless a variant does far better.
        """
        audited = self.subject.profile
        rivals: list[tuple[LoadedProfile, Variant | None]] = [(audited, None)]
        rivals += [(other, None) for other in self.subject.others]
        if in_full:
            bare = replace(audited, calibration=Calibration())
            rivals += [(replace(bare, keyed=v.keyed), v) for v in variants(self.subject)]
        self.tried = len(rivals)
        pooled_ids = cache(self._pooled_ids)
        matches = []
        for profile, variant in progress(rivals, "Trying other settings for this key"):
            is_slow = profile.keyed.needs_vocab_size and profile.keyed.draws_on_the_device
            most = _TOKENS_SEARCHED_IN_LISTS if is_slow else _TOKENS_SEARCHED
            # A variant has the audited profile's tokenizer.
            ids = pooled_ids(audited if variant else profile, most, "answer", "opted_in", "warm")
            result = checked_together(profile, ids, self.alpha)
            matches.append(Match(profile, variant, result.log10_p + math.log10(self.tried)))
        for match in matches[1 : 1 + len(self.subject.others)]:
            if match.log10_p <= math.log10(self.alpha):
                return match
        best = min(matches, key=lambda match: match.log10_p)
        # Some variants read a part of what a profile reads, or the very same. So a profile that
        # comes close to the best wins.
        threshold = min(math.log10(self.alpha), 0.7 * best.log10_p)
        close = [match for match in matches if match.log10_p <= threshold]
        if not close:
            return None
        return close[0] if close[0].variant is None else best

    def _pooled_ids(self, profile: LoadedProfile, most: int, *purposes: Purpose) -> list[TokenIds]:
        """Return the ids of the answers requested for these purposes, up to `most` ids in all."""
        return some_of_each([self._ids(profile, purpose) for purpose in purposes], most)

    def _ids(self, profile: LoadedProfile, purpose: Purpose) -> list[TokenIds]:
        """Return the ids of each answer with a purpose: the server's, if the tokenizers differ."""
        answers = self._traffic if purpose == "answer" else of_purpose(self.answers, purpose)
        if self._other_tokenizer:
            return [np.array(answer.token_ids, dtype=np.uint32) for answer in answers]
        return tokenized(profile, [answer.text for answer in answers])

    def _shows_mark(self, profile: LoadedProfile, purpose: Purpose) -> bool:
        """Return whether the answers with a purpose, pooled, are marked under a profile."""
        result = checked_together(profile, self._pooled_ids(profile, 4000, purpose), self.alpha)
        return result.verdict == "watermarked"

    def _guess_cause(self) -> Fault:
        """Guess why no mark is found, such as greedy decoding, another key or no mark at all.

        The clues are the requests' settings, how often an assist finds that the likeliest token
        was taken, how alike the answers to one prompt are, and which engine the server runs.
        """
        temperatures = [answer.temperature for answer in self._traffic]
        labels = [answer.settings for answer in self._traffic]
        if 2 * labels.count(requests.GREEDY) > len(labels):
            return faults.greedy("The requests ask for it.")
        if 2 * self.server.n_marked > len(labels):
            return faults.other_key("Its own counter shows that it marked requests meanwhile.")
        repeats = of_purpose(self.answers, "repeat")
        sample = repeats or [answer for answer in self._traffic if answer.prompt]
        first_choices = None
        if self.assist and sample:
            with suppress(SpotmarkError):
                first_choices = share_of_first_choices(self.assist, self.subject.profile, sample[0])
        if first_choices is not None and first_choices >= _GREEDY:
            evidence = f"{first_choices:.0%} of an answer's tokens were the model's likeliest."
            return faults.greedy(evidence)
        opening = _longest_common_opening(repeats)
        unmarked = of_purpose(self.answers, "opted_out_repeat")
        if opening >= _LONG_OPENING:
            varies = bool(unmarked) and _longest_common_opening(unmarked) < opening / 2
            if varies or (first_choices is not None and first_choices < _SAMPLED):
                return faults.other_key(
                    "Repeated answers agree word for word although they are sampled, as they do "
                    "under a single key."
                )
            if len({answer.text for answer in repeats}) == 1:
                both = (
                    "All answers to one prompt were the same. Greedy decoding does that, and so "
                    "does a different single key if no request can opt out of it."
                )
                return faults.other_key(both) if all(temperatures) else faults.greedy(both)
        if self.server.engine == "sglang":
            evidence = "It accepts a request for its mark, which it would refuse with no key."
            return faults.other_key(evidence) if self.server.accepts_opt_in else faults.NO_KEY
        return faults.NO_MARK if repeats else faults.UNKNOWN


def _longest_common_opening(answers: Sequence[Reply]) -> int:
    """Return the most words that any two of the answers have in common at their start."""
    pairs = combinations([answer.text.split() for answer in answers], 2)
    return max((sum(takewhile(bool, map(eq, *pair))) for pair in pairs), default=0)
