"""This module defines spotmark's errors and warnings, and the small checks that raise them.

A message names the cause and the fix, and never quotes a key or a text.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any


class SpotmarkError(ValueError):
    """This is the base class of errors for bad input of any kind.

    The command line prints one as a single line, and exits with status 2.

    >>> issubclass(ConfigError, SpotmarkError), issubclass(SpotmarkError, ValueError)
    (True, True)
    """


class ConfigError(SpotmarkError):
    """A profile, an engine's config or an option cannot be used."""


class InputError(SpotmarkError):
    """A document or a list of token ids cannot be checked."""


class TokenizerMismatchError(ConfigError):
    """The tokenizer is not the one that the profile was made with."""


class AssistError(SpotmarkError):
    """An assist or its server failed. No result is given without the help that was asked for."""


class MissingExtraError(SpotmarkError, ImportError):
    """An optional dependency is not installed."""


class SpotmarkWarning(UserWarning):
    """Something works, but probably not as the user intends."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import of an optional dependency into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs the extra spotmark[{extra}] ({error.name} is not installed). "
            f'In a clone of spotmark, run: pip install ".[{extra}]"'
        ) from None


@contextmanager
def errors_at(place: object, raised: type[SpotmarkError] = InputError) -> Iterator[None]:
    """Raise any InputError again as `raised`, with a file's name or a row's place in front."""
    try:
        yield
    except InputError as error:
        raise raised(f"{place}: {error}") from None


def first_line(error: BaseException) -> str:
    """Return the first line of another library's error, or its type's name if it has no message."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__


def require_between(name: str, value: Any, low: float, high: float, *, ends: bool = False) -> float:
    """Return the value as a float if it is between `low` and `high`, or with `ends` at either."""
    number = float(value) if isinstance(value, Real) else float("nan")
    if not (low < number < high or (ends and number in (low, high))):
        span = f"from {low:g} to {high:g}" if ends else f"above {low:g} and below {high:g}"
        raise ConfigError(f"{name} must be a number {span}.")
    return number


def require_whole(name: str, value: Any, low: int, high: int) -> int:
    """Return the value as an int if it is a whole number from `low` to `high`."""
    if not (isinstance(value, Integral) and low <= int(value) <= high):
        raise ConfigError(f"{name} must be a whole number from {low:,} to {high:,}.")
    return int(value)
