"""Asking an OpenAI-compatible server for answers, and for its own counts of marked requests."""

import re
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from spotmark.assist.client import Refused, ServerRole
from spotmark.assist.prompts import REASONING_FIELDS, with_system_prompt
from spotmark.assist.server import ServerAssist
from spotmark.audit.answers import Purpose
from spotmark.audit.logs import ids_of_choice
from spotmark.audit.requests import SAMPLING_FIELDS, Request

ENDPOINT = ServerRole("endpoint", "SPOTMARK_ENDPOINT", timeout=300, pauses=(1, 2, 5, 15))
_CHAT = "/v1/chat/completions"
_SHORT_ANSWER = 120  # Tokens, where an answer only has to show whether it is marked or varies.
_SHORTEST_TRIAL = 60  # Tokens. With fewer, a sound default could seem unmarked and fail the gate.
_CUT_OFF_REASONS = "abort", "server_interrupted", "error"
_MARK_COUNTER = re.compile(
    r"^vllm:watermark_requests_total\{(.*)\} (\d+\.?\d*(?:e\+\d\d)?)", re.MULTILINE
)
_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')
STATUSES = "watermarked", "skipped", "not_watermarked"  # Of vLLM's counter.


class ProbeRequest(NamedTuple):
    """One request that an audit sends, and what its answer is for."""

    purpose: Purpose
    number: int  # Among the requests with this purpose.
    request: Request


class Answer(NamedTuple):
    """What a server replied. Each field but the first is empty if the server does not give it."""

    text: str
    reasoning: str
    token_ids: tuple[int, ...]
    seconds_a_token: float | None


class Settings(NamedTuple):
    """The fields that an audit's requests have."""

    usual: Mapping[str, Any]  # From the profile. A logged request has its own instead.
    named: Mapping[str, Any]  # By the user, for every request.

    @property
    def all(self) -> dict[str, Any]:
        """The fields of a request that has none of its own."""
        return {**self.usual, **self.named}


class Endpoint:
    """The chat server that is audited."""

    def __init__(
        self, url: str, settings: Settings, default_engine: str, system_prompt: str | None
    ) -> None:
        """Connect to the server at `url`.

        A server that does not say whether it is vLLM or SGLang is taken to be `default_engine`.
        `system_prompt` goes before each prompt that has none, but for a logged request.
        """
        self.assist = ServerAssist(url, ENDPOINT)
        self.client = self.assist.client
        self.settings = settings
        self.system_prompt = system_prompt
        card = self.assist.card
        self.model = str(card["id"])
        self.weights = str(card.get("root") or card["id"])  # What the model's name is an alias of.
        self.engine = card["owned_by"] if card.get("owned_by") in ("vllm", "sglang") else None
        self._is_sglang = (self.engine or default_engine) == "sglang"
        self._asks_for_ids = True

    def request_body(self, probe: ProbeRequest) -> dict[str, Any]:
        """Return the JSON body for one of the audit's requests, with its purpose's settings."""
        purpose, _, request = probe
        if request.logged is None:
            messages = with_system_prompt(request.prompt, self.system_prompt)
            body = self.settings.all | {"messages": [turn._asdict() for turn in messages]}
        else:
            body = dict(request.logged)
            longest = body.pop("max_completion_tokens", self.settings.usual["max_tokens"])
            body = {"max_tokens": longest, **body, **self.settings.named}
        if purpose == "default":
            body = {name: value for name, value in body.items() if name not in SAMPLING_FIELDS}
            body["max_tokens"] = max(body["max_tokens"], _SHORTEST_TRIAL)
        elif purpose not in ("answer", "opted_out"):
            body["max_tokens"] = min(body["max_tokens"], _SHORT_ANSWER)
        if purpose == "warm":
            body |= {"temperature": 1.0, "top_p": 1.0, "top_k": 50}
        if purpose.startswith("opted_"):
            on = purpose == "opted_in"
            body |= {"watermark": {"enabled": on}} if self._is_sglang else {"watermarking": on}
        return body | {"model": self.model}

    def ask(self, probe: ProbeRequest) -> Answer:
        """Send a request, and return its answer. The arguments of tool calls are part of that."""
        ids_field = {"return_token_ids": True} if self._asks_for_ids else {}
        start = time.perf_counter()
        try:
            reply = self.client.request(_CHAT, self.request_body(probe) | ids_field)
        except Refused as refusal:
            if not (ids_field and "return_token_ids" in str(refusal)):
                raise
            self._asks_for_ids = False
            return self.ask(probe)
        seconds = time.perf_counter() - start
        with self.client.parsing(_CHAT):
            choice = reply["choices"][0]
            if choice.get("finish_reason") in _CUT_OFF_REASONS:
                raise self.client.error(_CHAT, "it broke off its answer")
            message = choice["message"]
            content = message.get("content") or ""
            if isinstance(content, list):
                content = "".join(part.get("text", "") for part in content)
            calls = [call["function"]["arguments"] for call in message.get("tool_calls") or ()]
            text = "\n\n".join(filter(None, [content, *calls]))
            thoughts = map(message.get, REASONING_FIELDS)
            reasoning = next((each for each in thoughts if isinstance(each, str) and each), "")
            ids = ids_of_choice(choice)
            n_tokens = (reply.get("usage") or {}).get("completion_tokens") or len(ids)
            pace = seconds / n_tokens if n_tokens else None
            # The server spells a call's arguments anew, so its ids would not be those of the text.
            return Answer(text, reasoning, () if calls else ids, pace)

    def mark_counts(self) -> dict[str, int] | None:
        """Return vLLM's counts of its requests by their mark, or None if the server has none."""
        samples = _MARK_COUNTER.findall(self.client.optional_text("/metrics") or "")
        counts = dict.fromkeys(STATUSES, 0)
        for labels, value in samples:  # One for each status and engine process.
            if (status := dict(_LABEL.findall(labels)).get("status")) in counts:
                counts[status] += int(float(value))
        return counts if samples else None
