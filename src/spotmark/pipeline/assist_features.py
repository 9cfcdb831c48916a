"""From tokens to what an assist model makes of them. No key is involved."""

import warnings
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from spotmark._base.arrays import Floats, TokenIds
from spotmark.assist.base import Assist
from spotmark.assist.prompts import Messages, has_request
from spotmark.assist.view import View
from spotmark.errors import SpotmarkWarning
from spotmark.profiles.loaded import LoadedProfile
from spotmark.stats.prior.assisted import seems_to_be_writer
from spotmark.stats.prior.reference import OTHER, PROMPTED, WRITER
from spotmark.text.rewriting import clean
from spotmark.text.tokenizer import PROBE, Tokenizer


class AssistFeatures(NamedTuple):
    """What an assist model tells the statistics about a text."""

    surprisals: Floats  # For each of the profile's tokens, minus the log of its probability.
    entropies: Floats  # For each, the surprisal that the model expected.
    kind: int  # How closely the model resembles the one that wrote the text: see `reference.OTHER`.
    view: View | None  # Its predictions, if they are in the profile's tokens and so name rivals.


def read_features(
    assist: Assist, profile: LoadedProfile, turns: Sequence[tuple[TokenIds, Messages]]
) -> AssistFeatures:
    """Have the assist read a text, which is given as each turn's token ids and its prompt."""
    if profile.tokenizer_source is None:
        warnings.warn(
            f"Profile {profile.name!r} has no tokenizer, so the assist model takes the token ids "
            "for its own. If they are not, give the profile its tokenizer.",
            SpotmarkWarning,
            stacklevel=2,
        )
    elif not _tokenizes_alike(assist, profile.tokenizer):
        parts = [_read_foreign(assist, profile.tokenizer, *turn) for turn in turns]
        surprisals, entropies = np.concatenate(parts, axis=1)
        return AssistFeatures(surprisals, entropies, OTHER, None)
    view = View.joined([assist.read(ids, prompt) for ids, prompt in turns])
    # A server that lists a single candidate leaves most tokens with no rival.
    has_rivals = np.isfinite(view.log_probabilities[:, 2]).all()
    kind = OTHER
    if seems_to_be_writer(view.weights):
        kind = PROMPTED if all(has_request(prompt) for _, prompt in turns) else WRITER
    return AssistFeatures(view.surprisals, view.entropies, kind, view if has_rivals else None)


def _read_foreign(assist: Assist, tokenizer: Tokenizer, ids: TokenIds, prompt: Messages) -> Floats:
    """Return a row of surprisals and one of entropies, from an assist with another tokenizer."""
    text, ends = tokenizer.decode(ids)
    view = assist.read(np.array(assist.encode(text) if text else [], dtype=np.uint32), prompt)
    return np.array([view.shared_out(row, text, ends) for row in (view.surprisals, view.entropies)])


@lru_cache(maxsize=64)
def _tokenizes_alike(assist: Assist, tokenizer: Tokenizer) -> bool:
    """Return whether both give the same ids to odd characters and to a spread of tokens."""
    spread = np.linspace(0.05, 0.95, 50) * len(tokenizer.vocabulary())
    probe = clean(PROBE + tokenizer.decode(spread.astype(np.uint32))[0]).text
    return np.array_equal(assist.encode(probe), tokenizer.tokenize([probe], offsets=False)[0].ids)
