"""The verifier: the public way from a text to a result."""

import datetime
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self, TypeAlias

from spotmark.assist.prompts import as_messages
from spotmark.errors import InputError, SpotmarkWarning
from spotmark.pipeline import batch, way
from spotmark.pipeline.pivots import Prompt
from spotmark.pipeline.setup import Setup
from spotmark.profiles import DEFAULT_PATH
from spotmark.profiles.file import load_profiles
from spotmark.profiles.keyring import Keyring
from spotmark.profiles.profile import Profile
from spotmark.result import Result
from spotmark.stats import DocumentTest, Estimator, Localizer
from spotmark.stream import Stream
from spotmark.text.limits import as_text
from spotmark.text.token_ids import as_token_ids

Names: TypeAlias = str | Iterable[str] | None
Day: TypeAlias = datetime.date | str | None


class Verifier:
    """Checks texts against one profile or several.

    A text is `watermarked` if its p-value, corrected for profiles and readings, is at most
    `alpha`. `fdr` is the target share of false marks among the tokens marked. `test`, `localizer`
    and `fraction` take a method's name or its object from `spotmark.stats`. `assist` names a
    language model, or the URL of a server with one, that helps to find weak marks. With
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
        fraction: str | Estimator = "auto",
        assist: str | Path | None = None,
        readings: str = "auto",
    ) -> None:
        self.profiles = tuple(profiles) if isinstance(profiles, Iterable) else (profiles,)
        self._setup = Setup.of(
            Keyring.of(self.profiles),
            alpha,
            fdr,
            test=test,
            localizer=localizer,
            fraction=fraction,
            assist=assist,
            readings=readings,
        )
        self.alpha, self.fdr = self._setup.alpha, self._setup.fdr

    @classmethod
    def from_file(cls, path: str | Path = DEFAULT_PATH, **options: Any) -> Self:
        """A verifier for every profile in a `spotmark.toml`. Options are the constructor's."""
        return cls(load_profiles(Path(path)), **options)

    def check(
        self,
        text: str | None = None,
        *,
        token_ids: Any = None,
        prompt: Any = None,
        prompt_ids: Any = None,
        localize: bool = True,
        profiles: Names = None,
        date: Day = None,
    ) -> Result:
        """Check one text, or one list of token ids.

        `prompt` is what the model was asked, for the assist: a user's message, or a list of chat
        messages. `prompt_ids` gives the first tokens their context in formats whose context runs
        into the prompt. Neither is scored. `profiles` and `date` are hints: only the profiles with
        these names, and in service on the day the text was generated, are tried and corrected for.
        """
        if (text is None) == (token_ids is None):
            raise InputError("Pass either a text or token_ids.")
        setup = self._setup.hinted(profiles, date)
        before = None if prompt_ids is None else as_token_ids(prompt_ids, "prompt_ids")
        if (messages := as_messages(prompt)) and setup.assist is None:
            warnings.warn(
                "With no assist model, the prompt is not used.", SpotmarkWarning, stacklevel=2
            )
        content = as_token_ids(token_ids) if text is None else as_text(text, "The text")
        return way.check(setup, content, Prompt(before, messages), localize=localize)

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
        setup = self._setup.hinted(profiles, date)
        if texts is None and isinstance(token_ids, Iterable):
            lists = (as_token_ids(ids, f"token_ids[{i}]") for i, ids in enumerate(token_ids))
            return list(batch.check_many(setup, lists, localize=localize))
        if token_ids is not None or isinstance(texts, str) or not isinstance(texts, Iterable):
            raise InputError("Pass either a list of texts or token_ids, a list of id lists.")
        valid = (as_text(text, f"texts[{i}]") for i, text in enumerate(texts))
        return list(batch.check_many(setup, valid, localize=localize))

    def stream(self, *, prompt_ids: Any = None, profiles: Names = None, date: Day = None) -> Stream:
        """Start checking token ids as they arrive. A stream has its own test, and no assist."""
        prompt = None if prompt_ids is None else as_token_ids(prompt_ids, "prompt_ids")
        return Stream(self._setup.hinted(profiles, date), prompt)

    def __repr__(self) -> str:
        names = list(self._setup.keyring.profiles)
        return f"Verifier(profiles={names}, alpha={self.alpha}, fdr={self.fdr})"
