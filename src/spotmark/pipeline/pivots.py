"""From tokens to the pivots that count, each with what a mark would look like there."""

import warnings
from typing import Any

from spotmark._base.arrays import Classes, Floats, Indices, TokenIds
from spotmark.assist import Assist, Surprise
from spotmark.errors import SpotmarkWarning
from spotmark.formats.contexts import keyed_pivots
from spotmark.pipeline.tokens import Candidate
from spotmark.profiles.loaded import LoadedProfile
from spotmark.stats.pivots import Pivots
from spotmark.stats.prior.boilerplate import in_boilerplate
from spotmark.stats.prior.classes import TokenClassifier, classes_of_each, with_assist
from spotmark.text.tokenizer import Tokenizer


def bare_pivots(
    profile: LoadedProfile, ids: TokenIds, prompt: TokenIds | None = None, **layout: Any
) -> Pivots:
    """With boilerplate unscored, but no classes. `layout` is as for `keyed_pivots`."""
    pivots = keyed_pivots(profile.keyed, ids, prompt, **layout)
    pivots.reference = profile.calibration.reference
    if len(boilerplate := profile.calibration.boilerplate):
        pivots.scored &= ~in_boilerplate(ids, pivots.context_width, boilerplate)
    return pivots


def read_pivots(
    profile: LoadedProfile,
    ids: TokenIds,
    prompt: TokenIds | None = None,
    surprisals: Floats | None = None,
    classes: Classes | None = None,
) -> Pivots:
    """`surprisals` are an assist model's, one a token. `classes` saves working them out again."""
    pivots = bare_pivots(profile, ids, prompt)
    pivots.classes = TokenClassifier().classes(ids) if classes is None else classes
    if surprisals is not None:
        pivots.reference = profile.calibration.assisted_reference
        pivots.classes = with_assist(pivots.classes, surprisals)
    return pivots


def joined_pivots(profile: LoadedProfile, ids: TokenIds, bounds: Indices) -> Pivots:
    """What `read_pivots` gives for each of some texts, end to end."""
    pivots = bare_pivots(profile, ids, starts=bounds[:-1])
    pivots.classes = classes_of_each(ids, bounds)
    return pivots


class PivotReader:
    """Gives the pivots of one document's candidates."""

    def __init__(self, prompt: TokenIds | None, assist: Assist | None = None) -> None:
        self.prompt, self.assist = prompt, assist
        self._surprises: dict[str, Surprise] = {}  # By text, so that the model reads each once.
        self._latest: tuple[LoadedProfile, Candidate, Pivots] | None = None

    def pivots(self, profile: LoadedProfile, candidate: Candidate) -> Pivots:
        """Only the latest are kept, so that memory does not grow with the number of profiles."""
        if self._latest is None or self._latest[:2] != (profile, candidate):
            self._latest = None
            surprisals = self._surprisals(profile, candidate)
            ids, classes = candidate.tokens.ids, candidate.classes
            pivots = read_pivots(profile, ids, self.prompt, surprisals, classes)
            self._latest = profile, candidate, pivots
        return self._latest[2]

    def _surprisals(self, profile: LoadedProfile, candidate: Candidate) -> Floats | None:
        if self.assist is None:
            return None
        words, ends = candidate.text, candidate.tokens.ends
        if words is None or ends is None:
            words, ends = _speller(profile, self.assist).spell(candidate.tokens.ids)
        if words not in self._surprises:
            self._surprises[words] = self.assist.read(words)
        return self._surprises[words].of_tokens(ends)


def _speller(profile: LoadedProfile, assist: Assist) -> Tokenizer:
    if profile.tokenizer_source is not None:
        return profile.tokenizer
    warnings.warn(
        f"Profile {profile.name!r} has no tokenizer, so the assist model takes the token ids "
        "for its own. If they are not, give the profile its tokenizer.",
        SpotmarkWarning,
        stacklevel=2,
    )
    return assist.tokenizer
