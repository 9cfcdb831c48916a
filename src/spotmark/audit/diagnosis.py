"""Why little or nothing was found."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations, pairwise, takewhile
from operator import eq
from statistics import median
from typing import NamedTuple

import numpy as np

from spotmark._base.arrays import TokenIds
from spotmark.assist.base import Assist
from spotmark.audit import faults
from spotmark.audit.answers import Purpose, Reply, distinct, of_purpose
from spotmark.audit.assisted import share_of_first_choices
from spotmark.audit.faults import Fault
from spotmark.audit.measuring import checked, pooled, tokenized
from spotmark.audit.variants import Match, Subject, Variant, variants
from spotmark.errors import SpotmarkError
from spotmark.lab.study import Tracker
from spotmark.profiles.calibration import Calibration
from spotmark.profiles.loaded import LoadedProfile

SAME_TOKENIZER = (
    0.75  # Of pairs of ids. A model does not always split a word as its tokenizer does.
)
_SEARCHED, _SEARCHED_IN_LISTS = 8000, 800  # Tokens. Green lists are slow, and their marks strong.
_GREEDY, _SAMPLED = 0.96, 0.85  # Shares of tokens that were the model's first choice.
_LONG_AGREEMENT = 25  # Words.


class ServerFacts(NamedTuple):
    """What is known of the server. Of a log's, nothing is."""

    weights: str | None = None
    engine: str | None = None
    top_k: int | None = None
    accepts_opt_in: bool | None = None


def tokenizer_agreement(profile: LoadedProfile, answers: Sequence[Reply]) -> float | None:
    """Of the pairs of ids that the profile makes of a typical answer, the share in the server's."""
    given = [each for each in answers if len(each.token_ids) >= 10][:100]
    shares = [
        len(own & set(pairwise(answer.token_ids))) / len(own)
        for answer, ids in zip(given, tokenized(profile, [a.text for a in given]), strict=True)
        if (own := set(pairwise(ids.tolist())))
    ]
    return median(shares) if shares else None


class Diagnosis:
    def __init__(
        self,
        subject: Subject,
        answers: Sequence[Reply],
        server: ServerFacts,
        assist: Assist | None,
        alpha: float,
    ) -> None:
        self._subject, self._answers, self._server = subject, answers, server
        self._assist, self._alpha = assist, alpha
        self._traffic = distinct(of_purpose(answers, "answer"))[:500]
        agreement = tokenizer_agreement(subject.profile, self._traffic)
        self._other_tokenizer = agreement is not None and agreement < SAME_TOKENIZER
        self.tried = 0

    def causes(self, is_marked: bool, progress: Tracker, *, in_full: bool) -> list[Fault]:
        match = self.search(progress, in_full=in_full)
        causes = (
            [faults.other_tokenizer(self._subject, self._server.weights, match)]
            if self._other_tokenizer
            else []
        )
        if match and match.profile is not self._subject.profile:
            causes.append(faults.misread(self._subject, match, self.tried, is_marked))
        if is_marked:
            return causes
        if match and not self._shows(match.profile, "answer"):
            if self._shows(match.profile, "opted_in"):
                return [*causes, faults.ON_REQUEST]
            if self._shows(match.profile, "warm"):
                return [
                    *causes,
                    faults.greedy("At temperature 1 the same server's answers are marked."),
                ]
        return causes if match and causes else [*causes, self._unmatched()]

    def search(self, progress: Tracker, *, in_full: bool = True) -> Match | None:
        """The best of all that are tried, if it holds after Bonferroni's correction for them.

        Unless it is `in_full`, only the keyring's profiles are tried.
        """
        own = self._subject.profile
        bare = replace(own, calibration=Calibration())
        rivals: list[tuple[LoadedProfile, Variant | None]] = [(own, None)]
        rivals += [(each, None) for each in self._subject.others]
        rivals += [
            (replace(bare, keyed=each.keyed), each)
            for each in (variants(self._subject) if in_full else ())
        ]
        self.tried, pools = len(rivals), dict[object, TokenIds]()
        matches = []
        for profile, variant in progress(rivals, "Trying other settings for this key"):
            reader, is_list = own if variant else profile, profile.keyed.needs_vocab_size
            most = (
                _SEARCHED_IN_LISTS if is_list and profile.keyed.draws_on_the_device else _SEARCHED
            )
            if (reader, most) not in pools:
                purposes: tuple[Purpose, ...] = "answer", "opted_in", "warm"
                pools[reader, most] = pooled([self._ids(reader, p) for p in purposes], most)
            [result] = checked(profile, [pools[reader, most]], self._alpha)
            matches.append(Match(profile, variant, result.log10_p + math.log10(self.tried)))
        for match in matches[1 : 1 + len(self._subject.others)]:
            if match.log10_p <= math.log10(self._alpha):
                return match
        best = min(matches, key=lambda each: each.log10_p)
        # Some variants read a part of what the profile reads, or the very same.
        holds = [
            m for m in matches if m.log10_p <= min(math.log10(self._alpha), 0.7 * best.log10_p)
        ]
        if not holds:
            return None
        return holds[0] if holds[0].variant is None else best

    def _ids(self, profile: LoadedProfile, purpose: Purpose) -> list[TokenIds]:
        answers = self._traffic if purpose == "answer" else of_purpose(self._answers, purpose)
        if self._other_tokenizer:
            return [np.array(each.token_ids, dtype=np.uint32) for each in answers]
        return tokenized(profile, [each.text for each in answers])

    def _shows(self, profile: LoadedProfile, purpose: Purpose) -> bool:
        [result] = checked(profile, [pooled([self._ids(profile, purpose)], 4000)], self._alpha)
        return result.verdict == "watermarked"

    def _unmatched(self) -> Fault:
        """No key is at hand, so only the answers' variety can tell."""
        temperatures = [each.temperature for each in self._traffic]
        if self._server.top_k == 1 or 2 * temperatures.count(0) > len(temperatures):
            return faults.greedy("The requests ask for it.")
        repeats = of_purpose(self._answers, "repeat")
        sample, first_choices = (repeats or [a for a in self._traffic if a.prompt])[:1], None
        if self._assist and sample:
            with suppress(SpotmarkError):
                first_choices = share_of_first_choices(self._assist, sample[0])
        if first_choices is not None and first_choices >= _GREEDY:
            return faults.greedy(
                f"{first_choices:.0%} of an answer's tokens were the model's likeliest."
            )
        agreement = _longest_agreement(repeats)
        without = of_purpose(self._answers, "opted_out_repeat")
        if agreement >= _LONG_AGREEMENT:
            varies = without and _longest_agreement(without) < agreement / 2
            if varies or (first_choices is not None and first_choices < _SAMPLED):
                return faults.other_key(
                    "Repeated answers agree word for word although they are sampled, as they do "
                    "under a single key."
                )
            if len({each.text for each in repeats}) == 1:
                both = (
                    "All answers to one prompt were the same. Greedy decoding does that, and so "
                    "does a different single key if no request can opt out of it."
                )
                return faults.other_key(both) if all(temperatures) else faults.greedy(both)
        if self._server.engine == "sglang" and self._server.accepts_opt_in:
            return faults.other_key(
                "It accepts a request for its mark, which it would refuse with no key."
            )
        if self._server.engine == "sglang" and self._server.accepts_opt_in is False:
            return faults.NO_KEY
        return faults.NO_MARK if repeats else faults.UNKNOWN


def _longest_agreement(answers: Sequence[Reply]) -> int:
    """The most words with which two of them open alike."""
    pairs = combinations([each.text.split() for each in answers], 2)
    return max((sum(takewhile(bool, map(eq, *pair))) for pair in pairs), default=0)
