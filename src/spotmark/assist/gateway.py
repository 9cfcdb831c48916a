"""Using a vLLM server through a gateway, such as LiteLLM, that passes only OpenAI's routes on.

Asked for one token with `return_token_ids`, vLLM also gives the ids of the prompt. So its own
tokenizer and chat template are at hand without /tokenize, and neither has to be guessed.
"""

import hashlib
import json
from collections.abc import Iterator
from typing import Any

from spotmark.assist.client import Client, Refused
from spotmark.assist.prompts import Messages
from spotmark.errors import AssistError

COMPLETIONS = "/v1/completions"
CLOSED_STATUSES = 403, 404, 405  # What gateways say of a route that they do not pass on.
ONE_TOKEN = {"max_tokens": 1, "temperature": 0}
_CHAT = "/v1/chat/completions"
_WITH_IDS = ONE_TOKEN | {"return_token_ids": True}
_PASS_THROUGH = (
    'general_settings: {pass_through_endpoints: [{path: /engine, target: "http://ENGINE:8000", '
    "include_subpath: true, auth: true}]}"
)


def routes_needed(client: Client, failure: object) -> AssistError:
    """Return an error that gives `failure`, and then names the routes that a gateway must open."""
    return AssistError(
        f"{failure} If that is a gateway, have it pass /v1/models, /tokenize, and vLLM's "
        f"{COMPLETIONS} or SGLang's /generate on unchanged. For LiteLLM, add `{_PASS_THROUGH}` to "
        f"its config, and give {client.root}/engine/v1 as the assist."
    )


def ids_in_extra_body(ids: list[int]) -> dict[str, Any]:
    """Return the fields with which LiteLLM passes a prompt of token ids on, by any kind of route.

    Its hosted_vllm routes fail on ids in `prompt`, but it puts `extra_body` over what it sends. A
    digest stands in `prompt`, so that a cache of answers tells two texts apart.
    """
    digest = hashlib.sha256(json.dumps(ids).encode()).hexdigest()
    label = f"{len(ids)} token ids from spotmark, with SHA-256 {digest}"
    return {"prompt": label, "extra_body": {"prompt": ids}, "return_token_ids": True}


class PromptTokenizer:
    """Tokenizes by asking a server for one token, and reading which ids it made of the prompt."""

    def __init__(self, client: Client, model: str, window: int) -> None:
        self._client = client
        self._model = model
        self._window = window

    def encode(self, text: str, *, special: bool) -> list[int]:
        """Return a text's token ids. One that might not fit the window is sent in pieces."""
        ids: list[int] = []
        for piece in _pieces(text, self._window):
            body = {"prompt": piece, "add_special_tokens": special and not ids}
            ids += self._prompt_ids(COMPLETIONS, body)
        return ids

    def encode_chat(self, messages: Messages) -> list[int]:
        """Return a chat's token ids. If it does not fit the window, turns lose their beginnings."""
        try:
            return self._prompt_ids(_CHAT, {"messages": [turn._asdict() for turn in messages]})
        except Refused as refusal:
            size = sum(len(turn.content.encode()) for turn in messages)
            halves = tuple(
                turn._replace(content=turn.content[len(turn.content) // 2 :]) for turn in messages
            )
            if refusal.status != 400 or size < self._window // 2 or halves == messages:
                raise
        return self.encode_chat(halves)

    def _prompt_ids(self, path: str, body: dict[str, Any]) -> list[int]:
        """Return the ids that the server made of a request's prompt."""
        try:
            reply = self._client.request(
                path, body | _WITH_IDS | {"model": self._model}, quote=False
            )
        except Refused as refusal:
            if refusal.status in CLOSED_STATUSES:
                raise routes_needed(self._client, refusal) from None
            raise
        with self._client.parsing(path):
            ids = (reply if path == _CHAT else reply["choices"][0]).get("prompt_token_ids")
            if not ids:
                cause = "the answer has no prompt_token_ids, and /tokenize is closed"
                raise routes_needed(self._client, self._client.error(path, cause))
            return list(map(int, ids))


def _pieces(text: str, size: int) -> Iterator[str]:
    """Split a text into pieces of up to `size` bytes, and so tokens, before a space if it can.

    >>> list(_pieces("one two three 中文中文", 8))
    ['one two', ' three', ' 中文', '中文']
    """
    start = 0
    while start < len(text):
        piece = text[start : start + size].encode()[:size].decode(errors="ignore")
        if start + len(piece) < len(text) and (space := piece.rfind(" ")) > 0:
            piece = piece[:space]
        yield piece
        start += len(piece)
