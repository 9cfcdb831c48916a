"""From a profile's tokens to the pivots that count, each with what a mark would look like there."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from spotmark.arrays import Floats, TokenIds
from spotmark.errors import ConfigError, SpotmarkWarning, needs_extra
from spotmark.profile import Profile
from spotmark.stats.boilerplate import in_boilerplate
from spotmark.stats.pivots import Pivots
from spotmark.stats.predictability import TokenClassifier, with_assist
from spotmark.text.tokenizer import Tokenized, Tokenizer

if TYPE_CHECKING:
    from spotmark.text.assist import AssistModel, Surprise


def bare_pivots(profile: Profile, ids: TokenIds, prompt: TokenIds | None) -> Pivots:
    """With boilerplate unscored, but no prior from the tokens."""
    pivots, boilerplate = profile._keyed.pivots(ids, prompt), profile._calibration.boilerplate
    if len(boilerplate):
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


def open_assist(assist: str | Path | None) -> "AssistModel | None":
    if assist is None:
        return None
    if not (isinstance(assist, str | Path) and str(assist).strip()):
        raise ConfigError("assist must be a model's hub name or folder.")
    with needs_extra("generate"):
        from spotmark.text.assist import load_assist
    return load_assist(str(assist))


class Reading:
    """One document under each of some profiles.

    `tokens` has each profile's, with offsets if there is a text to localize in or to assist on.
    """

    def __init__(
        self,
        profiles: Sequence[Profile],
        text: str | None,
        tokens: Sequence[Tokenized],
        prompt: TokenIds | None,
        assist: "AssistModel | None" = None,
    ) -> None:
        self.profiles, self.text, self.tokens, self.prompt = profiles, text, tokens, prompt
        self._assist = assist
        self._surprises: dict[str, Surprise] = {}  # By text, so that the model reads each once.
        self._latest: tuple[int, Pivots] | None = None

    def pivots(self, index: int) -> Pivots:
        """Only the latest are kept, so that memory does not grow with the number of profiles."""
        if self._latest is None or self._latest[0] != index:
            self._latest = None
            profile, ids = self.profiles[index], self.tokens[index].ids
            self._latest = index, read_pivots(profile, ids, self.prompt, self._surprisals(index))
        return self._latest[1]

    def _surprisals(self, index: int) -> Floats | None:
        if self._assist is None:
            return None
        words, ends = self.text, self.tokens[index].ends
        if words is None or ends is None:
            words, ends = _speller(self.profiles[index], self._assist).spell(self.tokens[index].ids)
        if words not in self._surprises:
            self._surprises[words] = self._assist.read(words)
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
