"""Assists: language models that say how likely each token of a text was.

An assist is given words and token ids, and never a key.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from spotmark.assist.base import Assist
from spotmark.errors import ConfigError, needs_extra

NO_ASSIST = "none"  # In place of an assist's name, this turns off any that profiles name.


def is_url(name: object) -> bool:
    """Return whether `name` is a string that begins with http:// or https://."""
    return isinstance(name, str) and name.strip().lower().startswith(("http://", "https://"))


def require_assist_name(name: object) -> None:
    """Raise ConfigError unless `name` could be an assist's. Nothing is loaded or contacted."""
    if not (isinstance(name, str | Path) and str(name).strip()):
        raise ConfigError(
            f"assist must be a model's hub name or folder, a server's URL, or {NO_ASSIST!r}."
        )
    if is_url(name):
        from spotmark.assist.client import ASSIST, root_of

        root_of(str(name).strip().partition("#")[0], ASSIST)
    elif re.match(r"([^/]*@)?[\w.-]+:\d+(/|$)|\w+://", str(name)):
        raise ConfigError("An assist's URL must begin with http:// or https://.")


def assists_in_use(
    chosen: str | Path | None, of_profiles: Iterable[str | Path | None]
) -> list[str | Path]:
    """List the assists that a check uses: the user's choice, or with None those of its profiles.

    >>> [assists_in_use(chosen, ["a", None, "a"]) for chosen in (None, "b", "none")]
    [['a'], ['b'], []]
    """
    names = of_profiles if chosen is None else [chosen]
    return [name for name in dict.fromkeys(names) if name is not None and name != NO_ASSIST]


def open_assist(name: str | Path) -> Assist:
    """Connect to the server at a URL, or load the model with a hub name or in a folder."""
    require_assist_name(name)
    if is_url(name):
        from spotmark.assist.server import ServerAssist

        return ServerAssist(str(name).strip())
    with needs_extra("generate"):
        from spotmark.assist.local import load_assist
    return load_assist(str(name))
