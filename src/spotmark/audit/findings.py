"""An audit from start to end, and what it finds. The JSON is described in docs/audit.md."""

import datetime
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any

from spotmark.assist.base import Assist
from spotmark.audit import measuring
from spotmark.audit.answers import Reply, distinct, of_purpose
from spotmark.audit.assisted import Remembering, found_with, share_of_other_keys
from spotmark.audit.collecting import Collection, is_refusal
from spotmark.audit.diagnosis import (
    SAME_TOKENIZER,
    Diagnosis,
    ServerFacts,
    tokenizer_agreement,
)
from spotmark.audit.faults import Fault, partly_marked, second_key
from spotmark.audit.measuring import checked, flags, pooled, share_found, tokenized
from spotmark.audit.variants import Subject
from spotmark.errors import AssistError, InputError, SpotmarkWarning
from spotmark.lab.study import Tracker
from spotmark.result import Result, round_log10_p
from spotmark.stats.proportions import Rate
from spotmark.version import __version__

SCHEMA_VERSION = 1
ALL_KINDS, OTHER_KINDS = "all", "other"
_MOST_POOLED = 50_000  # Tokens.
_MOST_ASSISTED, _MOST_CHANGED, _MOST_UNMARKED, _MOST_KINDS = 200, 500, 20_000, 12
_ENOUGH_TO_SHOW = 1000  # Scored tokens, in which even the mark of code or sums shows.
# A gate needs this many different answers. Below the second, their interval must clear it too.
_FEWEST_FOR_A_GATE, _ENOUGH_FOR_A_GATE = 10, 30
_BEYOND_LUCK = -6  # The log10 of a p-value.


@dataclass(frozen=True, slots=True, kw_only=True)
class Found:
    whole: Rate
    by_length: dict[int, Rate]
    by_kind: dict[str, Rate]


@dataclass(frozen=True, slots=True, kw_only=True)
class Needed:
    tokens: int
    reached: bool  # If not, `tokens` is the most that was tried.


@dataclass(frozen=True, slots=True, kw_only=True)
class Variety:
    prompts: int
    answers: int
    distinct: int


@dataclass(kw_only=True)
class Findings:
    """It holds no key, no prompt and no answer."""

    schema_version: int = SCHEMA_VERSION
    spotmark_version: str = __version__
    date: str
    profile: dict[str, Any]
    source: dict[str, Any]
    alpha: float
    answers: dict[str, int]
    marked: bool
    log10_p: float
    tokenizer_agreement: float | None
    settings_tried: int = 0
    causes: list[Fault] = field(default_factory=list)
    found: dict[str, Found]
    found_in_traffic: float  # With the key alone, and each copy of an answer counted.
    assist: str | None = None
    tokens_needed: dict[str, Needed] = field(default_factory=dict)
    after_changes: dict[str, Rate] = field(default_factory=dict)
    false_alarms: dict[str, Rate] = field(default_factory=dict)
    variety: dict[str, Variety] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    fail_under: float | None = None
    passed: bool | None = None

    def gate_fault(self) -> str | None:
        counts = self.answers
        if not self.marked:
            return "the output is not marked"
        if 2 * (counts["failed"] + counts["empty"]) > counts["given"] + counts["failed"]:
            return "most of the answers are missing"
        least = self.fail_under or 0
        if self.found_in_traffic < least:
            return "too few are found"
        different = self.found["key_alone"].whole
        is_doubtful = different.texts < _ENOUGH_FOR_A_GATE and different.low < least
        if different.texts < _FEWEST_FOR_A_GATE or is_doubtful:
            return f"there are too few different answers to tell ({different.texts})"
        return None


class Audit:
    def __init__(
        self, subject: Subject, alpha: float, assist: Assist | None, progress: Tracker
    ) -> None:
        self._subject, self._profile, self._alpha = subject, subject.profile, alpha
        self._assist, self._progress = assist and Remembering(assist), progress

    def of_log(
        self, answers: Sequence[Reply], unmarked: Sequence[Reply], names: Sequence[str]
    ) -> Findings:
        return self._run(answers, unmarked, {"logs": list(names)}, lambda: (answers, ServerFacts()))

    def of_endpoint(
        self, collection: Collection, unmarked: Sequence[Reply], *, is_gate: bool
    ) -> Findings:
        endpoint = collection.endpoint
        if is_gate and collection.resumed:  # It may have been deployed anew in between.
            collection.gather("recheck")
            fresh = [each.text for each in of_purpose(collection.answers, "recheck")]
            if self._together(fresh).verdict != "watermarked":
                collection.start_afresh()

        def probe() -> tuple[Sequence[Reply], ServerFacts]:
            collection.gather("opted_in")
            collection.gather("warm")
            accepts = not any(map(is_refusal, collection.failures["opted_in"]))
            top_k = endpoint.settings.get("top_k")
            return collection.answers, ServerFacts(
                endpoint.weights, endpoint.engine, top_k, accepts
            )

        collection.gather("answer")
        if not of_purpose(collection.answers, "answer"):
            raise InputError(
                "Every answer was empty. A model that reasons first may need more --max-tokens. "
                f"The replies are in {collection.finish()}."
            )
        for purpose in "repeat", "opted_out_repeat", "opted_out":
            collection.gather(purpose)
        source: dict[str, Any] = {"endpoint": endpoint.client.root, "model": endpoint.model}
        source |= {"engine": endpoint.engine, "settings": _shown(endpoint.settings)}
        findings = self._run(collection.answers, unmarked, source, probe)
        if failures := collection.failures["answer"]:
            findings.answers["failed"] = len(failures)
            findings.notes.append(f"Requests that got no answer: {len(failures):,}.")
            warnings.warn(
                str(failures[-1]), SpotmarkWarning, stacklevel=1
            )  # It may quote a prompt.
        if collection.resumed:
            findings.notes.append(
                f"{collection.resumed:,} of the replies are from an earlier run that was cut short."
            )
        findings.source["kept_in"] = str(collection.finish())
        return findings

    def _together(self, texts: Sequence[str]) -> Result:
        ids = pooled([tokenized(self._profile, texts)], _MOST_POOLED)
        return checked(self._profile, [ids], self._alpha)[0]

    def _run(
        self,
        answers: Sequence[Reply],
        unmarked: Sequence[Reply],
        source: dict[str, Any],
        probe: Callable[[], tuple[Sequence[Reply], ServerFacts]],
    ) -> Findings:
        profile, alpha = self._profile, self._alpha
        given, said = [a for a in answers if a.purpose == "answer"], of_purpose(answers, "answer")
        if not (different := distinct(said)):
            raise InputError("There is no answer in it: no text, and no turn of the assistant's.")
        traffic = different[: measuring.MOST_MEASURED]
        texts, kinds = [each.text for each in traffic], _kinds(traffic)
        ids, hits = tokenized(profile, texts), flags(checked(profile, texts, alpha))
        together = self._together(texts)
        findings = Findings(
            date=datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            profile={
                "name": profile.name,
                "format": profile.keyed.name,
                "context_width": profile.keyed.context_width,
                "tokenizer_fingerprint": profile.tokenizer.fingerprint,
                "reference": profile.calibration.name,
            },
            source=source,
            alpha=alpha,
            answers={
                "given": len(given),
                "failed": sum(each.purpose == "unread" for each in answers),
                "empty": len(given) - len(said),
                "copies": len(said) - len(different),
                "measured": len(traffic),
                "median_tokens": int(median(map(len, ids))),
            },
            marked=together.verdict == "watermarked",
            log10_p=round_log10_p(together.log10_p),
            tokenizer_agreement=tokenizer_agreement(profile, traffic),
            found={
                "key_alone": Found(
                    whole=Rate.of(hits),
                    by_length=measuring.found_by_length(profile, texts, alpha),
                    by_kind=_by_kind(kinds, hits),
                )
            },
            found_in_traffic=measuring.share_of_traffic(profile, said, alpha),
        )
        missed = [each for each, hit in zip(traffic, hits, strict=True) if not hit]
        self._diagnose(findings, missed, probe)
        if findings.marked:
            self._with_assist(findings, traffic[:_MOST_ASSISTED], kinds, hits)
            groups = {
                kind: [own for own, its in zip(ids, kinds, strict=True) if its == kind]
                for kind in findings.found["key_alone"].by_kind
            }
            rows = {ALL_KINDS: list(groups.values()) or [ids]} | {k: [g] for k, g in groups.items()}
            for name, row in rows.items():
                tokens, reached = measuring.tokens_needed(profile, row, alpha)
                findings.tokens_needed[name] = Needed(tokens=tokens, reached=reached)
            changed = texts[:_MOST_CHANGED]
            findings.after_changes = measuring.found_after_changes(profile, changed, alpha)
        self._without_the_mark(findings, answers, unmarked)
        return findings

    def _diagnose(
        self,
        findings: Findings,
        missed: list[Reply],
        probe: Callable[[], tuple[Sequence[Reply], ServerFacts]],
    ) -> None:
        """Answers that are only weakly marked still show the mark when they are taken together."""
        together, agreement = self._together([a.text for a in missed]), findings.tokenizer_agreement
        are_unmarked = together.n_scored >= _ENOUGH_TO_SHOW and together.p_value > 0.05
        is_other_tokenizer = agreement is not None and agreement < SAME_TOKENIZER
        is_poor = not findings.marked or 2 * len(missed) > findings.answers["measured"]
        is_poor |= are_unmarked or is_other_tokenizer
        if not (is_poor or (missed and self._subject.others)):
            return
        answers, server = (missed, ServerFacts()) if findings.marked else probe()
        diagnosis = Diagnosis(self._subject, answers, server, self._assist, self._alpha)
        findings.causes = diagnosis.causes(findings.marked, self._progress, in_full=is_poor)
        findings.settings_tried = diagnosis.tried
        if findings.marked and are_unmarked and not findings.causes:
            findings.causes.append(partly_marked(len(missed)))

    def _with_assist(
        self, findings: Findings, traffic: Sequence[Reply], kinds: list[str], hits: list[bool]
    ) -> None:
        if (assist := self._assist) is None:
            return
        ways = ["assist", "assist_and_prompt"][: 1 + any(each.prompt for each in traffic)]
        rows: dict[str, list[dict[int | None, bool]]] = {way: [] for way in ways}
        try:
            for answer in self._progress(traffic, "Checking with the assist"):
                for way, prompt in zip(ways, ((), answer.prompt), strict=False):
                    found = found_with(assist, self._profile, answer.text, prompt, self._alpha)
                    rows[way].append(found)
            if self._profile.keyed.name == "sglang" and not self._subject.config.get("key_b"):
                marked = [answer for answer, hit in zip(traffic, hits, strict=False) if hit]
                if (share := share_of_other_keys(assist, self._profile, marked[:10]) or 0) > 0.25:
                    findings.causes.append(second_key(share, self._subject))
        except (AssistError, InputError) as error:
            findings.notes.append(f"Nothing was measured with the assist. {error}")
            return
        findings.assist = assist.name
        for way, own in rows.items():
            wholes = [row[None] for row in own]
            lengths = (n for n in measuring.LENGTHS if any(n in row for row in own))
            findings.found[way] = Found(
                whole=Rate.of(wholes),
                by_length={n: Rate.of(row[n] for row in own if n in row) for n in lengths},
                by_kind=_by_kind(kinds, wholes),
            )

    def _without_the_mark(
        self, findings: Findings, answers: Sequence[Reply], unmarked: Sequence[Reply]
    ) -> None:
        """False alarms, and the variety that the mark is compared with."""
        profile, alpha = self._profile, self._alpha
        repeats = of_purpose(answers, "opted_out_repeat")
        opted_out = [each.text for each in distinct(of_purpose(answers, "opted_out") + repeats)]
        if self._together(opted_out).log10_p < _BEYOND_LUCK:
            findings.notes.append("The server also marks the requests that opt out.")
            opted_out, repeats = [], []
        sources = {
            "given": [each.text for each in distinct(unmarked)[:_MOST_UNMARKED]],
            "opted_out": opted_out,
            "python_reference": [] if unmarked else measuring.texts_at_hand(),
        }
        findings.false_alarms = {n: share_found(profile, t, alpha) for n, t in sources.items() if t}
        served = of_purpose(answers, "repeat") or of_purpose(answers, "answer")
        for name, own in ("as_served", served), ("opted_out", repeats):
            if counts := measuring.variety(own):
                findings.variety[name] = Variety(
                    prompts=counts[0], answers=counts[1], distinct=counts[2]
                )


def _kinds(answers: Sequence[Reply]) -> list[str]:
    """Each answer's. The rarest of very many are taken together."""
    counts = Counter(each.kind for each in answers)
    common = {kind for kind, _ in counts.most_common(_MOST_KINDS)}
    renamed = {ALL_KINDS: f"“{ALL_KINDS}”"}
    return [renamed.get(a.kind, a.kind) if a.kind in common else OTHER_KINDS for a in answers]


def _by_kind(kinds: Sequence[str], hits: Sequence[bool]) -> dict[str, Rate]:
    pairs = list(zip(kinds, hits, strict=False))
    names = sorted({kind for kind, _ in pairs}) if len(set(kinds)) > 1 else []
    return {name: Rate.of(hit for kind, hit in pairs if kind == name) for name in names}


def _shown(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A field that is no small number could hold a request's own key."""
    return {
        name: value if isinstance(value, int | float) and abs(value) <= 10**6 else "(not shown)"
        for name, value in settings.items()
    }
