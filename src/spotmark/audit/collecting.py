"""A run of questions to an endpoint. Each answer is on disk before the next is awaited."""

import datetime
import hashlib
import json
import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from spotmark._base.secrets import make_secret_folder
from spotmark.assist.client import Refused
from spotmark.assist.prompts import Message, Messages
from spotmark.audit.answers import Purpose, Reply, shuffled
from spotmark.audit.endpoint import Endpoint, Inquiry
from spotmark.audit.logs import VERSION, VERSION_FIELD, answers_of, prompts_in
from spotmark.errors import AssistError, InputError
from spotmark.lab.study import Tracker

# It has many good answers, most of which would open alike.
REPEATED_PROMPT = "Why do people keep diaries?"
COUNTS: dict[Purpose, int] = {
    "repeat": 10,
    "opted_out_repeat": 10,
    "opted_out": 10,
    "opted_in": 5,
    "warm": 5,
    "recheck": 5,
}
_ACTIVITIES: dict[Purpose, str] = {
    "answer": "Asking for answers",
    "repeat": "Asking one thing over and over",
    "opted_out_repeat": "Asking it again with the mark turned off",
    "opted_out": "Asking with the mark turned off",
    "opted_in": "Asking for the mark by name",
    "warm": "Asking at temperature 1",
    "recheck": "Asking whether the server still marks",
}
_MOST_FAILURES_IN_A_ROW = 3
_RESUMES_FOR = 12 * 3600  # Seconds. A nightly job must not pass on the answers of the night before.
_BAD_REQUEST = 400, 413, 422


def built_in_prompts() -> list[tuple[str, Messages]]:
    return prompts_in(Path(__file__).with_name("prompts.jsonl"))


def sample_of(prompts: list[tuple[str, Messages]], count: int) -> list[tuple[str, Messages]]:
    return sorted(prompts, key=lambda each: shuffled(str(each[1])))[:count]


class Collection:
    """A run that was cut short is taken up again. One that was finished is kept, and not reused."""

    def __init__(
        self,
        endpoint: Endpoint,
        prompts: Sequence[tuple[str, Messages]],
        folder: Path,
        concurrency: int,
        progress: Tracker,
    ) -> None:
        self.endpoint, self._prompts = endpoint, prompts
        self._concurrency, self._progress = concurrency, progress
        self.failures: dict[Purpose, list[AssistError]] = {}
        identity = json.dumps([endpoint.client.root, endpoint.model, endpoint.settings, prompts])
        if not folder.exists():
            make_secret_folder(folder)  # The prompts may be customers'.
        self.path = (
            folder / f"unfinished-{hashlib.sha256(identity.encode()).hexdigest()[:12]}.jsonl"
        )
        if self.path.exists() and time.time() - self.path.stat().st_mtime > _RESUMES_FOR:
            self._put_away()
        self._rows = self._resumed() if self.path.exists() else {}
        self.resumed = len(self._rows)

    @property
    def answers(self) -> list[Reply]:
        return [answer for _, row in sorted(self._rows.items()) for answer in answers_of(row)]

    def gather(self, purpose: Purpose) -> None:
        """A server may refuse a question that is not part of the traffic."""
        questions = [q for q in self._questions(purpose) if q[:2] not in self._rows]
        outcomes, stop = SimpleQueue[tuple[Inquiry, Any]](), threading.Event()
        waiting = iter(questions)

        def work() -> None:
            for question in waiting:
                try:
                    outcomes.put((question, None if stop.is_set() else self.endpoint.ask(question)))
                except Exception as error:
                    outcomes.put((question, error))

        for _ in range(min(self._concurrency, len(questions))):
            threading.Thread(target=work, daemon=True).start()  # Ctrl-C does not wait for them.
        failures, in_a_row = self.failures.setdefault(purpose, []), 0
        try:
            for _ in self._progress(questions, _ACTIVITIES[purpose]):
                question, outcome = outcomes.get()
                if isinstance(outcome, tuple):
                    self._keep(question, *outcome)
                    in_a_row = 0
                elif isinstance(outcome, AssistError):
                    failures.append(outcome)
                    in_a_row += not (is_refusal(outcome) and self._has(purpose))
                    if in_a_row >= max(_MOST_FAILURES_IN_A_ROW, 10 * is_refusal(outcome)):
                        stop.set()
                elif outcome is not None:
                    raise outcome
        finally:
            stopped = stop.is_set()
            stop.set()
        if failures and (stopped or not self._has(purpose)):
            if purpose != "answer" and is_refusal(failures[-1]):
                return
            kept = (
                f" The {len(self._rows):,} answers so far are in {self.path}. "
                "Run the same command again to go on."
            )
            failed = f"Requests that failed: {len(failures):,}. {failures[-1]}"
            raise AssistError(failed + kept * bool(self._rows))

    def start_afresh(self) -> None:
        self._put_away()
        self._rows, self.resumed = {}, 0

    def finish(self) -> Path:
        self.path = self._put_away()
        return self.path

    def _has(self, purpose: Purpose) -> bool:
        return any(own == purpose for own, _ in self._rows)

    def _questions(self, purpose: Purpose) -> list[Inquiry]:
        prompts = self._prompts
        if purpose.endswith("repeat"):
            prompts = [("prose", (Message("user", REPEATED_PROMPT),))] * COUNTS[purpose]
        elif purpose in ("opted_in", "warm", "recheck"):
            prompts = [each for each in built_in_prompts() if each[0] == "prose"]
        return [Inquiry(purpose, n, *each) for n, each in enumerate(prompts[: COUNTS.get(purpose)])]

    def _keep(self, question: Inquiry, text: str, token_ids: tuple[int, ...]) -> None:
        request = self.endpoint.request(question)
        row = {
            VERSION_FIELD: VERSION,
            "purpose": question.purpose,
            "number": question.number,
            "kind": question.kind,
            "model": request["model"],
            "temperature": request.get("temperature"),
            "prompt": request["messages"],
            "text": text,
            "token_ids": token_ids,
        }
        with self.path.open("a", encoding="ascii") as file:
            file.write(json.dumps(row) + "\n")
        self._rows[question[:2]] = row

    def _resumed(self) -> dict[tuple[Purpose, int], dict[str, Any]]:
        content = self.path.read_bytes()
        os.truncate(self.path, whole := content.rfind(b"\n") + 1)  # A line may be half written.
        with suppress(ValueError, KeyError, TypeError):
            rows = map(json.loads, content[:whole].splitlines())
            lasting = (row for row in rows if row["purpose"] != "recheck")
            return {(row["purpose"], int(row["number"])): row for row in lasting}
        raise InputError(f"{self.path} is damaged. Move it away to start afresh.")

    def _put_away(self) -> Path:
        last = datetime.datetime.fromtimestamp(self.path.stat().st_mtime, datetime.UTC)
        name = self.path.name.replace("unfinished", f"{last:%Y-%m-%dT%H%M%S}")
        while (target := self.path.with_name(name)).exists():
            name = name.replace(".jsonl", "+.jsonl")
        return self.path.rename(target)


def is_refusal(error: AssistError) -> bool:
    """Of this request, and not of all."""
    return isinstance(error, Refused) and error.status in _BAD_REQUEST
