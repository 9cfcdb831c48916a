"""The verifier: text to tokens to pivots to a result."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

from spotmark.arrays import TokenIds
from spotmark.errors import ConfigError, InputError
from spotmark.judge import Judge, Source
from spotmark.profile import Profile
from spotmark.profile_file import DEFAULT_PATH, load_profiles
from spotmark.reading import Reader
from spotmark.result import Result
from spotmark.stats.detection import TESTS
from spotmark.stats.detection.base import DocumentTest
from spotmark.stats.estimators import ESTIMATORS, FractionEstimator
from spotmark.stats.localization import LOCALIZERS
from spotmark.stats.localization.base import Localizer
from spotmark.stats.options import require_between, select
from spotmark.stream import Stream
from spotmark.text.limits import MAX_CHARACTERS, TOO_LONG
from spotmark.text.token_ids import as_token_ids
from spotmark.text.tokenizer import Tokenized

_BATCH_CHARACTERS = 500_000


class Verifier:
    """Checks texts against one profile or several.

    A text is `watermarked` if its p-value, corrected for the number of profiles, is at most
    `alpha`. `fdr` is the target share of false marks among the tokens marked. `test`, `localizer`
    and `fraction` take a method's name or its object from `spotmark.stats`. `assist` names a
    small language model that tells which tokens could carry a strong mark.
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
    ) -> None:
        self.profiles = tuple(profiles) if isinstance(profiles, Iterable) else (profiles,)
        if not self.profiles or not all(isinstance(each, Profile) for each in self.profiles):
            raise ConfigError("A Verifier takes a Profile or a list of them. See also from_file.")
        self.alpha = require_between("alpha", alpha, 0, 1)
        self.fdr = require_between("fdr", fdr, 0, 1)
        self._test = select("test", test, TESTS, DocumentTest)
        estimator = None
        if fraction not in ("auto", "edit"):
            estimator = select("fraction", fraction, ESTIMATORS, FractionEstimator)
        self._judge = Judge(
            profiles=self.profiles,
            alpha=self.alpha,
            fdr=self.fdr,
            localizer=select("localizer", localizer, LOCALIZERS, Localizer),
            estimator=estimator,
            assist=None if assist is None else str(assist),
        )
        self._reader = Reader(self.profiles, assist)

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
    ) -> Result:
        """Check one text, or one list of token ids.

        `prompt_ids` is never scored. It gives the first tokens their context in formats whose
        context runs into the prompt.
        """
        if (text is None) == (token_ids is None):
            raise InputError("Pass either a text or token_ids.")
        prompt = None if prompt_ids is None else as_token_ids(prompt_ids, "prompt_ids")
        if text is None:
            return self._check_ids(as_token_ids(token_ids), prompt, localize)
        return next(self._check_texts([_as_text(text, "The text")], prompt, localize))

    def check_many(
        self,
        texts: Iterable[str] | None = None,
        *,
        token_ids: Iterable[Any] | None = None,
        localize: bool = True,
    ) -> list[Result]:
        """Check each text or id list by itself. `localize=False` gives only verdicts, faster."""
        if texts is None and isinstance(token_ids, Iterable):
            return [
                self._check_ids(as_token_ids(ids, f"token_ids[{i}]"), None, localize)
                for i, ids in enumerate(token_ids)
            ]
        if token_ids is not None or isinstance(texts, str) or not isinstance(texts, Iterable):
            raise InputError("Pass either a list of texts or token_ids, a list of id lists.")
        return [
            result
            for batch in _batches(texts)
            for result in self._check_texts(batch, None, localize)
        ]

    def stream(self, *, prompt_ids: Any = None) -> Stream:
        """Start checking token ids as they arrive. A stream has its own test, and no assist."""
        prompt = None if prompt_ids is None else as_token_ids(prompt_ids, "prompt_ids")
        return Stream(self._judge, prompt)

    def _check_ids(self, ids: TokenIds, prompt: TokenIds | None, localize: bool) -> Result:
        return self._check(None, [Tokenized(ids)] * len(self.profiles), prompt, localize)

    def _check_texts(
        self, texts: list[str], prompt: TokenIds | None, localize: bool
    ) -> Iterator[Result]:
        tokenizers = [profile._loaded_tokenizer for profile in self.profiles]
        offsets = localize or self._reader.assist is not None
        tokenized = {each: each.tokenize(texts, offsets=offsets) for each in set(tokenizers)}
        for i, text in enumerate(texts):
            yield self._check(text, [tokenized[each][i] for each in tokenizers], prompt, localize)

    def _check(
        self, text: str | None, readings: list[Tokenized], prompt: TokenIds | None, localize: bool
    ) -> Result:
        """Check one text, given as each profile's tokenizer reads it."""
        all_pivots = self._reader.read(text, readings, prompt)
        evidence, pivots, best = min(
            ((self._test.evidence(pivots), pivots, i) for i, pivots in enumerate(all_pivots)),
            key=lambda candidate: candidate[0].log_p,
        )
        source = Source(text, readings[best], pivots) if localize else None
        return self._judge.result(best, self._test.name, evidence, len(pivots.scored), source)

    def __repr__(self) -> str:
        return f"Verifier(profiles={self._judge.names}, alpha={self.alpha}, fdr={self.fdr})"


def _as_text(text: object, label: str) -> str:
    if not isinstance(text, str):
        raise InputError(f"{label} must be a str, not {type(text).__name__}.")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{label} is {TOO_LONG}")
    return text


def _batches(texts: Iterable[str]) -> Iterator[list[str]]:
    """Enough text at a time to keep the tokenizer's threads busy, in bounded memory."""
    batch, size = [], 0
    for i, text in enumerate(texts):
        batch.append(_as_text(text, f"texts[{i}]"))
        size += len(text)
        if size >= _BATCH_CHARACTERS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
