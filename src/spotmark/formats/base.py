"""What every format provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from spotmark.arrays import Floats32, TokenIds
from spotmark.stats.pivots import Pivots

MAX_CONTEXT_WIDTH = 1024


class Format(ABC):
    """One keyed function under one key: tokens to pivots, and logits to a token."""

    name: ClassVar[str]
    version: ClassVar[str]  # Names the keyed function. What a name computes never changes.

    context_width: int
    key_is_published: bool

    @abstractmethod
    def __init__(self, config: Mapping[str, Any], folder: Path) -> None:
        """Validate `config`. Any path in it is relative to `folder`."""

    @classmethod
    @abstractmethod
    def fresh_config(cls) -> dict[str, Any]:
        """A config with a new random key."""

    @abstractmethod
    def pivots(self, tokens: TokenIds, prompt: TokenIds | None = None) -> Pivots:
        """The pivots of `tokens`. The prompt matters only where it enters the context."""

    @abstractmethod
    def choose(self, context: TokenIds, logits: Floats32) -> int:
        """The token that the key picks after `context`. Over keys it follows softmax(logits)."""
