"""From a profile's tokens to the pivots that count, each with what a mark would look like there."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from spotmark.arrays import Floats, Indices, TokenIds
from spotmark.errors import ConfigError, SpotmarkWarning, needs_extra
from spotmark.formats.contexts import first_in_each
from spotmark.profile import Profile
from spotmark.stats.boilerplate import in_boilerplate
from spotmark.stats.pivots import Pivots
from spotmark.stats.predictability import TokenClassifier, classes_of_each, with_assist
from spotmark.text.readings import Reading, Readings
from spotmark.text.tokenizer import Tokenized, Tokenizer

if TYPE_CHECKING:
    from spotmark.text.assist import AssistModel, Surprise


def bare_pivots(profile: Profile, ids: TokenIds, prompt: TokenIds | None) -> Pivots:
    """With boilerplate unscored, but no prior from the tokens."""
    return _without_boilerplate(profile._keyed.pivots(ids, prompt), profile, ids)


def _without_boilerplate(pivots: Pivots, profile: Profile, ids: TokenIds) -> Pivots:
    if len(boilerplate := profile._calibration.boilerplate):
        pivots.scored &= ~in_boilerplate(ids, profile.context_width, boilerplate)
    return pivots


def read_pivots(
    profile: Profile,
    ids: TokenIds,
    prompt: TokenIds | None = None,
    surprisals: Floats | None = None,
) -> Pivots:
    """`surprisals` are an assist model's, one a token."""
    pivots, classes = bare_pivots(profile, ids, prompt), TokenClassifier().classes(ids)
    if surprisals is None:
        pivots.reference, pivots.classes = profile._calibration.reference, classes
    else:
        pivots.reference = profile._calibration.assisted_reference
        pivots.classes = with_assist(classes, surprisals)
    return pivots


def joined_pivots(profile: Profile, documents: list[TokenIds]) -> tuple[Pivots, Indices]:
    """Each document's `read_pivots`, end to end, and their bounds. The format must be joinable."""
    ids, bounds = np.concatenate(documents), np.cumsum([0, *map(len, documents)], dtype=np.int64)
    pivots = profile._keyed.pivots(ids)
    assert pivots.origins is not None
    pivots.scored = first_in_each(pivots.origins, bounds, profile.context_width)
    pivots.reference, pivots.classes = profile._calibration.reference, classes_of_each(ids, bounds)
    return _without_boilerplate(pivots, profile, ids), bounds


def open_assist(assist: str | Path | None) -> "AssistModel | None":
    if assist is None:
        return None
    if not (isinstance(assist, str | Path) and str(assist).strip()):
        raise ConfigError("assist must be a model's hub name or folder.")
    with needs_extra("generate"):
        from spotmark.text.assist import load_assist
    return load_assist(str(assist))


@dataclass(frozen=True, slots=True, eq=False)
class Candidate:
    """Tokens that a model may have written: a caller's ids, or those of one reading of a text.

    Any offsets in `tokens` are into the reading's text.
    """

    tokens: Tokenized
    reading: Reading | None = None
    among: Readings | None = None

    @property
    def text(self) -> str | None:
        return self.reading.rewritten.text if self.reading else None

    @property
    def log_weight(self) -> float:
        return self.reading.log_weight if self.reading else 0.0


class Scorer:
    """Gives the pivots of one document's candidates."""

    def __init__(self, prompt: TokenIds | None, assist: "AssistModel | None" = None) -> None:
        self.prompt, self.assist = prompt, assist
        self._surprises: dict[str, Surprise] = {}  # By text, so that the model reads each once.
        self._latest: tuple[Profile, Candidate, Pivots] | None = None

    def pivots(self, profile: Profile, candidate: Candidate) -> Pivots:
        """Only the latest are kept, so that memory does not grow with the number of profiles."""
        if self._latest is None or self._latest[:2] != (profile, candidate):
            self._latest = None
            surprisals = self._surprisals(profile, candidate)
            pivots = read_pivots(profile, candidate.tokens.ids, self.prompt, surprisals)
            self._latest = profile, candidate, pivots
        return self._latest[2]

    def _surprisals(self, profile: Profile, candidate: Candidate) -> Floats | None:
        if self.assist is None:
            return None
        words, ends = candidate.text, candidate.tokens.ends
        if words is None or ends is None:
            words, ends = _speller(profile, self.assist).spell(candidate.tokens.ids)
        if words not in self._surprises:
            self._surprises[words] = self.assist.read(words)
        return self._surprises[words].of_tokens(ends)


def _speller(profile: Profile, assist: "AssistModel") -> Tokenizer:
    if profile.tokenizer is not None:
        return profile._loaded_tokenizer
    warnings.warn(
        f"Profile {profile.name!r} has no tokenizer, so the assist model takes the token ids "
        "for its own. If they are not, give the profile its tokenizer.",
        SpotmarkWarning,
        stacklevel=2,
    )
    return assist.tokenizer
