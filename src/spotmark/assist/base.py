"""The interface of an assist model, wherever it runs."""

from abc import ABC, abstractmethod
from functools import lru_cache

import numpy as np

from spotmark._base.arrays import TokenIds
from spotmark.assist.prompts import Message, Messages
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
        return _read_in_windows(self, ids.tobytes(), prompt)


@lru_cache(maxsize=2)  # The service gives a verdict first, and then reads again for passages.
def _read_in_windows(assist: Assist, packed: bytes, prompt: Messages) -> View:
    """Predict the ids in `packed` in overlapping windows, each of which opens with the prompt."""
    ids = np.frombuffer(packed, dtype=np.uint32).tolist()
    plain = "\n\n".join(turn.content for turn in prompt) or "\n"
    opening = assist.encode_chat(prompt or _ANY_REQUEST) or assist.encode(plain, special=True)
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
