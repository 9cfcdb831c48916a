"""Assists: language models that say how likely each token of a text was.

An assist is given words and token ids, and never a key.
"""

import re
from pathlib import Path

from spotmark.assist.base import Assist
from spotmark.errors import ConfigError, needs_extra


def is_url(name: object) -> bool:
    """Return whether `name` is a string that begins with http:// or https://."""
    return isinstance(name, str) and name.strip().lower().startswith(("http://", "https://"))


def open_assist(name: str | Path) -> Assist:
    """Connect to the server at a URL, or load the model with a hub name or in a folder."""
    if not (isinstance(name, str | Path) and str(name).strip()):
        raise ConfigError("assist must be a model's hub name or folder, or a server's URL.")
    if is_url(name):
        from spotmark.assist.server import ServerAssist

        return ServerAssist(str(name).strip())
    if re.match(r"[\w.-]+:\d+(/|$)", str(name)):
        raise ConfigError("An assist's URL must begin with http:// or https://.")
    with needs_extra("generate"):
        from spotmark.assist.local import load_assist
    return load_assist(str(name))
