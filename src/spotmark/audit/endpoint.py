"""Asking an OpenAI-compatible server for answers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from spotmark.assist.client import Refused, ServerRole
from spotmark.assist.prompts import Messages
from spotmark.assist.server import ServerAssist
from spotmark.audit.answers import Purpose
from spotmark.audit.logs import ids_of_choice

ENDPOINT = ServerRole("endpoint", "SPOTMARK_ENDPOINT", timeout=300, pauses=(1, 2, 5, 15))
_CHAT = "/v1/chat/completions"
_SHORT = 120  # Tokens, of an answer that only has to show whether it is marked or varies.
_CUT_OFF = "abort", "server_interrupted", "error"


class Inquiry(NamedTuple):
    purpose: Purpose
    number: int
    kind: str
    prompt: Messages


class Endpoint:
    """`settings` are fields of every request. An unknown server is taken to be a `usual_engine`."""

    def __init__(self, url: str, settings: Mapping[str, Any], usual_engine: str) -> None:
        self.assist = ServerAssist(url, ENDPOINT)
        self.client = self.assist.client
        self.settings, card = dict(settings), self.assist.card
        self.model, self.weights = str(card["id"]), str(card.get("root") or card["id"])
        self.engine = card["owned_by"] if card.get("owned_by") in ("vllm", "sglang") else None
        self._dialect, self._asks_for_ids = self.engine or usual_engine, True

    def request(self, question: Inquiry) -> dict[str, Any]:
        purpose = question.purpose
        body = self.settings | {"messages": [each._asdict() for each in question.prompt]}
        if purpose not in ("answer", "opted_out"):
            body["max_tokens"] = min(body["max_tokens"], _SHORT)
        if purpose == "warm":
            body |= {"temperature": 1.0, "top_p": 1.0, "top_k": 50}
        if purpose.startswith("opted_"):
            wanted, is_sglang = purpose == "opted_in", self._dialect == "sglang"
            body |= {"watermark": {"enabled": wanted}} if is_sglang else {"watermarking": wanted}
        return body | {"model": self.model}

    def ask(self, question: Inquiry) -> tuple[str, tuple[int, ...]]:
        """The answer as its reader gets it, without any reasoning, and the server's token ids."""
        more = {"return_token_ids": True} if self._asks_for_ids else {}
        try:
            reply = self.client.request(_CHAT, self.request(question) | more)
        except Refused as refusal:
            if not (more and "return_token_ids" in str(refusal)):
                raise
            self._asks_for_ids = False
            return self.ask(question)
        with self.client.parsing(_CHAT):
            choice = reply["choices"][0]
            if choice.get("finish_reason") in _CUT_OFF:
                raise self.client.error(_CHAT, "it broke off its answer")
            content = choice["message"]["content"] or ""
            if isinstance(content, list):
                content = "".join(part.get("text", "") for part in content)
            return "" + content, ids_of_choice(choice)
