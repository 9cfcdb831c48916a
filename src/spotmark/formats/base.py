"""This module defines `Format`, the base class of every format, and the helpers that they share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spotmark._base.arrays import Floats, Floats32, Mask, TokenIds
from spotmark._base.kernels import kernel
from spotmark.errors import ConfigError, InputError
from spotmark.stats.laws.base import Law
from spotmark.stats.laws.continuous import GumbelLaw

MAX_CONTEXT_WIDTH = 1024


class Draws(NamedTuple):
    """A `Draws` holds what the keyed function gives a text. Each array has one entry a token.

    Attributes:
        values: The pivots.
        inputs: Arrays of integers that stand for what the function saw, such as a seed. Positions
            that agree in any of them share their randomness, so only the first is scored. If
            there are none, the function saw the whole context.
        usable: False where there is no pivot, or the key has no say in it. None means all true.

    >>> Draws(np.array([0.3, 0.9]), usable=np.array([False, True])).values.tolist()
    [0.3, 0.9]
    """

    values: NDArray[Any]
    inputs: tuple[NDArray[np.integer[Any]], ...] = ()
    usable: Mask | None = None


class Format(ABC):
    """A format is one keyed function under one key. spotmark decides which positions are scored.

    Subclass it, and implement `__init__`, `fresh_config` and `draw`. To embed the mark as well as
    read it, implement `choose`. docs/own-format.md has a complete subclass.

    Attributes:
        name: The format's name in a profile.
        version: The name of the keyed function. What one version computes never changes.
        needs_vocab_size: Whether `spotmark init` adds the model's `vocab_size` to the config.
        counts_the_tokenizer: Whether that size is by default the tokenizer's, not the model's.
        draws_on_the_device: Whether the config takes the `device` that the model ran on.
        reads_prompt: Whether the contexts of the first tokens run into the prompt.
        shortens_context: Whether the engine uses a shorter context after a short prompt.
        context_width: How many earlier tokens the keyed function sees.
        law: The distribution of a pivot, with and without the mark.
        key_is_published: Whether anyone can look this key up.
        key_file: The file that holds the key, if the config only points to it.
        caveat: A warning about text that this config cannot read, or would leave unmarked.
        routes_by_chance: Whether `choose` needs a random number besides the key.
        assumes_cpu: Whether the device matters and the config names none, so the CPU is taken.

    >>> from spotmark.formats.vllm import VllmFormat
    >>> fmt = VllmFormat(VllmFormat.fresh_config(4, None), Path())
    >>> fmt.draw(np.arange(10, dtype=np.uint32)).values.shape
    (10,)
    """

    name: ClassVar[str]
    version: str
    needs_vocab_size: ClassVar[bool] = False
    counts_the_tokenizer: ClassVar[bool] = False
    draws_on_the_device: ClassVar[bool] = False
    reads_prompt: ClassVar[bool] = False
    shortens_context: ClassVar[bool] = False

    context_width: int
    law: Law = GumbelLaw()
    key_is_published = False
    key_file: Path | None = None
    caveat: str | None = None
    routes_by_chance = False
    assumes_cpu = False

    @abstractmethod
    def __init__(self, config: Mapping[str, Any], folder: Path) -> None:
        """Read the key and the settings from a config, and set `context_width`.

        Args:
            config: The engine's config.
            folder: The folder that any path in the config is relative to.

        Raises:
            ConfigError: If a field is unknown, missing or invalid.
        """

    @classmethod
    @abstractmethod
    def fresh_config(cls, context_width: int, vocab_size: int | None) -> dict[str, Any]:
        """Make a config with a new random key.

        Args:
            context_width: How many earlier tokens the keyed function is to see.
            vocab_size: The size of the model's vocabulary, if the format needs it.

        Returns:
            A config that can be saved as JSON, and that the engine accepts as it is.
        """

    @classmethod
    def second_key(cls) -> dict[str, Any]:
        """Return the fields that turn a fresh config into one with a dual key.

        Raises:
            ConfigError: If the format has no dual key.
        """
        raise ConfigError(f"The {cls.name} format has no dual key. vllm and sglang have.")

    @abstractmethod
    def draw(self, tokens: TokenIds) -> Draws:
        """Compute the pivot of each token of a text.

        Args:
            tokens: The text's token ids, as an array of `uint32`.

        Returns:
            One pivot a token. It may depend only on the key, its token and the `context_width`
            tokens before it. The first `context_width` pivots are not scored, but must be valid.
        """

    def choose(self, context: TokenIds, logits: Floats32, chance: float = 0.5) -> int:
        """Pick the next token with the key, which embeds the mark.

        Args:
            context: The last `context_width` token ids.
            logits: The log probabilities of all tokens, up to a constant.
            chance: If `routes_by_chance`, a fresh uniform number that picks one of two keys.

        Returns:
            The id of the chosen token.

        Raises:
            NotImplementedError: If the format can only be read.
        """
        raise NotImplementedError

    @cached_property
    def horizon(self) -> int:
        """Return the most tokens to check together. In more, many inputs would repeat by chance."""
        return horizon_for(self.context_width)

    @property
    def embeds(self) -> bool:
        """Return whether the format can embed its mark, and not only read it."""
        return type(self).choose is not Format.choose

    def keyed_input(self, context: TokenIds) -> Hashable:
        """Return what the keyed function sees of a context. A text uses each such value once."""
        return context.tobytes()


def horizon_for(width: int) -> int:
    """Return the most tokens to check together, if the keyed function sees `width` tokens.

    With a width of three or more, the limit is set by memory and not by repeats.
    """
    return {1: 2048, 2: 16_384}.get(width, 700_000)


def require_token(token: int) -> int:
    """Return a sampling kernel's choice of token, or raise InputError if it is -1 for none."""
    if token < 0:
        raise InputError("Every logit is -inf or NaN, so there is no token to choose.")
    return token


def choose_by_uniforms(logits: Floats32, uniforms: Floats) -> int:
    """Pick a token by Gumbel-max sampling, given a keyed uniform for each token.

    That is the token that maximizes ln(u) / p, where u is its uniform and p its probability. The
    pivot is the chosen token's u.
    """
    return require_token(gumbel_argmax(logits, uniforms))


@kernel
def gumbel_argmax(logits: Floats32, uniforms: Floats) -> int:
    """Return the first index that maximizes logit - ln(-ln u), or -1 if no logit exceeds -inf."""
    winner, best = -1, -np.inf  # The best token so far, and its score.
    for token in range(len(logits)):
        # The noise is under 4.61 for u < 0.99 and under 37 for any float64 below 1. That rules
        # out nearly every token with no logarithm.
        ceiling = 4.61 if uniforms[token] < 0.99 else 37.0
        if logits[token] + ceiling > best:
            score = logits[token] - math.log(-math.log(uniforms[token]))
            if score > best:
                winner, best = token, score
    return winner
