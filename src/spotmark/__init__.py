"""Verify a language model's text watermark: whether it is there, how much survives, and where."""

from spotmark.errors import (
    ConfigError,
    InputError,
    MissingExtraError,
    SpotmarkError,
    SpotmarkWarning,
    TokenizerMismatchError,
)
from spotmark.generation import watermark
from spotmark.profile import Profile
from spotmark.result import Passage, Result, Tokens
from spotmark.stats.fraction import Fraction
from spotmark.verifier import Verifier
from spotmark.version import __version__

__all__ = [
    "ConfigError",
    "Fraction",
    "InputError",
    "MissingExtraError",
    "Passage",
    "Profile",
    "Result",
    "SpotmarkError",
    "SpotmarkWarning",
    "TokenizerMismatchError",
    "Tokens",
    "Verifier",
    "__version__",
    "watermark",
]
