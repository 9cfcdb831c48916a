"""This module defines the internal form of a profile, which gives access to its key."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from spotmark.errors import ConfigError, TokenizerMismatchError
from spotmark.formats.base import Format
from spotmark.profiles.calibration import Calibration
from spotmark.stats.prior.boilerplate import Digests
from spotmark.stats.prior.reference import Decoding, Reference, suited
from spotmark.text.tokenizer import Tokenizer, load_tokenizer


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LoadedProfile:
    """A loaded profile is what the rest of spotmark sees of a `Profile`.

    `keyed` is its format under its key, and `decoding` is how its model usually samples.
    """

    name: str
    keyed: Format
    calibration: Calibration
    tokenizer_source: str | Path | None
    tokenizer_fingerprint: str | None
    decoding: Decoding
    assist_source: str | Path | None = None
    system_prompt: str | None = None
    ignored_phrases: Digests | None = None  # Left unscored, besides the calibration's boilerplate.

    @cached_property
    def reference(self) -> Reference:
        """Return the prior on how predictable tokens are, adjusted to the profile's decoding."""
        return suited(self.calibration.reference, self.decoding)

    def assisted_reference(self, assist_kind: int) -> Reference:
        """Return that prior for text that an assist model of this kind has read."""
        return suited(self.calibration.assisted_reference, self.decoding, assist_kind)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """Load the tokenizer, and refuse any but the one of the profile and its calibration."""
        if self.tokenizer_source is None:
            raise ConfigError(
                f"Profile {self.name!r} has no tokenizer, so it cannot read text. "
                "Give it one, or pass token ids."
            )
        tokenizer = load_tokenizer(self.tokenizer_source)
        expected = self.tokenizer_fingerprint
        if expected is not None and tokenizer.fingerprint != expected:
            raise TokenizerMismatchError(
                f"Profile {self.name!r} was made with tokenizer {expected}, but "
                f"{self.tokenizer_source} is now {tokenizer.fingerprint}. Other token ids would "
                "hide a real watermark. Point the profile at the tokenizer that the text was "
                "generated with."
            )
        calibrated_with = self.calibration.tokenizer_fingerprint
        if calibrated_with is not None and tokenizer.fingerprint != calibrated_with:
            raise TokenizerMismatchError(
                f"Profile {self.name!r} was calibrated with tokenizer {calibrated_with}, but "
                f"{self.tokenizer_source} is {tokenizer.fingerprint}. "
                "Delete its calibration file, and calibrate again."
            )
        return tokenizer

    def sampler(self) -> Format:
        """Return the format for generating text, or raise ConfigError if it can only be read."""
        if not self.keyed.embeds:
            raise ConfigError(
                f"spotmark reads the {self.keyed.name} format of profile {self.name!r}, but does "
                "not embed it. Generate with the engine itself: see docs/engines.md."
            )
        return self.keyed
