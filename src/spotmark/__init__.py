"""Verify a language model's text watermark: whether it is there, how much survives, and where."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from spotmark.errors import (
    AssistError,
    ConfigError,
    InputError,
    MissingExtraError,
    SpotmarkError,
    SpotmarkWarning,
    TokenizerMismatchError,
)
from spotmark.version import __version__

if TYPE_CHECKING:
    from spotmark.corpus.api import scan
    from spotmark.documents import read_document
    from spotmark.generation import watermark
    from spotmark.profiles.profile import Profile
    from spotmark.result import Extent, GroupResult, Passage, Repeat, Result, Tokens, Undecided
    from spotmark.stats.fraction.interval import Fraction
    from spotmark.stream import Stream
    from spotmark.verifier import Verifier

__all__ = [
    "AssistError",
    "ConfigError",
    "Extent",
    "Fraction",
    "GroupResult",
    "InputError",
    "MissingExtraError",
    "Passage",
    "Profile",
    "Repeat",
    "Result",
    "SpotmarkError",
    "SpotmarkWarning",
    "Stream",
    "TokenizerMismatchError",
    "Tokens",
    "Undecided",
    "Verifier",
    "__version__",
    "read_document",
    "scan",
    "watermark",
]

# Imported on first use, so that the command's help need not wait for Numba.
_HOMES = {
    "Fraction": "stats.fraction.interval",
    "Passage": "result",
    "Profile": "profiles.profile",
    "Repeat": "result",
    "Undecided": "result",
    "Extent": "result",
    "GroupResult": "result",
    "Result": "result",
    "Stream": "stream",
    "Tokens": "result",
    "Verifier": "verifier",
    "read_document": "documents",
    "scan": "corpus.api",
    "watermark": "generation",
}


def __getattr__(name: str) -> Any:
    if name in ("formats", "lab", "stats"):
        return import_module(f"spotmark.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'spotmark' has no attribute {name!r}")
    return getattr(import_module(f"spotmark.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
