"""An assist model behind vLLM's or SGLang's OpenAI-compatible server."""

import re
import warnings
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

import numpy as np

from spotmark.assist.base import ROLES_REFUSED, Assist
from spotmark.assist.client import ASSIST, Client, Refused, ServerRole
from spotmark.assist.gateway import (
    CLOSED_STATUSES,
    COMPLETIONS,
    ONE_TOKEN,
    PromptTokenizer,
    ids_in_extra_body,
    routes_needed,
)
from spotmark.assist.prompts import Messages
from spotmark.assist.validation import has_nan, sign_of_logits
from spotmark.assist.view import CANDIDATES, View
from spotmark.errors import AssistError, ConfigError, InputError, SpotmarkWarning

_DEFAULT_WINDOW = 2048
_LONGEST_WINDOW = 16_384
_RESERVED_TOKENS = 8  # For the one token that is generated, and those that SGLang holds back.

# A token's spelling, and its log probability followed by those of the likeliest, by id.
_Step = tuple[str, list[tuple[int, float]]]


class ServerAssist(Assist):
    """An assist that asks a vLLM or SGLang server."""

    def __init__(self, url: str, role: ServerRole = ASSIST) -> None:
        """Ask the server for its models and choose one. `url` may end in #MODEL to name it."""
        url, _, wanted = url.partition("#")
        self.client = Client(url, role)
        self._candidates = CANDIDATES
        with self.client.parsing("/v1/models"):
            self.card = _choose_model(self.client.request("/v1/models")["data"], unquote(wanted))
            self._model = {"model": str(self.card["id"])}
            stated = self.card.get("max_model_len") or self.card.get("max_input_tokens")
            window = int(stated or _DEFAULT_WINDOW)
        self.name = f"{self.card['id']} at {self.client.root}"
        self.window = max(min(window, _LONGEST_WINDOW) - _RESERVED_TOKENS, _RESERVED_TOKENS)
        self._has_tokenize_route = True
        self._by_prompt = PromptTokenizer(self.client, self._model["model"], self.window)
        self._may_be_litellm = self.card.get("owned_by") == "openai"  # It says so of every model.

    def encode(self, text: str, *, special: bool = False) -> list[int]:
        """Return a text's token ids from the server."""
        body = {"prompt": text, "add_special_tokens": special}
        return self._tokenize(body, lambda: self._by_prompt.encode(text, special=special))

    def encode_chat(self, messages: Messages) -> list[int] | None:
        """Return a chat's token ids from the server, or None with no chat template."""
        body = {"messages": [turn._asdict() for turn in messages]}
        try:  # Both engines open the answer's turn unless told not to.
            return self._tokenize(body, lambda: self._by_prompt.encode_chat(messages))
        except Refused as refusal:
            if refusal.status != 400:
                raise
        # If a lone user's turn is accepted, there is a template, and the roles were at fault.
        user_turn = messages[-1]._replace(role="user")
        if messages != (user_turn,) and self.encode_chat((user_turn,)):
            raise InputError(ROLES_REFUSED)
        return None

    def _tokenize(self, body: dict[str, Any], by_prompt: Callable[[], list[int]]) -> list[int]:
        """Return the ids that /tokenize gives for a request, or `by_prompt` if that is closed."""
        if self._has_tokenize_route:
            try:
                with self.client.parsing("/tokenize"):
                    reply = self.client.request("/tokenize", self._model | body, quote=False)
                    return list(map(int, reply["tokens"]))
            except Refused as refusal:
                if refusal.status not in CLOSED_STATUSES:
                    raise
        ids = by_prompt()
        self._has_tokenize_route = False
        return ids

    def predict(self, ids: list[int], count: int) -> View:
        """Ask the server once, and return its predictions for the last `count` of `ids`."""
        sglang = self.card.get("owned_by") == "sglang"
        listed = np.repeat(np.array(ids[-count:], dtype=np.uint32)[:, None], CANDIDATES + 1, axis=1)
        log_probabilities = np.full(listed.shape, -np.inf)
        with self.client.parsing("/generate" if sglang else COMPLETIONS):
            steps = (self._sglang_steps if sglang else self._vllm_steps)(ids, count)
            for row, (_, pairs) in zip(range(count), steps, strict=True):
                at = row, slice(len(pairs))
                listed[at], log_probabilities[at] = zip(*pairs, strict=True)
        view = View(listed, log_probabilities, [spelling for spelling, _ in steps])
        self._require_log_probabilities(view)
        return view

    def _require_log_probabilities(self, view: View) -> None:
        """Raise `AssistError` if the server gave numbers that cannot be log-probabilities."""
        if has_nan(view):
            raise AssistError(
                f"The model {self.name} gave NaN for log-probabilities, which would hide a mark. "
                "It may overflow in float16: restart the server with --dtype bfloat16."
            )
        if sign := sign_of_logits(view):
            raise AssistError(
                f"The model {self.name} gave values that are not log-probabilities ({sign}), "
                "which would hide a mark. vLLM does so under --logprobs-mode raw_logits or "
                "processed_logits. Restart it with --logprobs-mode raw_logprobs, the default."
            )

    def _vllm_steps(self, ids: list[int], count: int) -> list[_Step]:
        """Ask vLLM for the log probabilities at each of the last `count` tokens.

        If it allows fewer candidates than were asked for, warn, and use that many from now on.
        """
        try:
            choice = self._vllm_choice(ids)
        except Refused as refusal:
            limit = re.search(r"greater than max allowed: (\d+)", str(refusal))
            if not (limit and 0 < int(limit[1]) < self._candidates):
                raise
            self._candidates = int(limit[1])
            message = f"The assist server lists only {limit[1]} candidates."
            warnings.warn(f"{message} --max-logprobs 20 is better.", SpotmarkWarning, stacklevel=1)
            return self._vllm_steps(ids, count)
        if not choice.get("prompt_logprobs"):
            cause = "the answer has no prompt_logprobs"
            raise routes_needed(self.client, self.client.error(COMPLETIONS, cause))
        steps = []
        rows = choice["prompt_logprobs"][len(ids) - count :]
        for token, row in zip(ids[-count:], rows, strict=True):
            # The token is listed whatever its rank, so there may be one more than was asked for.
            ranked = sorted(row.items(), key=lambda entry: entry[1]["rank"])[: self._candidates]
            pairs = [(int(candidate), entry["logprob"]) for candidate, entry in ranked]
            actual = row[str(token)]
            steps.append((actual.get("decoded_token") or "", [(token, actual["logprob"]), *pairs]))
        return steps

    def _vllm_choice(self, ids: list[int]) -> Any:
        """Return vLLM's answer to a prompt of exactly these ids."""
        body = self._model | ONE_TOKEN | {"prompt_logprobs": self._candidates}
        if not self._may_be_litellm:
            return self.client.request(COMPLETIONS, body | {"prompt": ids})["choices"][0]
        choice = self.client.request(COMPLETIONS, body | ids_in_extra_body(ids))["choices"][0]
        if choice.get("prompt_token_ids") == ids or not choice.get("prompt_logprobs"):
            return choice
        # The model read something else, so this may be another gateway, which takes plain ids.
        choice = self.client.request(COMPLETIONS, body | {"prompt": ids})["choices"][0]
        self._may_be_litellm = False
        return choice

    def _sglang_steps(self, ids: list[int], count: int) -> list[_Step]:
        """Ask SGLang for the log probabilities at each of the last `count` tokens.

        This uses its native route, since its completions name candidates by their spelling alone.
        """
        body = {
            "input_ids": ids,
            "sampling_params": {"max_new_tokens": 1, "temperature": 0},
            "return_logprob": True,
            "logprob_start_len": len(ids) - count - 1,  # The first that it gives has no values.
            "top_logprobs_num": CANDIDATES,
            "return_text_in_logprobs": True,
            **({"lora_path": self.card["id"]} if self.card.get("parent") else {}),
        }
        try:
            info = self.client.request("/generate", body)["meta_info"]
        except Refused as refusal:
            if refusal.status in CLOSED_STATUSES:
                raise routes_needed(self.client, refusal) from None
            raise
        actual = info["input_token_logprobs"][1:]  # Log probability, id and spelling.
        likeliest = info["input_top_logprobs"][1:]
        if [token for _, token, _ in actual] != ids[-count:]:
            raise ValueError
        return [
            (entry[2] or "", [(token, float(value)) for value, token, _ in (entry, *top)])
            for entry, top in zip(actual, likeliest, strict=True)
        ]


def _choose_model(cards: list[dict[str, Any]], wanted: str) -> dict[str, Any]:
    """Return the entry of /v1/models named `wanted`, or the only model if none is named.

    Aliases share a root, and so count as one model. An adapter takes its parent's context length if
    it gives none.
    """
    named = [card for card in cards if card["id"] == wanted]
    roots = {card.get("root") or card["id"] for card in cards}
    if not named and (wanted or len(roots) != 1):
        names = ", ".join(card["id"] for card in cards)
        raise ConfigError(f"End the server's URL with #MODEL, for one of its models: {names}.")
    card = (named or cards)[0]
    parent = next((other for other in cards if other["id"] == card.get("parent")), {})
    return card | {"max_model_len": card.get("max_model_len") or parent.get("max_model_len")}
