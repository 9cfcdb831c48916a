"""What every assist model does, wherever it runs."""

from abc import ABC, abstractmethod
from functools import lru_cache

import numpy as np

from spotmark._base.arrays import TokenIds
from spotmark.assist.prompts import Message, Messages
from spotmark.assist.view import View

_MOST_AT_ONCE = 1024  # Each token's logits take up to a megabyte, in a server too.
_OVERLAP = 128
# A chat model predicts its own answers best inside its template, even for another request.
_ANY_REQUEST = (Message("user", "Write something."),)


class Assist(ABC):
    name: str
    window: int  # The most tokens that it reads at once.

    @abstractmethod
    def encode(self, text: str, *, special: bool = False) -> list[int]:
        """With `special`, whatever the model expects before a text is added."""

    @abstractmethod
    def encode_chat(self, messages: Messages) -> list[int] | None:
        """Up to where the answer begins, or None if the model has no chat template."""

    @abstractmethod
    def predict(self, ids: list[int], count: int) -> View:
        """Of the last `count` of these tokens, which are fewer than all."""

    def read(self, ids: TokenIds, prompt: Messages = ()) -> View:
        return _read(self, ids.tobytes(), prompt)


@lru_cache(maxsize=2)  # The service gives a verdict first, and then reads again for passages.
def _read(assist: Assist, packed: bytes, prompt: Messages) -> View:
    """In overlapping windows, each of which opens with the prompt."""
    ids = np.frombuffer(packed, dtype=np.uint32).tolist()
    plain = "\n\n".join(each.content for each in prompt) or "\n"
    opening = assist.encode_chat(prompt or _ANY_REQUEST) or assist.encode(plain, special=True)
    if len(opening) + min(len(ids), _MOST_AT_ONCE) > assist.window:
        opening = opening[-max(assist.window // 2, assist.window - len(ids)) :]
    parts, done, opening = [], 0, opening or [0]
    while done < len(ids):
        before = opening + ids[max(done - min(_OVERLAP, assist.window // 8), 0) : done]
        fresh = ids[done : done + min(assist.window - len(before), _MOST_AT_ONCE)]
        parts.append(assist.predict(before + fresh, len(fresh)))
        done += len(fresh)
    return View.joined(parts)
