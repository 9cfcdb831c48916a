"""An assist model behind vLLM's or SGLang's OpenAI-compatible server."""

import re
import warnings
from typing import Any
from urllib.parse import unquote

import numpy as np

from spotmark.assist.base import Assist
from spotmark.assist.client import ASSIST, Client, Refused, ServerRole
from spotmark.assist.prompts import Messages
from spotmark.assist.view import CANDIDATES, View
from spotmark.errors import ConfigError, InputError, SpotmarkWarning

_USUAL_WINDOW, _LONGEST_WINDOW = 2048, 16_384
_SPARE = 8  # For the one token that is generated, and those that SGLang holds back.

# A token's spelling, and its log probability followed by those of the likeliest, by id.
_Step = tuple[str, list[tuple[int, float]]]


class ServerAssist(Assist):
    """`url` may end in #MODEL, to choose among several."""

    def __init__(self, url: str, role: ServerRole = ASSIST) -> None:
        url, _, wanted = url.partition("#")
        self.client, self._candidates = Client(url, role), CANDIDATES
        with self.client.parsing("/v1/models"):
            self.card = _chosen(self.client.request("/v1/models")["data"], unquote(wanted))
            self._model = {"model": str(self.card["id"])}
            window = int(self.card.get("max_model_len") or _USUAL_WINDOW)
        self.name = f"{self.card['id']} at {self.client.root}"
        self.window = max(min(window, _LONGEST_WINDOW) - _SPARE, _SPARE)

    def encode(self, text: str, *, special: bool = False) -> list[int]:
        return self._tokenize({"prompt": text, "add_special_tokens": special})

    def encode_chat(self, messages: Messages) -> list[int] | None:
        try:  # Both engines open the answer's turn unless told not to.
            return self._tokenize({"messages": [each._asdict() for each in messages]})
        except Refused as refusal:
            if refusal.status != 400:
                raise
        if [each.role for each in messages] != ["user"] and self.encode_chat(_one_turn(messages)):
            raise InputError("The assist model's chat template refuses the prompt's roles.")
        return None

    def _tokenize(self, body: dict[str, Any]) -> list[int]:
        with self.client.parsing("/tokenize"):
            reply = self.client.request("/tokenize", self._model | body, quote=False)
            return list(map(int, reply["tokens"]))

    def predict(self, ids: list[int], count: int) -> View:
        sglang = self.card.get("owned_by") == "sglang"
        listed = np.repeat(np.array(ids[-count:], dtype=np.uint32)[:, None], CANDIDATES + 1, axis=1)
        log_probabilities = np.full(listed.shape, -np.inf)
        with self.client.parsing("/generate" if sglang else "/v1/completions"):
            steps = (self._sglang_steps if sglang else self._vllm_steps)(ids, count)
            for row, (_, pairs) in zip(range(count), steps, strict=True):
                at = row, slice(len(pairs))
                listed[at], log_probabilities[at] = zip(*pairs, strict=True)
        return View(listed, log_probabilities, [spelling for spelling, _ in steps])

    def _vllm_steps(self, ids: list[int], count: int) -> list[_Step]:
        body = {
            "prompt": ids,
            "max_tokens": 1,
            "temperature": 0,
            "prompt_logprobs": self._candidates,
        }
        try:
            reply = self.client.request("/v1/completions", self._model | body)
        except Refused as refusal:
            limit = re.search(r"greater than max allowed: (\d+)", str(refusal))
            if not (limit and 0 < int(limit[1]) < self._candidates):
                raise
            self._candidates = int(limit[1])
            message = (
                f"The assist server lists only {limit[1]} candidates. --max-logprobs 20 is better."
            )
            warnings.warn(message, SpotmarkWarning, stacklevel=1)
            return self._vllm_steps(ids, count)
        steps = []
        rows = reply["choices"][0]["prompt_logprobs"][len(ids) - count :]
        for token, row in zip(ids[-count:], rows, strict=True):
            # The token is listed whatever its rank, so there may be one more than was asked for.
            ranked = sorted(row.items(), key=lambda entry: entry[1]["rank"])[: self._candidates]
            pairs = [(int(each), entry["logprob"]) for each, entry in ranked]
            own = row[str(token)]
            steps.append((own.get("decoded_token") or "", [(token, own["logprob"]), *pairs]))
        return steps

    def _sglang_steps(self, ids: list[int], count: int) -> list[_Step]:
        """Its completions name candidates by their spelling alone, so this is its own route."""
        body = {
            "input_ids": ids,
            "sampling_params": {"max_new_tokens": 1, "temperature": 0},
            "return_logprob": True,
            "logprob_start_len": len(ids) - count - 1,  # The first that it gives has no values.
            "top_logprobs_num": CANDIDATES,
            "return_text_in_logprobs": True,
            **({"lora_path": self.card["id"]} if self.card.get("parent") else {}),
        }
        found = self.client.request("/generate", body)["meta_info"]
        own, likeliest = found["input_token_logprobs"][1:], found["input_top_logprobs"][1:]
        if [token for _, token, _ in own] != ids[-count:]:
            raise ValueError
        return [
            (entry[2] or "", [(token, float(value)) for value, token, _ in (entry, *top)])
            for entry, top in zip(own, likeliest, strict=True)
        ]


def _one_turn(messages: Messages) -> Messages:
    return (messages[-1]._replace(role="user"),)


def _chosen(cards: list[dict[str, Any]], wanted: str) -> dict[str, Any]:
    """Unless one is named, the only model. Aliases share a root, and adapters do not."""
    named = [card for card in cards if card["id"] == wanted]
    if not (named or (not wanted and len({card.get("root") or card["id"] for card in cards}) == 1)):
        raise ConfigError(
            "End the server's URL with #MODEL, for one of its models: "
            f"{', '.join(card['id'] for card in cards)}."
        )
    card = (named or cards)[0]
    parent = next((each for each in cards if each["id"] == card.get("parent")), {})
    return card | {"max_model_len": card.get("max_model_len") or parent.get("max_model_len")}
