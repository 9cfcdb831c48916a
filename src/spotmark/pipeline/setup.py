"""All that is chosen before a document is seen."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from spotmark.assist import NO_ASSIST, open_assist
from spotmark.assist.base import Assist, WithSystemPrompt
from spotmark.errors import ConfigError, require_between
from spotmark.profiles.assists import ProfileAssists
from spotmark.profiles.keyring import Keyring
from spotmark.profiles.loaded import LoadedProfile
from spotmark.stats.detection import TESTS
from spotmark.stats.detection.base import BulkTest, DocumentTest
from spotmark.stats.fraction import ESTIMATORS
from spotmark.stats.fraction.interval import Estimator
from spotmark.stats.localization import LOCALIZERS
from spotmark.stats.localization.base import Localizer
from spotmark.stats.options import select
from spotmark.stats.prior.boilerplate import Digests
from spotmark.text.readings import AS_WRITTEN
from spotmark.text.tokenizer import Tokenizer, Tokenizes


@dataclass(frozen=True, kw_only=True)
class Setup:
    """The profiles, levels and methods that every step of a check reads."""

    keyring: Keyring
    alpha: float
    fdr: float
    test: DocumentTest
    localizer: Localizer
    estimator: Estimator
    assist: Assist | ProfileAssists | None  # One for all profiles, each one's own, or none at all.
    repairs: bool  # Whether to try readings other than the text as written.
    # How many tests a caller may get of one text, as with and without an assist. They share alpha.
    tests_offered: int = 1
    # Objects that tokenize in place of the profiles' own, as a scan's faster tokenizer does.
    stand_ins: Mapping[Tokenizer, Tokenizes] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        keyring: Keyring,
        alpha: float,
        fdr: float = 0.05,
        *,
        test: str | DocumentTest = "auto",
        localizer: str | Localizer = "auto",
        fraction: str | Estimator = "auto",
        assist: str | Path | None = None,
        readings: str = "auto",
    ) -> Self:
        """Validate a user's options, which are those of a `Verifier`, and build their objects."""
        if readings not in ("auto", AS_WRITTEN):
            raise ConfigError(f"readings must be auto or {AS_WRITTEN}.")
        return cls(
            keyring=keyring,
            alpha=require_between("alpha", alpha, 0, 1),
            fdr=require_between("fdr", fdr, 0, 1),
            test=select("test", test, TESTS, DocumentTest),
            localizer=select("localizer", localizer, LOCALIZERS, Localizer),
            estimator=select("fraction", fraction, ESTIMATORS, Estimator),
            assist=_chosen_assist(assist),
            repairs=readings == "auto",
        )

    def ignoring(self, phrases: Digests) -> Self:
        """Return a setup under which the phrases with these sorted digests are not scored."""
        profiles = {
            name: replace(profile, ignored_phrases=phrases)
            for name, profile in self.keyring.profiles.items()
        }
        return replace(self, keyring=replace(self.keyring, profiles=profiles))

    def has_assist(self, profile: LoadedProfile) -> bool:
        """Return whether an assist reads texts for a profile. Nothing is opened."""
        if isinstance(self.assist, ProfileAssists):
            return profile.assist_source is not None
        return self.assist is not None

    @cached_property
    def uses_assist(self) -> bool:
        """Whether an assist reads texts for any of the profiles."""
        return any(map(self.has_assist, self.keyring.profiles.values()))

    def assist_for(self, profile: LoadedProfile) -> Assist | None:
        """Return the assist for a profile, with that profile's system prompt. It may be opened."""
        assist = self.assist.of(profile) if isinstance(self.assist, ProfileAssists) else self.assist
        if assist is None or profile.system_prompt is None:
            return assist
        return WithSystemPrompt(assist, profile.system_prompt)

    def open_assists(self) -> None:
        """Open every profile's assist now, so that a long job fails at its start if one does."""
        for profile in self.keyring.profiles.values():
            self.assist_for(profile)

    @cached_property
    def bulk_test(self) -> BulkTest | None:
        """The test, if it can score many texts in one call."""
        return self.test if isinstance(self.test, BulkTest) else None


def _chosen_assist(name: str | Path | None) -> Assist | ProfileAssists | None:
    """Open the assist that a user named. If they named none, each profile has its own."""
    if name is None:
        return ProfileAssists()
    return None if name == NO_ASSIST else open_assist(name)
