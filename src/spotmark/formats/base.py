"""What every format provides."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from spotmark.arrays import Floats32, TokenIds
from spotmark.errors import ConfigError, InputError
from spotmark.stats.pivots import Pivots

MAX_CONTEXT_WIDTH = 1024


class Format(ABC):
    """One keyed function under one key: from tokens to pivots."""

    name: ClassVar[str]
    version: ClassVar[str]  # Names the keyed function. What a name computes never changes.
    needs_vocab_size: ClassVar[bool] = False
    reads_prompt: ClassVar[bool] = False  # Whether the first contexts run into the prompt.
    # Whether texts can be read end to end: a pivot depends on its token and context alone, and is
    # scored if that context is whole and new.
    joinable: ClassVar[bool] = False

    context_width: int
    key_is_published: bool
    key_file: Path | None = None  # If the config only points to the key.
    caveat: str | None = None  # Marked text that this config cannot read.

    @abstractmethod
    def __init__(self, config: Mapping[str, Any], folder: Path) -> None:
        """Validate `config`. Any path in it is relative to `folder`."""

    @classmethod
    @abstractmethod
    def fresh_config(cls, context_width: int, vocab_size: int | None) -> dict[str, Any]:
        """A config with a new random key."""

    @classmethod
    def second_key(cls) -> dict[str, Any]:
        """What to add to a fresh config to make it a dual-key one."""
        raise ConfigError(f"The {cls.name} format has no dual key. vllm and sglang have.")

    @abstractmethod
    def pivots(self, tokens: TokenIds, prompt: TokenIds | None = None) -> Pivots:
        """The pivots of `tokens`. The prompt matters only where it enters the context."""

    def keyed_input(self, context: TokenIds) -> Hashable:
        """What the keyed function sees of a context. Contexts that agree here are repeats."""
        return context.tobytes()

    def pivot_inputs(self, context: TokenIds, token: int) -> tuple[Hashable, ...]:
        """A position is not scored if an earlier one had any of these."""
        return (self.keyed_input(context),)


class GeneratingFormat(Format):
    """A format that spotmark can embed as well as read: from logits to a token."""

    routes_by_chance = False

    @abstractmethod
    def choose(self, context: TokenIds, logits: Floats32, chance: float = 0.5) -> int:
        """The token that the key picks after `context`. Over keys it follows softmax(logits).

        If `routes_by_chance`, `chance` is a fresh uniform that picks one of two keys.
        """


def require_token(token: int) -> int:
    """Pass on a sampling kernel's choice, which is -1 if it had none."""
    if token < 0:
        raise InputError("Every logit is -inf or NaN, so there is no token to choose.")
    return token
