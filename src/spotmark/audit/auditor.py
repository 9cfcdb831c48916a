"""An audit from start to end: which answers are asked for, and what is measured on them."""

import datetime
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from statistics import median
from typing import Any

from spotmark.assist.base import Assist
from spotmark.audit import measuring
from spotmark.audit.answers import Reply, distinct, of_purpose
from spotmark.audit.assisted import CachingAssist, assisted_hits, share_of_other_keys
from spotmark.audit.collecting import Collection, is_refusal
from spotmark.audit.diagnosis import SAME_TOKENIZER, Diagnosis, ServerFacts, tokenizer_agreement
from spotmark.audit.faults import greedy_default, partly_marked, second_key
from spotmark.audit.findings import ALL_KINDS, OTHER_KINDS, Findings, Found, Part
from spotmark.audit.measuring import checked, flags, share_found, tokenized
from spotmark.audit.requests import NO_TEMPERATURE
from spotmark.audit.variants import Subject
from spotmark.errors import AssistError, InputError, SpotmarkWarning
from spotmark.lab.study import Tracker
from spotmark.result import GroupResult, round_log10_p
from spotmark.stats.proportions import Rate

_MOST_ASSISTED = 200  # Answers, as are the next two.
_MOST_CHANGED = 500
_MOST_UNMARKED = 20_000
_MOST_KINDS = 12
_SECOND_KEY_SHARE = 0.25  # If more tokens than this were not chosen by the key, there is another.
_CLEARLY_MARKED = -6  # The log10 of a p-value.

_Replies = Sequence[Reply]
# Gathers what a diagnosis needs: all answers, with any further ones, and facts about the server.
_Probe = Callable[[], tuple[_Replies, ServerFacts]]


class Audit:
    """The measurement of how much of a server's output one profile finds."""

    def __init__(
        self,
        subject: Subject,
        alpha: float,
        assist: Assist | None,
        progress: Tracker,
        writer: Assist | None = None,
    ) -> None:
        """Prepare an audit. `writer` is the model that wrote the answers, if `assist` is not."""
        self._subject, self._alpha, self._progress = subject, alpha, progress
        self._profile = subject.profile
        self._assist = CachingAssist(assist) if assist else None
        self._writer = writer or self._assist  # It tells greedy decoding, and a second key.

    def of_log(self, answers: _Replies, unmarked: _Replies, names: Sequence[str]) -> Findings:
        """Audit the answers from the logs in `names`. False alarms are counted on `unmarked`."""
        return self._run(answers, unmarked, {"logs": list(names)}, lambda: (answers, ServerFacts()))

    def of_endpoint(self, collection: Collection, unmarked: _Replies, *, is_gate: bool) -> Findings:
        """Collect answers from a server, and audit them.

        False alarms are counted on `unmarked`. With `is_gate`, the answers of an earlier run that
        was cut short are used only if the server still marks.
        """
        endpoint = collection.endpoint
        if is_gate and collection.resumed:  # It may have been deployed anew in between.
            collection.gather("recheck")
            fresh = [answer.text for answer in of_purpose(collection.answers, "recheck")]
            if self._check_pooled(fresh).verdict != "watermarked":
                collection.start_afresh()

        counts = endpoint.mark_counts()
        collection.gather("answer")
        if not of_purpose(collection.answers, "answer"):
            raise InputError(
                "Every answer was empty. A model that reasons first may need more --max-tokens. "
                f"The replies are in {collection.finish()}."
            )
        after_answers = counts and endpoint.mark_counts()
        collection.gather("default")
        n_skipped = _rise(after_answers, after_answers and endpoint.mark_counts(), "skipped")
        n_marked = _rise(counts, after_answers, "watermarked")
        for purpose in "repeat", "opted_out_repeat", "opted_out":
            collection.gather(purpose)

        def probe() -> tuple[_Replies, ServerFacts]:
            """Ask for the further answers that a diagnosis needs, and return what is known."""
            collection.gather("opted_in")
            collection.gather("warm")
            accepts = not any(map(is_refusal, collection.failures["opted_in"]))
            return collection.answers, ServerFacts(
                endpoint.weights, endpoint.engine, accepts, n_marked
            )

        source: dict[str, Any] = {"endpoint": endpoint.client.root, "model": endpoint.model}
        is_replay = any(request.logged for request in collection.requests)
        settings = endpoint.settings.named if is_replay else endpoint.settings.all
        source |= {"engine": endpoint.engine, "settings": _redacted(settings)}
        findings = self._run(collection.answers, unmarked, source, probe, n_skipped)
        findings.server_counts = counts
        if findings.with_defaults is None:
            findings.notes.append("No request without sampling settings got an answer.")
        if failures := collection.failures["answer"]:
            findings.answers["failed"] = len(failures)
            findings.notes.append(f"Requests that got no answer: {len(failures):,}.")
            # The error may quote a prompt, so it stays out of the findings.
            warnings.warn(str(failures[-1]), SpotmarkWarning, stacklevel=1)
        if collection.resumed:
            count = f"{collection.resumed:,} of the replies"
            findings.notes.append(f"{count} are from an earlier run that was cut short.")
        findings.source["kept_in"] = str(collection.finish())
        return findings

    def _check_pooled(self, texts: Sequence[str]) -> GroupResult:
        """Check the texts together, so that a mark which is weak in each can show."""
        return measuring.checked_together(self._profile, texts, self._alpha)

    def _run(
        self,
        answers: _Replies,
        unmarked: _Replies,
        source: dict[str, Any],
        probe: _Probe,
        n_skipped: int = 0,
    ) -> Findings:
        """Take every measure of the answers.

        `probe` fetches the further answers that a diagnosis needs, and is called only if these
        show no mark. `n_skipped` is as `greedy_default` takes it.
        """
        profile, alpha = self._profile, self._alpha
        given = [answer for answer in answers if answer.purpose == "answer"]
        non_empty = of_purpose(answers, "answer")
        if not (different := distinct(non_empty)):
            raise InputError("There is no answer in it: no text, and no turn of the assistant's.")
        traffic = different[: measuring.MOST_MEASURED]
        texts = [answer.text for answer in traffic]
        kinds = _categories(traffic)
        ids = tokenized(profile, texts)
        hits = flags(checked(profile, texts, alpha))
        sample = measuring.sample_of_traffic(non_empty)
        together = self._check_pooled(texts)
        with_copies = together if len(non_empty) == len(texts) else self._check_pooled(sample)
        by_length = measuring.found_by_length(profile, texts, alpha)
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
                "failed": sum(answer.purpose == "unread" for answer in answers),
                "empty": len(given) - len(non_empty),
                "copies": len(non_empty) - len(different),
                "measured": len(traffic),
                "median_tokens": int(median(map(len, ids))),
            },
            marked=together.verdict == "watermarked",
            log10_p=round_log10_p(together.log10_p),
            tokenizer_agreement=tokenizer_agreement(profile, traffic),
            found={"key_alone": _found(hits, kinds, by_length)},
            found_in_traffic=share_found(profile, sample, alpha).rate,
            marked_share=measuring.marked_share(with_copies, len(non_empty)),
            by_settings=self._by_settings(traffic),
        )
        if defaults := _texts_with_defaults(answers):
            findings.with_defaults = self._part(defaults)
        if findings.has_unmarked_defaults:
            is_gateway = "endpoint" in source and source["engine"] is None
            findings.causes.append(greedy_default(is_gateway=is_gateway, n_skipped=n_skipped))
        missed = [answer for answer, hit in zip(traffic, hits, strict=True) if not hit]
        self._diagnose(findings, missed, probe)
        if findings.marked:
            self._measure_with_assist(findings, traffic[:_MOST_ASSISTED], kinds, hits)
            self._measure_lengths(findings, texts, kinds)
            changed = texts[:_MOST_CHANGED]
            findings.after_changes = measuring.found_after_changes(profile, changed, alpha)
        self._measure_unmarked(findings, answers, unmarked)
        return findings

    def _part(self, texts: Sequence[str]) -> Part:
        """Measure some different answers, together and each by itself."""
        together = self._check_pooled(texts)
        return Part(
            marked=together.verdict == "watermarked",
            log10_p=round_log10_p(together.log10_p),
            scored_tokens=together.n_scored,
            found=share_found(self._profile, texts, self._alpha),
        )

    def _by_settings(self, traffic: _Replies) -> dict[str, Part]:
        """Measure the answers by their requests' settings, the commonest first, if those differ."""
        # In a log where other rows have settings, a row with none named no temperature.
        labels = [answer.settings or NO_TEMPERATURE for answer in traffic]
        common = [label for label, _ in Counter(labels).most_common(_MOST_KINDS)]
        texts: dict[str, list[str]] = {label: [] for label in common}
        for label, answer in zip(labels, traffic, strict=True):
            texts.setdefault(label if label in common else OTHER_KINDS, []).append(answer.text)
        return {label: self._part(texts[label]) for label in texts} if len(texts) > 1 else {}

    def _measure_lengths(self, findings: Findings, texts: list[str], kinds: list[str]) -> None:
        """Add the lengths that a verdict needs, for the traffic's marked part and its kinds."""
        labelled = list(zip(texts, kinds, strict=True))
        if any(fault.cause == "partly_marked" for fault in findings.causes):
            is_marked = measuring.likely_marked(self._profile, tokenized(self._profile, texts))
            labelled = list(compress(labelled, is_marked))
        for name in ALL_KINDS, *findings.found["key_alone"].by_kind:
            own = [text for text, kind in labelled if name in (ALL_KINDS, kind)]
            if len(own) >= measuring.FEWEST_FOR_A_LENGTH:
                findings.tokens_needed[name] = measuring.tokens_needed(
                    self._profile, own, self._alpha
                )

    def _diagnose(self, findings: Findings, missed: list[Reply], probe: _Probe) -> None:
        """Add to the findings why the `missed` answers were missed, if a fault is likely."""
        unmarked_settings = [n for n, part in findings.by_settings.items() if part.shows_no_mark]
        # Answers that are only weakly marked still show the mark when they are pooled.
        are_unmarked = bool(missed) and self._part([answer.text for answer in missed]).shows_no_mark
        are_unmarked = are_unmarked or findings.is_partly_marked or bool(unmarked_settings)
        agreement = findings.tokenizer_agreement
        is_other_tokenizer = agreement is not None and agreement < SAME_TOKENIZER
        is_poor = not findings.marked or 2 * len(missed) > findings.answers["measured"]
        is_poor |= are_unmarked or is_other_tokenizer
        if not (is_poor or (missed and self._subject.others)):
            return
        answers, server = (missed, ServerFacts()) if findings.marked else probe()
        diagnosis = Diagnosis(self._subject, answers, server, self._writer, self._alpha)
        causes = diagnosis.causes(findings.marked, self._progress, in_full=is_poor)
        findings.settings_tried = diagnosis.tried
        if findings.marked and are_unmarked and not causes:
            causes.append(partly_marked(unmarked_settings))
        findings.causes += causes

    def _measure_with_assist(
        self, findings: Findings, traffic: _Replies, kinds: list[str], hits: list[bool]
    ) -> None:
        """Add to the findings what is found with the assist, and any sign of a second key.

        `hits` says which answers the key alone found. If the assist fails, only a note is added.
        """
        if (assist := self._assist) is None:
            return
        # For each answer, whether it is found when cut to each length, and whole under None.
        rows: dict[str, list[dict[int | None, bool]]] = {"assist": []}
        if any(answer.prompt for answer in traffic):
            rows["assist_and_prompt"] = []
        try:
            for answer in self._progress(traffic, "Checking with the assist"):
                for way, found in rows.items():
                    with_prompt = way == "assist_and_prompt"
                    hit_at = assisted_hits(
                        assist, self._profile, answer, self._alpha, with_prompt=with_prompt
                    )
                    found.append(hit_at)
            if self._profile.keyed.name == "sglang" and not self._subject.config.get("key_b"):
                marked = [answer for answer, hit in zip(traffic, hits, strict=False) if hit]
                share = share_of_other_keys(self._writer or assist, self._profile, marked[:10])
                if share is not None and share > _SECOND_KEY_SHARE:
                    findings.causes.append(second_key(share, self._subject))
        except (AssistError, InputError) as error:
            findings.notes.append("Nothing was measured with the assist, which failed.")
            # The error may quote a prompt or an answer, so it stays out of the findings.
            warnings.warn(str(error), SpotmarkWarning, stacklevel=1)
            return
        findings.assist = assist.name
        for way, found in rows.items():
            lengths = (n for n in measuring.LENGTHS if any(n in row for row in found))
            by_length = {n: Rate.of(row[n] for row in found if n in row) for n in lengths}
            findings.found[way] = _found([row[None] for row in found], kinds, by_length)

    def _measure_unmarked(self, findings: Findings, answers: _Replies, unmarked: _Replies) -> None:
        """Add the false alarms, and the variety and pace of answers with and without the mark."""
        profile, alpha = self._profile, self._alpha
        repeats = of_purpose(answers, "opted_out_repeat")
        opted_out = [a.text for a in distinct(of_purpose(answers, "opted_out") + repeats)]
        if self._check_pooled(opted_out).log10_p < _CLEARLY_MARKED:
            findings.notes.append("The server also marks the requests that opt out.")
            opted_out, repeats = [], []
        sources = {
            "given": [answer.text for answer in distinct(unmarked)[:_MOST_UNMARKED]],
            "opted_out": opted_out,
            "python_reference": [] if unmarked else measuring.python_reference_texts(),
        }
        findings.false_alarms = {n: share_found(profile, t, alpha) for n, t in sources.items() if t}
        served = of_purpose(answers, "repeat") or of_purpose(answers, "answer")
        for name, replies in ("as_served", served), ("opted_out", repeats):
            if variety := measuring.variety(replies):
                findings.variety[name] = variety
            if repeats and (pace := measuring.pace(replies)):
                findings.milliseconds_a_token[name] = pace


def _texts_with_defaults(answers: _Replies) -> list[str]:
    """Return the different texts that were written for the requests with no sampling settings.

    A model that reasons at temperature 0 often loops until its tokens run out, and never answers.
    Its reasoning then shows whether it marks.
    """
    replies = [answer for answer in answers if answer.purpose == "default"]
    written = [r if r.text.strip() else replace(r, text=r.reasoning) for r in replies]
    return [reply.text for reply in distinct(written)]


def _rise(before: Mapping[str, int] | None, after: Mapping[str, int] | None, status: str) -> int:
    """Return by how much one of a server's counts rose, or 0 if that is not known."""
    return max(after[status] - before[status], 0) if before and after else 0


def _categories(answers: _Replies) -> list[str]:
    """Return each answer's category. All but the commonest are merged into "other"."""
    counts = Counter(answer.kind for answer in answers)
    common = {kind for kind, _ in counts.most_common(_MOST_KINDS)}
    renamed = {ALL_KINDS: f"“{ALL_KINDS}”"}
    return [renamed.get(a.kind, a.kind) if a.kind in common else OTHER_KINDS for a in answers]


def _found(hits: Sequence[bool], kinds: Sequence[str], by_length: dict[int, Rate]) -> Found:
    """Return the share of `hits`, in all and, if there are several `kinds`, for each of them."""
    pairs = list(zip(kinds, hits, strict=False))
    names = sorted({kind for kind, _ in pairs}) if len(set(kinds)) > 1 else []
    by_kind = {name: Rate.of(hit for kind, hit in pairs if kind == name) for name in names}
    return Found(whole=Rate.of(hits), by_length=by_length, by_kind=by_kind)


def _redacted(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings with all but small numbers hidden, since one could be a key."""
    return {
        name: value if isinstance(value, int | float) and abs(value) <= 10**6 else "(not shown)"
        for name, value in settings.items()
    }
