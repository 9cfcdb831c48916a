"""Asking an OpenAI-compatible server for answers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from spotmark.assist.client import Refused, ServerRole
from spotmark.assist.prompts import REASONING_FIELDS, Messages, with_system_prompt
from spotmark.assist.server import ServerAssist
from spotmark.audit.answers import Purpose
from spotmark.audit.logs import ids_of_choice

ENDPOINT = ServerRole("endpoint", "SPOTMARK_ENDPOINT", timeout=300, pauses=(1, 2, 5, 15))
_CHAT = "/v1/chat/completions"
_SHORT_ANSWER = 120  # Tokens, where an answer only has to show whether it is marked or varies.
_CUT_OFF_REASONS = "abort", "server_interrupted", "error"


class ProbeRequest(NamedTuple):
    """One prompt that an audit sends, and what its answer is for."""

    purpose: Purpose
    number: int  # Among the requests with this purpose.
    kind: str  # The prompt's category, such as prose or code.
    prompt: Messages


class Endpoint:
    """The chat server that is audited."""

    def __init__(
        self, url: str, settings: Mapping[str, Any], default_engine: str, system_prompt: str | None
    ) -> None:
        """Connect to the server at `url`. `settings` are sent as fields of every request.

        A server that does not say whether it is vLLM or SGLang is taken to be `default_engine`.
        `system_prompt` goes before each prompt that has none.
        """
        self.assist = ServerAssist(url, ENDPOINT)
        self.client = self.assist.client
        self.settings = dict(settings)
        self.system_prompt = system_prompt
        card = self.assist.card
        self.model = str(card["id"])
        self.weights = str(card.get("root") or card["id"])  # What the model's name is an alias of.
        self.engine = card["owned_by"] if card.get("owned_by") in ("vllm", "sglang") else None
        self._is_sglang = (self.engine or default_engine) == "sglang"
        self._asks_for_ids = True

    def request_body(self, probe: ProbeRequest) -> dict[str, Any]:
        """Return the JSON body for one of the audit's requests, with its purpose's settings."""
        purpose = probe.purpose
        messages = with_system_prompt(probe.prompt, self.system_prompt)
        body = self.settings | {"messages": [turn._asdict() for turn in messages]}
        if purpose not in ("answer", "opted_out"):
            body["max_tokens"] = min(body["max_tokens"], _SHORT_ANSWER)
        if purpose == "warm":
            body |= {"temperature": 1.0, "top_p": 1.0, "top_k": 50}
        if purpose.startswith("opted_"):
            on = purpose == "opted_in"
            body |= {"watermark": {"enabled": on}} if self._is_sglang else {"watermarking": on}
        return body | {"model": self.model}

    def ask(self, probe: ProbeRequest) -> tuple[str, str, tuple[int, ...]]:
        """Send a request, and return the answer's text, the reasoning before it, and token ids.

        The last two are empty if the server does not give them.
        """
        ids_field = {"return_token_ids": True} if self._asks_for_ids else {}
        try:
            reply = self.client.request(_CHAT, self.request_body(probe) | ids_field)
        except Refused as refusal:
            if not (ids_field and "return_token_ids" in str(refusal)):
                raise
            self._asks_for_ids = False
            return self.ask(probe)
        with self.client.parsing(_CHAT):
            choice = reply["choices"][0]
            if choice.get("finish_reason") in _CUT_OFF_REASONS:
                raise self.client.error(_CHAT, "it broke off its answer")
            content = choice["message"]["content"] or ""
            if isinstance(content, list):
                content = "".join(part.get("text", "") for part in content)
            text = "" + content  # The sum refuses content that is no text.
            thoughts = map(choice["message"].get, REASONING_FIELDS)
            reasoning = next((each for each in thoughts if isinstance(each, str) and each), "")
            return text, reasoning, ids_of_choice(choice)
