"""The verifier: the public way from a text to a result."""

import datetime
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeAlias

from spotmark.errors import ConfigError, InputError
from spotmark.examiner import Examiner
from spotmark.judge import Judge
from spotmark.keyring import Keyring
from spotmark.profile import Profile
from spotmark.profile_file import DEFAULT_PATH, load_profiles
from spotmark.result import Result
from spotmark.scoring import open_assist
from spotmark.stats.detection import TESTS
from spotmark.stats.detection.base import DocumentTest
from spotmark.stats.estimators import ESTIMATORS, FractionEstimator
from spotmark.stats.localization import LOCALIZERS
from spotmark.stats.localization.base import Localizer
from spotmark.stats.options import require_between, select
from spotmark.stream import Stream
from spotmark.text.limits import as_text
from spotmark.text.readings import AS_WRITTEN
from spotmark.text.token_ids import as_token_ids

Names: TypeAlias = str | Iterable[str] | None
Day: TypeAlias = datetime.date | str | None


class Verifier:
    """Checks texts against one profile or several.

    A text is `watermarked` if its p-value, corrected for profiles and readings, is at most
    `alpha`. `fdr` is the target share of false marks among the tokens marked. `test`, `localizer`
    and `fraction` take a method's name or its object from `spotmark.stats`. `assist` names a
    small language model that tells which tokens could carry a strong mark. With
    `readings="as_written"`, nothing that an editor or an evader did to a text is undone.
    """

    def __init__(
        self,
        profiles: Profile | Iterable[Profile],
        alpha: float = 0.001,
        fdr: float = 0.05,
        *,
        test: str | DocumentTest = "auto",
        localizer: str | Localizer = "auto",
        fraction: str | FractionEstimator = "auto",
        assist: str | Path | None = None,
        readings: str = "auto",
    ) -> None:
        keyring = Keyring.of(profiles)
        if readings not in ("auto", AS_WRITTEN):
            raise ConfigError(f"readings must be auto or {AS_WRITTEN}.")
        self.profiles = keyring.profiles
        self.alpha = require_between("alpha", alpha, 0, 1)
        self.fdr = require_between("fdr", fdr, 0, 1)
        chosen = select("test", test, TESTS, DocumentTest)
        estimator = None
        if fraction not in ("auto", "edit"):
            estimator = select("fraction", fraction, ESTIMATORS, FractionEstimator)
        judge = Judge(
            keyring=keyring,
            alpha=self.alpha,
            fdr=self.fdr,
            test=chosen.name,
            localizer=select("localizer", localizer, LOCALIZERS, Localizer),
            estimator=estimator,
            assist=None if assist is None else str(assist),
        )
        self._examiner = Examiner(
            judge=judge, test=chosen, assist=open_assist(assist), repairs=readings == "auto"
        )

    @classmethod
    def from_file(cls, path: str | Path = DEFAULT_PATH, **options: Any) -> Self:
        """A verifier for every profile in a `spotmark.toml`. Options are the constructor's."""
        return cls(load_profiles(Path(path)), **options)

    def check(
        self,
        text: str | None = None,
        *,
        token_ids: Any = None,
        prompt_ids: Any = None,
        localize: bool = True,
        profiles: Names = None,
        date: Day = None,
    ) -> Result:
        """Check one text, or one list of token ids.

        `prompt_ids` is never scored. It gives the first tokens their context in formats whose
        context runs into the prompt. `profiles` and `date` are hints: only the profiles with these
        names, and in service on the day the text was generated, are tried and corrected for.
        """
        if (text is None) == (token_ids is None):
            raise InputError("Pass either a text or token_ids.")
        examiner = self._hinted(profiles, date)
        prompt = None if prompt_ids is None else as_token_ids(prompt_ids, "prompt_ids")
        if text is None:
            return next(examiner.check_ids([as_token_ids(token_ids)], localize, prompt))
        return next(examiner.check_texts([as_text(text, "The text")], localize, prompt))

    def check_many(
        self,
        texts: Iterable[str] | None = None,
        *,
        token_ids: Iterable[Any] | None = None,
        localize: bool = True,
        profiles: Names = None,
        date: Day = None,
    ) -> list[Result]:
        """Check each text or id list by itself. `localize=False` gives only verdicts, faster."""
        examiner = self._hinted(profiles, date)
        if texts is None and isinstance(token_ids, Iterable):
            lists = (as_token_ids(ids, f"token_ids[{i}]") for i, ids in enumerate(token_ids))
            return list(examiner.check_ids(lists, localize))
        if token_ids is not None or isinstance(texts, str) or not isinstance(texts, Iterable):
            raise InputError("Pass either a list of texts or token_ids, a list of id lists.")
        valid = (as_text(text, f"texts[{i}]") for i, text in enumerate(texts))
        return list(examiner.check_texts(valid, localize))

    def stream(self, *, prompt_ids: Any = None, profiles: Names = None, date: Day = None) -> Stream:
        """Start checking token ids as they arrive. A stream has its own test, and no assist."""
        prompt = None if prompt_ids is None else as_token_ids(prompt_ids, "prompt_ids")
        return Stream(self._hinted(profiles, date).judge, prompt)

    def _hinted(self, names: Names, date: Day) -> Examiner:
        judge = self._examiner.judge
        keyring = judge.keyring.narrowed(names, date)
        if keyring is judge.keyring:
            return self._examiner
        return replace(self._examiner, judge=replace(judge, keyring=keyring))

    def __repr__(self) -> str:
        names = list(self._examiner.judge.keyring.names)
        return f"Verifier(profiles={names}, alpha={self.alpha}, fdr={self.fdr})"
