"""From a profile's tokens to the pivots that count, each with what a mark would look like there."""

import warnings
from collections.abc import Iterator, Sequence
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
    from spotmark.text.assist import AssistModel


def read_pivots(
    profile: Profile,
    ids: TokenIds,
    prompt: TokenIds | None = None,
    surprisals: Floats | None = None,
) -> Pivots:
    """`surprisals` are an assist model's, one a token."""
    pivots, calibration = profile._keyed.pivots(ids, prompt), profile._calibration
    if len(calibration.boilerplate):
        pivots.scored &= ~in_boilerplate(ids, profile.context_width, calibration.boilerplate)
    classes = TokenClassifier().classes(ids)
    if surprisals is None:
        pivots.reference, pivots.classes = calibration.reference, classes
    else:
        pivots.reference = calibration.assisted_reference
        pivots.classes = with_assist(classes, surprisals)
    return pivots


class Reader:
    """Reads one document under each of some profiles, with an assist model or none."""

    def __init__(self, profiles: Sequence[Profile], assist: str | Path | None) -> None:
        self._profiles = profiles
        self.assist: AssistModel | None = None
        if assist is not None:
            if not (isinstance(assist, str | Path) and str(assist).strip()):
                raise ConfigError("assist must be a model's hub name or folder.")
            with needs_extra("generate"):
                from spotmark.text.assist import load_assist
            self.assist = load_assist(str(assist))

    def read(
        self, text: str | None, readings: Sequence[Tokenized], prompt: TokenIds | None
    ) -> Iterator[Pivots]:
        """`readings` has each profile's tokens, with offsets if there is text to assist on."""
        surprises = {}  # By text, so that the model reads each once.
        for profile, reading in zip(self._profiles, readings, strict=True):
            surprisals = None
            if self.assist is not None:
                words, ends = text, reading.ends
                if words is None or ends is None:
                    words, ends = self._speller(profile, self.assist).spell(reading.ids)
                if words not in surprises:
                    surprises[words] = self.assist.read(words)
                surprisals = surprises[words].of_tokens(ends)
            yield read_pivots(profile, reading.ids, prompt, surprisals)

    @staticmethod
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
