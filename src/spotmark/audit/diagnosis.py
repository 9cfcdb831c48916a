"""Why little or nothing was found, and what would mend it."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations, pairwise, takewhile
from operator import eq
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from spotmark._base.arrays import TokenIds
from spotmark.assist.base import Assist
from spotmark.audit.answers import Purpose, Reply, distinct, of_purpose
from spotmark.audit.assisted import share_of_first_choices
from spotmark.audit.measuring import checked, pooled, tokenized
from spotmark.audit.variants import Variant, variants
from spotmark.errors import SpotmarkError
from spotmark.lab.study import Tracker
from spotmark.profiles.calibration import Calibration
from spotmark.profiles.loaded import LoadedProfile
from spotmark.text.tokenizer import output_width

SAME_TOKENIZER = (
    0.75  # Of pairs of ids. A model does not always split a word as its tokenizer does.
)
_SEARCHED, _SEARCHED_IN_LISTS = 8000, 800  # Tokens. Green lists are slow, and their marks strong.
_GREEDY, _SAMPLED = 0.96, 0.85  # Shares of tokens that were the model's first choice.
_LONG_AGREEMENT = 25  # Words.
_IN_THE_PROFILE = "device", "vocab_size"


@dataclass(frozen=True, slots=True, kw_only=True)
class Fault:
    cause: str  # Its name, for programs.
    finding: str
    fix: str
    changes: Mapping[str, Any] | None = None  # To the profile. No key is among them.


class Match(NamedTuple):
    profile: LoadedProfile
    variant: Variant | None  # None for one of the keyring's profiles.
    log10_p: float


class ServerFacts(NamedTuple):
    """What is known of the server. Of a log's, nothing is."""

    weights: str | None = None
    engine: str | None = None
    top_k: int | None = None
    accepts_opt_in: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Subject:
    """The profile that is audited, and what it was made from."""

    profile: LoadedProfile
    config: Mapping[str, Any]  # The format's own fields, with the key.
    config_path: Path
    file: Path
    others: Sequence[LoadedProfile] = ()

    def __repr__(self) -> str:
        return f"Subject({self.profile.name!r})"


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

    def causes(self, is_marked: bool, progress: Tracker) -> list[Fault]:
        match = self.search(progress)
        causes = [self._tokenizer(match)] if self._other_tokenizer else []
        if match and match.profile is not self._subject.profile:
            causes.append(self._misread(match))
        if is_marked:
            return causes
        if match and not self._shows(match.profile, "answer"):
            if self._shows(match.profile, "opted_in"):
                return [*causes, _ON_REQUEST]
            if self._shows(match.profile, "warm"):
                return [*causes, _greedy("At temperature 1 the same server's answers are marked.")]
        return causes if match and causes else [*causes, self._unmatched()]

    def search(self, progress: Tracker) -> Match | None:
        """The best of all that are tried, if it holds after Bonferroni's correction for them."""
        own = self._subject.profile
        sizes = [len(own.tokenizer.vocabulary()), output_width(str(own.tokenizer_source))]
        found = variants(
            own.keyed,
            self._subject.config,
            self._subject.config_path.parent,
            [size for size in dict.fromkeys(reversed(sizes)) if size],
        )
        bare = replace(own, calibration=Calibration())
        rivals: list[tuple[LoadedProfile, Variant | None]] = [(own, None)]
        rivals += [(each, None) for each in self._subject.others]
        rivals += [(replace(bare, keyed=each.keyed), each) for each in found]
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
        best = min(matches, key=lambda each: each.log10_p)
        # Some variants read a part of what the profile reads, or the very same.
        holds = [
            m for m in matches if m.log10_p <= min(math.log10(self._alpha), 0.7 * best.log10_p)
        ]
        return (holds and (holds[0] if holds[0].variant is None else best)) or None

    def _ids(self, profile: LoadedProfile, purpose: Purpose) -> list[TokenIds]:
        answers = self._traffic if purpose == "answer" else of_purpose(self._answers, purpose)
        if self._other_tokenizer:
            return [np.array(each.token_ids, dtype=np.uint32) for each in answers]
        return tokenized(profile, [each.text for each in answers])

    def _shows(self, profile: LoadedProfile, purpose: Purpose) -> bool:
        [result] = checked(profile, [pooled([self._ids(profile, purpose)], 4000)], self._alpha)
        return result.verdict == "watermarked"

    def _tokenizer(self, match: Match | None) -> Fault:
        model = self._server.weights
        return Fault(
            cause="tokenizer",
            finding="The server's token ids are not those that the profile's tokenizer gives."
            + " Its own ids do carry the mark." * bool(match),
            fix=f"In {self._subject.file}, set tokenizer to "
            + (f"that of the server's model, {json.dumps(model)}" if model else "the model's own")
            + ", and delete tokenizer_revision and tokenizer_fingerprint. Delete any calibration.",
            changes={"tokenizer": model} if model else None,
        )

    def _misread(self, match: Match) -> Fault:
        subject, keyed = self._subject, match.profile.keyed
        if match.variant is None:
            return Fault(
                cause="other_profile",
                finding=f"The answers carry the mark of profile {match.profile.name!r}.",
                fix=f"Restart the server with {subject.config_path}, or audit that profile.",
            )
        own, changes = subject.profile.keyed, dict(match.variant.changes)
        differences = {
            "format": keyed.name != own.name,
            "dual_key": keyed.routes_by_chance != own.routes_by_chance
            or match.variant.key_change is not None,
            "context_width": keyed.context_width != own.context_width
            or "seeding_scheme" in changes,
            "device": "device" in changes,
        }
        cause = next((name for name in differences if differences[name]), "vocab_size")
        if cause != "format":
            same = {"algorithm": "gumbel", **subject.config}
            changes = {name: value for name, value in changes.items() if same.get(name) != value}
        in_profile = {"format": keyed.name} if cause == "format" else {}
        in_profile |= {name: changes[name] for name in _IN_THE_PROFILE if name in changes}
        steps = [
            f"{json.dumps(n)} is {json.dumps(v)}" for n, v in changes.items() if n not in in_profile
        ]
        if match.variant.key_change:
            steps.append(f"the key {match.variant.key_change}")
        fix = "".join(
            f"In {subject.file}, set {name} = {json.dumps(value)}. "
            for name, value in in_profile.items()
        )
        if steps:
            only = ", and that it has no field of the old format" * (cause == "format")
            fix += f"In {subject.config_path}, see that {', that '.join(steps)}{only}. "
        dual = ", with dual key" if keyed.routes_by_chance else ""
        device = f", on {changes['device']}" if "device" in changes else ""
        return Fault(
            cause=cause,
            finding=f"The answers are marked with this secret, but in the {keyed.name} format at "
            f"context width {keyed.context_width}{dual}{device}. The chance of so good a match "
            f"among the {self.tried} tried is below 1e{math.ceil(match.log10_p)}.",
            fix=f"{fix}The server's own config is the surest source. Delete any calibration.",
            changes=in_profile | changes,
        )

    def _unmatched(self) -> Fault:
        """No key is at hand, so only the answers' variety can tell."""
        temperatures = [each.temperature for each in self._traffic]
        if self._server.top_k == 1 or 2 * temperatures.count(0) > len(temperatures):
            return _greedy("The requests ask for it.")
        repeats = of_purpose(self._answers, "repeat")
        sample, first_choices = (repeats or [a for a in self._traffic if a.prompt])[:1], None
        if self._assist and sample:
            with suppress(SpotmarkError):
                first_choices = share_of_first_choices(self._assist, sample[0])
        if first_choices is not None and first_choices >= _GREEDY:
            return _greedy(f"{first_choices:.0%} of an answer's tokens were the model's likeliest.")
        agreement = _longest_agreement(repeats)
        without = of_purpose(self._answers, "opted_out_repeat")
        if agreement >= _LONG_AGREEMENT:
            varies = without and _longest_agreement(without) < agreement / 2
            if varies or (first_choices is not None and first_choices < _SAMPLED):
                return _other_key(
                    "Repeated answers agree word for word although they are sampled, as they do "
                    "under a single key."
                )
            if len({each.text for each in repeats}) == 1:
                return _greedy("All answers to one prompt were the same.")
        if self._server.engine == "sglang" and self._server.accepts_opt_in:
            return _other_key(
                "It accepts a request for its mark, which it would refuse with no key."
            )
        if self._server.engine == "sglang" and self._server.accepts_opt_in is False:
            return replace(
                _NO_MARK, finding="The server refuses a request for its mark: it has none."
            )
        if repeats:
            return _NO_MARK
        finding = (
            "Nothing that was tried matches. The answers are unmarked or under a different key, "
            "and a log cannot show which. An audit with --endpoint often can."
        )
        return replace(_NO_MARK, cause="unknown", finding=finding)


def _longest_agreement(answers: Sequence[Reply]) -> int:
    """The most words with which two of them open alike."""
    pairs = combinations([each.text.split() for each in answers], 2)
    return max((sum(takewhile(bool, map(eq, *pair))) for pair in pairs), default=0)


def _greedy(evidence: str) -> Fault:
    return Fault(
        cause="greedy",
        finding=f"Decoding is greedy, or nearly so, which leaves no choice to mark. {evidence}",
        fix="Sample at a temperature above 0, such as 0.7, and a top_k other than 1. If requests "
        "name none, look at the server's defaults and the model's generation_config.json.",
    )


def _other_key(evidence: str) -> Fault:
    return Fault(
        cause="other_key",
        finding=f"The server seems to mark with a different key. {evidence}",
        fix="Make a profile from the config that the server really runs with: spotmark init "
        "--engine-config FILE. Or restart the server with this profile's config.",
    )


_ON_REQUEST = Fault(
    cause="on_request",
    finding="The server marks only the requests that ask for it.",
    fix='Add "default_enabled": true to SGLang\'s config, or "enforce": true to vLLM\'s.',
)
_NO_MARK = Fault(
    cause="no_mark",
    finding="The server seems not to mark at all: nothing that was tried matches, and repeated "
    "answers vary freely. A different dual key, or another kind of watermark, would look the same.",
    fix="Start the server with --watermark-config. SGLang also needs --enable-watermark.",
)


def second_key(share: float, config_path: Path) -> Fault:
    return Fault(
        cause="dual_key",
        finding=f"About {min(share, 1):.0%} of the tokens in marked answers were not chosen by "
        "this key. The server probably has a second one.",
        fix=f"Copy the server's key_b and any mixing_probability into {config_path}.",
    )
