"""The fitted numbers of the default methods, which `scripts/fit_priors.py` writes to priors.json.

They say what marked texts and their edits tend to look like. None depends on a key, so a poor one
can cost power or accuracy, and cannot make a p-value invalid.
"""

import json
from functools import cache
from importlib.resources import files
from typing import Any


@cache
def priors() -> dict[str, Any]:
    """Return the file's parts by name. docs/methods.md says what each one is for."""
    return dict(json.loads(files("spotmark.stats.prior").joinpath("priors.json").read_bytes()))
