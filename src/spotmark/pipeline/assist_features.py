"""From tokens to what an assist model makes of them. No key is involved."""

import warnings
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from spotmark._base.arrays import Floats, TokenIds
from spotmark.assist.base import Assist
from spotmark.assist.prompts import Messages
from spotmark.assist.view import View
from spotmark.errors import SpotmarkWarning
from spotmark.profiles.loaded import LoadedProfile
from spotmark.stats.prior.reference import kind_of_assist
from spotmark.text.cleanup import clean
from spotmark.text.tokenizer import PROBE, Tokenizer


class Sight(NamedTuple):
    surprisals: Floats  # One for each of the profile's tokens.
    kind: int  # Whether the model seems to be the one that wrote the text.
    view: View | None  # If it is in the profile's own tokens, and so gives their rivals.


def sight_of(assist: Assist, profile: LoadedProfile, ids: TokenIds, prompt: Messages) -> Sight:
    if profile.tokenizer_source is None:
        warnings.warn(
            f"Profile {profile.name!r} has no tokenizer, so the assist model takes the token ids "
            "for its own. If they are not, give the profile its tokenizer.",
            SpotmarkWarning,
            stacklevel=2,
        )
    elif not _tokenizes_alike(assist, profile.tokenizer):
        text, ends = profile.tokenizer.spell(ids)
        view = assist.read(np.array(assist.encode(text) if text else [], dtype=np.uint32), prompt)
        return Sight(view.shared_out(view.surprisals, text, ends), kind_of_assist(None), None)
    view = assist.read(ids, prompt)
    # A server that lists a single candidate leaves most tokens with no rival.
    has_rivals = np.isfinite(view.log_probabilities[:, 2]).all()
    kind = kind_of_assist(view.misfits, prompted=bool(prompt))
    return Sight(view.surprisals, kind, view if has_rivals else None)


@lru_cache(maxsize=64)
def _tokenizes_alike(assist: Assist, tokenizer: Tokenizer) -> bool:
    """On odd characters, and on tokens from all over the vocabulary."""
    spread = np.linspace(0.05, 0.95, 50) * len(tokenizer.vocabulary())
    probe = clean(PROBE + tokenizer.spell(spread.astype(np.uint32))[0]).text
    return np.array_equal(assist.encode(probe), tokenizer.tokenize([probe], offsets=False)[0].ids)
