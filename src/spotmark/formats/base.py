"""What every format provides."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from spotmark.arrays import Floats32, TokenIds
from spotmark.errors import InputError
from spotmark.stats.pivots import Pivots

MAX_CONTEXT_WIDTH = 1024


class Format(ABC):
    """One keyed function under one key: tokens to pivots, and logits to a token."""

    name: ClassVar[str]
    version: ClassVar[str]  # Names the keyed function. What a name computes never changes.
    needs_vocab_size: ClassVar[bool] = False

    context_width: int
    key_is_published: bool
    key_file: Path | None = None  # If the config only points to the key.

    @abstractmethod
    def __init__(self, config: Mapping[str, Any], folder: Path) -> None:
        """Validate `config`. Any path in it is relative to `folder`."""

    @classmethod
    @abstractmethod
    def fresh_config(cls, context_width: int, vocab_size: int | None) -> dict[str, Any]:
        """A config with a new random key."""

    @abstractmethod
    def pivots(self, tokens: TokenIds, prompt: TokenIds | None = None) -> Pivots:
        """The pivots of `tokens`. The prompt matters only where it enters the context."""

    @abstractmethod
    def choose(self, context: TokenIds, logits: Floats32) -> int:
        """The token that the key picks after `context`. Over keys it follows softmax(logits)."""

    def keyed_input(self, context: TokenIds) -> Hashable:
        """What the keyed function sees of a context. Contexts that agree here are repeats."""
        return context.tobytes()

    def pivot_input(self, context: TokenIds, token: int) -> Hashable:
        """Of the positions that agree here, only the first is scored."""
        return self.keyed_input(context)


def require_token(token: int) -> int:
    """Pass on a sampling kernel's choice, which is -1 if it had none."""
    if token < 0:
        raise InputError("Every logit is -inf or NaN, so there is no token to choose.")
    return token
