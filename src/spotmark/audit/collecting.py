"""Collecting an endpoint's answers. Each is saved as it comes, so that a run can be resumed."""

import datetime
import hashlib
import json
import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from spotmark._base.secrets import make_secret_folder
from spotmark.assist.client import Refused
from spotmark.assist.prompts import Message
from spotmark.audit.answers import Purpose, Reply, shuffled
from spotmark.audit.endpoint import Answer, Endpoint, ProbeRequest
from spotmark.audit.logs import VERSION, VERSION_FIELD, answers_of
from spotmark.audit.requests import Request, requests_in, settings_label
from spotmark.errors import AssistError, InputError
from spotmark.lab.study import Tracker

# It has many good answers, most of which would open alike.
REPEATED_PROMPT = "Why do people keep diaries?"
# How many requests are made for each purpose, besides the answers that are measured.
COUNTS: dict[Purpose, int] = {
    "default": 10,
    "repeat": 10,
    "opted_out_repeat": 10,
    "opted_out": 10,
    "opted_in": 5,
    "warm": 5,
    "recheck": 5,
}
_ACTIVITIES: dict[Purpose, str] = {
    "answer": "Asking for answers",
    "default": "Asking with no sampling settings",
    "repeat": "Asking one thing over and over",
    "opted_out_repeat": "Asking it again with the mark turned off",
    "opted_out": "Asking with the mark turned off",
    "opted_in": "Asking for the mark by name",
    "warm": "Asking at temperature 1",
    "recheck": "Asking whether the server still marks",
}
_MOST_FAILURES = 3  # In a row, before a run stops.
_MOST_REFUSALS = 10  # Likewise.
_MOST_RESUME_AGE = 12 * 3600  # Seconds. A nightly job must not pass on last night's answers.
_BAD_REQUEST = 400, 413, 422


def built_in_prompts() -> list[Request]:
    """Return the prompts that come with spotmark."""
    return requests_in(Path(__file__).with_name("prompts.jsonl"))


def sample_of(requests: list[Request], count: int) -> list[Request]:
    """Return up to `count` of the requests, chosen as if at random but alike in every run."""
    return sorted(requests, key=lambda each: shuffled(str(each.logged or each.prompt)))[:count]


@dataclass(eq=False, repr=False)  # The prompts may be customers'.
class Collection:
    """The answers of one audit of an endpoint, kept as JSON Lines in `folder`.

    A run that was cut short is taken up again. One that was finished is kept, and not reused.
    """

    endpoint: Endpoint
    requests: Sequence[Request]
    folder: Path
    concurrency: int
    progress: Tracker

    def __post_init__(self) -> None:
        """Make the folder, and load the answers of a recent run of the same requests, if any."""
        self.failures: dict[Purpose, list[AssistError]] = {}
        server = self.endpoint
        asked = [(each.kind, each.logged or each.prompt) for each in self.requests]
        identity = json.dumps([server.client.root, server.model, server.settings.all, asked])
        identity += json.dumps(server.system_prompt) if server.system_prompt else ""
        digest = hashlib.sha256(identity.encode()).hexdigest()
        self.path = self.folder / f"unfinished-{digest[:12]}.jsonl"
        if not self.folder.exists():
            make_secret_folder(self.folder)
        if self.path.exists() and time.time() - self.path.stat().st_mtime > _MOST_RESUME_AGE:
            self._archive()
        self._rows = self._read_saved() if self.path.exists() else {}
        self.resumed = len(self._rows)

    @property
    def answers(self) -> list[Reply]:
        """All answers so far, in order of purpose and number."""
        return [answer for _, row in sorted(self._rows.items()) for answer in answers_of(row)]

    def gather(self, purpose: Purpose) -> None:
        """Send the requests of one purpose that have no answer yet, and save the answers.

        Failures are added to `failures`. Raise `AssistError` if too many come in a row or nothing
        is answered, except that a server may refuse every purpose other than "answer".
        """
        probes = [p for p in self._probes(purpose) if (purpose, p.number) not in self._rows]
        outcomes = SimpleQueue[tuple[ProbeRequest, Any]]()  # With an answer, an error or None.
        stop = threading.Event()
        waiting = iter(probes)

        def work() -> None:
            """Send waiting requests, one after another, and queue the outcome of each."""
            for probe in waiting:
                try:
                    outcomes.put((probe, None if stop.is_set() else self.endpoint.ask(probe)))
                except Exception as error:
                    outcomes.put((probe, error))

        for _ in range(min(self.concurrency, len(probes))):
            threading.Thread(target=work, daemon=True).start()  # Ctrl-C does not wait for them.
        failures = self.failures.setdefault(purpose, [])
        in_a_row = 0
        try:
            for _ in self.progress(probes, _ACTIVITIES[purpose]):
                probe, outcome = outcomes.get()
                if isinstance(outcome, Answer):
                    self._save(probe, outcome)
                    in_a_row = 0
                elif isinstance(outcome, AssistError):
                    failures.append(outcome)
                    refused = is_refusal(outcome)
                    if not (refused and self._has_answers(purpose)):  # Else the prompt is at fault.
                        in_a_row += 1
                    if in_a_row >= (_MOST_REFUSALS if refused else _MOST_FAILURES):
                        stop.set()
                elif outcome is not None:
                    raise outcome
        finally:
            stopped = stop.is_set()
            stop.set()
        if failures and (stopped or not self._has_answers(purpose)):
            if purpose != "answer" and is_refusal(failures[-1]):
                return
            message = f"Requests that failed: {len(failures):,}. {failures[-1]}"
            if self._rows:
                message += f" The {len(self._rows):,} answers so far are in {self.path}."
                message += " Run the same command again to go on."
            raise AssistError(message)

    def start_afresh(self) -> None:
        """Archive the answers so far, and go on with none."""
        self._archive()
        self._rows = {}
        self.resumed = 0

    def finish(self) -> Path:
        """Archive the answers, so that no later run resumes them, and return the file's path."""
        self.path = self._archive()
        return self.path

    def _has_answers(self, purpose: Purpose) -> bool:
        """Return whether any request with this purpose has been answered."""
        return any(saved_purpose == purpose for saved_purpose, _ in self._rows)

    def _probes(self, purpose: Purpose) -> list[ProbeRequest]:
        """Return all of the requests for a purpose, answered or not."""
        requests = self.requests
        if purpose.endswith("repeat"):
            requests = [Request("prose", (Message("user", REPEATED_PROMPT),))] * COUNTS[purpose]
        elif purpose in ("default", "opted_in", "warm", "recheck"):
            requests = [each for each in built_in_prompts() if each.kind == "prose"]
        numbered = enumerate(requests[: COUNTS.get(purpose)])
        return [ProbeRequest(purpose, number, request) for number, request in numbered]

    def _save(self, probe: ProbeRequest, answer: Answer) -> None:
        """Append an answer to the file, and remember it."""
        body = self.endpoint.request_body(probe)
        row = {
            VERSION_FIELD: VERSION,
            "purpose": probe.purpose,
            "number": probe.number,
            "kind": probe.request.kind,
            "model": body["model"],
            "temperature": body.get("temperature"),
            "settings": settings_label(body),
            "prompt": [turn._asdict() for turn in probe.request.prompt],
            **answer._asdict(),
        }
        with self.path.open("a", encoding="ascii") as file:
            file.write(json.dumps(row) + "\n")
        self._rows[probe.purpose, probe.number] = row

    def _read_saved(self) -> dict[tuple[Purpose, int], dict[str, Any]]:
        """Return the saved rows by purpose and number, but for those that must be fresh.

        A last line that was only half written is cut off the file.
        """
        content = self.path.read_bytes()
        whole = content.rfind(b"\n") + 1  # The last line may be half written.
        os.truncate(self.path, whole)
        with suppress(ValueError, KeyError, TypeError):
            rows = map(json.loads, content[:whole].splitlines())
            lasting = (row for row in rows if row["purpose"] not in ("recheck", "default"))
            return {(row["purpose"], int(row["number"])): row for row in lasting}
        raise InputError(f"{self.path} is damaged. Move it away to start afresh.")

    def _archive(self) -> Path:
        """Rename the file after the time of its last answer, and return the new path."""
        last = datetime.datetime.fromtimestamp(self.path.stat().st_mtime, datetime.UTC)
        name = self.path.name.replace("unfinished", f"{last:%Y-%m-%dT%H%M%S}")
        while (target := self.path.with_name(name)).exists():
            name = name.replace(".jsonl", "+.jsonl")
        return self.path.rename(target)


def is_refusal(error: AssistError) -> bool:
    """Return whether the server rejected this one request as bad, and may accept others."""
    return isinstance(error, Refused) and error.status in _BAD_REQUEST
