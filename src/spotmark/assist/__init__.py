"""A language model's view of a text. It is given characters, and never a key."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from spotmark._base.arrays import Floats, Indices
from spotmark.errors import ConfigError, needs_extra
from spotmark.text.tokenizer import Tokenizer


@dataclass(frozen=True, slots=True, eq=False)
class Surprise:
    """A text's total surprisal in nats, up to each of some places in it."""

    places: Indices
    totals: Floats

    def of_tokens(self, ends: Indices) -> Floats:
        """The surprisal of any tokenizer's tokens, given where each one ends.

        The model's own tokens spread theirs evenly over their characters. Tokens that share a
        character share its value.
        """
        cuts, groups, sizes = np.unique(ends, return_inverse=True, return_counts=True)
        at_cuts = np.interp(cuts, self.places, self.totals)
        return np.asarray((np.diff(at_cuts, prepend=0) / sizes)[groups])


class Assist(Protocol):
    name: str
    tokenizer: Tokenizer

    def read(self, text: str) -> Surprise: ...


def open_assist(name: str | Path) -> Assist:
    if not (isinstance(name, str | Path) and str(name).strip()):
        raise ConfigError("assist must be a model's hub name or folder.")
    with needs_extra("generate"):
        from spotmark.assist.local import load_assist
    return load_assist(str(name))
