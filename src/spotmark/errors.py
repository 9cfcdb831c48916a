"""Errors and warnings. A message names the cause and the fix, and never quotes a key or a text."""

from collections.abc import Iterator
from contextlib import contextmanager


class SpotmarkError(ValueError):
    """Bad input of any kind. The command line prints it as one line and exits with status 2."""


class ConfigError(SpotmarkError):
    """A profile, an engine's config or an option cannot be used."""


class InputError(SpotmarkError):
    """A document or a list of token ids cannot be checked."""


class TokenizerMismatchError(ConfigError):
    """The tokenizer is not the one that the profile was made with."""


class AssistError(SpotmarkError):
    """An assist's server failed. No result is given without the help that was asked for."""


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


def first_line(error: BaseException) -> str:
    """The gist of another library's error, which may run to many lines."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
