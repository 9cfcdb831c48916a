"""The interface of an assist model, wherever it runs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from spotmark._base.arrays import TokenIds
from spotmark.assist.prompts import (
    Message,
    Messages,
    has_request,
    split_reasoning,
    with_system_prompt,
)
from spotmark.assist.reasoning import ReasoningLayout, copied_from
from spotmark.assist.view import View

_MOST_TOKENS_AT_ONCE = 1024  # Each token's logits take up to a megabyte, in a server too.
_OVERLAP = 128  # Tokens of one window that the next reads again, as context.
# A chat model predicts its own answers best inside its template, even for another request.
_ANY_REQUEST = (Message("user", "Write something."),)
ROLES_REFUSED = "The assist model's chat template refuses the prompt's roles."


class Assist(ABC):
    """A language model that tokenizes text and gives the probabilities of its tokens."""

    name: str
    window: int  # The most tokens that it reads at once.

    @abstractmethod
    def encode(self, text: str, *, special: bool = False) -> list[int]:
        """Return a text's token ids, with the model's special tokens added if `special`."""

    @abstractmethod
    def encode_chat(self, messages: Messages) -> list[int] | None:
        """Return a chat's ids up to where the answer begins, or None with no chat template."""

    @abstractmethod
    def predict(self, ids: list[int], count: int) -> View:
        """Return the model's predictions for the last `count` of `ids`, in one pass.

        At least one token must come before them.
        """

    def read(self, ids: TokenIds, prompt: Messages = ()) -> View:
        """Return the model's predictions for all of `ids`, read as an answer to `prompt`."""
        return _read(self, ids.tobytes(), prompt)


@dataclass(unsafe_hash=True)  # Profiles with equal ones share their reading of a text.
class WithSystemPrompt(Assist):
    """An assist that reads every text after a system prompt, unless its prompt has one."""

    inner: Assist
    system_prompt: str = field(repr=False)

    def __post_init__(self) -> None:
        self.name = self.inner.name
        self.window = self.inner.window

    def encode(self, text: str, *, special: bool = False) -> list[int]:
        """Return the inner assist's token ids for a text."""
        return self.inner.encode(text, special=special)

    def encode_chat(self, messages: Messages) -> list[int] | None:
        """Return the inner assist's token ids for a chat."""
        return self.inner.encode_chat(messages)

    def predict(self, ids: list[int], count: int) -> View:
        """Return the inner assist's predictions."""
        return self.inner.predict(ids, count)

    def read(self, ids: TokenIds, prompt: Messages = ()) -> View:
        """Have the inner assist read `ids` after the system prompt and `prompt`."""
        return self.inner.read(ids, with_system_prompt(prompt, self.system_prompt))


@lru_cache(maxsize=2)  # The service gives a verdict first, and then reads again for passages.
def _read(assist: Assist, packed: bytes, prompt: Messages) -> View:
    """Predict the ids in `packed`, after a prompt and any reasoning at its end."""
    ids = np.frombuffer(packed, dtype=np.uint32).tolist()
    chat, reasoning = split_reasoning(prompt)
    plain = "\n\n".join(turn.content for turn in chat) or "\n"
    request = chat if has_request(chat) else chat + _ANY_REQUEST
    opening = assist.encode_chat(request) or assist.encode(plain, special=True)
    if reasoning is None:
        return _read_in_windows(assist, opening, ids)
    view = _read_in_windows(assist, _layout_of(assist).add(opening, reasoning), ids)
    copied = copied_from(assist.encode(reasoning) if reasoning else [], ids)
    if not copied.any():
        return view
    # After the reasoning, a copy of it looks forced. Yet it has the pivots of the free choices that
    # were made there, so it is predicted as if the model wrote it for the first time.
    afresh = _read_in_windows(assist, opening, ids)
    rows = copied[:, None]
    return replace(
        view,
        ids=np.where(rows, afresh.ids, view.ids),
        log_probabilities=np.where(rows, afresh.log_probabilities, view.log_probabilities),
    )


@lru_cache(maxsize=8)
def _layout_of(assist: Assist) -> ReasoningLayout:
    """Return the way in which an assist's model sets its reasoning apart."""
    return ReasoningLayout(assist.encode)


def _read_in_windows(assist: Assist, opening: list[int], ids: list[int]) -> View:
    """Predict `ids` in overlapping windows, each of which begins with `opening`."""
    if len(opening) + min(len(ids), _MOST_TOKENS_AT_ONCE) > assist.window:
        opening = opening[-max(assist.window // 2, assist.window - len(ids)) :]
    opening = opening or [0]  # The first token needs something to be predicted from.
    parts = []
    done = 0
    while done < len(ids):
        context = opening + ids[max(done - min(_OVERLAP, assist.window // 8), 0) : done]
        new = ids[done : done + min(assist.window - len(context), _MOST_TOKENS_AT_ONCE)]
        parts.append(assist.predict(context + new, len(new)))
        done += len(new)
    return View.joined(parts)
