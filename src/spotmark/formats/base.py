"""What every format provides."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spotmark._base.arrays import Floats32, Mask, TokenIds
from spotmark.errors import ConfigError, InputError
from spotmark.stats.laws.base import Law
from spotmark.stats.laws.continuous import GumbelLaw

MAX_CONTEXT_WIDTH = 1024


class Draws(NamedTuple):
    """What the keyed function gives a text. Each array has one entry a token."""

    values: NDArray[Any]
    # Numbers that stand for what the function saw. Positions that agree in any of these arrays
    # share their randomness. By default it saw the context.
    inputs: tuple[NDArray[np.integer[Any]], ...] = ()
    usable: Mask | None = None  # False where there is no value, or the key has no say in it.


class Format(ABC):
    """One keyed function under one key. spotmark decides which positions count."""

    name: ClassVar[str]
    version: str  # Names the keyed function. What a name computes never changes.
    needs_vocab_size: ClassVar[bool] = False
    counts_the_tokenizer: ClassVar[bool] = False  # If that size is by default the tokenizer's own.
    draws_on_the_device: ClassVar[bool] = False  # Whether its config takes a `device`.
    reads_prompt: ClassVar[bool] = False  # Whether the first contexts run into the prompt.
    shortens_context: ClassVar[bool] = False  # Whether a short prompt still gives a real one.

    context_width: int
    law: Law = GumbelLaw()
    key_is_published = False
    key_file: Path | None = None  # If the config only points to the key.
    caveat: str | None = None  # Text that this config cannot read, or would leave unmarked.
    routes_by_chance = False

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
    def draw(self, tokens: TokenIds) -> Draws:
        """Each position's pivot, from its token and the `context_width` before it alone."""

    def choose(self, context: TokenIds, logits: Floats32, chance: float = 0.5) -> int:
        """The token that the key picks after `context`. A format that is only read has none.

        If `routes_by_chance`, `chance` is a fresh uniform that picks one of two keys.
        """
        raise NotImplementedError

    @cached_property
    def horizon(self) -> int:
        """How many tokens are checked together. In more, many inputs would repeat by chance."""
        return horizon_for(self.context_width)

    @property
    def embeds(self) -> bool:
        return type(self).choose is not Format.choose

    def keyed_input(self, context: TokenIds) -> Hashable:
        """What the sampler sees of a context. It uses the key once for each."""
        return context.tobytes()


def horizon_for(width: int) -> int:
    """For a keyed function that sees this many tokens. With three or more, memory is the limit."""
    return {1: 2048, 2: 16_384}.get(width, 700_000)


def require_token(token: int) -> int:
    """Pass on a sampling kernel's choice, which is -1 if it had none."""
    if token < 0:
        raise InputError("Every logit is -inf or NaN, so there is no token to choose.")
    return token
