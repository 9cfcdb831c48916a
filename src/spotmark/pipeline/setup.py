"""All that is chosen before a document is seen."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from spotmark.assist import open_assist
from spotmark.assist.base import Assist
from spotmark.errors import ConfigError, require_between
from spotmark.profiles.keyring import Keyring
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
    assist: Assist | None
    repairs: bool  # Whether to try readings other than the text as written.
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
            assist=None if assist is None else open_assist(assist),
            repairs=readings == "auto",
        )

    def ignoring(self, phrases: Digests) -> Self:
        """Return a setup under which the phrases with these sorted digests are not scored."""
        profiles = {
            name: replace(profile, ignored_phrases=phrases)
            for name, profile in self.keyring.profiles.items()
        }
        return replace(self, keyring=replace(self.keyring, profiles=profiles))

    @cached_property
    def bulk_test(self) -> BulkTest | None:
        """The test, if it can score many texts in one call."""
        return self.test if isinstance(self.test, BulkTest) else None
